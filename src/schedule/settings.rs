//! The settings of `#[schedule(…)]` and of tuning, as one table.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, For, ForKind, Function, Hint, Instruction, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Vector,
    Unroll,
    Tile,
    Block,
    Pack,
    Depth,
    Stream,
    Group,
    Items,
    Split,
    Images,
    Fuse,
}

struct Row {
    name: &'static str,
    /// The values that `name(variable = value)` takes, and then `name = value`.
    per_variable: Option<Values>,
    alone: Option<Values>,
    /// What the tuner tries in place of a value, best first.
    near: fn(i64) -> Vec<i64>,
    /// What it tries where the rules have left the value to the extents.
    trials: &'static [i64],
}

#[derive(Clone, Copy)]
enum Values {
    UpTo(i64),
    PowersOfTwoUpTo(i64),
    Switch,
    Off,
}

/// The most copies of a body that the `tile` and `unroll` settings may ask for together.
const MOST_COPIES: i64 = 128;

impl Key {
    const ALL: [Self; 12] = {
        use Key::*;
        [Vector, Unroll, Tile, Block, Pack, Depth, Stream, Group, Items, Split, Images, Fuse]
    };

    fn row(self) -> Row {
        use Values::*;
        let row = |name, per_variable, alone, near, trials| Row {
            name,
            per_variable,
            alone,
            near,
            trials,
        };
        let octaves = |n| vec![n * 2, n / 2, n * 4];
        let flipped = |n| vec![1 - n];
        match self {
            Self::Vector => row("vector", Some(PowersOfTwoUpTo(16)), Some(Off), octaves, &[16]),
            Self::Unroll => row("unroll", None, Some(UpTo(8)), octaves, &[]),
            Self::Tile => {
                row("tile", Some(UpTo(16)), None, |n| vec![n * 2, n / 2, n + 2, n - 2, n - 1], &[])
            }
            Self::Block => row(
                "block",
                Some(UpTo(1 << 24)),
                None,
                |n| vec![n * 2, n / 2, n * 8, n / 8],
                &[64, 8, 1024],
            ),
            Self::Pack => row("pack", None, Some(Switch), flipped, &[]),
            Self::Depth => {
                row("depth", None, Some(UpTo(32)), |n| vec![n * 4, n * 2, n / 2, 1], &[])
            }
            Self::Stream => row("stream", None, Some(Switch), flipped, &[0, 1]),
            Self::Images => row("images", None, Some(Switch), flipped, &[1]),
            Self::Group => {
                row("group", None, Some(PowersOfTwoUpTo(1024)), |n| vec![n / 2, n * 2], &[])
            }
            Self::Items => row("items", Some(PowersOfTwoUpTo(1024)), None, octaves, &[32, 8, 128]),
            Self::Split => row(
                "split",
                None,
                Some(UpTo(1 << 16)),
                |n| vec![n * 2, n / 2, n * 8, 1],
                &[4, 64, 512, 1],
            ),
            // Any setting keeps its stage out of fusion. This one does nothing else.
            Self::Fuse => row("fuse", None, Some(Off), |_| Vec::new(), &[]),
        }
    }

    pub fn hint(self, variable: Option<&str>, value: i64) -> Hint {
        let (key, variable) = (self.row().name.into(), variable.map(Into::into));
        Hint { key, variable, value, span: Span::default() }
    }

    fn of(hint: &Hint) -> Option<Self> {
        Self::ALL.into_iter().find(|key| key.row().name == hint.key)
    }

    /// The last of `hints` with this key, for any variable.
    pub fn find(self, hints: &[Hint]) -> Option<&Hint> {
        hints.iter().rfind(|hint| Self::of(hint) == Some(self))
    }

    /// The value that `hints` give this setting.
    pub fn get(self, hints: &[Hint], variable: Option<&str>) -> Option<u32> {
        let is_it =
            |hint: &&Hint| Self::of(hint) == Some(self) && hint.variable.as_deref() == variable;
        hints.iter().rfind(is_it).map(|hint| hint.value as u32)
    }
}

/// How many copies of the body some hints ask for.
pub fn copies<'h>(hints: impl IntoIterator<Item = &'h Hint>) -> i64 {
    let copying =
        hints.into_iter().filter(|it| matches!(Key::of(it), Some(Key::Tile | Key::Unroll)));
    let last = copying.map(|it| ((&it.key, &it.variable), it.value)).collect::<BTreeMap<_, _>>();
    last.into_values().fold(1, i64::saturating_mul)
}

