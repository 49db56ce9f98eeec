//! Every image built-in, on every kind and format of image, with every sampler.

use itertools::{Itertools, iproduct};

use super::harness::{Route, Tensors, on_each_route};
use crate::builtin::{Builtin, Kind, Overload, Parameter};
use crate::tensor::Tensor;
use crate::types::{Constant, ImageKind, Scalar, Type};

/// Each image takes the last few.
const EXTENTS: [usize; 3] = [3, 4, 5];
const POINTS: usize = 60;

/// What a kernel reads, and the formats that hold it.
const FORMATS: [(Scalar, &[Scalar]); 3] = {
    use Scalar::*;
    [(F32, &[F32, F16, U8, U16]), (I32, &[I32, I16, I8]), (U32, &[U32, U16, U8])]
};

on_each_route!(every_format: check);

fn check(route: &Route) -> Vec<String> {
    let mut wrong = Vec::new();
    for (texel, formats) in FORMATS {
        let uses = uses(texel);
        let trial = route.prepare(program(texel, &uses));
        for &format in formats {
            let inputs = inputs(format);
            for ((name, wanted), found) in
                trial.expected(&inputs).iter().zip(trial.found(&inputs).values())
            {
                let cause = |row: usize| if name.starts_with("image") { name } else { &uses[row] };
                let firsts = differences(wanted, found).unique_by(|&(row, _)| cause(row));
                wrong
                    .extend(firsts.map(|(row, error)| format!("{format}: {} {error}", cause(row))));
            }
        }
    }
    wrong
}

fn extents(kind: ImageKind) -> &'static [usize] {
    &EXTENTS[EXTENTS.len() - kind.rank()..]
}

fn inputs(format: Scalar) -> Tensors {
    let mut inputs = Tensors::new();
    for kind in ImageKind::ALL {
        let (name, shape) = (kind.name(), [extents(kind), &[4]].concat());
        inputs.insert(format!("{name}_in"), Tensor::random(format, shape.clone(), 1).unwrap());
        inputs.insert(format!("{name}_out"), Tensor::zeros(format, shape).unwrap());
    }
    inputs
}

fn program(texel: Scalar, uses: &[String]) -> String {
    let images = ImageKind::ALL.map(|kind| {
        let (name, extents) = (kind.name(), extents(kind));
        format!("{name}_in: {name}<{texel}>{extents:?}, out {name}_out: {name}<{texel}>{extents:?}")
    });
    let samplers = samplers().map(|words| {
        format!("const {}: sampler = sampler({});", words.join("_"), words.join(", "))
    });
    let (samplers, images) = (samplers.format("\n"), images.join(", "));
    let statements = uses.iter().enumerate().map(|(row, it)| it.replace("ROW", &row.to_string()));
    let rows = uses.len();
    // Points run from outside one end to outside the other, and never lie on a texel's border.
    format!(
        "{samplers}
        kernel trial({images}, out read: {texel}x4[{rows}, {POINTS}], out asked: i32[{rows}, {POINTS}, 4]) {{
            launch global({POINTS}) {{
                let i = get_global_id(0);
                let inside = i32x4(i % 5, i / 5 % 4, i / 20, 0);
                let around = i32x4(i % 9 - 2, i % 7 - 1, i % 5 - 1, 0);
                let pixels = (i32x4(i, i * 7, i * 13, 0) % 29) as f32x4 * 0.31 - 1.93;
                let normalized = pixels * 0.37 - 0.61;
                {}
            }}
        }}",
        statements.format("\n")
    )
}

fn samplers() -> impl Iterator<Item = [&'static str; 3]> {
    let modes = ["none", "clamp", "clamp_to_edge", "repeat", "mirrored_repeat"];
    let all = iproduct!(["pixels", "normalized"], modes, ["nearest", "linear"]).map(<[_; 3]>::from);
    all.filter(|[coordinates, mode, _]| *coordinates == "normalized" || !mode.ends_with("repeat"))
}

/// A statement for each overload and sampler, which stores its result in the row `ROW`.
fn uses(texel: Scalar) -> Vec<String> {
    let builtins = Builtin::all().filter(|builtin| builtin.kind() == Kind::Image);
    let overloads =
        builtins.flat_map(|it| it.overloads().iter().map(move |overload| (it.name(), overload)));
    overloads.flat_map(|(name, overload)| statements(name, overload, texel)).collect()
}

fn statements(name: &str, overload: &Overload, wanted: Scalar) -> Vec<String> {
    let [Parameter::Image { kind, texel, written }, ref rest @ ..] = overload.parameters[..] else {
        panic!("`{name}` takes no image");
    };
    let image = format!("{}_{}", kind.name(), if written { "out" } else { "in" });
    let lanes = &"xyzw"[..kind.coordinate_lanes().into()];
    match (rest, overload.result) {
        _ if texel != wanted => Vec::new(),
        ([], Some(Type { lanes: 1, .. })) => vec![format!("asked[ROW, i, 0] = {name}({image});")],
        ([], Some(Type { lanes, .. })) => {
            vec![format!("vstore{lanes}({name}({image}), asked[ROW, i, 0]);")]
        }
        ([_], _) => vec![format!("read[ROW, i] = {name}({image}, inside.{lanes});")],
        ([Parameter::Sampler, Parameter::Value(at)], _) => {
            let is_real = at.scalar.is_float();
            let allowed = samplers().filter(|&[coordinates, _, filter]| {
                (is_real || coordinates == "pixels")
                    && (filter == "nearest" || is_real && texel.is_float())
            });
            let read = |words: [&str; 3]| {
                let at = if is_real { words[0] } else { "around" };
                format!("read[ROW, i] = {name}({image}, {}, {at}.{lanes});", words.join("_"))
            };
            allowed.map(read).collect()
        }
        _ => {
            // Some values are too large for the narrow formats.
            let value = match texel {
                Scalar::F32 => "pixels * 0.37 - 0.61".to_owned(),
                _ => format!("(around * i * i * 17 + 3) as {texel}x4"),
            };
            let texels: usize = extents(kind).iter().product();
            vec![format!("if i < {texels} {{ {name}({image}, inside.{lanes}, {value}); }}")]
        }
    }
}

/// The outermost index of each scalar that differs, and how.
fn differences(wanted: &Tensor, found: &Tensor) -> impl Iterator<Item = (usize, String)> {
    // Hardware interpolates with weights of 8 bits.
    const TOLERANCE: f64 = 1.0 / 128.0;
    let (scalar, row) = (wanted.scalar(), wanted.len() / wanted.shape()[0]);
    let is_near = move |(a, b): (u64, u64)| {
        a == b
            || scalar.is_float()
                && (scalar.decode_float(a) - scalar.decode_float(b)).abs() <= TOLERANCE
    };
    let wrong =
        wanted.bits().zip(found.bits()).enumerate().filter(move |&(_, pair)| !is_near(pair));
    wrong.map(move |(at, (a, b))| {
        let [a, b] = [a, b].map(|bits| Constant::splat(scalar.into(), bits));
        (at / row, format!("should give {a} in scalar {}, found {b}", at % row))
    })
}
