//! What a nest's accesses do along each of its loops, as a GPU sees it.

use itertools::Itertools;

use crate::analysis::variation::{Class, Pattern, Variation};
use crate::ir::{Access, Block, Function, Instruction, Object, ObjectKind, Op, Value};
use crate::schedule::Context;
use crate::schedule::hardware::Hardware;
use crate::schedule::nest::Nest;
use crate::schedule::settings::Key;
use crate::schedule::survey::stencil::overlaps;
use crate::schedule::survey::weight::weighted;
use crate::transform::private::room_for;
use crate::types::{FloatMode, MatrixUnits, Scalar};

/// The most instructions that jamming may make of a body.
const MOST_INSTRUCTIONS: usize = 6000;

pub struct Survey<'n> {
    pub nest: &'n Nest,
    pub hardware: Hardware,
    pub float: FloatMode,
    pub matrix_units: MatrixUnits,
    /// The work-items in a group.
    pub group: u32,
    /// The axes, with the one that scatters least last.
    pub axes: Vec<Value>,
}

impl<'n> Survey<'n> {
    pub fn of(nest: &'n Nest, context: Context) -> Self {
        let hardware = context.hardware();
        let mut axes = nest.axes.iter().map(|axis| axis.index).collect_vec();
        let scatters =
            axes.iter().map(|&axis| scatter(&nest.function, &nest.body, axis)).collect_vec();
        // A later axis wins a tie, since it is the one that the author put innermost.
        if let Some(best) =
            (0..axes.len()).rev().min_by(|&a, &b| scatters[a].total_cmp(&scatters[b]))
        {
            axes[best..].rotate_left(1);
        }
        let room = room_for(&nest.function, &nest.body);
        let group = Key::Group.get(&nest.hints, None).unwrap_or(hardware.group.min(room));
        Self {
            nest,
            hardware,
            float: context.float,
            matrix_units: context.matrix_units,
            group,
            axes,
        }
    }

    /// What the hints say of a loop.
    pub fn hint(&self, key: Key, index: Value) -> Option<u32> {
        key.get(&self.nest.hints, Some(self.nest.name(index)))
    }

    /// Plain streams of words already reach the speed of a desktop's memory without. A checked load
    /// has a branch of its own, so only a wide one has several words in flight.
    pub fn gains_from_wide_loads(&self) -> bool {
        let Nest { function, body, .. } = self.nest;
        let mut elements = accesses(function, body).map(|(_, it)| function[it.object].element);
        self.hardware.needs_wide_loads
            || body.has_loop()
            || accesses(function, body).any(|(_, access)| !access.is_inside())
            || elements.any(|element| element.is_vector() || element.scalar.size() < 4)
            || self.axes.iter().any(|&axis| self.overlaps(axis))
    }

    /// The bytes of each element that `body` goes through in order along `index`.
    pub fn run_elements(&self, body: &Block, index: Value) -> Vec<u32> {
        let function = &self.nest.function;
        let variation = Variation::along(function, body, index);
        let runs = accesses(function, body)
            .filter(|(_, access)| matches!(variation.pattern(access), Pattern::Run(1 | -1)));
        let elements = runs.map(|(_, access)| function[access.object].element);
        let elements = elements.filter(|element| element.scalar != Scalar::Bool);
        elements.map(|it| it.scalar.size() as u32 * u32::from(it.lanes)).collect()
    }

    /// The fewest elements of this size that make whole loads of the widest kind, or else whole words.
    pub fn lanes_for(&self, bytes: u32) -> u8 {
        let widest = self.hardware.vector_bytes;
        (if bytes.is_power_of_two() { widest / bytes } else { 4 >> bytes.trailing_zeros() }).max(1)
            as u8
    }

    /// Whether a loop's iterations might be a multiple of `granule`.
    pub fn may_divide(&self, index: Value, granule: u32) -> bool {
        self.nest.range(index).is_some_and(|it| it.count().is_multiple_of(granule) != 0.into())
    }

    /// Whether neighbouring iterations along an axis load the same element, as a stencil's do.
    pub fn overlaps(&self, axis: Value) -> bool {
        overlaps(self.nest, axis)
    }

    /// Whether an inner loop loads something that is the same all along an axis.
    pub fn shares_loads(&self, axis: Value) -> bool {
        let Nest { function, body, .. } = self.nest;
        let variation = Variation::along(function, body, axis);
        let loops = body.walk().filter(|it| matches!(it.op, Op::For(_) | Op::Loop(_)));
        let mut loads = self.nest.loops().flat_map(|repeat| accesses(function, &repeat.body));
        loops.into_iter().all(|it| !variation.diverges(&it.op))
            && loads.any(|(load, _)| load.result.is_some_and(|value| !variation.varies(value)))
    }

    /// The most iterations that one work-item has the registers for, and a driver the patience.
    pub fn most_cells(&self) -> u32 {
        let Nest { function, body, .. } = self.nest;
        let is_private = |&object: &Object| function[object].kind == ObjectKind::Private;
        let mut objects = body.walk().flat_map(|it| it.op.objects()).copied();
        if objects.any(|object| is_private(&object) && !function[object].is_variable()) {
            return 1;
        }
        let carried = self.nest.loops().filter(|it| !it.body.has_loop()).map(|repeat| {
            let variables = repeat.body.free_objects().into_iter().filter(is_private);
            variables.map(|it| function[it].element.padded_size().max(4)).sum::<usize>()
        });
        let by_registers =
            self.hardware.accumulator_bytes as usize / carried.max().unwrap_or(0).max(4);
        1 << by_registers.min(MOST_INSTRUCTIONS / body.walk().count().max(1)).max(1).ilog2()
    }
}

/// The accesses to tensors, at any depth.
pub fn accesses<'b>(
    function: &Function,
    body: &'b Block,
) -> impl Iterator<Item = (&'b Instruction, &'b Access)> {
    let all = body.walk().filter_map(|it| Some((it, it.op.access()?)));
    all.filter(|(_, access)| function[access.object].is_global())
}

/// The elements from what one iteration touches to what the next does, if that is a constant.
fn distance(function: &Function, variation: &Variation, access: &Access) -> Option<usize> {
    let indices = access.indices.iter().map(|index| variation.class(index.value)).enumerate();
    let (axis, Class::Linear(step)) =
        indices.filter(|(_, it)| *it != Class::Uniform).exactly_one().ok()?
    else {
        return None;
    };
    let mut within = function[access.object].extents[axis + 1..].iter();
    within.try_fold(step.unsigned_abs() as usize, |elements, &extent| {
        elements.checked_mul(function.as_integer(extent)? as usize)
    })
}

/// How many of a body's accesses put neighbouring values of `index` far apart, with more between
/// than the body touches. A store counts double, since no cache makes up for it.
pub fn scatter(function: &Function, body: &Block, index: Value) -> f64 {
    let variation = Variation::along(function, body, index);
    let touches = accesses(function, body).map(|(_, access)| access.object).counts();
    let costs = weighted(function, body).into_iter().filter_map(|(instruction, weight)| {
        let access =
            instruction.op.access().filter(|access| function[access.object].is_global())?;
        let is_near = matches!(variation.pattern(access), Pattern::Same | Pattern::Run(-4..=4))
            || distance(function, &variation, access)
                .is_some_and(|it| it <= touches[&access.object]);
        (!is_near).then_some(if instruction.result.is_some() { weight } else { 2.0 * weight })
    });
    costs.sum()
}
