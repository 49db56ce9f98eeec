//! The state of checking one body: its builder, its scopes and where in the program it stands.

use std::collections::{HashMap, HashSet};

use super::constant::ConstValue;
use super::jump::Frame;
use super::launch_time::Recipes;
use super::program::{Namespace, Program};
use super::region::Region;
use super::types::Shape;
use super::{Checked, Definition, DefinitionKind, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Access, Block, Builder, Function, Object, ObjectData, ObjectKind, Value};
use crate::signature::Requirement;
use crate::syntax::tree::Name;
use crate::types::{Direction, Type};

pub struct Body<'b, 't> {
    pub program: &'b mut Program<'t>,
    pub ir: Builder<'b>,
    pub region: Region,
    /// The enclosing loops and the like, innermost last.
    pub frames: Vec<Frame>,
    pub exit: Exit,
    pub recipes: Recipes,
    pub requirements: Vec<Requirement>,
    /// The names that the host knows, which must differ.
    pub host_names: HashSet<String>,
    pub written: HashSet<Object>,
    /// What each name means, innermost last.
    bindings: HashMap<&'t str, Vec<Binding>>,
    /// The names bound, in order, for undoing.
    bound: Vec<&'t str>,
    /// The object of each `const` table or sampler used so far.
    const_objects: HashMap<usize, Object>,
    first_definition: usize,
    earlier_errors: usize,
}

/// What a `return` does.
#[derive(Clone)]
pub enum Exit {
    /// There is nowhere to return to, except from a `launch`.
    None,
    /// Leaves a helper, which has a result if it has a type.
    Helper(Option<Checked<Type>>),
    /// Stores a map's result and ends the iteration. From within a loop it first sets `flag`.
    Map { result: Checked<Access>, flag: Option<Object> },
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Value(Value),
    /// An object of one element, which its name alone stands for.
    Variable(Object),
    Object(Object),
}

#[derive(Clone, Copy)]
pub struct Binding {
    pub meaning: Checked<Meaning>,
    pub definition: Option<usize>,
    /// How many frames enclosed its declaration.
    pub depth: usize,
}

impl<'b, 't> Body<'b, 't> {
    pub fn new(program: &'b mut Program<'t>, function: &'b mut Function, region: Region) -> Self {
        Self {
            first_definition: program.symbols.definitions.len(),
            earlier_errors: program.errors,
            program,
            ir: Builder::new(function, Span::default()),
            region,
            frames: Vec::new(),
            exit: Exit::None,
            recipes: Recipes::default(),
            requirements: Vec::new(),
            host_names: HashSet::new(),
            written: HashSet::new(),
            bindings: HashMap::new(),
            bound: Vec::new(),
            const_objects: HashMap::new(),
        }
    }

    /// Warns of what the body left unused, unless an error may be to blame, and gives its block.
    pub fn finish(mut self, end: Span) -> Block {
        self.unbind(0, end);
        if self.program.errors == self.earlier_errors {
            self.warn_unwritten();
            self.program.warn_unused(self.first_definition..self.program.symbols.definitions.len());
        }
        self.ir.finish()
    }

    fn warn_unwritten(&mut self) {
        for object in self.ir.objects().filter(|object| !self.written.contains(object)) {
            let ObjectData { name, kind, span, .. } = &self.ir[object];
            let (ObjectKind::Tensor(Direction::Out) | ObjectKind::Image(_, Direction::Out)) = kind
            else {
                continue;
            };
            if !name.starts_with('_') {
                let definitions = &mut self.program.symbols.definitions[self.first_definition..];
                definitions
                    .iter_mut()
                    .filter(|it| it.span == *span)
                    .for_each(|it| it.is_used = true);
                let message = format!("the output `{name}` is never written");
                self.program.warn(
                    Diagnostic::new(Code::NeverWritten, message)
                        .label(*span, "declared `out` here"),
                );
            }
        }
    }

    /// The builder, with the span for its next instructions.
    pub fn at(&mut self, span: Span) -> &mut Builder<'b> {
        self.ir.span = span;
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

    /// Forgets the names that `check` binds, whose scope ends with `span`.
    pub fn scoped<T>(&mut self, span: Span, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.bound.len();
        let result = check(self);
        self.unbind(outer, span);
        result
    }

    fn unbind(&mut self, keep: usize, until: Span) {
        for name in self.bound.drain(keep..) {
            let binding = self.bindings.get_mut(name).and_then(Vec::pop);
            if let Some(id) = binding.and_then(|binding| binding.definition) {
                let definition = &mut self.program.symbols.definitions[id];
                let start = definition.span.start.min(until.end);
                // A reduction's variables come after the element that uses them.
                let start = if definition.kind == DefinitionKind::LoopVariable {
                    until.start
                } else {
                    start
                };
                definition.scope = Some(Span { start, ..until });
            }
        }
    }

