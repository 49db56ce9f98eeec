//! Functions with their generics decided, and the one check that each gets apart from its calls.
//!
//! That check is a *draft*: its arguments are opaque, its own calls are not written out, and whatever
//! depends on where it is called from is allowed. It finds mistakes in names and types, and recursion.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;

use itertools::Itertools;

use super::body::Body;
use super::parameter::{Header, Role};
use super::program::{Namespace, Program};
use super::region::Region;
use super::report::{Context, Voice};
use super::ty::Ty;
use super::{Checked, Reported, all, counted, with_stack};
use crate::diagnostic::{CallId, Code, Diagnostic, Span};
use crate::ir::Function;
use crate::syntax::tree::{self, FunctionKind, ItemKind, Name};
use crate::types::Constant;

/// The most instances of generics in one program.
const INSTANCES: usize = 4096;

/// How many of them may each call the next.
const NESTED_INSTANCES: usize = 64;

/// What a generic's parameter stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Generic {
    Type(Ty),
    Constant(Constant),
}

pub struct Instance<'t> {
    /// Its position in [`Instances::all`].
    pub id: usize,
    pub item: usize,
    pub source: &'t tree::Function,
    /// With any generics, as in `norm::<f32>`.
    pub name: String,
    pub generics: Vec<Generic>,
    pub header: Header,
    draft: Cell<Draft>,
}

#[derive(Clone, Copy)]
enum Draft {
    Unchecked,
    Open,
    Done(Checked<Summary>),
}

/// What a call needs to know before it writes out a body.
#[derive(Clone, Copy)]
pub struct Summary {
    /// Its instructions, without and with those of what it calls.
    pub own_size: usize,
    pub size: usize,
    /// Whether it has a `return` other than as its last statement.
    pub returns_early: bool,
}

#[derive(Default)]
pub struct Instances<'t> {
    pub all: Vec<Rc<Instance<'t>>>,
    known: HashMap<(usize, Vec<Generic>), usize>,
    /// What each `kernel name = generic<…>;` names.
    named: HashMap<usize, Checked<usize>>,
    /// The drafts being checked, outermost first.
    open: Vec<usize>,
    /// How many of all, and of those open, have generics.
    generic: usize,
    open_generic: usize,
    /// The items whose parameters have been checked, and those whose bodies have.
    headers: HashSet<usize>,
    bodies: HashSet<usize>,
}

impl<'t> Instance<'t> {
    pub fn named_generics(&self) -> Rc<[(&'t Name, Checked<Generic>)]> {
        named(self.source, self.generics.iter().cloned().map(Ok))
    }

    pub fn parameter_types(&self) -> Option<Vec<Ty>> {
        self.header.parameters.iter().map(|role| role.as_ref().ok().map(Role::ty)).collect()
    }
}

impl<'t> Program<'t> {
    /// The function that an item is, unless it is a generic or no function at all.
    pub fn definite_instance(
        &mut self,
        id: usize,
        span: Span,
    ) -> Option<Checked<Rc<Instance<'t>>>> {
        match &self.items[id].kind {
            ItemKind::Function(source) if source.generics.is_empty() => {
                Some(self.instance(id, Vec::new(), span))
            }
            ItemKind::Instance(named) => {
                let instance = self.instances.named.get(&id).copied().unwrap_or_else(|| {
                    self.resolving(id, span, |program| program.named_instance(named))
                });
                self.instances.named.insert(id, instance);
                Some(instance.map(|it| self.instances.all[it].clone()).map_err(|_| self.spoilt()))
            }
            _ => None,
        }
    }

    fn named_instance(&mut self, named: &'t tree::Instance) -> Checked<usize> {
        let tree::Instance { kind, name, generic, arguments } = named;
        let namesakes = self.namesakes(Namespace::Function, generic);
        let Some(&first) = namesakes.first() else {
            return Err(self.unknown(Namespace::Function, generic, Vec::new()));
        };
        let fits = |id: usize| match &self.items[id].kind {
            ItemKind::Function(it) if it.kind == *kind && it.generics.len() == arguments.len() => {
                Some((id, it))
            }
            _ => None,
        };
        let Ok((item, source)) = namesakes.into_iter().filter_map(fits).exactly_one() else {
            let (keyword, count) = (kind.keyword(), counted(arguments.len(), "generic parameter"));
            let message = format!("`{}` must name one `{keyword}` with {count}", generic.text);
            let error = Diagnostic::new(Code::Arguments, message).label(generic.span, "");
            return Err(
                self.report(error.label(self.symbols.definitions[first].span, "defined here"))
            );
        };
        self.mention(generic.span, item);
        let mut function = Function::new(&name.text);
        let mut body = Body::new(self, &mut function, Region::Constant, name.span);
        let each = source.generics.iter().zip(arguments);
        let generics = all(each.map(|(parameter, given)| body.generic_argument(parameter, given)))?;
        self.instance(item, generics, generic.span).map(|instance| instance.id)
    }

