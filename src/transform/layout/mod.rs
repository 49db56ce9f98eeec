//! Turns tensors into flat buffers, addressed by an offset and strides that the host supplies.

mod narrow;
mod scatter;
mod tables;

pub use narrow::narrow;
pub use tables::Spilled;

use std::mem;

use foldhash::{HashMap, HashSet};

use crate::diagnostic::Span;
use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, Field, Function, Index, Instruction, Object,
    ObjectData, ObjectKind, Op, Value,
};
use crate::types::{Formula, Operator, Scalar, Symbol, Type};
use scatter::{Scatterer, is_long};

/// What a kernel assumes about where its tensors' elements are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assumptions {
    /// The last axis of every tensor is packed.
    pub unit_strides: bool,
    /// Every offset fits 32 bits, which saves a GPU registers and instructions.
    pub narrow: bool,
}

/// Replaces every tensor with a buffer, and gives the launch conditions that this relies on.
/// Every index must be known to be in range. The tables that are `spilled` go the same way, as do
/// the local arrays whose size the launch decides.
pub fn flatten(
    function: &mut Function,
    assumptions: Assumptions,
    spilled: &Spilled,
    is_alone_in_group: bool,
) -> Vec<Formula> {
    let lanes = function.body.walk().filter(|it| matches!(it.op, Op::Lanes(_) | Op::Load(_)));
    let data = lanes.filter_map(|it| it.result).collect();
    let (flats, strides, conditions) = Default::default();
    let mut flattener = Flattener { assumptions, spilled, data, flats, strides, conditions };
    function.rewrite(|builder, instruction| flattener.instruction(builder, instruction));
    if !flattener.strides.is_empty() {
        let scatterer = Scatterer { strides: flattener.strides, is_alone_in_group };
        let body = mem::take(&mut function.body);
        function.body = scatterer.block(&mut Builder::new(function, Span::default()), body);
    }
    flattener.conditions
}

/// How a tensor's elements lie in its buffer, counted in scalars.
#[derive(Clone)]
struct Flat {
    buffer: Object,
    element: Type,
    offset: Value,
    /// Outermost first.
    strides: Vec<Value>,
}

struct Flattener<'a> {
    assumptions: Assumptions,
    spilled: &'a Spilled,
    /// The values that come straight from memory or from a vector.
    data: HashSet<Value>,
    flats: HashMap<Object, Flat>,
    /// Those that are left to the [`Scatterer`].
    strides: HashMap<Object, Value>,
    conditions: Vec<Formula>,
}

