//! The state of building one function: its builder, and where in the program it stands.

use std::collections::{HashMap, HashSet};

use super::Reported;
use super::facts::Facts;
use super::jump::{Exit, Frame, FrameKind};
use super::launch_time::Recipes;
use super::place::Place;
use super::program::Program;
use super::region::Region;
use super::scope::Scope;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, Builder, Function, Object};
use crate::signature::Requirement;
use crate::syntax::tree::Name;

pub struct Body<'b, 't> {
    pub program: &'b mut Program<'t>,
    pub ir: Builder<'b>,
    /// The name of what is being built.
    pub span: Span,
    /// Whether it is a helper apart from its calls, whose code is thrown away.
    pub is_draft: bool,
    pub region: Region,
    /// The enclosing loops, calls and the like, innermost last.
    pub frames: Vec<Frame>,
    /// How many blocks and ranges enclose this point.
    pub depth: usize,
    /// How many branches and jumps may keep control from reaching it.
    pub guards: usize,
    /// The instructions that calls have added.
    pub size: usize,
    pub scope: Scope<'t>,
    pub exit: Exit,
    pub recipes: Recipes,
    pub facts: Facts,
    pub requirements: Vec<Requirement>,
    /// The names that the host knows, which must differ.
    pub host_names: HashSet<String>,
    pub written: HashSet<Object>,
    /// How many frames enclosed the declaration of each object in the body.
    pub declared: HashMap<Object, usize>,
    /// The `out` parameters.
    pub outputs: Vec<(&'t Name, Vec<Object>)>,
    /// Each `const` that has been given objects.
    pub constants: HashMap<usize, Place>,
    /// The symbols that it has defined.
    pub definitions: Vec<usize>,
    /// The warnings for long loops in one work-item. One around others takes their place.
    pub long_loops: Vec<Diagnostic>,
    earlier_errors: usize,
}

impl<'b, 't> Body<'b, 't> {
    pub fn new(
        program: &'b mut Program<'t>,
        function: &'b mut Function,
        region: Region,
        span: Span,
    ) -> Self {
        Self {
            earlier_errors: program.errors,
            program,
            ir: Builder::new(function, Span::default()),
            span,
            is_draft: region == Region::Helper,
            region,
            frames: Vec::new(),
            depth: 0,
            guards: 0,
            size: 0,
            scope: Scope::default(),
            exit: Exit::None,
            recipes: Recipes::default(),
            facts: Facts::default(),
            requirements: Vec::new(),
            host_names: HashSet::new(),
            written: HashSet::new(),
            declared: HashMap::new(),
            outputs: Vec::new(),
            constants: HashMap::new(),
            definitions: Vec::new(),
            long_loops: Vec::new(),
        }
    }

    /// Warns of what the body left unused, unless an error may be to blame, and gives its block.
    pub fn finish(mut self, end: Span) -> Block {
        self.unbind(0, end);
        if self.program.errors == self.earlier_errors {
            self.warn_unwritten();
            self.program.warn_unused(self.definitions);
            self.long_loops.into_iter().for_each(|warning| _ = self.program.log(warning));
        }
        self.ir.finish()
    }

    fn warn_unwritten(&mut self) {
        for (Name { text, span }, objects) in &self.outputs {
            if text.starts_with('_') || objects.iter().any(|it| self.written.contains(it)) {
                continue;
            }
            let symbols = &self.program.symbols;
            self.definitions.retain(|&id| symbols.definitions[id].span != *span);
            let message = format!("the output `{text}` is never written");
            let warning = Diagnostic::new(Code::NeverWritten, message);
            self.program.warn(warning.label(*span, "declared `out` here"));
        }
    }

    /// Whether the text being checked is that of a helper, or of a kernel that is called.
    pub fn is_in_helper(&self) -> bool {
        self.is_draft || self.frames.iter().rev().any(|frame| frame.kind == FrameKind::Call)
    }

    /// The builder, with the span for its next instructions.
    pub fn at(&mut self, span: Span) -> &mut Builder<'b> {
        self.ir.span = self.program.here(span);
        &mut self.ir
    }

    /// The word that a statement starts with.
    pub fn keyword(&self, statement: Span) -> Span {
        let text = self.program.text(statement);
        let length =
            text.bytes().take_while(|&it| it.is_ascii_alphanumeric() || it == b'_').count();
        Span { end: statement.start + length as u32, ..statement }
    }

    /// Collects the instructions that `check` makes in a block of their own.
    pub fn nested<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let outer = self.ir.open();
        let result = check(self);
        (self.ir.close(outer, None), result)
    }

    /// As [`Self::nested`], for code that runs only under a condition.
    pub fn guarded<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let limits = self.facts.limits.len();
        (self.guards, self.depth) = (self.guards + 1, self.depth + 1);
        let result = self.nested(check);
        (self.guards, self.depth) = (self.guards - 1, self.depth - 1);
        self.facts.limits.truncate(limits);
        result
    }

    /// A name that the host does not know yet, as near to `wanted` as can be.
    pub fn host_name(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.host_names.contains(&name) {
            name = format!("{name}_{}", self.host_names.len());
        }
        self.host_names.insert(name.clone());
        name
    }

    pub fn report(&mut self, error: Diagnostic) -> Reported {
        self.program.report(error)
    }

    /// Reports an error that has just one label.
    pub fn fail(
        &mut self,
        code: Code,
        message: impl Into<String>,
        span: Span,
        label: impl Into<String>,
    ) -> Reported {
        self.report(Diagnostic::new(code, message).label(span, label))
    }
}
