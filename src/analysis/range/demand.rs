//! Finds the index arithmetic: what feeds accesses, loop bounds and branches.

use foldhash::HashMap;

use crate::ir::{BinaryOp, Edge, Function, Object, Op, Value};

/// How sure it is that the author does not mean a value to wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// Nothing would notice, as in a branch or under an edge mode.
    Unchecked,
    /// It would all but certainly fault.
    Checked,
}

/// Whether what goes into a mask or a remainder counts. These are how hashes are brought into
/// range, so a launch condition should not be spent on it; but parity is found in the same way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Masks {
    Opaque,
    Transparent,
}

pub fn demands(function: &Function, masks: Masks) -> HashMap<Value, Demand> {
    let mut definitions = HashMap::default();
    let mut assigned: HashMap<Object, Vec<Value>> = HashMap::default();
    let mut pending = Vec::new();
    for instruction in function.body.walk() {
        let op = &instruction.op;
        definitions.extend(instruction.result.map(|result| (result, instruction)));
        for index in op.access().into_iter().flat_map(|access| &access.indices) {
            let is_checked = matches!(index.edge, Edge::Inside | Edge::Fault);
            pending
                .push((index.value, if is_checked { Demand::Checked } else { Demand::Unchecked }));
        }
        pending.extend(op.texel().map(|(_, coordinate)| (coordinate, Demand::Checked)));
        match op {
            Op::Extract { lane, .. } | Op::Insert { lane, .. } => {
                pending.push((lane.value, Demand::Checked))
            }
            Op::Check { condition, .. } => pending.push((*condition, Demand::Checked)),
            // A divisor that cannot wrap is often plainly not zero.
            Op::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor) => {
                pending.push((*divisor, Demand::Unchecked));
            }
            Op::If { .. } | Op::For(_) => {
                pending.extend(op.values().into_iter().map(|&value| (value, Demand::Unchecked)));
            }
            Op::Store(place, value) if function[place.object].is_variable() => {
                assigned.entry(place.object).or_default().push(*value);
            }
            Op::Declare { object, initial } => assigned.entry(*object).or_default().extend(initial),
            _ => {}
        }
    }
    let mut demands = HashMap::default();
    let mut variables = HashMap::default();
    while let Some((value, mut demand)) = pending.pop() {
        let scalar = function.ty(value).scalar;
        if scalar.is_unsigned() {
            demand = Demand::Unchecked;
        }
        if scalar.is_float() || demands.get(&value) >= Some(&demand) {
            continue;
        }
        demands.insert(value, demand);
        let Some(instruction) = definitions.get(&value) else { continue };
        let inputs = match &instruction.op {
            Op::Load(place) if variables.get(&place.object) < Some(&demand) => {
                variables.insert(place.object, demand);
                assigned.get(&place.object).cloned().unwrap_or_default()
            }
            Op::Load(_) => Vec::new(),
            Op::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor, ..) if scalar.is_integer() => {
                demand = Demand::Unchecked;
                instruction.uses().filter(|_| masks == Masks::Transparent).collect()
            }
            Op::Binary(BinaryOp::Rem, _, divisor)
                if demand == Demand::Unchecked && masks == Masks::Opaque =>
            {
                vec![*divisor]
            }
            Op::Builtin(..) => {
                demand = Demand::Unchecked;
                instruction.uses().collect()
            }
            _ => instruction.uses().collect(),
        };
        pending.extend(inputs.into_iter().map(|input| (input, demand)));
    }
    demands
}
