//! `quern explain`

use std::io::{self, Write};

use clap::Args;

use super::Failure;
use crate::diagnostic::Code;

/// Say more about an error or a warning
#[derive(Args)]
#[command(after_help = "Examples:
  quern explain E0401
  quern explain")]
pub struct Explain {
    /// The code in the message; without one, all are listed
    code: Option<String>,
}

impl Explain {
    pub fn run(self) -> Result<(), Failure> {
        let mut output = io::stdout().lock();
        let Some(wanted) = self.code else {
            let explanations = Code::ALL.iter().filter_map(|code| code.explanation());
            let mut headings = explanations.filter_map(|text| text.lines().next());
            return Ok(headings.try_for_each(|heading| writeln!(output, "{heading}"))?);
        };
        let code = Code::ALL.iter().find(|code| code.as_str().eq_ignore_ascii_case(&wanted));
        let explanation = code.and_then(|code| code.explanation()).ok_or_else(|| {
            Failure::Input(format!("there is no code `{wanted}`; `quern explain` lists them all"))
        })?;
        // Examples are indented rather than fenced.
        let mut is_example = false;
        for line in explanation.lines() {
            if line.starts_with("```") {
                is_example = !is_example;
            } else {
                writeln!(
                    output,
                    "{}{line}",
                    if is_example && !line.is_empty() { "    " } else { "" }
                )?;
            }
        }
        Ok(())
    }
}