    pub fn bind(
        &mut self,
        name: &'t Name,
        meaning: Checked<Meaning>,
        kind: DefinitionKind,
        declaration: String,
    ) -> &mut Definition {
        let id = self.program.symbols.define(Definition {
            name: name.text.clone(),
            kind,
            span: name.span,
            scope: None,
            declaration,
            doc: String::new(),
            is_used: false,
        });
        self.push_binding(name, meaning, Some(id));
        &mut self.program.symbols.definitions[id]
    }

    /// Binds a name to a value, which is described by its type.
    pub fn bind_value(&mut self, name: &'t Name, value: Checked<Value>, kind: DefinitionKind) {
        let keyword = if kind == DefinitionKind::Let { "let " } else { "" };
        let ty = value.map(|value| format!(": {}", self.ir.ty(value))).unwrap_or_default();
        let value = value.map(|value| self.ir.named(value, &name.text));
        self.bind(name, value.map(Meaning::Value), kind, format!("{keyword}{}{ty}", name.text));
    }

    /// Keeps quiet about a name that a statement which did not parse may have declared.
    pub fn excuse(&mut self, name: &'t Name) {
        self.push_binding(name, Err(Reported), None);
    }

    fn push_binding(
        &mut self,
        name: &'t Name,
        meaning: Checked<Meaning>,
        definition: Option<usize>,
    ) {
        let binding = Binding { meaning, definition, depth: self.frames.len() };
        self.bindings.entry(&name.text).or_default().push(binding);
        self.bound.push(&name.text);
    }

    /// The parameter or local that a name means.
    pub fn local(&self, name: &Name) -> Option<Binding> {
        self.bindings.get(name.text.as_str())?.last().copied()
    }

    pub fn local_value(&self, name: &Name) -> Option<Value> {
        if let Ok(Meaning::Value(value)) = self.local(name)?.meaning { Some(value) } else { None }
    }

    /// Whether the author has given a name a meaning.
    pub fn is_defined(&self, name: &Name) -> bool {
        self.local(name).is_some() || self.program.peek(Namespace::Value, name).is_some()
    }

    pub fn definition(&self, name: &Name) -> Option<&Definition> {
        let id = match self.local(name) {
            Some(binding) => binding.definition,
            None => self.program.peek(Namespace::Value, name),
        };
        Some(&self.program.symbols.definitions[id?])
    }

    pub fn resolve(&mut self, name: &Name) -> Checked<Meaning> {
        if let Some(binding) = self.local(name) {
            binding.definition.inspect(|&id| self.program.symbols.mention(name.span, id));
            return binding.meaning.map_err(|_| self.program.spoilt());
        }
        let Some(id) = self.program.find(Namespace::Value, name) else {
            let locals = if self.program.is_silent() { &[][..] } else { &self.bound };
            let locals = locals.iter().map(|&local| local.to_owned()).collect();
            return Err(self.program.unknown(Namespace::Value, name, locals));
        };
        if let Some(&object) = self.const_objects.get(&id) {
            return Ok(Meaning::Object(object));
        }
        let value = self.program.constant(id, name.span).map_err(|_| self.program.spoilt());
        let (kind, element, extents) = match value? {
            ConstValue::Value(constant) => return Ok(Meaning::Value(self.ir.constant(constant))),
            ConstValue::Table { element, extents, bits } => {
                (ObjectKind::Table(bits), element, extents)
            }
            ConstValue::Sampler(sampler) => {
                (ObjectKind::Sampler(Some(sampler)), Type::I32, Vec::new())
            }
        };
        let extents =
            extents.into_iter().map(|extent| self.ir.integer(Type::I32, extent)).collect();
        let span = self.program.symbols.definitions[id].span;
        let object = self.ir.add_object(ObjectData {
            name: name.text.clone(),
            kind,
            element,
            extents,
            span,
        });
        self.const_objects.insert(id, object);
        Ok(Meaning::Object(object))
    }

    pub fn shape_of(&self, object: Object) -> Shape {
        let ObjectData { kind, element, extents, .. } = &self.ir[object];
        match kind {
            ObjectKind::Image(kind, _) => Shape::Image(*kind, element.scalar),
            ObjectKind::Sampler(_) => Shape::Sampler,
            _ => Shape::Tensor { element: *element, rank: extents.len() },
        }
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
