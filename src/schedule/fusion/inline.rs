//! Computes the elements of scratch tensors where they are read, so that their stage and they go.

use std::mem;

use foldhash::HashSet;
use itertools::Itertools;

use super::cost::{operations, readings, round_trip};
use super::graft::sharing;
use super::piece::{Obstacle, Piece};
use super::run::Scope;
use super::touch::{Touch, tensor_name};
use super::{rim, subject};
use crate::ir::edge::{fold_back, is_in_range};
use crate::ir::{
    Access, BinaryOp, Block, Builder, Edge, Function, Instruction, Op, Renaming, Value,
};
use crate::transform::simplify;
use crate::transform::stage::{Lineage, StageKind};
use crate::types::{Formula, Target, Type};

/// The most operations in an operand of a product. The rules compute those as they pack or stage it,
/// but a variant that does neither computes them for every tile.
const MOST_IN_OPERAND: f64 = 3.0;

pub const LONG_LOOP: Obstacle = "each element takes a long loop";

/// How an element of one tensor is computed, in the producer's terms.
struct Recipe<'p> {
    tensor: &'p str,
    element: Type,
    code: Block,
    /// For each of the producer's axes, the dimension that it indexes and the offset there.
    axes: Vec<(usize, i64)>,
    /// The dimensions along which it reads only tensors as long as its own, at its own index. An edge
    /// mode can move to those loads.
    pointwise: Vec<usize>,
}

/// The run without one of its pieces, as replacements for that one and its readers.
pub fn inline(
    pieces: &[Piece],
    position: usize,
    may_peel: bool,
    scope: &Scope,
) -> Result<Vec<(usize, Vec<Piece>)>, Obstacle> {
    let producer = &pieces[position];
    let readers = readers(pieces, position, scope)?;
    let mut function = producer.nest.function.clone();
    let recipes = producer.outputs().into_iter().map(|it| Recipe::of(producer, &mut function, it));
    let recipes: Vec<_> = recipes.try_collect()?;
    let all = readers.iter().map(|&it| &pieces[it]).collect_vec();
    check_cost(producer, &function, &recipes, &all, scope)?;

    let mut replacements = vec![(position, Vec::new())];
    for (reader, &position) in all.into_iter().zip(&readers) {
        let folded =
            recipes.iter().filter(|it| reader.touches_of(it.tensor).any(|at| it.folds(at)));
        let folded = folded.map(|it| it.tensor).collect_vec();
        let substitute = |into: &Piece| substitute(producer, &function, &recipes, into, scope);
        if folded.is_empty() || reader.stage.lineage.is_rim() {
            replacements.push((position, vec![substitute(reader)?]));
            continue;
        }
        // A CPU does better to take a longer chain down the rows together.
        let feeds_another = reader.outputs().iter().any(|it| scope.is_local(it));
        if !may_peel || (feeds_another && scope.fusion.context.profile.target() == Target::Cpu) {
            return Err("it is read past its edges");
        }
        let parts = rim::peel(reader, &folded, scope)?;
        replacements.push((position, parts.iter().map(substitute).try_collect()?));
    }
    Ok(replacements)
}

/// The positions of the pieces that read what one writes, if each could compute that instead.
fn readers(pieces: &[Piece], position: usize, scope: &Scope) -> Result<Vec<usize>, Obstacle> {
    let producer = &pieces[position];
    let outputs = producer.outputs();
    let users = pieces.iter().positions(|it| outputs.iter().any(|tensor| it.uses(tensor)));
    let users = users.collect_vec();
    if let Some(pin) = users.iter().find_map(|&it| pieces[it].pin) {
        return Err(pin);
    }
    if !producer.is_forall() {
        return Err("no `forall` computes it");
    }
    if !outputs.iter().all(|it| scope.is_local(it)) {
        return Err("its stage also writes what is needed elsewhere");
    }
    if producer.long_loops() > 0 {
        return Err(LONG_LOOP);
    }
    if producer.can_fault {
        return Err("computing it can fault");
    }
    let readers = users.into_iter().filter(|&it| it != position).collect_vec();
    for &reader in &readers {
        let touches = outputs.iter().flat_map(|it| pieces[reader].touches_of(it)).collect_vec();
        if reader < position || touches.iter().any(|it| it.writes) {
            return Err("more than one stage writes it");
        }
        if touches.iter().any(|it| !it.is_plain) {
            return Err("it is not read an element at a time");
        }
        if touches.iter().any(|it| it.can_fault) {
            return Err("it might be read out of range");
        }
        let mut since = pieces[position + 1..=reader].iter().flat_map(Piece::outputs);
        if since.any(|tensor| producer.reads(tensor)) {
            return Err("what it is made from changes before it is read");
        }
    }
    if readers.is_empty() { Err("nothing reads it") } else { Ok(readers) }
}

