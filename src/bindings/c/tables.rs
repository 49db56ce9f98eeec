//! An entry point as the constant tables that `tables.h` declares.

use std::collections::HashMap;
use std::fmt::{self, Display};

use itertools::Itertools;

use crate::bundle::{Build, Bundle};
use crate::diagnostic::Location;
use crate::output::Outline;
use crate::signature::{
    Dispatch, Entry, EntryKind, Parameter, ParameterKind, Scratch, Source, Step, Variant,
    map_extent,
};
use crate::types::{Direction, Formula, MAX_RANK, Profile, Scalar, Symbol, Type};

/// Defines `entry`, and the tables that it points to, for the entry point at `position`.
pub fn write_entry(code: &mut Outline, bundle: &Bundle, position: usize) {
    let [cpu, gpu] = [Profile::Cpu, Profile::Gpu].map(|target| bundle.build_for(target));
    let interface = &cpu.signature.entries[position].interface;
    let mut tables = Tables::default();
    let coordinates = match interface.kind {
        EntryKind::Kernel => -1,
        EntryKind::Map { coordinates } => {
            tables.names.extend((0..MAX_RANK).map(map_extent));
            coordinates as i64
        }
    };
    tables.operands.extend(interface.parameters.iter().map(|parameter| parameter.name.clone()));
    interface.parameters.iter().for_each(|parameter| tables.declare(parameter));
    let requirements = interface.requirements.iter().map(|it| Row {
        formulas: tables.list([&it.condition]),
        text: Some(&it.text),
        location: Some(&it.location),
        ..Row::new("REQUIRE")
    });
    let requirements = requirements.collect_vec();
    let requirements = append(&mut tables.steps, requirements);
    let on_cpu = tables.schedule(cpu, &cpu.signature.entries[position]);
    let on_gpu = match std::ptr::eq(cpu, gpu) {
        true => on_cpu.clone(),
        false => tables.schedule(gpu, &gpu.signature.entries[position]),
    };

    let pointers = [
        write_table(code, "quern_declaration", "declarations", &tables.declarations),
        write_table(code, "quern_formula", "formulas", &tables.formulas),
        write_table(code, "int", "lists", &rows_of(&tables.lists)),
        write_table(code, "quern_step", "steps", &tables.steps),
        write_table(code, "quern_function", "functions", &tables.functions),
        write_table(code, "quern_fault", "faults", &tables.faults),
        write_table(code, "char *const", "lines", &tables.lines),
    ];
    code.under("static const quern_entry entry = {", |code| {
        let (name, float) = (string(&interface.name), constant(cpu.signature.float));
        let counts = [interface.parameters.len(), tables.operands.len(), tables.names.len()];
        code.line(format!("{name}, {coordinates}, {float}, {},", counts.iter().join(", ")));
        code.line(format!("{requirements}, {on_cpu}, {on_gpu},"));
        code.line(pointers.join(", "));
    });
    code.line("};");
}

