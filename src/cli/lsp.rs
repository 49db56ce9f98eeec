//! `quern lsp`

use std::path::PathBuf;

use clap::Args;

use super::Failure;

/// Serve an editor, with the Language Server Protocol on standard input and output
#[derive(Args)]
#[command(after_help = "Examples:
  quern lsp
  quern lsp -I kernels/common")]
pub struct Lsp {
    /// Look for imports in this folder too
    #[arg(short = 'I', long = "include", value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Some editors add this; it is the only transport
    #[arg(long, hide = true)]
    stdio: bool,
}

impl Lsp {
    pub fn run(self) -> Result<(), Failure> {
        crate::lsp::serve(self.include).map_err(Failure::Input)
    }
}
