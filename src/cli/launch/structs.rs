//! Structs on the command line. Their data is bytes, but it is written, made up and compared by field.

use itertools::Itertools;
use serde_json::Value;

use crate::error::{Result, bail, error};
use crate::signature::{FieldType, Record};
use crate::tensor::parse::Text;
use crate::tensor::{Tensor, Tolerance, write_bits};
use crate::types::Scalar;

/// Whether a value is meant as an object, or as lists of them.
pub fn is_json(text: &str) -> bool {
    text.trim_start_matches(|c: char| c == '[' || c.is_whitespace()).starts_with('{')
}

/// Reads the struct or structs called `name`, in the shape of their lists.
pub fn from_json(record: &Record, name: &str, text: &str) -> Result<Tensor> {
    let json: Value =
        text.parse().map_err(|cause| error!(Data, "`{name}` is not valid JSON: {cause}"))?;
    let lists = std::iter::successors(json.as_array(), |list| list.first()?.as_array());
    let shape = lists.map(Vec::len).collect_vec();
    let element = FieldType::Record(record.clone());
    let mut tensor = Tensor::zeros(Scalar::U8, [&shape[..], &[element.unit()]].concat())?;
    write(&element, &shape, &json, name, tensor.buffer_mut())?;
    Ok(tensor)
}

/// Writes an array of this shape, which messages call `path`, at the start of `bytes`.
fn write(
    element: &FieldType,
    shape: &[usize],
    json: &Value,
    path: &str,
    bytes: &mut [u8],
) -> Result<()> {
    let refuse =
        |wanted: &str| Err(error!(Data, "`{path}` takes {wanted}, found {}", sketch(json)));
    match (shape, element, json) {
        ([extent, inner @ ..], _, Value::Array(items)) if items.len() == *extent => {
            let stride = element.unit() * inner.iter().product::<usize>();
            items.iter().enumerate().try_for_each(|(i, item)| {
                write(element, inner, item, &format!("{path}[{i}]"), &mut bytes[i * stride..])
            })
        }
        ([extent, ..], ..) => refuse(&format!("a list of {extent}")),
        ([], FieldType::Record(Record { name, fields, .. }), Value::Object(given)) => {
            let names = fields.iter().map(|field| format!("`{}`", field.name)).join(", ");
            if let Some(key) = given.keys().find(|&key| fields.iter().all(|it| it.name != *key)) {
                bail!(Data, "`{path}` has no field `{key}`; `{name}` has {names}");
            }
            fields.iter().try_for_each(|field| {
                let (path, offset) = (format!("{path}.{}", field.name), field.offset as usize);
                let Some(json) = given.get(&field.name) else {
                    bail!(Data, "`{path}` is missing; `{name}` has {names}");
                };
                write(&field.element, &field.shape(), json, &path, &mut bytes[offset..])
            })
        }
        ([], FieldType::Record(record), _) => refuse(&format!("an object for `{}`", record.name)),
        ([], FieldType::Value(ty), Value::Null | Value::Array(_) | Value::Object(_)) => {
            refuse(ty.scalar.name())
        }
        // JSON has no `inf` or `nan`, so a number may be quoted.
        ([], FieldType::Value(ty), _) => {
            let word = json.as_str().map_or_else(|| json.to_string(), String::from);
            let numbers = Text::new(&word, path).numbers(&word, ty.scalar);
            match numbers.map_err(|cause| error!(Data, "`{path}`: {}", cause.message()))?[..] {
                [bits] => write_bits(bits, &mut bytes[..ty.scalar.size()]),
                _ => return refuse(ty.scalar.name()),
            }
            Ok(())
        }
    }
}

fn sketch(json: &Value) -> String {
    match json {
        Value::Array(items) => format!("a list of {}", items.len()),
        Value::Object(_) => "an object".into(),
        plain => format!("`{plain}`"),
    }
}