/// Gives the pointer to the table. C has no empty arrays.
fn write_table(code: &mut Outline, ty: &str, name: &'static str, rows: &[String]) -> &'static str {
    if rows.is_empty() {
        return "NULL";
    }
    code.under(format!("static const {ty} {name}[] = {{"), |code| {
        rows.iter().for_each(|row| code.line(format!("{row},")));
    });
    code.line("};");
    name
}

fn rows_of(numbers: &[usize]) -> Vec<String> {
    numbers.chunks(20).map(|row| row.iter().join(", ")).collect()
}

/// Rows are kept as their initialisers.
#[derive(Default)]
struct Tables {
    names: Vec<String>,
    /// The name of each of `declarations`.
    operands: Vec<String>,
    declarations: Vec<String>,
    formula_rows: HashMap<Formula, usize>,
    formulas: Vec<String>,
    lists: Vec<usize>,
    steps: Vec<String>,
    functions: Vec<String>,
    faults: Vec<String>,
    lines: Vec<String>,
}

impl Tables {
    fn declare(&mut self, parameter: &Parameter) {
        let mut flags = match parameter.direction {
            Direction::In => vec![],
            Direction::Out => vec!["QUERN_OUT"],
            Direction::InOut => vec!["QUERN_INOUT"],
        };
        let (mut object, mut value_name) = ("0".to_owned(), -1);
        let (kind, element, extents) = match &parameter.kind {
            ParameterKind::Value { element } => {
                if !element.is_vector() && !element.scalar.is_float() {
                    value_name = self.name(&parameter.name) as i64;
                }
                ("VALUE", *element, &[][..])
            }
            ParameterKind::Tensor { element, extents, .. } => ("TENSOR", *element, &extents[..]),
            ParameterKind::Element { element } => ("ELEMENT", *element, &[][..]),
            ParameterKind::Image { image, element, extents } => {
                object = format!("CL_MEM_OBJECT_{}", image.name().to_uppercase());
                ("IMAGE", Type::from(*element), &extents[..])
            }
            ParameterKind::Sampler { limits } => {
                flags.extend(limits.pixels_only.then_some("QUERN_PIXELS_ONLY"));
                flags.extend(limits.nearest_only.then_some("QUERN_NEAREST_ONLY"));
                value_name = self.name(&parameter.name) as i64;
                ("SAMPLER", Type::BOOL, &[][..])
            }
        };
        let (name, ty) = (string(&parameter.name), string(&parameter.kind.to_string()));
        let flags = if flags.is_empty() { "0".into() } else { flags.join(" | ") };
        let (scalar, lanes, extents) =
            (constant(element.scalar), element.lanes, self.list(extents));
        self.declarations.push(format!(
            "{{{name}, {ty}, QUERN_{kind}, {flags}, {scalar}, {lanes}, {extents}, {object}, {value_name}}}"
        ));
    }

    fn schedule(&mut self, build: &Build, entry: &Entry) -> String {
        // Scratch tensors of another schedule may have had the same names.
        self.operands[entry.interface.parameters.len()..].fill(String::new());
        let steps = self.steps(build, &entry.steps);
        let faults = entry.faults.iter().map(|site| {
            let format = site.fault.template().replace("{0}", "%d").replace("{1}", "%d");
            format!("{{{}, {}}}", string(&format), string(&site.location.to_string()))
        });
        let faults = append(&mut self.faults, faults);
        format!("{{{steps}, {faults}, {}}}", string(&entry.extensions.join(" ")))
    }

    fn steps(&mut self, build: &Build, steps: &[Step]) -> Rows {
        let rows = steps.iter().map(|step| match step {
            Step::Allocate(scratch) => self.allocate(scratch),
            Step::Swap { tensors } => {
                let [first, second] = tensors.each_ref().map(|name| self.operand(name));
                let other = Row { subject: second, ..Row::new("PASS_OPERAND") };
                Row {
                    subject: first,
                    children: append(&mut self.steps, [other]),
                    ..Row::new("SWAP")
                }
            }
            Step::Repeat { variable, start, end, steps } => Row {
                subject: self.name(variable),
                formulas: self.list([start, end]),
                children: self.steps(build, steps),
                ..Row::new("REPEAT")
            },
            Step::Stage(stage) => {
                let variants =
                    stage.variants.iter().map(|it| self.variant(build, it)).collect_vec();
                Row {
                    formulas: self.list(&stage.sizes),
                    children: append(&mut self.steps, variants),
                    text: Some(&stage.label),
                    location: Some(&stage.location),
                    ..Row::new("STAGE")
                }
            }
        });
        let rows = rows.collect_vec();
        append(&mut self.steps, rows)
    }

    fn allocate<'a>(&mut self, Scratch { name, element, extents }: &Scratch) -> Row<'a> {
        if !self.operands.contains(name) {
            let kind = ParameterKind::Tensor { element: *element, extents: vec![], layout: None };
            let (name, doc) = (name.clone(), String::new());
            self.operands.push(name.clone());
            self.declare(&Parameter { name, doc, direction: Direction::InOut, kind });
        }
        Row { subject: self.operand(name), formulas: self.list(extents), ..Row::new("ALLOCATE") }
    }

    fn variant<'a>(&mut self, build: &Build, variant: &'a Variant) -> Row<'a> {
        let mut rows = variant.scratch.iter().map(|scratch| self.allocate(scratch)).collect_vec();
        rows.extend(variant.dispatches.iter().map(|dispatch| self.dispatch(build, dispatch)));
        Row {
            formulas: self.list(&variant.conditions),
            children: append(&mut self.steps, rows),
            text: Some(&variant.name),
            ..Row::new("VARIANT")
        }
    }

    fn dispatch<'a>(&mut self, build: &Build, dispatch: &Dispatch) -> Row<'a> {
        let arguments = dispatch.arguments.iter().map(|argument| match &argument.source {
            Source::Named { name } => {
                Row { subject: self.operand(name), ..Row::new("PASS_OPERAND") }
            }
            Source::Formula { formula, scalar } => {
                let action = if *scalar == Scalar::I32 { "PASS_I32" } else { "PASS_I64" };
                Row { formulas: self.list([formula]), ..Row::new(action) }
            }
            Source::FaultRecord => Row::new("PASS_FAULT_RECORD"),
        });
        let arguments = arguments.collect_vec();
        Row {
            subject: self.function(build, dispatch),
            formulas: self.list(&dispatch.global),
            children: append(&mut self.steps, arguments),
            ..Row::new("DISPATCH")
        }
    }

    fn function(&mut self, build: &Build, dispatch: &Dispatch) -> usize {
        let source = build.source_of(&dispatch.function).expect("every dispatch has its kernel");
        let lines = append(&mut self.lines, source.split_inclusive('\n').map(string));
        let local = dispatch.local.iter().flatten().copied().pad_using(3, |_| 0).join(", ");
        let (name, local_bytes) = (string(&dispatch.function), dispatch.local_bytes);
        self.functions.push(format!("{{{name}, {lines}, {{{local}}}, {local_bytes}}}"));
        self.functions.len() - 1
    }

    fn list<'a>(&mut self, formulas: impl IntoIterator<Item = &'a Formula>) -> Rows {
        let rows = formulas.into_iter().map(|formula| self.formula(formula)).collect_vec();
        let first = self.lists.len();
        self.lists.extend(&rows);
        Rows { first, count: rows.len() }
    }

    fn formula(&mut self, formula: &Formula) -> usize {
        if let Some(&row) = self.formula_rows.get(formula) {
            return row;
        }
        let parts = match formula {
            Formula::Constant(i64::MIN) => "QUERN_CONSTANT, INT64_MIN, 0".into(),
            Formula::Constant(value) => format!("QUERN_CONSTANT, {value}, 0"),
            Formula::Symbol(Symbol::Name(name)) => format!("QUERN_NAME, {}, 0", self.name(name)),
            Formula::Symbol(Symbol::Stride { stride, of }) => {
                format!("QUERN_STRIDE, {}, {stride}", self.operand(of))
            }
            Formula::Symbol(Symbol::Offset { offset_of }) => {
                format!("QUERN_OFFSET, {}, 0", self.operand(offset_of))
            }
            Formula::Symbol(Symbol::Alignment { alignment_of }) => {
                format!("QUERN_ALIGNMENT, {}, 0", self.operand(alignment_of))
            }
            Formula::Apply(operator, left, right) => {
                format!("{}, {}, {}", constant(*operator), self.formula(left), self.formula(right))
            }
        };
        self.formula_rows.insert(formula.clone(), self.formulas.len());
        self.formulas.push(format!("{{{parts}, {}}}", string(&formula.to_string())));
        self.formulas.len() - 1
    }

    fn name(&mut self, name: &str) -> usize {
        self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    fn operand(&self, name: &str) -> usize {
        self.operands.iter().position(|known| known == name).expect("declared before its use")
    }
}