/// The choices of a schedule that hints could change.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The hints that would make the same choices.
    pub hints: Vec<Hint>,
    /// Those that no hint would make, since they follow the extents or were not taken.
    open: Vec<(Key, Option<String>)>,
}

impl Settings {
    pub(super) fn note(&mut self, key: Key, variable: Option<&str>, value: Option<i64>) {
        match value {
            Some(value) if !self.hints.contains(&key.hint(variable, value)) => {
                self.hints.push(key.hint(variable, value))
            }
            Some(_) => {}
            None => self.open.push((key, variable.map(Into::into))),
        }
    }

    /// The whole lists of hints that lie one change away. Those likeliest to matter come first.
    pub fn neighbours(&self) -> Vec<Vec<Hint>> {
        let made = self.hints.iter().filter_map(|hint| {
            Key::of(hint).map(|key| (key, &hint.variable, (key.row().near)(hint.value), 0))
        });
        let open =
            self.open.iter().map(|(key, variable)| (*key, variable, key.row().trials.into(), 1));
        let changes = made.chain(open).flat_map(|(key, variable, values, first_rank)| {
            let hints = values.into_iter().map(move |value| key.hint(variable.as_deref(), value));
            (first_rank..).zip(hints.filter(|hint| check_value(hint).is_ok()))
        });
        changes.sorted_by_key(|(rank, _)| *rank).map(|(_, change)| self.with(change)).collect()
    }

    fn with(&self, change: Hint) -> Vec<Hint> {
        let is_same = |it: &Hint| (&it.key, &it.variable) == (&change.key, &change.variable);
        // No tile that suits one vector axis suits another.
        let starts_afresh =
            Key::of(&change) == Some(Key::Vector) && !self.hints.iter().any(is_same);
        let kept = self.hints.iter().filter(|it| !starts_afresh && !is_same(it));
        kept.cloned().chain([change.clone()]).collect()
    }
}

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
        if matches!(
            stage.op,
            Op::If { .. } | Op::Loop(_) | Op::For(For { kind: ForKind::Stages, .. })
        ) {
            stages.extend(stage.op.blocks().into_iter().flat_map(|it| &it.instructions).rev());
            continue;
        }
        problems.extend(check(function, stage.walk(), hints_of(stage)).err());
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

/// Checks hints that are meant for the stage with this body.
pub fn check_hints(function: &Function, body: &Block, hints: &[Hint]) -> Result<(), Diagnostic> {
    check(function, body.walk(), hints)
}

fn check<'i>(
    function: &Function,
    stage: impl Iterator<Item = &'i Instruction>,
    hints: &[Hint],
) -> Result<(), Diagnostic> {
    if hints.is_empty() {
        return Ok(());
    }
    let loops = stage.filter_map(Instruction::as_for);
    let variables = loops.filter_map(|repeat| function[repeat.index].name.as_deref()).collect_vec();
    for (hint, seen) in hints.iter().zip(1..) {
        check_value(hint)?;
        if let Some(variable) = hint.variable.as_deref().filter(|it| !variables.contains(it)) {
            let known = variables.iter().unique().map(|name| format!("`{name}`")).join(", ");
            let problem = format!("this `forall` has no loop variable `{variable}`");
            return Err(invalid(hint.span, problem).hint(format!("it has {known}")));
        }
        let copies = copies(&hints[..seen]);
        if copies > MOST_COPIES {
            let problem = format!("tiles and unrolling make {copies} copies of the body");
            return Err(invalid(hint.span, format!("{problem}, over the limit of {MOST_COPIES}")));
        }
    }
    Ok(())
}

fn check_value(hint @ Hint { key, variable, value, span }: &Hint) -> Result<(), Diagnostic> {
    let Some(row) = Key::of(hint).map(Key::row) else {
        let known = Key::ALL.iter().map(|key| format!("`{}`", key.row().name)).join(", ");
        return Err(invalid(*span, format!("unknown setting `{key}`"))
            .hint(format!("the settings are {known}")));
    };
    let (values, other_form) = match variable {
        Some(_) => (row.per_variable, format!("{key} = …")),
        None => (row.alone, format!("{key}(VARIABLE = …)")),
    };
    match values {
        None => Err(invalid(*span, format!("this setting is written `{other_form}`"))),
        Some(values) if values.admit(*value) => Ok(()),
        Some(values) => {
            Err(invalid(*span, format!("`{key}` takes {}, found {value}", values.describe())))
        }
    }
}

pub fn invalid(span: Span, message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(Code::InvalidSchedule, message).label(span, "in this schedule")
}