fn check_cost(
    producer: &Piece,
    function: &Function,
    recipes: &[Recipe],
    readers: &[&Piece],
    scope: &Scope,
) -> Result<(), Obstacle> {
    let (mut inlined, mut stored) = (0.0, operations(function, &producer.nest.body));
    for recipe in recipes {
        let each = operations(function, &recipe.code);
        stored += round_trip(recipe.element, scope.fusion.context);
        for reader in
            readers.iter().filter(|it| it.reads(recipe.tensor) && !it.stage.lineage.is_rim())
        {
            let is_operand = reader.is_product()
                && each <= MOST_IN_OPERAND
                && recipe.is_as_easy_to_read(function)
                && !reader.touches_of(recipe.tensor).any(|it| recipe.folds(it));
            let times = match (readings(&reader.nest, recipe.tensor), reader.stage.kind) {
                (_, StageKind::Serial) if reader.long_loops() > 0 => {
                    return Err("one work-item reads it in a long loop");
                }
                // A scan goes through its elements twice.
                (Some(times), StageKind::Fold) => 2.0 * times,
                (Some(times), _) => times,
                (None, _) if is_operand => 1.0,
                (None, _) => return Err("each element is read many times"),
            };
            inlined += times * each;
        }
    }
    if inlined <= stored { Ok(()) } else { Err("computing it again would cost more") }
}

impl<'p> Recipe<'p> {
    /// `function` is a copy of the producer's, and gains the recipe's values.
    fn of(producer: &Piece, function: &mut Function, tensor: &'p str) -> Result<Self, Obstacle> {
        const SCATTERED: Obstacle = "an iteration does not store just its own element";
        let (nest, store) = (&producer.nest, producer.touches_of(tensor).exactly_one());
        let store = store.ok().filter(|it| it.is_plain).ok_or(SCATTERED)?;
        let axes = (0..nest.axes.len()).map(|axis| {
            let own = store.dimensions.iter().map(|it| it.own_element(axis)).enumerate();
            own.filter_map(|(dimension, it)| Some((dimension, it?)))
                .find_map(|(dimension, it)| it.terms.is_empty().then_some((dimension, it.constant)))
        });
        let axes = axes.collect::<Option<Vec<_>>>().ok_or(SCATTERED)?;

        let mut code = nest.body.clone();
        code.instructions.retain(|instruction| {
            let Op::Store(access, value) = &instruction.op else { return true };
            let Some(name) = tensor_name(function, access.object) else { return true };
            code.result = code.result.or((name == tensor).then_some(*value));
            false
        });
        let element = function.ty(code.result.ok_or(SCATTERED)?);
        function.body = code;
        simplify_without_faults(function);
        let code = mem::take(&mut function.body);
        let is_pointwise = |&(axis, &(dimension, offset)): &(usize, &(usize, i64))| {
            let extent = &store.dimensions[dimension].extent;
            offset == 0 && only_indexes(function, &code, nest.axes[axis].index, extent)
        };
        let pointwise = axes.iter().enumerate().filter(is_pointwise).map(|(_, it)| it.0).collect();
        Ok(Self { tensor, element, code, axes, pointwise })
    }

    fn passes_edge_on(&self, dimension: usize, edge: Edge) -> bool {
        self.pointwise.contains(&dimension) && !matches!(edge, Edge::Fill(_))
    }

    /// Whether a load would need its indices folded into range by arithmetic, which no rule sees through.
    fn folds(&self, load: &Touch) -> bool {
        let mut dimensions = load.dimensions.iter().enumerate();
        dimensions.any(|(place, it)| it.has_edge_mode() && !self.passes_edge_on(place, it.edge))
    }

    /// Whether it only converts or scales elements that are no wider than its own, in their order.
    fn is_as_easy_to_read(&self, function: &Function) -> bool {
        let mut loads = self.code.walk().filter_map(|it| it.op.access());
        self.pointwise.len() == self.axes.len()
            && loads
                .all(|it| function[it.object].element.padded_size() <= self.element.padded_size())
            && self.code.walk().any(|it| it.op.is_pure())
    }