impl Flattener<'_> {
    fn instruction(&mut self, builder: &mut Builder, mut instruction: Instruction) {
        if let Op::Declare { object, .. } = instruction.op
            && builder.is_local_of_launch_size(object)
        {
            self.flats.insert(object, Flat::in_local_memory(builder, object));
            return;
        }
        let is_tensor = |access: &&Access| {
            let kind = &builder[access.object].kind;
            matches!(kind, ObjectKind::Tensor(_) | ObjectKind::Field(_) | ObjectKind::Scratch)
                || self.flats.contains_key(&access.object)
                || self.spilled.places.contains_key(&access.object)
        };
        let Some(mut access) = instruction.op.access().filter(is_tensor).cloned() else {
            return builder.push(instruction);
        };
        let flat = self.flat(builder, access.object);
        // An index in range has no sign, and a CPU widens such a lane for nothing as it extracts it.
        for Index { value, .. } in &mut access.indices {
            if self.data.contains(value) && !self.assumptions.narrow {
                *value = builder.convert(*value, Scalar::U32);
            }
        }
        let first = flat.element_at(builder, &access);
        if let Some(moved) = instruction.moved().filter(|_| access.is_aligned) {
            self.require_alignment(builder, access.object, &flat, builder.ty(moved));
        }
        match (instruction.result, &mut instruction.op) {
            (_, run) if access.is_aligned => {
                let place = flat.at(builder, first, access.skip);
                *run.access_mut().expect("found above") = Access { is_aligned: true, ..place };
                builder.push(instruction);
            }
            (Some(result), Op::Load(_)) => {
                let value = flat.load(builder, first, access.skip, builder.ty(result));
                builder.define(result, Op::Copy(value));
            }
            (_, &mut Op::Store(_, value)) if flat.may_scatter(builder, value) => {
                self.strides.insert(flat.buffer, flat.last_stride());
                let place = flat.scattered(builder, first, access.skip);
                builder.store(place, value);
            }
            (_, &mut Op::Store(_, value)) => flat.store(builder, first, access.skip, value),
            (_, atomic) => {
                *atomic.access_mut().expect("found above") = flat.at(builder, first, access.skip);
                builder.push(instruction);
            }
        }
    }

    /// Every row must be packed, and start at a multiple of the size of `run`.
    fn require_alignment(&mut self, function: &Function, tensor: Object, flat: &Flat, run: Type) {
        debug_assert!(self.assumptions.unit_strides);
        let data = &function[tensor];
        let (parameter, packed) = match &data.kind {
            ObjectKind::Tensor(_) => (Some(data.name.as_str()), 1),
            // A row of structs is one row of bytes.
            ObjectKind::Field(field) => (Some(data.source_name()), 1 + field.strides.len()),
            _ => (None, 1),
        };
        if let Some(name) = parameter {
            let alignment = Formula::from(Symbol::Alignment { alignment_of: name.into() });
            self.conditions.push(alignment.apply(Operator::Ge, run.padded_size() as i64));
        }
        let outer = flat.strides.iter().rev().skip(packed);
        let outer = outer.map(|&scalars| super::stage::size(function, scalars));
        self.conditions.extend(outer.map(|scalars| scalars.is_multiple_of(run.lanes.into())));
    }

    fn flat(&mut self, builder: &mut Builder, tensor: Object) -> Flat {
        if let Some(flat) = self.flats.get(&tensor) {
            return flat.clone();
        }
        let data = builder[tensor].clone();
        let extents: Vec<_> =
            data.extents.iter().map(|&e| super::stage::size(builder, e)).collect();
        let table = self.spilled.places.get(&tensor).copied();
        let (offset, strides) = self.placement(&data, &extents);
        let offset = table.map_or(offset, |(_, start)| (start as i64).into());
        if self.assumptions.narrow {
            let reach = extents.iter().zip(&strides).map(|(extent, stride)| {
                let last = extent.clone().apply(Operator::Sub, 1);
                last.apply(Operator::Mul, stride.clone().apply(Operator::Max, 0))
            });
            let end = reach.fold(offset.clone(), |end, reach| end.apply(Operator::Add, reach));
            let room = i64::from(i32::MAX) - i64::from(data.element.lanes);
            self.conditions.push(end.apply(Operator::Le, room));
        }
        let ty = if self.assumptions.narrow { Type::I32 } else { Type::I64 };
        let kind = ObjectKind::Buffer { writable: data.is_writable() };
        let element = data.element;
        let name = if data.direction().is_some() { data.source_name() } else { &data.name }.into();
        let buffer =
            ObjectData { name, kind, element: element.lane(), extents: Vec::new(), ..data };
        let flat = Flat {
            buffer: table.map_or_else(|| builder.add_object(buffer), |(shared, _)| shared),
            element,
            offset: builder.launch(ty, offset),
            strides: strides.into_iter().map(|stride| builder.launch(ty, stride)).collect(),
        };
        self.flats.insert(tensor, flat.clone());
        flat
    }

    /// A tensor's offset and strides.
    fn placement(&mut self, tensor: &ObjectData, extents: &[Formula]) -> (Formula, Vec<Formula>) {
        if let ObjectKind::Field(field) = &tensor.kind {
            return self.field_placement(tensor, field);
        }
        let lanes = Formula::from(i64::from(tensor.element.lanes));
        if !matches!(tensor.kind, ObjectKind::Tensor(_)) {
            return (0.into(), packed(tensor.element, extents).0);
        }
        let stride = |stride| Formula::from(Symbol::Stride { stride, of: tensor.name.clone() });
        let mut strides: Vec<_> = (0..extents.len()).rev().map(stride).collect();
        if let Some(last) = strides.last_mut().filter(|_| self.assumptions.unit_strides) {
            self.conditions.push(mem::replace(last, lanes.clone()).apply(Operator::Eq, lanes));
        }
        (Symbol::Offset { offset_of: tensor.name.clone() }.into(), strides)
    }

    /// The host counts a tensor of structs in bytes, and sees to it that each field's size divides.
    fn field_placement(&mut self, data: &ObjectData, field: &Field) -> (Formula, Vec<Formula>) {
        let (of, size) = (data.source_name(), Formula::from(i64::from(field.record_size)));
        let outer = (0..data.extents.len() - field.strides.len()).rev();
        let mut strides: Vec<_> =
            outer.map(|stride| Formula::from(Symbol::Stride { stride, of: of.into() })).collect();
        if let Some(last) = strides.last_mut().filter(|_| self.assumptions.unit_strides) {
            self.conditions.push(mem::replace(last, size.clone()).apply(Operator::Eq, size));
        }
        strides.extend(field.strides.iter().map(|&bytes| Formula::from(i64::from(bytes))));
        let in_scalars =
            |bytes: Formula| bytes.apply(Operator::Div, data.element.scalar.size() as i64);
        let start = in_scalars(Symbol::Offset { offset_of: of.into() }.into());
        let offset = start.apply(Operator::Add, in_scalars(i64::from(field.offset).into()));
        (offset, strides.into_iter().map(in_scalars).collect())
    }
}

