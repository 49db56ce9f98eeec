//! Loop fission, and the temporaries through which the loops that it makes pass their values.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::nest::Axis;
use super::survey::effects::written;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Edge, For, Function, Instruction, Object, ObjectData,
    ObjectKind, Op, Renaming, Value,
};
use crate::transform::stage::Temporary;
use crate::types::Type;

/// New temporaries of a nest. Their first axes are the nest's, until storage is folded.
pub struct Expansion {
    axes: Vec<Axis>,
    pub temporaries: Vec<Temporary>,
}

impl Expansion {
    pub fn new(axes: &[Axis]) -> Self {
        Self { axes: axes.to_vec(), temporaries: Vec::new() }
    }

    /// Makes a temporary of a private object. Its accesses are the caller's to change.
    pub fn adopt(&mut self, function: &mut Function, tensor: Object) {
        let outer = self.axes.iter().map(|it| function.launch(Type::I32, it.count())).collect_vec();
        function[tensor].extents.splice(..0, outer);
        function[tensor].kind = ObjectKind::Scratch;
        self.temporaries.push(Temporary { tensor, outer: (0..self.axes.len()).collect() });
    }

    /// A temporary that has room for a value in each iteration of some loops.
    pub fn tensor_for(&mut self, builder: &mut Builder, value: Value, loops: &[Axis]) -> Object {
        let data = ObjectData {
            name: builder[value].name.clone().unwrap_or("value".into()),
            kind: ObjectKind::Private,
            element: builder.ty(value),
            extents: loops.iter().map(|it| builder.launch(Type::I32, it.count())).collect(),
            span: builder.span,
        };
        let tensor = builder.add_object(data);
        self.adopt(builder, tensor);
        tensor
    }

    pub fn outer(&self) -> impl Iterator<Item = Value> {
        self.axes.iter().map(|axis| axis.index)
    }

    /// The element for this iteration of the loops that a tensor was made for.
    pub fn element(&self, builder: &mut Builder, tensor: Object, loops: &[Axis]) -> Access {
        let positions = loops.iter().map(|range| {
            let [start, _] = range.bounds(builder);
            builder.exact(BinaryOp::Sub, range.index, start)
        });
        Access::new(tensor, self.outer().chain(positions), Edge::Inside)
    }

    /// A loop like `repeat` for each of `pieces`, which starts with what is `common`. The first
    /// keeps the index. `hull` holds the range.
    pub fn fission(
        &mut self,
        builder: &mut Builder,
        repeat: &For,
        hull: &Axis,
        common: &Block,
        mut pieces: Vec<Block>,
    ) -> Vec<For> {
        hand_on_variables(builder, &mut pieces);
        let results =
            |piece: &Block| piece.instructions.iter().filter_map(|it| it.result).collect_vec();
        let defined: HashSet<_> = pieces.iter().flat_map(results).collect();
        let needs =
            |piece: &Block| piece.free_values().into_iter().filter(|it| defined.contains(it));
        let passed = pieces.iter().flat_map(needs).unique();
        let homes: HashMap<_, _> = passed
            .map(|it| (it, self.tensor_for(builder, it, std::slice::from_ref(hull))))
            .collect();
        let loops = pieces.iter().enumerate().map(|(turn, piece)| {
            let like = builder[repeat.index].clone();
            let index = if turn == 0 { repeat.index } else { builder.add_value(like) };
            let own = [Axis::new(builder, index, hull.start.clone(), hull.end.clone())];
            let body = builder.block(|builder| {
                let mut renaming = Renaming::replacing(repeat.index, index);
                let common = renaming.duplicate(builder, common);
                builder.append(common);
                for value in needs(piece) {
                    let home = self.element(builder, homes[&value], &own);
                    renaming.values.insert(value, builder.load(home));
                }
                builder.append(renaming.renamed(piece));
                for value in results(piece).into_iter().filter(|it| homes.contains_key(it)) {
                    let home = self.element(builder, homes[&value], &own);
                    builder.store(home, value);
                }
            });
            For { kind: repeat.kind.clone(), index, body, ..*repeat }
        });
        loops.collect()
    }
}

/// Takes out of a loop's body what costs less to do again than to keep: loads and integer arithmetic
/// that need nothing else from it, and all that is the same for every `index`.
pub fn take_common(function: &Function, body: &mut Block, index: Value) -> Block {
    let written = written(function, body);
    let (mut own, mut moving) = (HashSet::default(), HashSet::from_iter([index]));
    let common = body.instructions.extract_if(.., |instruction| {
        let Instruction { result: Some(result), op, .. } = &*instruction else { return false };
        let moves = instruction.uses().any(|it| moving.contains(&it));
        let is_cheap = match op {
            Op::Load(access) => !written.contains(&access.object),
            Op::Builtin(..) => op.is_pure() && !moves,
            _ => op.is_pure() && !(moves && function.ty(*result).scalar.is_float()),
        };
        let is_common = is_cheap && !instruction.uses().any(|it| own.contains(&it));
        moving.extend(moves.then_some(*result));
        own.extend((!is_common).then_some(*result));
        is_common
    });
    common.collect_vec().into()
}

/// Gives each piece its own copy of a variable that an earlier one declares.
fn hand_on_variables(builder: &mut Builder, pieces: &mut [Block]) {
    let mut latest = HashMap::<Object, (usize, Object)>::default();
    for turn in 0..pieces.len() {
        let (mut renaming, mut declarations) = (Renaming::default(), Vec::new());
        for variable in pieces[turn].free_objects() {
            let Some((holder, copy)) = latest.get_mut(&variable) else { continue };
            let read = builder.yielding(|builder| builder.read(*copy));
            let (name, value) = (builder[variable].name.clone(), read.result.expect("it yields"));
            builder.named(value, &name);
            pieces[*holder].instructions.extend(read.instructions);
            declarations.extend(builder.block(|it| *copy = it.variable(name, value)).instructions);
            renaming.objects.insert(variable, *copy);
            *holder = turn;
        }
        latest.extend(pieces[turn].instructions.iter().filter_map(|it| match it.op {
            Op::Declare { object, .. } => Some((object, (turn, object))),
            _ => None,
        }));
        pieces[turn] = renaming.renamed(&pieces[turn]);
        pieces[turn].instructions.splice(..0, declarations);
    }
}
