//! The built-in functions.

/// One built-in function of the language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Builtin(&'static Row);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Row {
    name: &'static str,
    effect: Effect,
}

/// What a call does besides giving a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Pure,
    /// Tells the work-item where it is.
    WorkItem,
    /// Reads or queries an image.
    ImageRead,
    ImageWrite,
    Atomic,
    /// Every work-item of the group must reach it: `barrier`, `work_group_*` and `sub_group_*`.
    Collective,
    Print,
}

/// One overload, exactly as OpenCL declares it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Declaration {
    pub name: String,
}

const TABLE: &[Row] = &[
    Row { name: "get_global_id", effect: Effect::WorkItem },
    Row { name: "barrier", effect: Effect::Collective },
];

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        TABLE.iter().find(|row| row.name == name).map(Self)
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn effect(self) -> Effect {
        self.0.effect
    }

    /// Whether some call of it can fault.
    pub fn can_fault(self) -> bool {
        matches!(self.effect(), Effect::ImageRead | Effect::ImageWrite)
    }

    /// Whether it has an overload on vectors that does the scalar one's work on each lane.
    pub fn is_lanewise(self) -> bool {
        self.effect() == Effect::Pure
    }
}