    /// Appends the code for one load. `code` and `axes` are in the reader's terms.
    fn emit(&self, builder: &mut Builder, code: &Block, axes: &[Value], load: &Access) -> Value {
        let extents = builder[load.object].extents.clone();
        let (mut is_inside, mut fill, mut at) = (builder.bool(true), None, Vec::new());
        for (dimension, (&index, extent)) in load.indices.iter().zip(extents).enumerate() {
            at.push(match index.edge {
                Edge::Fill(value) => {
                    let in_range = is_in_range(builder, index.value, extent);
                    (is_inside, fill) =
                        (builder.binary(BinaryOp::And, is_inside, in_range), Some(value));
                    index.value
                }
                Edge::Inside | Edge::Fault => index.value,
                edge if self.passes_edge_on(dimension, edge) => index.value,
                _ => fold_back(builder, index, extent),
            });
        }
        let compute = |builder: &mut Builder| {
            let (mut code, mut renaming) = (code.clone(), Renaming::default());
            for (&axis, &(dimension, offset)) in axes.iter().zip(&self.axes) {
                let edge = load.indices[dimension].edge;
                if edge != Edge::Fault && self.passes_edge_on(dimension, edge) {
                    code.walk_mut(&mut |it| {
                        let indices = it.op.access_mut().into_iter().flat_map(|it| &mut it.indices);
                        indices.filter(|it| it.value == axis).for_each(|it| it.edge = edge);
                    });
                }
                let value = builder.exact_by(BinaryOp::Sub, at[dimension], offset);
                renaming.values.insert(axis, value);
            }
            let copy = renaming.duplicate(builder, &code);
            builder.append(copy).expect("a recipe has a result")
        };
        match fill {
            Some(fill) => builder.choose(is_inside, compute, |_| fill),
            None => compute(builder),
        }
    }
}

/// Simplifies code that cannot fault. `simplify` alone keeps unused loads with edge modes, in case they do.
fn simplify_without_faults(function: &mut Function) {
    let mut has_shrunk = true;
    while mem::take(&mut has_shrunk) {
        simplify(function);
        let used: HashSet<_> = function.body.uses().collect();
        function.rewrite(|builder, instruction| match instruction {
            Instruction { result: Some(it), op: Op::Load(_), .. } if !used.contains(&it) => {
                has_shrunk = true
            }
            _ => builder.push(instruction),
        });
    }
}

/// Whether code uses an axis only to load single elements along dimensions of this extent.
fn only_indexes(function: &Function, code: &Block, axis: Value, extent: &Formula) -> bool {
    let mut users = code.walk().filter(|it| it.uses().contains(&axis));
    code.result != Some(axis)
        && users.all(|instruction| {
            let Op::Load(access) = &instruction.op else { return false };
            let mut dimensions = access.indices.iter().zip(&function[access.object].extents);
            instruction.result.is_some_and(|it| function.ty(it) == function[access.object].element)
                && access.is_inside()
                && dimensions.all(|(index, &own)| {
                    index.value != axis || function.as_formula(own).as_ref() == Some(extent)
                })
        })
}

/// A reader that follows the recipes in place of its loads.
fn substitute(
    producer: &Piece,
    function: &Function,
    recipes: &[Recipe],
    reader: &Piece,
    scope: &Scope,
) -> Result<Piece, Obstacle> {
    let mut nest = reader.nest.clone();
    let mut renaming = sharing(function, &nest.function);
    let prelude = renaming.import(function, &producer.nest.prelude, &mut nest.function);
    nest.prelude.instructions.splice(..0, prelude.instructions);
    let axes = producer.nest.axes.iter();
    let axes = axes.map(|it| renaming.import_value(function, it.index, &mut nest.function));
    let axes = axes.collect_vec();
    let recipes = recipes.iter().filter(|it| reader.reads(it.tensor)).collect_vec();
    for recipe in &recipes {
        let code = renaming.import(function, &recipe.code, &mut nest.function);
        nest.rewrite(|builder, instruction| match instruction {
            Instruction { result: Some(result), op: Op::Load(load), .. }
                if tensor_name(builder, load.object) == Some(recipe.tensor) =>
            {
                let value = recipe.emit(builder, &code, &axes, &load);
                builder.define(result, Op::Copy(value));
            }
            _ => builder.push(instruction),
        });
    }
    let names = subject(recipes.iter().map(|it| it.tensor));
    let deed = format!("{names} computed where read, and never stored");
    let lineage = Lineage::joined([&producer.stage.lineage, &reader.stage.lineage], deed);
    Piece::made(nest, reader.stage.kind, lineage, &[reader], scope)
}