/// The strides of elements in row-major order with no gaps, and how many scalars they have in all.
fn packed(element: Type, extents: &[Formula]) -> (Vec<Formula>, Formula) {
    let mut strides = Vec::new();
    let scalars =
        extents.iter().rev().fold(Formula::from(i64::from(element.lanes)), |stride, extent| {
            strides.insert(0, stride.clone());
            stride.apply(Operator::Mul, extent.clone())
        });
    (strides, scalars)
}

impl Flat {
    /// Offsets fit 32 bits, since the host refuses more local memory than the device has.
    fn in_local_memory(builder: &mut Builder, array: Object) -> Self {
        let data = builder[array].clone();
        let extents: Vec<_> =
            data.extents.iter().map(|&e| super::stage::size(builder, e)).collect();
        let (element, (strides, scalars)) = (data.element, packed(data.element, &extents));
        let bytes = scalars.apply(Operator::Mul, element.scalar.size() as i64);
        let kind = ObjectKind::LocalBuffer { bytes };
        let buffer = ObjectData { kind, element: element.lane(), extents: Vec::new(), ..data };
        Self {
            buffer: builder.add_object(buffer),
            element,
            offset: builder.i32(0),
            strides: strides.into_iter().map(|stride| builder.launch(Type::I32, stride)).collect(),
        }
    }

    /// The offset of the first scalar of the indexed element.
    fn element_at(&self, builder: &mut Builder, access: &Access) -> Value {
        let axes = access.indices.iter().zip(&self.strides);
        axes.fold(self.offset, |offset, (index, &stride)| {
            advance(builder, offset, index.value, stride)
        })
    }

    fn last_stride(&self) -> Value {
        *self.strides.last().expect("only a tensor with an axis has runs")
    }

    fn at(&self, builder: &mut Builder, offset: Value, skip: u8) -> Access {
        Access::new(self.buffer, [builder.exact_by(BinaryOp::Add, offset, skip)], Edge::Inside)
    }

    /// Where one scalar of a run is, whatever the stride of the last axis.
    fn scattered(&self, builder: &mut Builder, first: Value, position: u8) -> Access {
        let steps = builder.i32((position / self.element.lanes).into());
        let element = advance(builder, first, steps, self.last_stride());
        self.at(builder, element, position % self.element.lanes)
    }

    /// Whether a run that ends `end` scalars into an element is one piece of memory.
    fn is_contiguous(&self, builder: &mut Builder, end: u8) -> Value {
        match self.strides.last() {
            Some(&stride) if end > self.element.lanes => {
                let packed = builder.integer(builder.ty(stride), self.element.lanes);
                builder.compare(Comparison::Eq, stride, packed)
            }
            _ => builder.bool(true),
        }
    }

    fn load(&self, builder: &mut Builder, first: Value, skip: u8, ty: Type) -> Value {
        let whole = |builder: &mut Builder| {
            let access = self.at(builder, first, skip);
            builder.compute(ty, Op::Load(access))
        };
        let contiguous = self.is_contiguous(builder, skip + ty.lanes);
        if builder.as_integer(contiguous) == Some(1) {
            return whole(builder);
        }
        builder.choose(contiguous, whole, |builder| {
            let lanes = (skip..skip + ty.lanes).map(|position| {
                let access = self.scattered(builder, first, position);
                builder.load(access)
            });
            let lanes: Vec<_> = lanes.collect();
            builder.concatenate(&lanes)
        })
    }

    fn store(&self, builder: &mut Builder, first: Value, skip: u8, value: Value) {
        let lanes = builder.ty(value).lanes;
        let then = builder.block(|builder| {
            let access = self.at(builder, first, skip);
            builder.store(access, value);
        });
        let condition = self.is_contiguous(builder, skip + lanes);
        if builder.as_integer(condition) == Some(1) {
            builder.append(then);
            return;
        }
        let otherwise = builder.block(|builder| {
            for lane in 0..lanes {
                let access = self.scattered(builder, first, skip + lane);
                let scalar = builder.lane(value, lane);
                builder.store(access, scalar);
            }
        });
        builder.run(Op::If { condition, then, otherwise });
    }

    /// Whether the value is a long run of scalars, which may not be side by side.
    fn may_scatter(&self, function: &Function, value: Value) -> bool {
        is_long(function.ty(value))
            && !self.element.is_vector()
            && function.as_integer(self.last_stride()) != Some(1)
    }
}

fn advance(builder: &mut Builder, offset: Value, steps: Value, stride: Value) -> Value {
    let steps = builder.convert(steps, builder.ty(offset).scalar);
    let distance = builder.exact(BinaryOp::Mul, steps, stride);
    builder.exact(BinaryOp::Add, offset, distance)
}
