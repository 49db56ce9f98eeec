//! Whole tensors as values: storing one, and assigning it to another.

use super::Checked;
use super::assign::Update;
use super::body::Body;
use super::comprehension::{Generated, Turn};
use super::place::Place;
use super::region::Region;
use super::term::Term;
use super::view::{Rights, View};
use crate::diagnostic::{Code, Span};
use crate::ir::{Access, Block, Edge, For, ForKind, Instruction, Op, Value};
use crate::signature::Fault;
use crate::syntax::tree::{Operator, Storage};
use crate::types::Type;

/// Among stages, a plain tensor of at most this many elements is not worth a stage.
const BRIEF: i128 = 64;

impl<'t> Body<'_, 't> {
    /// `y = t`, or `y += t` and its like. One value stands for every element.
    pub fn update_tensor(&mut self, target: &View, given: Term, update: Update<'t>) -> Checked<()> {
        let (span, found) = (update.target.to(update.value.span), self.type_of(&given));
        let mut source = match given {
            Term::Generated(generated) => *generated,
            Term::Tensor(view) if !view.axes.is_empty() => self.elements_of(&view, span)?,
            Term::Tensor(view) => {
                let only = self.read(&Place::Element(view), span)?;
                self.repeated(only, &target.extents(), span)
            }
            value => self.repeated(value, &target.extents(), span),
        };
        let is_shift = matches!(update.operator, Some(Operator::Shl | Operator::Shr));
        let is_alike = is_shift || target.element.accepts(found.element()) || found.is_storable();
        if source.axes.len() != target.axes.len() || !is_alike {
            let wanted = self.type_of(&Term::Tensor(target.clone())).described();
            return Err(self.mismatch(&wanted, &found, update.value.span));
        }
        let extents: Vec<_> = source.axes.iter().map(|axis| axis.extent).collect();
        self.check_shape(&target.name, &target.extents(), &extents, span)?;

        if self.is_overtaken(&source, target) {
            let copy = self.stored(source, &format!("copy_of_{}", target.name))?;
            source = self.elements_of(&copy, span)?;
        }
        let is_parallel = self.is_parallel(&source, target);
        self.for_each(source, target, is_parallel, |body, place, given| {
            body.update(place, given, update)
        })
    }

    /// Faults unless what is given to the tensor called `name` has its extents.
    pub fn check_shape(
        &mut self,
        name: &str,
        own: &[Value],
        given: &[Value],
        span: Span,
    ) -> Checked<()> {
        for (axis, (&own, &given)) in own.iter().zip(given).enumerate() {
            let fault = Fault::Shape { of: name.to_owned(), axis };
            if let [Some(own), Some(given)] = [own, given].map(|it| self.ir.as_integer(it))
                && own != given
                && (self.is_draft || !self.is_in_helper())
            {
                let label = fault.describe([own as i32, given as i32]);
                return Err(self.fail(Code::Mismatch, "the extents differ", span, label));
            }
            self.at(span);
            self.check_extent(own, given, fault);
        }
        Ok(())
    }

    pub fn check_extent(&mut self, found: Value, wanted: Value, fault: Fault) {
        if !self.are_equal(found, wanted) {
            let condition = self.arithmetic(Operator::Eq, found, wanted);
            self.check(condition, fault, [found, wanted]);
        }
    }

    /// Whether writing one element of the target could change what another is to be given.
    fn is_overtaken(&mut self, source: &Generated, target: &View) -> bool {
        let (_, written) = self.nested(|body| body.element_at(target, &source.indices()));
        let touches =
            |it: &&Instruction| it.op.objects().iter().any(|it| target.objects.contains(it));
        let code = source.axes.iter().flat_map(|axis| axis.block.walk());
        code.filter(touches).any(|instruction| match (&instruction.op, instruction.result) {
            (Op::Load(access), Some(value))
                if self.ir.ty(value).lanes <= self.ir[access.object].element.lanes =>
            {
                !self.is_own_or_outside(access, target, &written)
            }
            _ => true,
        })
    }

    /// Whether a load reads the element that is about to be `written`, or none of the target.
    fn is_own_or_outside(&mut self, load: &Access, target: &View, written: &View) -> bool {
        let (one, mut is_own) = (self.ir.i32(1), true);
        for (dimension, (read, written)) in load.indices.iter().zip(&written.origin).enumerate() {
            let moving: Vec<_> =
                target.axes.iter().filter(|it| it.dimension == dimension).collect();
            let length = match moving[..] {
                [] => Some(one),
                [axis] => (axis.step == one).then_some(axis.extent),
                _ => None,
            };
            let length = length.filter(|_| read.edge == Edge::Fault);
            if length.is_some_and(|length| self.are_apart(read.value, written.value, length)) {
                return true;
            }
            is_own &= moving.is_empty() || self.are_equal(read.value, written.value);
        }
        is_own
    }

    /// Computes a tensor into memory of its own, which nothing writes afterwards.
    pub fn stored(&mut self, source: Generated, name: &str) -> Checked<View> {
        let extents: Vec<_> = source.axes.iter().map(|axis| axis.extent).collect();
        let element = self.type_of(&source.element);
        let view = match self.region == Region::Stages && !self.is_brief(&source) {
            true => self.scratch(name, &element, &extents, false, source.span)?,
            false => self.array(name, Storage::Var, &element, &extents, source.span)?,
        };
        self.written.extend(&view.objects);
        let is_parallel = self.is_parallel(&source, &view);
        self.fill(&view, source, is_parallel).map(|()| view.with_rights(Rights::Frozen))
    }

    /// A private copy of an array within a struct.
    pub fn snapshot(&mut self, array: &View, span: Span) -> Checked<View> {
        let source = self.elements_of(array, span)?;
        self.serially(|body| body.stored(source, &array.name))
    }

    /// Stores each element of `source`, which has the target's type and extents.
    pub fn fill(&mut self, target: &View, source: Generated, is_parallel: bool) -> Checked<()> {
        let span = source.span;
        self.for_each(source, target, is_parallel, |body, place, term| {
            body.write(place, term, span)
        })
    }

    pub fn is_parallel(&self, source: &Generated, target: &View) -> bool {
        match self.region {
            Region::Stages => !self.is_brief(source),
            Region::Forall { .. } | Region::Map => self.ir[target.objects[0]].is_global(),
            _ => false,
        }
    }

    fn is_brief(&self, source: &Generated) -> bool {
        let elements = source.axes.iter().try_fold(1, |product: i128, axis| {
            product.checked_mul(self.ir.as_integer(axis.extent)?)
        });
        elements.is_some_and(|count| count <= BRIEF)
            && !source.axes.iter().any(|it| it.block.has_loop())
    }

    /// Appends the loops of `source`, and in them what `act` does with each element and its place.
    pub fn for_each(
        &mut self,
        source: Generated,
        target: &View,
        is_parallel: bool,
        act: impl FnOnce(&mut Self, &Place, Term) -> Checked<()>,
    ) -> Checked<()> {
        let (indices, Generated { axes, element, span }) = (source.indices(), source);
        let is_stage = self.region == Region::Stages && axes.iter().all(|axis| !axis.is_ordered);
        let (mut body, acted) = self.nested(|body| {
            body.at(span);
            let place = Place::Element(body.element_at(target, &indices));
            body.serially(|body| act(body, &place, element))
        });
        acted?;
        for (depth, Turn { index, extent, mut block, is_ordered, fold }) in
            axes.into_iter().enumerate().rev()
        {
            let fold = fold.filter(|_| is_parallel);
            let is_parallel = is_parallel && !is_ordered;
            let at_launch =
                is_parallel && (is_stage || (depth == 0 && self.region == Region::Stages));
            let end = match at_launch {
                true => self.launch_value(extent, span, "the extent of a tensor among stages")?,
                false => extent,
            };
            let kind = if is_parallel { ForKind::PARALLEL } else { ForKind::Serial };
            let kind = fold.map_or(kind, ForKind::Fold);
            block.instructions.extend(body.instructions);
            let start = self.at(span).i32(0);
            body = self
                .ir
                .block(|ir| ir.run(Op::For(For { kind, index, start, end, step: 1, body: block })));
        }
        self.ir.append(body);
        Ok(())
    }

    pub fn elements_of(&mut self, view: &View, span: Span) -> Checked<Generated> {
        let mut axes = self.plain_axes(&view.extents());
        let indices: Vec<_> = axes.iter().map(|axis| axis.index).collect();
        let (block, element) = self.nested(|body| {
            body.at(span);
            let element = body.element_at(view, &indices);
            body.read(&Place::Element(element), span)
        });
        match axes.last_mut() {
            Some(last) => last.block = block,
            None => _ = self.ir.append(block),
        }
        Ok(Generated { axes, element: element?, span: self.program.here(span) })
    }

    pub fn repeated(&mut self, element: Term, extents: &[Value], span: Span) -> Generated {
        Generated { axes: self.plain_axes(extents), element, span: self.program.here(span) }
    }

    fn plain_axes(&mut self, extents: &[Value]) -> Vec<Turn> {
        let turn = |(axis, &extent)| {
            let index = self.ir.computed(Type::I32, Some(format!("i{axis}")));
            Turn { index, extent, block: Block::default(), is_ordered: false, fold: None }
        };
        extents.iter().enumerate().map(turn).collect()
    }
}
