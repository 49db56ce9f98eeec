//! Convolutions and pooling. A term is at most 64, and a sum has at most 1,600.

use itertools::{Itertools, chain};

use super::sketch::{Axis, Sketch};

pub fn write(s: &mut Sketch) -> String {
    let batch = s.maybe(2, |s| s.axis("n", "B", 3));
    let (y, x, f) = (s.axis("y", "H", 14), s.axis("x", "W", 40), s.axis("f", "F", 96));
    let (r, t) = (s.fixed("r", &[1, 2, 3, 3, 3]), s.fixed("t", &[1, 3, 3, 3, 5]));
    // Without an axis of its own for the input's channels, it is depthwise.
    let channel = (!s.one_in(5)).then(|| match s.one_in(6) {
        true => s.fixed("c", &[3, 4]),
        false => s.axis("c", "C", 64),
    });
    let (stride, dilation) = (s.pick(&[1, 1, 2]), s.pick(&[1, 1, 1, 1, 2]));
    let edge = if s.one_in(4) { String::new() } else { s.edge_mode() };
    let [row, column] = [(&y, &r), (&x, &t)].map(|(place, tap)| {
        let reach = (tap.extent.parse::<i32>().expect("taps have constant extents") - 1) * dilation;
        let index = format!("{} + {}", times(stride, &place.index), times(dilation, &tap.index));
        let extent = times(stride, &place.extent);
        match edge.is_empty() {
            true => Axis::new(index, format!("{extent} + {reach}")),
            false => Axis::new(format!("{index} - {}", reach / 2), extent),
        }
    });

    let is_channels_last = !s.one_in(3);
    let image = |[row, column, channel]: [&Axis; 3]| {
        let axes = if is_channels_last { [row, column, channel] } else { [channel, row, column] };
        chain(&batch, axes).cloned().collect_vec()
    };
    let input = image([&row, &column, channel.as_ref().unwrap_or(&f)]);
    let pixel = s.input_through("p", &edge, &input.iter().collect_vec());
    let taps = match is_channels_last {
        true => chain([&r, &t], &channel).collect_vec(),
        false => chain(&channel, [&r, &t]).collect(),
    };
    let order = s.jumbled(6, &taps);
    let ranges = s.ranges(&order);
    let value = if channel.is_none() && s.one_in(3) {
        format!("max({pixel} for {ranges})")
    } else {
        let mut layout = taps;
        layout.insert(if s.random.bool() { 0 } else { layout.len() }, &f);
        format!("sum({pixel} * {} for {ranges})", s.input("weights", &layout))
    };

    let axes = image([&y, &x, &f]);
    let axes = axes.iter().collect_vec();
    let value = s.epilogue(&value, &axes);
    let store = s.result("q", &axes).store(&value, s.computed);
    s.forall(&axes, &store)
}

fn times(factor: i32, value: &str) -> String {
    if factor == 1 { value.into() } else { format!("{factor} * {value}") }
}
