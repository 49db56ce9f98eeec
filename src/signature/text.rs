//! Signatures as `--dump-signature` prints them.
//!
//! Only an entry point's heading starts at column 0, so `grep '^[^ ]'` lists the headings.

use itertools::Itertools;

use super::{
    Allocation, Condition, Dispatch, Entry, EntryKind, Field, FieldType, Interface, Parameter,
    ParameterKind, Record, Scratch, Signature, Source, Step, Variant,
};
use crate::output::Outline;
use crate::types::{Formula, Layout, Profile, Type};

/// Describes each entry point of one program, and how each of its `signatures` runs it.
pub fn describe(signatures: &[&Signature]) -> String {
    let mut text = Outline::new("  ");
    let entries = signatures.first().map_or(&[][..], |signature| &signature.entries);
    for (position, Entry { interface, .. }) in entries.iter().enumerate() {
        text.under(heading(interface), |text| {
            write_interface(text, interface);
            for signature in signatures {
                if let Some(entry) = signature.entries.get(position) {
                    write_schedule(text, signature.profile, entry);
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

fn write_interface(text: &mut Outline, interface: &Interface) {
    text.lines("/// ", &interface.doc);
    for parameter in &interface.parameters {
        text.under(parameter.declaration(), |text| {
            text.lines("/// ", &parameter.doc);
            if let ParameterKind::Tensor { layout: Some(layout), .. } = &parameter.kind {
                let roles = layout.roles().zip((0..layout.rank()).rev());
                text.line(roles.map(|(role, at)| format!("{role}: dim{at}/stride{at}")).join(", "));
            }
        });
    }
    for requirement in &interface.requirements {
        text.line(format!("require {}", requirement.text));
    }
    interface.records().for_each(|record| write_record(text, record));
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

fn write_schedule(text: &mut Outline, profile: Profile, entry: &Entry) {
    let heading = match profile.general() {
        target if target == profile => format!("target {target}"),
        target => format!("target {target}, profile {profile}"),
    };
    text.under(heading, |text| {
        write_steps(text, &entry.steps);
        for (site, number) in entry.faults.iter().zip(1..) {
            let (at, message) = (&site.location, site.fault.template());
            text.line(format!("fault {number} at {at}: {message}{}", at.trail()));
        }
        text.list("built-ins", &entry.builtins);
        text.list("extensions", &entry.extensions);
        text.list("needs", entry.needs.iter().map(|need| &need.what));
    });
}

fn write_steps(text: &mut Outline, steps: &[Step]) {
    for step in steps {
        match step {
            Step::Allocate(scratch) => write_scratch(text, scratch),
            Step::Swap { tensors: [a, b] } => text.line(format!("swap {a} and {b}")),
            Step::Stage(stage) => {
                let (label, at) = (&stage.label, &stage.location);
                text.under(format!("stage {label} at {at}{}", at.trail()), |text| {
                    stage.variants.iter().for_each(|variant| write_variant(text, variant));
                });
            }
            Step::Loop { steps } => text.under("loop", |text| write_steps(text, steps)),
            Step::Break { loops } => text.line(format!("break {loops}")),
            Step::If { condition, then, otherwise } => {
                let heading = match condition {
                    Condition::Flag { flag } => format!("if {flag}, which waits for the device"),
                    Condition::Formula(formula) => format!("if {formula}"),
                };
                text.under(heading, |text| write_steps(text, then));
                if !otherwise.is_empty() {
                    text.under("else", |text| write_steps(text, otherwise));
                }
            }
            Step::Repeat { variable, start, end, steps } => {
                text.under(format!("for {variable} in {start}..{end}"), |text| {
                    write_steps(text, steps);
                });
            }
        }
    }
}

fn write_scratch(text: &mut Outline, allocation: &Allocation) {
    let Scratch { name, element, extents } = &allocation.tensor;
    text.line(format!("scratch {name}: {}", tensor_type(&element.to_string(), extents, None)));
}

fn write_variant(text: &mut Outline, variant: &Variant) {
    text.under(format!("variant {}", variant.name), |text| {
        variant.conditions.iter().for_each(|condition| text.line(format!("when {condition}")));
        text.list("needs", variant.needs.iter().map(|need| &need.what));
        variant.scratch.iter().for_each(|scratch| write_scratch(text, scratch));
        variant.dispatches.iter().for_each(|dispatch| write_dispatch(text, dispatch));
    });
}

fn write_dispatch(text: &mut Outline, dispatch: &Dispatch) {
    let mut launch =
        format!("launch {} global({})", dispatch.function, dispatch.global.iter().join(", "));
    if let Some(local) = &dispatch.local {
        launch += &format!(" local({})", local.iter().join(", "));
    }
    if dispatch.local_bytes > 0 {
        launch += &format!(" with {} bytes of local memory", dispatch.local_bytes);
    }
    text.under(launch, |text| {
        for argument in &dispatch.arguments {
            let unit = if argument.local_bytes().is_some() { " bytes" } else { "" };
            text.line(format!("{} = {}{unit}", argument.ty, value_of(&argument.source)));
        }
    });
}

fn value_of(source: &Source) -> String {
    match source {
        Source::Named { name } | Source::Texels { name, .. } => name.clone(),
        Source::Formula { formula, .. } => formula.to_string(),
        Source::FaultRecord => "the fault record".into(),
        Source::Packed { values } => format!("[{}]", values.iter().map(value_of).format(", ")),
        Source::Table { bits, .. } => format!("a table of {}", bits.len()),
    }
}
