//! Every name that a program defines, and every place that mentions one.

use crate::diagnostic::Span;

#[derive(Debug, Default)]
pub struct Symbols {
    pub definitions: Vec<Definition>,
    /// Each use of a name, with the position of its definition.
    pub uses: Vec<(Span, usize)>,
}

#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub kind: DefinitionKind,
    /// The name where it is defined.
    pub span: Span,
    /// Where a parameter or a local can be named. An item can be named anywhere.
    pub scope: Option<Span>,
    /// Its declaration, with its type worked out: `let top: f32`.
    pub declaration: String,
    pub doc: String,
    pub is_used: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefinitionKind {
    Const,
    Alias,
    Helper,
    Entry,
    Parameter,
    Extent,
    Coordinate,
    LoopVariable,
    Let,
    /// A `var`, `local` or `scratch`.
    Variable,
}

impl Symbols {
    /// The definition of the name that is used or defined at `at`, and that name's span.
    pub fn at(&self, at: Span) -> Option<(Span, &Definition)> {
        let used = self.uses.iter().map(|&(span, id)| (span, &self.definitions[id]));
        let defined = self.definitions.iter().map(|definition| (definition.span, definition));
        used.chain(defined).find(|(span, _)| span.contains(at))
    }

    pub(super) fn define(&mut self, definition: Definition) -> usize {
        self.definitions.push(definition);
        self.definitions.len() - 1
    }

    pub(super) fn mention(&mut self, span: Span, definition: usize) {
        self.definitions[definition].is_used = true;
        self.uses.push((span, definition));
    }
}

impl DefinitionKind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Const => "constant",
            Self::Alias => "type",
            Self::Helper => "function",
            Self::Entry => "entry point",
            Self::Parameter => "parameter",
            Self::Extent => "extent",
            Self::Coordinate => "coordinate",
            Self::LoopVariable => "loop variable",
            Self::Let | Self::Variable => "variable",
        }
    }
}
