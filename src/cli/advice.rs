//! Tips for the wrong calls that newcomers make.

use std::path::Path;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

/// The error with a better tip than clap's own, if there is one. `command` is the first argument.
pub fn improve(mut error: Error, command: &str) -> Error {
    let text = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let tip = match error.kind() {
        ErrorKind::InvalidSubcommand => for_command(&text(ContextKind::InvalidSubcommand)),
        ErrorKind::UnknownArgument if matches!(command, "run" | "bench" | "tune") => {
            for_stray_word(&text(ContextKind::InvalidArg))
        }
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![StyledStr::from(tip)]));
    }
    error
}

fn for_command(word: &str) -> Option<String> {
    match word {
        "compile" => Some("the command is `quern build`".into()),
        _ if Path::new(word).extension().is_some() => {
            Some(format!("try `quern run {word}`, or `quern build {word}`"))
        }
        _ => None,
    }
}

fn for_stray_word(word: &str) -> Option<String> {
    if word.starts_with('-') {
        None
    } else if word.contains('=') {
        Some(format!("each argument needs a flag of its own: `--input {word}`"))
    } else {
        Some("each argument needs its own `--input`, and quotes if it holds spaces".into())
    }
}
