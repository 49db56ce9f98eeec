//! Random programs of the kinds that schedules have special variants for, in many spellings.
//!
//! Results stay exact in any order. Floats start as whole numbers of at most 8, and each family
//! bounds its terms and their count so that no sum reaches 2²⁴. NaN and infinities spoil the same
//! sums whatever the order. `f16` is only stored and converted, which every device can do.

mod bytes;
mod contraction;
mod control;
mod convolution;
mod folds;
mod histogram;
mod layers;
mod matrices;
mod passes;
mod pipeline;
mod private;
mod records;
mod rows;
mod sketch;
mod stencil;
mod transpose;
mod views;

use super::sizes::Sizes;
use super::writer::Writer;
use sketch::Sketch;

/// Gives the statements of a kernel, and declares the parameters that they use.
type Family = fn(&mut Sketch) -> String;

/// Each family, and how often it comes up.
const FAMILIES: [(Family, usize); 16] = [
    (contraction::write, 7),
    (bytes::write, 3),
    (convolution::write, 3),
    (matrices::write, 3),
    (rows::write, 6),
    (passes::write, 3),
    (stencil::write, 4),
    (histogram::write, 1),
    (transpose::write, 1),
    (private::write, 1),
    (views::write, 3),
    (records::write, 1),
    (control::write, 2),
    (folds::write, 2),
    (pipeline::write, 5),
    (layers::write, 3),
];

/// A kernel of some family, and the sizes that suit it.
pub fn write(writer: &mut Writer, name: &str) -> (String, Sizes) {
    let tickets = FAMILIES.map(|(family, weight)| vec![family; weight]).concat();
    let family = writer.pick(&tickets);
    let mut sketch = Sketch::new(writer);
    let body = family(&mut sketch);
    sketch.finish(name, &body)
}
