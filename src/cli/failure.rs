//! Why a command stopped, and the exit status that says so.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::error::{Error, ErrorKind};

/// The messages carry no `error:` prefix.
#[derive(Debug)]
pub enum Failure {
    /// An error in the program or the data, a fault, or a failed expectation.
    Input(String),
    /// As `Input`, but the errors have been shown already.
    Reported,
    /// A wrong call.
    Usage(String),
    /// No usable device, or a driver failure.
    Device(String),
    /// Whoever was reading standard output has stopped, which is their right.
    ClosedPipe,
}

impl Failure {
    /// Works on every item, reporting failures as they come: one bad file is no reason to leave the
    /// others.
    pub fn for_each<T>(items: &[T], work: impl Fn(&T) -> Result<(), Self>) -> Result<(), Self> {
        let mut outcome = Ok(());
        for item in items {
            match work(item) {
                Ok(()) => {}
                Err(Self::ClosedPipe) => return outcome.and(Err(Self::ClosedPipe)),
                Err(failure) => {
                    failure.report();
                    outcome = Err(Self::Reported);
                }
            }
        }
        outcome
    }

    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::ClosedPipe => (0, None),
            Self::Reported => (1, None),
            Self::Input(message) => (1, Some(message)),
            Self::Usage(message) => (2, Some(message)),
            Self::Device(message) => (3, Some(message)),
        };
        if let Some(message) = message {
            // The status still tells the story if standard error is closed.
            let _ = writeln!(io::stderr(), "error: {}", message.trim_end());
        }
        ExitCode::from(status)
    }
}

/// For writes to the standard streams. An error with a file should name the file instead.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Input(format!("cannot write the output: {error}")),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let rendered = error.render();
        let message = rendered.strip_prefix("error: ").unwrap_or(&rendered).to_owned();
        match error.kind() {
            ErrorKind::NoDevice | ErrorKind::Unsupported | ErrorKind::Driver => {
                Self::Device(message)
            }
            _ => Self::Input(message),
        }
    }
}
