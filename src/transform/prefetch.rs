//! Asks for what a loop will read from a long stream, well before it gets there.
//!
//! A core's own prefetcher stays too close behind the loads to hide main memory from a register tile.

use crate::builtin::{AddressSpace, CType, Declaration};
use crate::ir::{Access, BinaryOp, Builder, Edge, For, ForKind, Function, Op, Operand};
use crate::types::Scalar;

/// In bytes. The address may lie beyond the buffer, which is harmless since nothing is loaded.
const DISTANCE: usize = 16 << 10;
const LINE: usize = 64;
/// With fewer loads than this, a loop is only the edge of a tile.
const LEAST_LOADS: usize = 4;

/// Takes a legalised kernel, and the name of a buffer that its innermost loops read in order.
pub fn prefetch(function: &mut Function, stream: &str) {
    function.rewrite(|builder, mut instruction| {
        if let Op::For(repeat) = &mut instruction.op
            && is_busy(repeat)
        {
            let mut read = 0;
            let steps = std::mem::take(&mut repeat.body.instructions);
            repeat.body = builder.block(|builder| {
                for step in steps {
                    if let (Op::Load(access), Some(result)) = (&step.op, step.result)
                        && builder[access.object].name == stream
                        && builder.ty(result).is_vector()
                    {
                        if read % LINE == 0 {
                            fetch_ahead(builder, access);
                        }
                        read += builder.ty(result).padded_size();
                    }
                    builder.push(step);
                }
            });
        }
        builder.push(instruction);
    });
}

fn is_busy(For { kind, body, .. }: &For) -> bool {
    let loads = body.instructions.iter().filter(|it| matches!(it.op, Op::Load(_)));
    *kind != ForKind::Short && !body.has_loop() && loads.count() >= LEAST_LOADS
}

fn fetch_ahead(builder: &mut Builder, of: &Access) {
    let scalar = builder[of.object].element.scalar;
    let ahead =
        builder.exact_by(BinaryOp::Add, of.indices[0].value, (DISTANCE / scalar.size()) as u32);
    let (place, count) =
        (Access::new(of.object, [ahead], Edge::Inside), builder.integer(Scalar::U64.into(), 1));
    let types = [CType::pointer(AddressSpace::Global, scalar), builder.ty(count).into()];
    let declaration = Declaration::new("prefetch", &types).expect("it takes any number");
    builder.run(Op::Native(declaration.into(), vec![Operand::Element(place), count.into()]));
}