/// A `quern_rows`.
#[derive(Clone, Copy, Default)]
struct Rows {
    first: usize,
    count: usize,
}

fn append(table: &mut Vec<String>, rows: impl IntoIterator<Item: ToString>) -> Rows {
    let first = table.len();
    table.extend(rows.into_iter().map(|row| row.to_string()));
    Rows { first, count: table.len() - first }
}

impl Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}, {}}}", self.first, self.count)
    }
}

/// A `quern_step`.
#[derive(Default)]
struct Row<'a> {
    action: &'static str,
    subject: usize,
    formulas: Rows,
    children: Rows,
    text: Option<&'a str>,
    location: Option<&'a Location>,
}

impl Row<'_> {
    fn new(action: &'static str) -> Self {
        Self { action, ..Self::default() }
    }
}

impl Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, subject, formulas, children, text, location } = self;
        let text = text.map_or("NULL".into(), string);
        let location = location.map_or("NULL".into(), |location| string(&location.to_string()));
        write!(f, "{{QUERN_{action}, {subject}, {formulas}, {children}, {text}, {location}}}")
    }
}

/// The C enumerator for a word of the signature's JSON: `ceil_div` is `QUERN_CEIL_DIV`.
fn constant<T: serde::Serialize>(word: T) -> String {
    let word = serde_json::to_string(&word).expect("it is a word");
    format!("QUERN_{}", word.trim_matches('"').to_uppercase())
}

fn string(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b'\n' => "\\n".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    });
    // Two question marks could start a trigraph.
    format!("\"{}\"", escaped.format("")).replace("??", "?\\077")
}
