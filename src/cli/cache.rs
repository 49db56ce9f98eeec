//! `quern cache`

use std::io::{self, Write};

use clap::Args;
use indicatif::HumanBytes;

use super::Failure;

/// Show or clear the cache of programs that drivers have built
///
/// QUERN_CACHE names another folder for it, and QUERN_CACHE=off turns it off.
#[derive(Args)]
pub struct Cache {
    /// Remove every cached program
    #[arg(long)]
    clear: bool,
}

impl Cache {
    pub fn run(self) -> Result<(), Failure> {
        let Some(cache) = crate::runtime::Cache::standard() else {
            return Ok(writeln!(io::stdout(), "the cache is off")?);
        };
        if self.clear {
            cache.clear()?;
        }
        let ((programs, bytes), folder) = (cache.usage(), cache.folder().display());
        let plural = if programs == 1 { "" } else { "s" };
        Ok(writeln!(io::stdout(), "{folder}: {programs} program{plural}, {}", HumanBytes(bytes))?)
    }
}
