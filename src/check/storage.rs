//! Memory that a body declares: variables, private and local arrays, and scratch tensors.

use super::body::Body;
use super::jump::Frame;
use super::place::Place;
use super::term::Term;
use super::ty::Ty;
use super::view::{Rights, View};
use super::{Checked, Reported, all};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Object, ObjectKind, Op, Value};
use crate::syntax::tree::Storage;
use crate::types::Type;

/// The most bytes in one private array.
const PRIVATE_BYTES: usize = 1 << 20;

/// The most bytes in one local array. Devices have less, and say so before a launch.
const LOCAL_BYTES: usize = 1 << 30;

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

    /// Private memory, which starts as zeros, or local memory. It has room for the greatest extents.
    pub fn array(
        &mut self,
        name: &str,
        storage: Storage,
        element: &Ty,
        extents: &[Value],
        span: Span,
    ) -> Checked<View> {
        let room = all(extents.iter().map(|&extent| match self.greatest(extent) {
            Some(greatest) => Ok(greatest.max(1) as usize),
            None if self.is_draft => Ok(1),
            None => Err(self.unbounded(name, extent, span)),
        }))?;
        let (kind, limit) = match storage {
            Storage::Local => (ObjectKind::Local, LOCAL_BYTES),
            _ => (ObjectKind::Private, PRIVATE_BYTES),
        };
        let leaves = element.leaves().into_iter();
        let each = leaves
            .map(|it| it.axes.iter().fold(it.ty.padded_size(), |n, axis| n * axis.0 as usize));
        if room.iter().fold(each.sum(), |bytes: usize, &n| bytes.saturating_mul(n)) > limit {
            let noun = if storage == Storage::Local { "`local`" } else { "private" };
            return Err(self.report(
                Diagnostic::new(Code::Limit, format!("`{name}` is too large"))
                    .label(span, format!("the limit for a {noun} array is {limit} bytes"))
                    .hint("use a `scratch` tensor, declared among the stages"),
            ));
        }
        let room: Vec<_> =
            room.into_iter().map(|it| self.ir.integer(Type::I32, it as u32)).collect();
        let span = self.program.here(span);
        let mut view = self.memory(name, element, &room, span, |_| kind.clone());
        for (axis, &extent) in view.axes.iter_mut().zip(extents) {
            (axis.is_whole, axis.extent) = (axis.extent == extent, extent);
        }
        self.declare_objects(&view, storage != Storage::Local, span);
        Ok(view)
    }

    fn unbounded(&mut self, name: &str, extent: Value, span: Span) -> Reported {
        let message = format!("the extents of `{name}` must be constants, or be bounded by them");
        let error = Diagnostic::new(Code::NotConstant, message)
            .label(span, "each work-item or group keeps this in memory of its own");
        self.report(match self.unfold(extent).ok().filter(|formula| self.is_invariant(formula)) {
            Some(formula) => {
                error.hint(format!("start the kernel with `require {formula} <= 256;`"))
            }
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
