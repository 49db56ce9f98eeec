//! `quern completions`

use std::io::{self, Write};

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Failure};

/// Print a script that teaches a shell to complete this command
#[derive(Args)]
#[command(after_help = "Examples:
  quern completions bash > ~/.local/share/bash-completion/completions/quern
  quern completions fish > ~/.config/fish/completions/quern.fish
  quern completions zsh > ~/.zfunc/_quern")]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<(), Failure> {
        // The generator panics if a write fails, so it gets memory to write to.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "quern", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