    /// The function that `item` is with these generics, which are first asked for at `span`.
    pub fn instance(
        &mut self,
        item: usize,
        generics: Vec<Generic>,
        span: Span,
    ) -> Checked<Rc<Instance<'t>>> {
        let key = (item, generics);
        if let Some(&id) = self.instances.known.get(&key) {
            return Ok(self.instances.all[id].clone());
        }
        let (source, generics) = (self.source(item), key.1.clone());
        let name = match generics.as_slice() {
            [] => source.name.text.clone(),
            _ if self.instances.generic == INSTANCES => {
                return Err(self.too_many_instances(span, format!("{INSTANCES} in all")));
            }
            _ => format!("{}::<{}>", source.name.text, generics.iter().format(", ")),
        };
        self.instances.generic += usize::from(!generics.is_empty());
        let context = Context {
            generics: named(source, generics.iter().cloned().map(Ok)),
            call: self.cause(&name, &generics, span),
            is_repeat: !self.instances.headers.insert(item),
            voice: Voice::All,
        };
        let header = self.in_context(context, |program| program.header(source));
        let (id, draft) = (self.instances.all.len(), Cell::new(Draft::Unchecked));
        let instance = Rc::new(Instance { id, item, source, name, generics, header, draft });
        self.instances.all.push(instance.clone());
        self.instances.known.insert(key, id);
        Ok(instance)
    }

    pub fn is_generic(&self, item: usize) -> bool {
        matches!(&self.items[item].kind, ItemKind::Function(source) if !source.generics.is_empty())
    }

    pub fn source(&self, item: usize) -> &'t tree::Function {
        let ItemKind::Function(source) = &self.items[item].kind else {
            unreachable!("instances are made of functions")
        };
        source
    }

    /// A mistake in a generic may be its caller's, so it shows the call.
    fn cause(&mut self, name: &str, generics: &[Generic], span: Span) -> CallId {
        if generics.is_empty() { CallId::default() } else { self.calls.add(name, self.here(span)) }
    }

    /// The circumstances in which to check the body of an instance that is needed at `span`.
    pub fn context_for(
        &mut self,
        instance: &Instance<'t>,
        span: Span,
        as_entry: bool,
    ) -> Context<'t> {
        let Instance { item, source, name, generics, .. } = instance;
        // An entry point's own check gives its symbols and warnings.
        let may_lead = as_entry || source.kind == FunctionKind::Helper || !generics.is_empty();
        Context {
            generics: instance.named_generics(),
            call: self.cause(name, generics, span),
            is_repeat: !(may_lead && self.instances.bodies.insert(*item)),
            voice: self.voice_for(*item),
        }
    }

    /// Checks an instance that is called at `span`, unless that has been done.
    pub fn draft(&mut self, instance: &Instance<'t>, span: Span) -> Checked<Summary> {
        let is_generic = usize::from(!instance.generics.is_empty());
        match instance.draft.get() {
            Draft::Done(summary) => return summary.map_err(|_| self.spoilt()),
            Draft::Open => return Err(self.recursion(instance, span)),
            Draft::Unchecked if self.instances.open_generic + is_generic > NESTED_INSTANCES => {
                return Err(self.too_many_instances(span, format!("a chain of {NESTED_INSTANCES}")));
            }
            Draft::Unchecked => instance.draft.set(Draft::Open),
        }
        self.instances.open.push(instance.id);
        self.instances.open_generic += is_generic;
        let context = self.context_for(instance, span, false);
        let summary = with_stack(|| {
            self.in_context(context, |program| {
                program.check_draft(instance.source, &instance.header)
            })
        });
        self.instances.open_generic -= is_generic;
        self.instances.open.pop();
        instance.draft.set(Draft::Done(summary));
        summary
    }

    fn check_draft(&mut self, source: &'t tree::Function, header: &Header) -> Checked<Summary> {
        let (mut function, errors) = (Function::new(&source.name.text), self.errors);
        let mut body = Body::new(self, &mut function, Region::Helper, source.name.span);
        let returns_early = body.draft(source, header);
        let callees = body.size;
        let own_size = 1 + body.finish(source.body.span).walk().count();
        let summary = Summary { own_size, size: own_size.saturating_add(callees), returns_early };
        if self.errors == errors { Ok(summary) } else { Err(Reported) }
    }

    /// Finds the names in a generic that nothing uses, for errors and for editors.
    pub fn check_unused_generic(&mut self, item: usize) {
        let ItemKind::Function(source) = &self.items[item].kind else { return };
        if source.generics.is_empty() || !self.instances.bodies.insert(item) {
            return;
        }
        let voice = if self.voice_for(item) == Voice::All { Voice::Names } else { Voice::None };
        let generics = named(source, std::iter::repeat(Err(Reported)));
        self.tentatively(Context { generics, voice, ..Context::default() }, |program| {
            let header = program.header(source);
            _ = program.check_draft(source, &header);
        });
    }

    fn recursion(&mut self, instance: &Instance, span: Span) -> Reported {
        if self.is_silent() {
            return self.spoilt();
        }
        let cycle = self.instances.open.iter().skip_while(|&&open| open != instance.id);
        let names = cycle.chain([&instance.id]).map(|&id| &self.instances.all[id].name).join(" → ");
        self.report(
            Diagnostic::new(Code::Cycle, format!("`{}` calls itself", instance.name))
                .label(span, "recursion is not allowed")
                .note(names)
                .hint("OpenCL devices have no call stack: use a loop"),
        )
    }

    fn too_many_instances(&mut self, span: Span, limit: String) -> Reported {
        let error = Diagnostic::new(Code::Limit, "generics are used with too many arguments");
        self.report(error.label(span, format!("the limit is {limit}")))
    }
}

/// Pairs the generic parameters of a function with their meanings.
pub fn named(
    source: &tree::Function,
    meanings: impl IntoIterator<Item = Checked<Generic>>,
) -> Rc<[(&Name, Checked<Generic>)]> {
    source.generics.iter().map(|generic| &generic.name).zip(meanings).collect()
}

impl fmt::Display for Generic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type(ty) => ty.fmt(f),
            Self::Constant(constant) => constant.fmt(f),
        }
    }
}
