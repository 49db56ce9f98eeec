//! The settings of `#[schedule(…)]`, which tuning uses too.

use itertools::Itertools;

use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{ForKind, Function, Hint, Instruction, Op};

/// One kind of setting.
struct Key {
    name: &'static str,
    /// The values that `name(variable = value)` takes, and then `name = value`.
    per_variable: Option<Values>,
    alone: Option<Values>,
}

#[derive(Clone, Copy)]
enum Values {
    UpTo(i64),
    PowersOfTwoUpTo(i64),
    Switch,
    Off,
}

const KEYS: [Key; 8] = [
    Key {
        name: "vector",
        per_variable: Some(Values::PowersOfTwoUpTo(16)),
        alone: Some(Values::Off),
    },
    Key { name: "unroll", per_variable: None, alone: Some(Values::UpTo(8)) },
    Key { name: "tile", per_variable: Some(Values::UpTo(16)), alone: None },
    Key { name: "block", per_variable: Some(Values::UpTo(1 << 24)), alone: None },
    Key { name: "pack", per_variable: None, alone: Some(Values::Switch) },
    Key { name: "depth", per_variable: None, alone: Some(Values::UpTo(8)) },
    Key { name: "stream", per_variable: None, alone: Some(Values::Switch) },
    Key { name: "group", per_variable: None, alone: Some(Values::PowersOfTwoUpTo(1024)) },
];

/// The most copies of a body that the `tile` and `unroll` settings may ask for together.
const MOST_COPIES: i64 = 64;

impl Values {
    fn admit(self, value: i64) -> bool {
        match self {
            Self::UpTo(most) => (1..=most).contains(&value),
            Self::PowersOfTwoUpTo(most) => (1..=most).contains(&value) && value.count_ones() == 1,
            Self::Switch => (0..=1).contains(&value),
            Self::Off => value == 0,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::UpTo(most) => format!("a number from 1 to {most}"),
            Self::PowersOfTwoUpTo(most) => format!("a power of two up to {most}"),
            Self::Switch => "`true` or `false`".into(),
            Self::Off => "`false`".into(),
        }
    }
}

/// What is wrong with the hints of an entry point, whatever the target.
pub fn validate_hints(function: &Function) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    let mut stages = function.body.instructions.iter().rev().collect_vec();
    while let Some(stage) = stages.pop() {
        if let Op::For(repeat) = &stage.op
            && repeat.kind == ForKind::Stages
        {
            stages.extend(repeat.body.instructions.iter().rev());
            continue;
        }
        problems.extend(check_hints(function, stage, hints_of(stage)).err());
        problems.extend(stage.walk().skip(1).filter_map(|inner| hints_of(inner).first()).map(
            |hint| {
                invalid(hint.span, "only a top-level `forall` takes a schedule").hint(
                    "move it to the outermost `forall`; `vector` can name an inner loop's variable",
                )
            },
        ));
    }
    problems
}

pub fn hints_of(instruction: &Instruction) -> &[Hint] {
    match &instruction.op {
        Op::For(repeat) if let ForKind::Parallel { hints, .. } = &repeat.kind => hints,
        _ => &[],
    }
}

/// Checks hints that are meant for the `forall` in `stage`.
pub fn check_hints(
    function: &Function,
    stage: &Instruction,
    hints: &[Hint],
) -> Result<(), Diagnostic> {
    let loops = stage.walk().filter(|instruction| matches!(instruction.op, Op::For(_)));
    let variables =
        loops.filter_map(|repeat| function[repeat.defines()?].name.as_deref()).collect_vec();
    let mut copies = 1;
    for Hint { key, variable, value, span } in hints {
        let Some(kind) = KEYS.iter().find(|kind| kind.name == key) else {
            let known = KEYS.iter().map(|kind| format!("`{}`", kind.name)).join(", ");
            return Err(invalid(*span, format!("unknown setting `{key}`"))
                .hint(format!("the settings are {known}")));
        };
        let (values, other_form) = match variable {
            Some(_) => (kind.per_variable, format!("{key} = …")),
            None => (kind.alone, format!("{key}(VARIABLE = …)")),
        };
        let values = values
            .ok_or_else(|| invalid(*span, format!("this setting is written `{other_form}`")))?;
        if !values.admit(*value) {
            return Err(invalid(
                *span,
                format!("`{key}` takes {}, found {value}", values.describe()),
            ));
        }
        if let Some(variable) = variable.as_deref().filter(|variable| !variables.contains(variable))
        {
            let known = variables.iter().unique().map(|name| format!("`{name}`")).join(", ");
            return Err(invalid(*span, format!("this `forall` has no loop variable `{variable}`"))
                .hint(format!("it has {known}")));
        }
        copies *= if matches!(key.as_str(), "tile" | "unroll") { *value } else { 1 };
        if copies > MOST_COPIES {
            return Err(invalid(
                *span,
                format!(
                    "tiles and unrolling make {copies} copies of the body, over the limit of {MOST_COPIES}"
                ),
            ));
        }
    }
    Ok(())
}

pub fn invalid(span: Span, message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(Code::InvalidSchedule, message).label(span, "in this schedule")
}

/// The value of the last hint with this key.
pub fn last<'h>(hints: &'h [Hint], key: &str) -> Option<&'h Hint> {
    hints.iter().rfind(|hint| hint.key == key)
}

pub fn setting(key: &str, variable: Option<&str>, value: impl Into<i64>) -> Hint {
    Hint {
        key: key.into(),
        variable: variable.map(Into::into),
        value: value.into(),
        span: Span::default(),
    }
}