/// Whether a tensor can be structs of this kind.
pub fn holds(tensor: &Tensor, record: &Record) -> bool {
    (tensor.scalar(), tensor.shape().last()) == (Scalar::U8, Some(&(record.size as usize)))
}

/// Gives each field what [`Tensor::random`] would. Random bytes would make floats of every size.
pub fn random(record: &Record, shape: &[usize], seed: u64) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(Scalar::U8, shape)?;
    let mut seeds = fastrand::Rng::with_seed(seed);
    for leaf in Leaf::all(record) {
        let values = Tensor::random(leaf.scalar, leaf.shape_in(shape), seeds.u64(..))?;
        let (starts, bytes) = (leaf.starts(record, tensor.len()), tensor.buffer_mut());
        for (start, bits) in starts.zip(values.bits()) {
            write_bits(bits, &mut bytes[start..][..leaf.scalar.size()]);
        }
    }
    Ok(tensor)
}

/// As [`Tensor::compare`], for each field in its own type. Padding does not count.
pub fn compare(
    record: &Record,
    [found, expected]: [&Tensor; 2],
    tolerance: impl Fn(Scalar) -> Tolerance,
) -> Result<()> {
    if (found.scalar(), found.shape()) != (expected.scalar(), expected.shape()) {
        return found.compare(expected, tolerance(Scalar::U8));
    }
    let (found, expected) = (found.to_packed()?, expected.to_packed()?);
    Leaf::all(record).into_iter().try_for_each(|leaf| {
        let (found, expected) = (leaf.gather(record, &found)?, leaf.gather(record, &expected)?);
        let outcome = found.compare(&expected, tolerance(leaf.scalar));
        outcome.map_err(|error| error.about(format_args!("the field `{}`", leaf.path)))
    })
}

/// A field that is no struct, at any depth, with the axes of all the arrays on the way to it.
struct Leaf {
    path: String,
    scalar: Scalar,
    shape: Vec<usize>,
    /// Of each of its scalars, in row-major order.
    offsets: Vec<usize>,
}

impl Leaf {
    fn all(record: &Record) -> Vec<Self> {
        let leaves = record.fields.iter().flat_map(|field| {
            let within = match &field.element {
                FieldType::Record(inner) => Self::all(inner),
                FieldType::Value(ty) => {
                    let (path, shape) = Default::default();
                    vec![Self { path, scalar: ty.scalar, shape, offsets: vec![0] }]
                }
            };
            within.into_iter().map(move |Self { path, scalar, shape, offsets }| {
                let items = 0..field.shape().iter().product::<usize>();
                let starts = items.map(|i| field.offset as usize + i * field.element.unit());
                Self {
                    path: format!("{}.{path}", field.name).trim_end_matches('.').into(),
                    scalar,
                    shape: [field.shape(), shape].concat(),
                    offsets: starts.cartesian_product(offsets).map(|(a, b)| a + b).collect(),
                }
            })
        });
        leaves.collect()
    }

    /// Its shape across a tensor of structs, whose last axis is their bytes.
    fn shape_in(&self, whole: &[usize]) -> Vec<usize> {
        [&whole[..whole.len() - 1], &self.shape[..]].concat()
    }

    /// Where each of its scalars starts, in so many bytes of packed structs.
    fn starts(&self, record: &Record, bytes: usize) -> impl Iterator<Item = usize> {
        let structs = (0..bytes).step_by(record.size.max(1) as usize);
        structs.cartesian_product(&self.offsets).map(|(start, offset)| start + offset)
    }

    fn gather(&self, record: &Record, packed: &Tensor) -> Result<Tensor> {
        let (all, size) = (packed.as_bytes()?, self.scalar.size());
        let bytes = self.starts(record, all.len()).flat_map(|start| &all[start..][..size]);
        Tensor::from_bytes(
            self.scalar,
            self.shape_in(packed.shape()),
            &bytes.copied().collect_vec(),
        )
    }
}
