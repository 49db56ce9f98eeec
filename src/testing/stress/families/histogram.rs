//! Atomics into bins that the data choose. A float's bin takes weights of at most 8.

use itertools::{Itertools, chain};

use super::sketch::{Axis, Sketch, indices};
use crate::testing::stress::writer::literal;
use crate::types::{Scalar, Type};

pub fn write(s: &mut Sketch) -> String {
    let row = s.maybe(2, |s| s.axis("i", "M", 60));
    let along = s.axis("j", "N", if row.is_some() { 3000 } else { 60_000 });
    let channel = s.maybe(4, |s| s.fixed("c", &[3, 4]));
    let axes = chain!(&row, [&along], &channel).collect_vec();
    s.tensor("keys", Scalar::U8.into(), &axes);
    let key = format!("keys[{}] as i32", indices(&axes));

    // The number of bins is a constant, or is only known at launch.
    let (bins, guard) = match s.random.u8(..6) {
        0 | 1 => (Axis::new("key", 256), None),
        2 => (Axis::new("key >> 4", 16), None),
        3 => (Axis::new("key * 37", 10_000), None),
        _ => {
            let bins = s.axis("key", "BINS", 300);
            match s.random.bool() {
                true => (bins, Some("key < BINS")),
                false => (Axis::new("min(key, BINS - 1)", bins.extent), None),
            }
        }
    };
    let apart = if s.one_in(4) { row.as_ref() } else { channel.as_ref() };
    let ty = Type::from(s.pick(&[Scalar::I32, Scalar::I32, Scalar::U32, Scalar::F32]));
    let counts = s.output("counts", ty, &chain(apart, [&bins]).collect_vec()).text;
    let amount = match s.one_in(3) {
        true => {
            s.tensor("weights", ty, &axes);
            format!("weights[{}]", indices(&axes))
        }
        false => literal(ty, 1),
    };
    let operation = match ty.scalar.is_float() || !s.one_in(3) {
        true => "add",
        false => s.pick(&["sub", "min", "max", "or", "xor"]),
    };
    let mut update = format!("atomic_{operation}({counts}, {amount});\n");
    if let Some(guard) = guard {
        update = format!("if {guard} {{\n{update}}}\n");
    }
    s.forall(&axes, &format!("let key = {key};\n{update}"))
}
