//! Signatures as `--dump-signature` prints them.
//!
//! Only an entry point's heading starts at column 0, so `grep '^[^ ]'` lists the headings. What a
//! caller must supply comes first, and then the [`steps`] for each profile.

mod simplify;
mod steps;
mod term;
mod variant;

use itertools::Itertools;

use super::{
    EntryKind, Field, FieldType, Interface, Parameter, ParameterKind, Record, Signature, map_extent,
};
use crate::output::Outline;
use crate::types::{Formula, Layout, MAX_RANK, Symbol, Type};
pub use simplify::Facts;

/// The value of each symbol that the arguments of one call settle.
pub type Values<'a> = &'a dyn Fn(&Symbol) -> Option<i64>;

/// How much to say.
#[derive(Clone, Copy, Default)]
pub struct Style<'a> {
    /// Whether to give each variant's conditions, launches and arguments, and each fault's message.
    pub is_verbose: bool,
    /// With these, numbers take the place of formulas.
    pub values: Option<Values<'a>>,
}

/// Describes each entry point of one program, and how each of its `signatures` runs it.
pub fn describe<'s>(signatures: impl IntoIterator<Item = &'s Signature>, style: Style) -> String {
    let (mut text, signatures) = (Outline::new("  "), signatures.into_iter().collect_vec());
    let entries = signatures.first().map_or(&[][..], |signature| &signature.entries);
    for (position, interface) in entries.iter().map(|entry| &entry.interface).enumerate() {
        let facts = Facts::new(interface, style.values);
        text.under(heading(interface), |text| {
            write_interface(text, interface, &facts);
            for signature in &signatures {
                if let Some(entry) = signature.entries.get(position) {
                    let writer =
                        steps::Writer { interface, facts: &facts, is_verbose: style.is_verbose };
                    writer.schedule(text, signature.profile, entry);
                }
            }
        });
    }
    text.finish()
}

/// The entry point in OpenCL's type names, such as `uchar4 checker(uchar4, x, y)`.
fn heading(interface: &Interface) -> String {
    let Interface { name, parameters, .. } = interface;
    let (EntryKind::Map { coordinates }, Some((result, inputs))) =
        (&interface.kind, parameters.split_last())
    else {
        return format!("void {name}({})", parameters.iter().map(opencl_type).join(", "));
    };
    let inputs = inputs.iter().map(|input| match input.kind {
        ParameterKind::Element { .. } => opencl_type(input),
        _ => format!("uniform {}", opencl_type(input)),
    });
    let coordinates = ["x", "y", "z"].into_iter().take(*coordinates).map(String::from);
    format!("{} {name}({})", opencl_type(result), inputs.chain(coordinates).join(", "))
}

fn opencl_type(parameter: &Parameter) -> String {
    let name_of = |element: &Type| match &parameter.record {
        Some(record) => record.name.clone(),
        None => element.opencl_name(),
    };
    match &parameter.kind {
        ParameterKind::Value { element } | ParameterKind::Element { element } => name_of(element),
        ParameterKind::Tensor { element, .. } if parameter.is_struct_value() => name_of(element),
        ParameterKind::Tensor { element, extents, layout } => {
            let tensor = tensor_type(&name_of(element), extents, layout.as_ref());
            format!("{}{tensor}", parameter.direction.prefix())
        }
        ParameterKind::Image { image, .. } => {
            let access = if parameter.direction.is_written() { "write_only" } else { "read_only" };
            format!("{access} {}_t", image.name())
        }
        ParameterKind::Sampler { .. } => "sampler_t".into(),
    }
}

impl Parameter {
    /// The parameter as Quern source declares it, such as `out c: f32[M, N]`.
    pub fn declaration(&self) -> String {
        format!("{}{}: {}", self.direction.prefix(), self.name, self.ty())
    }
}

fn tensor_type(element: &str, extents: &[Formula], layout: Option<&Layout>) -> String {
    let layout = layout.map(|layout| format!(" @ {layout}")).unwrap_or_default();
    format!("{element}[{}]{layout}", extents.iter().join(", "))
}

fn write_interface(text: &mut Outline, interface: &Interface, facts: &Facts) {
    text.lines("/// ", &interface.doc);
    for parameter in &interface.parameters {
        let argument = argument(parameter, facts).unwrap_or_default();
        text.under(parameter.declaration() + &argument, |text| {
            text.lines("/// ", &parameter.doc);
            if let ParameterKind::Tensor { layout: Some(layout), .. } = &parameter.kind {
                let roles = layout.roles().zip((0..layout.rank()).rev());
                text.line(roles.map(|(role, at)| format!("{role}: dim{at}/stride{at}")).join(", "));
            }
        });
    }
    // A map's shape is padded with outer extents of 1.
    let is_padding =
        |(name, value): &(String, i64)| *value == 1 && (1..MAX_RANK).map(map_extent).contains(name);
    let extents = facts.extents().filter_map(|it| Some((it.to_string(), facts.value(it)?)));
    let extents =
        extents.skip_while(is_padding).map(|(it, value)| format!("{it} = {value}")).join(", ");
    if !extents.is_empty() {
        text.line(format!("where {extents}"));
    }
    for requirement in &interface.requirements {
        text.line(format!("require {}", requirement.text));
    }
    interface.records().for_each(|record| write_record(text, record));
}

/// What follows a parameter's declaration, if its argument is known.
fn argument(Parameter { name, kind, .. }: &Parameter, facts: &Facts) -> Option<String> {
    if let ParameterKind::Value { .. } = kind {
        return Some(format!(" = {}", facts.value(&Symbol::Name(name.clone()))?));
    }
    if !facts.has_values() || kind.extents().is_empty() {
        return None;
    }
    let extents = kind.extents().iter().map(|extent| facts.simplify(extent));
    let mut text = format!(" = {}", extents.format("x"));
    let strides = (0..kind.extents().len()).rev();
    let strides = strides.map(|stride| facts.value(&Symbol::Stride { stride, of: name.clone() }));
    if let Some(strides) = strides.collect::<Option<Vec<_>>>() {
        text += &format!(" with strides {strides:?}");
    }
    Some(text)
}

fn write_record(text: &mut Outline, Record { name, doc, size, alignment, fields }: &Record) {
    text.under(format!("struct {name}, of {size} bytes aligned to {alignment}"), |text| {
        text.lines("/// ", doc);
        for Field { name, doc, offset, element, extents } in fields {
            let mut ty = match element {
                FieldType::Value(ty) => ty.to_string(),
                FieldType::Record(record) => record.name.clone(),
            };
            if !extents.is_empty() {
                ty += &format!("{extents:?}");
            }
            text.under(format!("{name}: {ty} at byte {offset}"), |text| text.lines("/// ", doc));
        }
    });
}
