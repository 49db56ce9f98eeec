//! Calls of built-ins, other than those that wait for a group.

use itertools::Itertools;

use super::fault;
use super::machine::{Item, Machine};
use super::program::{Frame, Slot};
use super::race::Touch;
use crate::builtin::printf::{Argument, Format};
use crate::builtin::{Builtin, Effect};
use crate::error::Result;
use crate::ir::{BinaryOp, Operand, eval};
use crate::signature::Fault;
use crate::types::{Constant, Type};

/// No pure built-in takes more.
const MAX_ARGUMENTS: usize = 3;

impl Machine<'_> {
    pub fn builtin(
        &mut self,
        item: &mut Item,
        frame: &Frame,
        builtin: Builtin,
        operands: &[Operand],
        result: Option<Slot>,
    ) -> Result<()> {
        let mut values = operands.iter().filter_map(|operand| match operand {
            Operand::Value(value) => Some(frame.slot(*value)),
            _ => None,
        });
        match (builtin.effect(), operands, result) {
            (Effect::Pure, _, Some(to)) => {
                let mut arguments = [Constant::splat(Type::BOOL, 0); MAX_ARGUMENTS];
                arguments
                    .iter_mut()
                    .zip(values)
                    .for_each(|(argument, slot)| *argument = item.get(slot));
                let value = builtin.evaluate(&arguments[..operands.len()], to.ty);
                item.set(to, &value.ok_or_else(|| fault(&Fault::Division, [0, 0]))?);
            }
            (Effect::WorkItem, _, Some(to)) => {
                let position = item.position.expect("work-item functions are only in launches");
                let dimension = values.next().map_or(0, |slot| item.integer(slot.at));
                item.set_integer(to.at, position.answer(builtin.name(), dimension));
            }
            (Effect::Atomic, [Operand::Element(access), ..], _) => {
                let ty = frame.function[access.object].element.lane();
                let address = self.run(item, frame, access, ty)?.scalar(0);
                let old = self.read(item, address, Touch::Atomic)?;
                let operands =
                    [(); 2].map(|()| values.next().map_or(1, |slot| item.registers[slot.at]));
                let new = atomic(builtin.name(), ty, old, operands);
                self.arrays[address.array].write(&mut item.registers, address.at, new);
                result.into_iter().for_each(|to| item.registers[to.at] = old);
            }
            (Effect::ImageRead | Effect::ImageWrite, [Operand::Object(image), rest @ ..], _) => {
                let image = item.handle(frame, *image);
                let sampler = match rest {
                    [Operand::Object(sampler), ..] => {
                        Some(self.samplers[item.handle(frame, *sampler)])
                    }
                    _ => None,
                };
                let values = values.map(|slot| item.get(slot)).collect_vec();
                match (values.as_slice(), result) {
                    ([at, texel], _) => self.write_texel(item, image, at, texel)?,
                    ([at], Some(to)) => item.set(to, &self.arrays[image].read_texel(sampler, at)?),
                    ([], Some(to)) => {
                        item.set(to, &self.arrays[image].query(builtin.name(), to.ty))
                    }
                    _ => unreachable!("`{builtin:?}` has no such overload"),
                }
            }
            (Effect::Print, [Operand::Text(format), rest @ ..], _) => {
                let arguments = rest.iter().filter_map(|operand| match operand {
                    Operand::Text(text) => Some(Argument::Text(text)),
                    _ => Some(Argument::Value(item.get(values.next()?))),
                });
                let format = Format::parse(format).expect("the checker has parsed the format");
                self.observer.print(&format.render(&arguments.collect_vec()));
            }
            _ => unreachable!("the checker writes no such call of `{builtin:?}`"),
        }
        Ok(())
    }
}

/// The element after an atomic. Where there is no operand, it is 1.
fn atomic(name: &str, ty: Type, old: u64, [first, second]: [u64; 2]) -> u64 {
    let operator = match name.trim_start_matches("atomic_") {
        "xchg" => return first,
        "cmpxchg" => return if old == first { second } else { old },
        "add" | "inc" => BinaryOp::Add,
        "sub" | "dec" => BinaryOp::Sub,
        "min" => BinaryOp::Min,
        "max" => BinaryOp::Max,
        "and" => BinaryOp::And,
        "or" => BinaryOp::Or,
        "xor" => BinaryOp::Xor,
        _ => unreachable!("`{name}` is no atomic"),
    };
    eval::binary(operator, ty.scalar, old, first).expect("no atomic divides")
}
