//! Every name that a program defines, and every place that mentions one.

use std::collections::HashMap;

use crate::diagnostic::{FileId, Span};
use crate::syntax::tree::Name;

#[derive(Debug, Default)]
pub struct Symbols {
    pub definitions: Vec<Definition>,
    /// Each use of a name, with the position of its definition.
    pub uses: Vec<(Span, usize)>,
    /// The path of each `import`, and the file that it found.
    pub imports: Vec<(Span, FileId)>,
    pub(super) members: HashMap<Span, usize>,
}

#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub kind: DefinitionKind,
    /// The name where it is defined.
    pub span: Span,
    /// Where a parameter or a local can be named, or a field's struct. An item has no such bounds.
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
    Struct,
    Field,
    Generic,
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
    /// The name that is used or defined at a point, and the position of its definition.
    pub fn at(&self, point: Span) -> Option<(Span, usize)> {
        let defined =
            self.definitions.iter().enumerate().map(|(id, definition)| (definition.span, id));
        self.uses.iter().copied().chain(defined).find(|(span, _)| span.contains(point))
    }

    /// The position of the field or the generic whose name stands at `span`.
    pub(super) fn member_at(&self, span: Span) -> Option<usize> {
        self.members.get(&span).copied()
    }

    /// Adds a field or a generic, which has no binding to remember it by.
    pub(super) fn define_member(
        &mut self,
        name: &Name,
        kind: DefinitionKind,
        scope: Span,
        declaration: String,
        doc: &str,
    ) {
        let (span, scope, doc) = (name.span, Some(scope), doc.to_owned());
        let id = self.define(Definition {
            name: name.text.clone(),
            kind,
            span,
            scope,
            declaration,
            doc,
            is_used: true,
        });
        self.members.insert(span, id);
    }

    pub(super) fn define(&mut self, definition: Definition) -> usize {
        self.definitions.push(definition);
        self.definitions.len() - 1
    }
}

impl DefinitionKind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Const => "constant",
            Self::Alias => "type",
            Self::Struct => "struct",
            Self::Field => "field",
            Self::Generic => "generic",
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
