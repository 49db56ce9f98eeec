//! Memory that a body declares: variables, private and local arrays, and scratch tensors.

use super::body::Body;
use super::jump::Frame;
use super::place::Place;
use super::region::Region;
use super::term::Term;
use super::ty::Ty;
use super::view::{Rights, View};
use super::{Checked, Reported, all};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Object, ObjectKind, Op, Value};
use crate::syntax::tree::Storage;
use crate::types::{Formula, Operator, Type};

/// The most bytes in one private array.
const PRIVATE_BYTES: usize = 1 << 20;

/// The most bytes in one local array. Devices have less, and say so before a launch.
const LOCAL_BYTES: usize = 1 << 30;

/// The most bytes that a local array takes whatever the launch: all that OpenCL promises.
const RESERVED_LOCAL_BYTES: usize = 32 << 10;

impl Body<'_, '_> {
    /// A variable that starts as `initial`, whose type must be storable.
    pub fn variable(&mut self, name: &str, initial: Term, span: Span) -> Checked<View> {
        let (ty, span) = (self.type_of(&initial), self.program.here(span));
        let view = self.memory(name, &ty, &[], span, |_| ObjectKind::Private);
        if let Term::Value(value) = initial {
            self.declare_object(view.objects[0], Some(value), span);
        } else {
            self.declare_objects(&view, true, span);
            self.write(&Place::Element(view.clone()), initial, span)?;
        }
        Ok(view)
    }

    /// The zero of a storable type.
    pub fn zero(&mut self, ty: &Ty, span: Span) -> Checked<Term> {
        if let Ty::Value(ty) = ty {
            return Ok(Term::Value(self.ir.zero(*ty)));
        }
        let zeros = self.array("zero", Storage::Var, ty, &[], span)?.with_rights(Rights::Frozen);
        self.read(&Place::Element(zeros), span)
    }

    /// Private memory, which starts as zeros, or local memory. It has room for the greatest extents,
    /// unless it is local and that could be too much: then each launch gives it what it needs.
    pub fn array(
        &mut self,
        name: &str,
        storage: Storage,
        element: &Ty,
        extents: &[Value],
        span: Span,
    ) -> Checked<View> {
        let (kind, limit) = match storage {
            Storage::Local => (ObjectKind::Local, LOCAL_BYTES),
            // Only a call shows whether it is private, so a draft allows what a tensor would.
            Storage::Scratch if self.is_draft => (ObjectKind::Scratch, PRIVATE_BYTES),
            _ => (ObjectKind::Private, PRIVATE_BYTES),
        };
        let leaves = element.leaves().into_iter();
        let each: usize = leaves
            .map(|it| it.axes.iter().fold(it.ty.padded_size(), |n, axis| n * axis.0 as usize))
            .sum();
        let times = |bytes: usize, extent: i64| bytes.saturating_mul(extent.max(1) as usize);
        let bounds: Vec<_> = extents.iter().map(|&extent| self.greatest(extent)).collect();
        let most = bounds.iter().map(|bound| bound.unwrap_or(i64::MAX)).fold(each, times);
        let is_sized_at_launch = storage == Storage::Local && most > RESERVED_LOCAL_BYTES;
        let room = all(extents.iter().zip(bounds).map(|(&extent, bound)| {
            match (self.unfold(extent).ok().filter(|_| is_sized_at_launch), bound) {
                (Some(formula), _) => Ok(formula.apply(Operator::Max, 1)),
                (None, Some(greatest)) => Ok(Formula::Constant(greatest.max(1))),
                (None, None) if self.is_draft => Ok(Formula::Constant(1)),
                (None, None) => Err(self.unbounded(name, storage, extent, span)),
            }
        }))?;
        let constant = |it: &Formula| if let Formula::Constant(n) = it { Some(*n) } else { None };
        if room.iter().filter_map(constant).fold(each, times) > limit {
            let noun = if storage == Storage::Local { "`local`" } else { "private" };
            return Err(self.report(
                Diagnostic::new(Code::Limit, format!("`{name}` is too large"))
                    .label(span, format!("the limit for a {noun} array is {limit} bytes"))
                    .hint("use a `scratch` tensor, declared among the stages"),
            ));
        }
        let room: Vec<_> = room.into_iter().map(|it| self.ir.launch(Type::I32, it)).collect();
        let span = self.program.here(span);
        let mut view = self.memory(name, element, &room, span, |_| kind.clone());
        for (axis, &extent) in view.axes.iter_mut().zip(extents) {
            (axis.is_whole, axis.extent) = (axis.extent == extent, extent);
        }
        self.declare_objects(&view, storage != Storage::Local, span);
        Ok(view)
    }

    fn unbounded(&mut self, name: &str, storage: Storage, extent: Value, span: Span) -> Reported {
        let message = match storage {
            Storage::Local => {
                format!("the extents of `{name}` must be known at launch, or bounded by constants")
            }
            _ => format!("the extents of `{name}` must be constants, or be bounded by them"),
        };
        let error = Diagnostic::new(Code::NotConstant, message)
            .label(span, "each work-item or group keeps this in memory of its own");
        let error = self.or_call_among_stages(error);
        let may_require = self.region != Region::Map;
        self.report(match self.unfold(extent).ok().filter(|it| may_require && self.is_invariant(it)) {
            Some(formula) => error.hint(format!(
                "start the kernel with `require {formula} <= 256;`, or fill a row of a `scratch` tensor"
            )),
            None => error.hint("`min(…, 256)` bounds an extent"),
        })
    }

    /// A tensor among stages, which the host allocates.
    pub fn scratch(
        &mut self,
        name: &str,
        element: &Ty,
        extents: &[Value],
        is_zeroed: bool,
        span: Span,
    ) -> Checked<View> {
        let sizes = all(extents
            .iter()
            .map(|&it| self.launch_value(it, span, "the extent of a tensor among stages")))?;
        let span = self.program.here(span);
        let mut view = self.memory(name, element, &sizes, span, |_| ObjectKind::Scratch);
        view.axes.iter_mut().zip(extents).for_each(|(axis, &extent)| axis.extent = extent);
        extents.iter().for_each(|&extent| self.learn_natural(extent));
        self.declare_objects(&view, is_zeroed, span);
        Ok(view)
    }

    fn declare_objects(&mut self, view: &View, is_zeroed: bool, span: Span) {
        for &object in &view.objects {
            let element = self.ir[object].element;
            let initial = is_zeroed.then(|| self.ir.zero(element));
            self.declare_object(object, initial, span);
        }
    }

    fn declare_object(&mut self, object: Object, initial: Option<Value>, span: Span) {
        self.declared.insert(object, self.frames.len());
        self.at(span).run(Op::Declare { object, initial });
    }

    /// The frames that have been entered since an object was declared.
    pub fn frames_since(&self, object: Object) -> &[Frame] {
        let depth = self.declared.get(&object).copied().unwrap_or(0);
        self.frames.get(depth..).unwrap_or_default()
    }
}
