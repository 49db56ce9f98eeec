//! Gives each work-item of a waiting group or sub-group the result of a group function.

use itertools::Itertools;

use super::machine::Item;
use super::program::{Program, Slot, Step};
use crate::ir::{BinaryOp, Identity, Instruction, Op, eval};

/// `items` all wait at `line`, and are in the order of their linear ids.
pub fn meet(program: &Program, line: usize, items: &mut [Item]) {
    let line = &program.lines[line];
    // A barrier has no result.
    let Step::Meet(Instruction { result: Some(result), op: op @ Op::Builtin(builtin, _), .. }) =
        line.step
    else {
        return;
    };
    let frame = &program.frame;
    let (to, arguments) =
        (frame.slot(*result), op.values().into_iter().map(|&it| frame.slot(it)).collect_vec());
    let values = items.iter().map(|item| item.registers[arguments[0].at]).collect_vec();
    let (scope, function) = builtin.name().split_once("_group_").expect("it is a group function");
    let results = match function {
        "broadcast" | "shuffle" => {
            let size = match (scope, items[0].position) {
                ("work", Some(position)) => position.size(),
                _ => [items.len() as i32, 1, 1],
            };
            items.iter().map(|item| values[linear_id(item, &arguments[1..], size)]).collect()
        }
        "shuffle_xor" => {
            let last = items.len() as i32 - 1;
            let partner = |(item, own): (&Item, i32)| own ^ item.integer(arguments[1].at);
            let partners = items.iter().zip(0..).map(partner);
            partners.map(|lane| values[lane.clamp(0, last) as usize]).collect()
        }
        _ => combine(function, to, &values),
    };
    for (item, bits) in items.iter_mut().zip(results) {
        item.registers[to.at] = bits;
    }
}

fn linear_id(item: &Item, ids: &[Slot], size: [i32; 3]) -> usize {
    let outermost_first = ids.iter().zip(size).rev();
    outermost_first
        .fold(0, |outer, (id, size)| outer * size + item.integer(id.at).clamp(0, size - 1))
        as usize
}

/// `function` is `any`, `all`, or a shape and an operator, such as `scan_inclusive_add`.
fn combine(function: &str, to: Slot, values: &[u64]) -> Vec<u64> {
    let (shape, operator) = function.rsplit_once('_').unwrap_or(("reduce", function));
    let op = match operator {
        "add" => BinaryOp::Add,
        "min" => BinaryOp::Min,
        "max" => BinaryOp::Max,
        "any" => BinaryOp::Or,
        "all" => BinaryOp::And,
        _ => unreachable!("`{function}` is no group function"),
    };
    let mut totals = vec![Identity::of(op).constant(to.ty).lanes()[0], values[0]];
    for &value in &values[1..] {
        totals.extend(eval::binary(op, to.ty.scalar, totals[totals.len() - 1], value));
    }
    match shape {
        "scan_exclusive" => totals,
        "scan_inclusive" => totals.split_off(1),
        _ => vec![totals[values.len()]; values.len()],
    }
}
