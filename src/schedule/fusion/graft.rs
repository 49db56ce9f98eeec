//! Brings the code of one stage into another.

use crate::ir::{
    Block, Builder, For, ForKind, Function, Hint, Instruction, ObjectKind, Op, Origin, Renaming,
    Value, Waiver,
};
use crate::schedule::nest::{Axis, Nest};

/// A renaming for [`Renaming::import`], under which the two functions share what the host gives both.
pub fn sharing(from: &Function, to: &Function) -> Renaming {
    let parameters = from.values().filter(|&it| from[it].origin == Origin::Parameter);
    let values = parameters.filter_map(|value| {
        let is_same =
            |&it: &Value| to[it].origin == Origin::Parameter && to[it].name == from[value].name;
        Some((value, to.values().find(is_same)?))
    });
    let is_shared = |kind: &ObjectKind| !matches!(kind, ObjectKind::Private | ObjectKind::Local);
    let objects = from.objects().filter(|&it| is_shared(&from[it].kind)).filter_map(|object| {
        let data = &from[object];
        let extents = |function: &Function, extents: &[Value]| -> Vec<_> {
            extents.iter().map(|&it| function.as_formula(it)).collect()
        };
        let twin = to.objects().find(|&it| {
            (&to[it].name, &to[it].kind, to[it].element) == (&data.name, &data.kind, data.element)
                && extents(to, &to[it].extents) == extents(from, &data.extents)
        });
        Some((object, twin?))
    });
    Renaming { values: values.collect(), objects: objects.collect() }
}

/// A nest with the first `axes` of another, and no code.
pub fn frame(like: &Nest, axes: usize) -> Nest {
    let mut nest = like.auxiliary(like.axes[..axes].to_vec(), Block::default());
    nest.prelude = Block::default();
    nest
}

/// The prelude and the body of `guest`, as code of `host`. Each axis that is `bound`, by its position,
/// takes that value, and the others become inner loops.
pub fn graft(host: &mut Function, guest: &Nest, bound: &[(usize, Value)]) -> [Block; 2] {
    let mut renaming = sharing(&guest.function, host);
    renaming.values.extend(bound.iter().map(|&(axis, value)| (guest.axes[axis].index, value)));
    let free = guest.axes.iter().filter(|it| !renaming.values.contains_key(&it.index));
    let (free, mut function): (Vec<_>, _) = (free.cloned().collect(), guest.function.clone());
    let mut builder = Builder::new(&mut function, guest.span);
    let body = within_loops(&mut builder, &free, Vec::new(), guest.body.clone());
    [&guest.prelude, &body].map(|block| renaming.import(&function, block, host))
}

/// Appends `guest` to a nest. `axes` has, for each of the nest's, the position of the guest's own.
pub fn append(nest: &mut Nest, guest: &Nest, axes: impl IntoIterator<Item = usize>) {
    let bound: Vec<_> = axes.into_iter().zip(nest.axes.iter().map(|it| it.index)).collect();
    let [prelude, body] = graft(&mut nest.function, guest, &bound);
    // With no axes in common, the prelude may read what the code so far has written.
    let before = if nest.axes.is_empty() { &mut nest.body } else { &mut nest.prelude };
    before.instructions.extend(prelude.instructions);
    nest.body.instructions.extend(body.instructions);
}

/// A `forall` around some code.
pub fn within_loops(
    builder: &mut Builder,
    axes: &[Axis],
    mut hints: Vec<Hint>,
    mut body: Block,
) -> Block {
    for (depth, axis) in axes.iter().enumerate().rev() {
        let hints = if depth == 0 { std::mem::take(&mut hints) } else { Vec::new() };
        let kind = ForKind::Parallel { waiver: Waiver::NONE, hints };
        let op = Op::For(For { kind, ..axis.repeat(axis.bounds(builder), body) });
        body = vec![Instruction { result: None, op, span: builder.span }].into();
    }
    body
}
