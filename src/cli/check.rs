//! `quern check`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::json;

use super::flags::CompileFlags;
use super::{Failure, files, source};
use crate::compile::{self, Rejected};
use crate::diagnostic::{Diagnostic, Sources};

/// Report a program's errors and warnings
#[derive(Args)]
#[command(after_help = "Examples:
  quern check blur.qn kernels/
  quern check blur.qn --explain-checks
  quern check blur.qn -D RADIUS=3 --message-format json")]
pub struct Check {
    /// Files, folders to search for `.qn` files, or `-`. Each file is checked as a program
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to show diagnostics
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    message_format: MessageFormat,
    /// List the checks that each stage makes as it runs, and why
    #[arg(long, conflicts_with_all = ["message_format", "unchecked"])]
    explain_checks: bool,
    #[command(flatten)]
    compile: CompileFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum MessageFormat {
    /// With source lines, on standard error
    Human,
    /// One object a line, on standard output
    Json,
}

impl Check {
    pub fn run(self) -> Result<(), Failure> {
        Failure::for_each(&files::sources(&self.paths)?, |path| self.check(path))
    }

    fn check(&self, path: &Path) -> Result<(), Failure> {
        let (name, text) = (files::display_name(path), source::read(path)?);
        match compile::check(&name, text, &self.compile.options()) {
            Ok(checked) => {
                self.show(&checked.sources, &checked.warnings)?;
                if self.explain_checks {
                    write!(io::stdout(), "{}", checked.explain_checks(&self.compile.options()))?;
                }
                Ok(())
            }
            Err(Rejected { sources, diagnostics }) => {
                // The status gives the verdict, even if nobody reads the errors.
                let _ = self.show(&sources, &diagnostics);
                Err(Failure::Reported)
            }
        }
    }

    fn show(&self, sources: &Sources, diagnostics: &[Diagnostic]) -> Result<(), Failure> {
        if let MessageFormat::Human = self.message_format {
            return source::show(sources, diagnostics);
        }
        for diagnostic in diagnostics {
            let location = diagnostic.span().map(|span| sources.locate(span));
            let object = json!({
                "severity": if diagnostic.is_error() { "error" } else { "warning" },
                "code": diagnostic.code.as_str(),
                "message": diagnostic.message,
                "file": location.as_ref().map(|at| &at.file),
                "line": location.as_ref().map(|at| at.line),
                "column": location.as_ref().map(|at| at.column),
                "rendered": sources.render(diagnostic),
            });
            writeln!(io::stdout(), "{object}")?;
        }
        Ok(())
    }
}
