//! The instructions that hold no block and do not jump.

use super::fault;
use super::machine::{Item, Machine};
use super::program::{Frame, Slot};
use crate::error::Result;
use crate::ir::{Accumulation, Index, Instruction, Object, ObjectKind, Op, Tuple, eval};
use crate::signature::Fault;
use crate::types::{Constant, Scalar};

impl<'a> Machine<'a> {
    #[inline]
    pub fn perform(
        &mut self,
        item: &mut Item,
        frame: &'a Frame,
        instruction: &Instruction,
    ) -> Result<()> {
        let result = instruction.result.map(|value| frame.slot(value));
        match (&instruction.op, result) {
            (Op::Builtin(builtin, operands), _) => {
                self.builtin(item, frame, *builtin, operands, result)
            }
            (Op::Load(access), Some(to)) => self.load(item, frame, access, to),
            (Op::Store(access, value), _) => self.store(item, frame, access, frame.slot(*value)),
            (Op::Declare { object, .. }, _)
                if frame.function[*object].kind == ObjectKind::Scratch
                    || frame.function.is_local_of_launch_size(*object) =>
            {
                self.allocate(item, frame, *object)
            }
            (Op::Declare { object, initial }, _) => {
                self.declare(item, frame, *object, initial.map(|value| frame.slot(value)));
                Ok(())
            }
            (Op::Swap(pair), _) => {
                self.swap(pair.map(|object| item.handle(frame, object)));
                Ok(())
            }
            (Op::Accumulate(step), _) => {
                accumulate(&mut item.registers, frame, step);
                Ok(())
            }
            (Op::Check { condition, fault: kind, details }, _) => {
                let integer = |value| item.integer(frame.slot(value).at);
                match integer(*condition) {
                    0 => Err(fault(kind, details.map_or([0, 0], |details| details.map(integer)))),
                    _ => Ok(()),
                }
            }
            (op, Some(to)) => compute(&mut item.registers, frame, op, to),
            (op, None) => unreachable!("the checker writes no {op:?}"),
        }
    }

    /// Only private objects have a first value.
    fn declare(&mut self, item: &mut Item, frame: &Frame, object: Object, initial: Option<Slot>) {
        let home = frame.home(object);
        let Some((first, initial)) = home.scalars.zip(initial) else { return };
        let elements = self.arrays[item.handle(frame, object)].len();
        self.steps += elements as u64;
        for element in 0..elements {
            item.copy(first + element * initial.lanes(), initial.at, initial.lanes());
        }
        if let Some(wide) = home.wide {
            for lane in 0..initial.lanes() {
                item.registers[wide + lane] =
                    Scalar::F32.convert(item.registers[first + lane], Scalar::F64);
            }
        }
    }
}

#[inline]
fn compute(registers: &mut [u64], frame: &Frame, op: &Op, to: Slot) -> Result<()> {
    let (scalar, at) = (to.ty.scalar, |value| frame.slot(value).at);
    match *op {
        Op::Copy(a) => lanewise(registers, to, |r, i| r[at(a) + i]),
        Op::Unary(op, a) => lanewise(registers, to, |r, i| eval::unary(op, scalar, r[at(a) + i])),
        Op::Binary(op, a, b) | Op::Exact(op, a, b) => {
            let (a, b) = (at(a), at(b));
            for i in 0..to.lanes() {
                let bits = eval::binary(op, scalar, registers[a + i], registers[b + i]);
                registers[to.at + i] = bits.ok_or_else(|| fault(&Fault::Division, [0, 0]))?;
            }
        }
        Op::Compare(comparison, a, b) => {
            let (a, b) = (frame.slot(a), at(b));
            lanewise(registers, to, |r, i| {
                eval::compare(comparison, a.ty.scalar, r[a.at + i], r[b + i]).into()
            });
        }
        Op::Select { condition, if_true, if_false } => {
            let condition = frame.slot(condition);
            lanewise(registers, to, |r, i| {
                let holds = r[condition.at + i.min(condition.lanes() - 1)] != 0;
                r[at(if holds { if_true } else { if_false }) + i]
            });
        }
        Op::Convert(a) => {
            let a = frame.slot(a);
            lanewise(registers, to, |r, i| a.ty.scalar.convert(r[a.at + i], scalar));
        }
        Op::Bitcast(a) => {
            let a = frame.slot(a);
            let value = Constant::from_fn(a.ty, |lane| registers[a.at + lane]);
            registers[to.range()].copy_from_slice(eval::bitcast(&value, to.ty).lanes());
        }
        Op::Lanes(ref lanes) => {
            lanewise(registers, to, |r, i| r[at(lanes[i].of) + usize::from(lanes[i].index)]);
        }
        Op::Extract { vector, lane } => {
            let lane = chosen_lane(registers, frame, lane, frame.slot(vector))?;
            registers[to.at] = registers[at(vector) + lane];
        }
        Op::Insert { vector, lane, value } => {
            let lane = chosen_lane(registers, frame, lane, to)?;
            lanewise(registers, to, |r, i| r[if i == lane { at(value) } else { at(vector) + i }]);
        }
        _ => unreachable!("the checker writes no {op:?}"),
    }
    Ok(())
}

fn lanewise(registers: &mut [u64], to: Slot, lane: impl Fn(&[u64], usize) -> u64) {
    for index in 0..to.lanes() {
        registers[to.at + index] = lane(registers, index);
    }
}

fn chosen_lane(registers: &[u64], frame: &Frame, lane: Index, vector: Slot) -> Result<usize> {
    let (lane, lanes) = (registers[frame.slot(lane.value).at] as i32, vector.ty.lanes.into());
    if (0..lanes).contains(&lane) {
        Ok(lane as usize)
    } else {
        Err(fault(&Fault::Lane, [lane, lanes]))
    }
}

fn accumulate(registers: &mut [u64], frame: &Frame, step: &Accumulation) {
    let variable = |object| frame.home(object).scalars.expect("an accumulator is a variable");
    let first = frame.slot(step.values[0]);
    if let Some(wide) = frame.home(step.variables[0]).wide {
        let (total, scalar) = (variable(step.variables[0]), first.ty.scalar);
        for lane in 0..first.lanes() {
            let next = scalar.decode_float(registers[first.at + lane]);
            let sum = f64::from_bits(registers[wide + lane]) + next;
            registers[wide + lane] = sum.to_bits();
            registers[total + lane] = scalar.encode_float(sum);
        }
        return;
    }
    for lane in 0..first.lanes() {
        let fields = step.variables.iter().zip(&step.values).map(|(&total, &value)| {
            let value = frame.slot(value);
            let [so_far, next] = [variable(total), value.at].map(|at| registers[at + lane]);
            ((value.ty.scalar, so_far), (value.ty.scalar, next))
        });
        let (so_far, next): (Tuple<_>, Tuple<_>) = fields.unzip();
        for (&total, bits) in step.variables.iter().zip(step.combiner.evaluate(&so_far, &next)) {
            registers[variable(total) + lane] = bits;
        }
    }
}
