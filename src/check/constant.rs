//! `const` items, and other values known when compiling.
//!
//! Most fold as they are built. The reference device runs the rest.

use std::mem;
use std::sync::Arc;

use super::body::Body;
use super::launch_time::Overflow;
use super::place::Place;
use super::program::Program;
use super::region::Region;
use super::term::Term;
use super::ty::Ty;
use super::view::Rights;
use super::{Checked, Reported, all};
use crate::builtin::Effect;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::error::ErrorKind;
use crate::ir::{Block, Function, Object, ObjectData, ObjectKind, Op, Renaming, Value};
use crate::reference;
use crate::syntax::tree::{Expression, ExpressionKind, ItemKind, Name, Storage, TypeName};
use crate::types::{Constant, Sampler, Type};

/// The operations that working out one constant may take.
const STEPS: u64 = 20_000_000;

#[derive(Clone)]
pub enum ConstValue {
    Value(Constant),
    /// A table, or with no extents a struct or a tuple: the bits of each leaf of the element.
    Data {
        element: Ty,
        extents: Option<Vec<u32>>,
        leaves: Vec<Arc<[u64]>>,
    },
    Sampler(Sampler),
}

impl<'t> Program<'t> {
    pub fn constant(&mut self, id: usize, needed: Span) -> Checked<ConstValue> {
        if let Some(known) = self.consts.get(&id) {
            return known.clone();
        }
        let ItemKind::Const { name, ty, value } = &self.items[id].kind else {
            unreachable!("only consts are in the namespace of values")
        };
        let value = self.resolving(id, needed, |program| {
            let value = program.define_for(name).unwrap_or(Ok(value))?;
            let mut function = Function::new(&name.text);
            Body::new(program, &mut function, Region::Constant, name.span)
                .const_value(name, ty, value)
        });
        if let Ok(ConstValue::Value(constant)) = &value {
            let declaration = format!("const {}: {} = {constant}", name.text, constant.ty());
            self.symbols.definitions[id].declaration = declaration;
        }
        self.consts.insert(id, value.clone());
        value
    }
}

