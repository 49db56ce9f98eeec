//! Copies that reorder or reverse axes.

use itertools::Itertools;

use super::sketch::{Axis, Sketch};

pub fn write(s: &mut Sketch) -> String {
    s.allow_vectors();
    let mut axes = vec![s.axis("i", "M", 400), s.axis("j", "N", 400)];
    if s.one_in(3) {
        axes.insert(0, s.axis("b", "B", 20));
    }
    axes.extend(s.maybe(5, |s| s.fixed("c", &[2, 3, 4])));
    let axes = axes.iter().collect_vec();
    let mut turned = s.jumbled(1, &axes).into_iter().cloned().collect_vec();
    if turned.iter().eq(axes.iter().copied()) {
        turned.reverse();
    }
    if s.one_in(5) {
        let Axis { index, extent } = &mut turned[s.random.usize(..axes.len())];
        *index = format!("{extent} - 1 - {index}");
    }
    let value = s.input("x", &turned.iter().collect_vec());
    let value = s.epilogue(&value, &axes);
    let store = s.result("y", &axes).store(&value, s.computed);
    s.forall(&axes, &store)
}