impl<'t> Body<'_, 't> {
    /// What the name of a `const` means in this function.
    pub fn const_place(&mut self, id: usize, name: &Name) -> Checked<Place> {
        if let Some(place) = self.constants.get(&id) {
            return Ok(place.clone());
        }
        let span = self.program.symbols.definitions[id].span;
        let place = match self.program.constant(id, name.span).map_err(|_| self.program.spoilt())? {
            ConstValue::Value(constant) => self.ir.constant(constant).into(),
            ConstValue::Sampler(sampler) => {
                Place::Term(self.sampler_term(&name.text, sampler, span))
            }
            ConstValue::Data { element, extents, leaves } => {
                let sizes = extents.iter().flatten().map(|&it| self.ir.integer(Type::I32, it));
                let (sizes, mut leaves) = (sizes.collect::<Vec<_>>(), leaves.into_iter());
                let table = |_: &_| ObjectKind::Table(leaves.next().unwrap_or_default());
                let view = self
                    .memory(&name.text, &element, &sizes, span, table)
                    .with_rights(Rights::Frozen);
                if extents.is_some() {
                    Place::Term(Term::Tensor(view))
                } else {
                    Place::Element(view)
                }
            }
        };
        self.constants.insert(id, place.clone());
        Ok(place)
    }

    fn const_value(
        &mut self,
        name: &Name,
        written: &'t TypeName,
        value: &'t Expression,
    ) -> Checked<ConstValue> {
        const WHAT: &str = "the value of a `const`";
        let element = match self.program.ty(written)? {
            Ty::Value(ty) => return self.known(value, ty, WHAT).map(ConstValue::Value),
            Ty::Sampler => {
                return match self.fitted(value, &Ty::Sampler)? {
                    Term::Handle(it)
                        if let ObjectKind::Sampler(Some(sampler)) = self.ir[it].kind =>
                    {
                        Ok(ConstValue::Sampler(sampler))
                    }
                    _ => unreachable!("a `const` sees no parameters"),
                };
            }
            Ty::Image(..) => {
                let message = "an image cannot be a `const`";
                return Err(self.program.invalid(written.span, message, "make it a parameter"));
            }
            ty => self.program.storable(ty.element().clone(), written.span)?,
        };
        let extents = self.constant_extents(written)?;
        let leaves = if let (Ty::Value(ty), ExpressionKind::Table(_)) =
            (&element, &value.ungrouped().kind)
        {
            let elements = self.table_elements(value, &extents)?;
            let known =
                all(elements.into_iter().map(|it| self.known(it, *ty, "an element of a `const`")))?;
            vec![known.iter().flat_map(Constant::lanes).copied().collect()]
        } else {
            let (block, view) = self.nested(|body| {
                let sizes: Vec<_> =
                    extents.iter().map(|&it| body.ir.integer(Type::I32, it)).collect();
                let view = body.array(&name.text, Storage::Var, &element, &sizes, name.span)?;
                body.initialise(&view, value, name.span).map(|()| view)
            });
            let leaves = self.evaluated(&block, &view?.objects, WHAT)?;
            leaves
                .ok_or_else(|| self.not_constant(WHAT, value.span))?
                .into_iter()
                .map(Arc::from)
                .collect()
        };
        Ok(ConstValue::Data {
            element,
            extents: written.extents.is_some().then_some(extents),
            leaves,
        })
    }

    /// The value of an expression that must be known when compiling, since it is `what`.
    pub fn known(&mut self, value: &'t Expression, ty: Type, what: &str) -> Checked<Constant> {
        // Even a draft needs the results of these calls.
        let is_draft = mem::replace(&mut self.is_draft, false);
        let (block, result) = self.nested(|body| body.serially(|body| body.typed(value, ty)));
        self.is_draft = is_draft;
        self.constant_in(&block, result?, what)?.ok_or_else(|| self.not_constant(what, value.span))
    }

    fn not_constant(&mut self, what: &str, span: Span) -> Reported {
        self.report(
            Diagnostic::new(Code::NotConstant, format!("{what} must be known when compiling"))
                .label(span, "this is not a constant")
                .note("a constant may use literals, `const`s, pure built-ins and helpers"),
        )
    }

    /// The value that a block computes, unless it depends on anything but constants.
    pub fn constant_in(
        &mut self,
        block: &Block,
        value: Value,
        what: &str,
    ) -> Checked<Option<Constant>> {
        if block.walk().all(|it| it.op.is_pure() && !it.op.can_fault(&self.ir))
            && let Some(constant) = self.ir.as_constant(value)
        {
            return Ok(Some(*constant));
        }
        let (block, result) = self.nested(|body| {
            body.ir.append(block.clone());
            body.ir.variable("result", value)
        });
        let bits = self.evaluated(&block, &[result], what)?;
        Ok(bits.map(|bits| Constant::from_fn(self.ir.ty(value), |lane| bits[0][lane])))
    }

    /// The bits that a block leaves in objects of its own, unless it needs anything but constants.
    fn evaluated(
        &mut self,
        block: &Block,
        results: &[Object],
        what: &str,
    ) -> Checked<Option<Vec<Vec<u64>>>> {
        let is_constant = |value| self.ir.as_constant(value).is_some();
        let is_table = |object: Object| matches!(self.ir[object].kind, ObjectKind::Table(_));
        let needs_device = |op: &Op| match op {
            Op::Builtin(builtin, _) => builtin.effect() != Effect::Pure,
            Op::Declare { object, .. } => self.ir[*object].kind != ObjectKind::Private,
            _ => matches!(op, Op::Launch { .. }),
        };
        if !block.free_values().into_iter().all(is_constant)
            || !block.free_objects().into_iter().all(is_table)
            || block.walk().any(|instruction| needs_device(&instruction.op))
            || block.escapes()
        {
            return Ok(None);
        }
        let (mut function, mut renaming) = (Function::new(what), Renaming::default());
        function.body = renaming.import(&self.ir, block, &mut function);
        let results: Vec<_> = results.iter().map(|&object| renaming.object(object)).collect();
        let sources = self.program.sources;
        reference::evaluate(sources, &function, &results, STEPS).map(Some).map_err(
            |(span, error)| {
                let (code, message) = match error.kind() {
                    ErrorKind::Fault => {
                        (Code::NotConstant, format!("{what} must be known when compiling"))
                    }
                    _ => (Code::Limit, format!("{what} takes too long to work out")),
                };
                self.fail(code, message, span, error.message())
            },
        )
    }

    /// A size that must be a constant of at least 1. A draft may leave it to its callers.
    pub fn constant_size(&mut self, size: &'t Expression, what: &str) -> Checked<u32> {
        let constant = self.with_overflow(Overflow::IsError, |body| {
            if !body.is_draft {
                return body.known(size, Type::I32, what);
            }
            let (block, value) = body.nested(|body| body.typed(size, Type::I32));
            Ok(body.constant_in(&block, value?, what)?.unwrap_or(Constant::integer(Type::I32, 1)))
        })?;
        self.positive_size(constant, what, size.span)
    }

    pub fn positive_size(&mut self, size: Constant, what: &str, span: Span) -> Checked<u32> {
        let value = size.as_integer().unwrap_or_default();
        u32::try_from(value).ok().filter(|&value| value > 0).ok_or_else(|| {
            self.fail(
                Code::Size,
                format!("{what} must be at least 1"),
                span,
                format!("this is {value}"),
            )
        })
    }

    pub fn constant_extents(&mut self, ty: &'t TypeName) -> Checked<Vec<u32>> {
        all(ty.extents.iter().flatten().map(|extent| {
            self.refuse_extent_name(extent)?;
            self.constant_size(&extent.value, "an array's extent")
        }))
    }

    /// `sampler(pixels, clamp, nearest)`
    pub fn sampler(&mut self, arguments: &[Expression], span: Span) -> Checked<Term> {
        let words: Option<Vec<_>> =
            arguments.iter().map(|word| Some(&*word.as_name()?.text)).collect();
        let sampler = match words.and_then(|words| words.try_into().ok()) {
            Some(words) => Sampler::from_words(words),
            None => {
                Err("expected three words, as in `sampler(pixels, clamp_to_edge, linear)`".into())
            }
        };
        let sampler =
            sampler.map_err(|why| self.fail(Code::InvalidSampler, "invalid sampler", span, why))?;
        Ok(self.sampler_term("sampler", sampler, span))
    }

    fn sampler_term(&mut self, name: &str, sampler: Sampler, span: Span) -> Term {
        let (name, kind) = (name.to_owned(), ObjectKind::Sampler(Some(sampler)));
        let data = ObjectData { name, kind, element: Type::I32, extents: Vec::new(), span };
        Term::Handle(self.ir.add_object(data))
    }
}
