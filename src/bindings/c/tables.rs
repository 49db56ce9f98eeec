//! An entry point as the constant tables that `tables.h` declares.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::bundle::{Build, Bundle, Driver};
use crate::diagnostic::Location;
use crate::output::Outline;
use crate::signature::{
    Allocation, Condition, DeviceTest, Dispatch, DriverOption, Entry, EntryKind, Kept, Lifetime,
    Need, Parameter, ParameterKind, Scratch, Source, Stage, Step, Variant, map_extent,
};
use crate::types::{Direction, Formula, MAX_RANK, Scalar, Symbol, Type};

/// Defines `entry`, and the tables that it points to, for the entry point at `position`.
pub fn write_entry(code: &mut Outline, bundle: &Bundle, position: usize) {
    let interface = &bundle.builds[0].signature.entries[position].interface;
    let mut tables = Tables::default();
    let all_steps = bundle.builds.iter().flat_map(|it| it.signature.entries[position].all_steps());
    tables.variables.extend(all_steps.filter_map(|step| match step {
        Step::Repeat { variable, .. } => Some(variable.clone()),
        _ => step.as_logged_exit().map(|exit| exit.log.length.clone()),
    }));
    tables.parameters = interface.parameters.len();
    let coordinates = match interface.kind {
        EntryKind::Kernel => -1,
        EntryKind::Map { coordinates } => {
            tables.names.extend((0..MAX_RANK).map(map_extent));
            coordinates as i64
        }
    };
    tables.operands.extend(interface.parameters.iter().map(|parameter| parameter.name.clone()));
    interface.parameters.iter().for_each(|parameter| tables.declare(parameter, 0));
    let requirements = interface.requirements.iter().map(|it| Row {
        formulas: tables.list([&it.condition]),
        text: Some(&it.text),
        location: Some(&it.location),
        ..Row::new("REQUIRE")
    });
    let requirements = requirements.collect_vec();
    let requirements = append(&mut tables.steps, requirements);
    let schedule = |build: &Build| tables.schedule(build, &build.signature.entries[position]);
    let schedules = bundle.builds.iter().map(schedule).collect_vec();

    let constants = tables.constants.iter().zip(0..).map(|((scalar, bits), number)| {
        let (ty, name) =
            (format!("cl_{}", scalar.unsigned().opencl_name()), format!("table{number}"));
        let rows = bits
            .chunks(8)
            .map(|row| row.iter().map(|it| format!("{it}u")).join(", "))
            .collect_vec();
        format!("{{{}, {}}}", write_table(code, &ty, &name, &rows), bits.len() * scalar.size())
    });
    let constants = constants.collect_vec();
    let binaries = tables.binaries.iter().zip(0..).map(|((driver, bytes), number)| {
        let (name, size) = (format!("binary{number}"), bytes.len());
        let bytes = write_table(code, "unsigned char", &name, &rows_of(bytes));
        format!("{{{}, {bytes}, {size}}}", string(driver))
    });
    let binaries = binaries.collect_vec();
    let pointers = [
        write_table(code, "quern_schedule", "schedules", &schedules),
        write_table(code, "quern_test", "tests", &tables.tests.rows),
        write_table(code, "quern_rule", "rules", &tables.rules),
        write_table(code, "quern_declaration", "declarations", &tables.declarations),
        write_table(code, "quern_formula", "formulas", &tables.formulas.rows),
        write_table(code, "int", "lists", &rows_of(&tables.lists)),
        write_table(code, "quern_step", "steps", &tables.steps),
        write_table(code, "quern_function", "functions", &tables.functions),
        write_table(code, "quern_table", "tables", &constants),
        write_table(code, "quern_fault", "faults", &tables.faults),
        write_table(code, "char *const", "lines", &tables.lines),
        write_table(code, "quern_binary", "binaries", &binaries),
    ];
    code.under("static const quern_entry entry = {", |code| {
        let (parameters, name) = (interface.parameters.len(), string(&interface.name));
        let counts = [
            parameters,
            tables.operands.len(),
            tables.names.len(),
            schedules.len(),
            tables.formulas.rows.len(),
            tables.functions.len(),
        ];
        code.line(format!("{name}, {coordinates}, {}, {requirements},", counts.iter().join(", ")));
        code.line(pointers.join(", "));
    });
    code.line("};");
}

/// Gives the pointer to the table. C has no empty arrays.
fn write_table<'n>(code: &mut Outline, ty: &str, name: &'n str, rows: &[String]) -> &'n str {
    if rows.is_empty() {
        return "NULL";
    }
    code.under(format!("static const {ty} {name}[] = {{"), |code| {
        rows.iter().for_each(|row| code.line(format!("{row},")));
    });
    code.line("};");
    name
}

fn rows_of(numbers: &[impl Display]) -> Vec<String> {
    numbers.chunks(20).map(|row| row.iter().join(", ")).collect()
}

/// Rows are kept as their initialisers.
#[derive(Default)]
struct Tables {
    names: Vec<String>,
    /// The names that change during a call.
    variables: HashSet<String>,
    parameters: usize,
    /// Of the schedule in hand: a digest of its code, and how many stages have yet to fill each
    /// scratch tensor.
    program: String,
    fillers: HashMap<String, usize>,
    /// The name of each of `declarations`.
    operands: Vec<String>,
    declarations: Vec<String>,
    /// How many scratch tensors of this schedule last for the call, and of this variant do not.
    lasting: usize,
    passing: usize,
    formulas: Distinct,
    tests: Distinct,
    rules: Vec<String>,
    lists: Vec<usize>,
    steps: Vec<String>,
    functions: Vec<String>,
    /// What each `quern_table` holds.
    constants: Vec<(Scalar, Vec<u64>)>,
    faults: Vec<String>,
    lines: Vec<String>,
    /// What each `quern_binary` holds.
    binaries: Vec<(String, Vec<u8>)>,
}

impl Tables {
    fn declare(&mut self, parameter: &Parameter, buffer: usize) {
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
        let (name, ty) = (string(&parameter.name), string(&parameter.ty()));
        flags.extend(parameter.is_struct_value().then_some("QUERN_BY_VALUE"));
        let flags = if flags.is_empty() { "0".into() } else { flags.join(" | ") };
        let (scalar, extents) = (constant(element.scalar), self.list(extents));
        let lanes = match &parameter.record {
            Some(it) => format!("{}, {}, {}", it.size, string(&it.name), it.alignment),
            None => format!("{}, NULL, 0", element.lanes),
        };
        self.declarations.push(format!(
            "{{{name}, {ty}, QUERN_{kind}, {flags}, {scalar}, {lanes}, {extents}, {object}, {value_name}, {buffer}}}"
        ));
    }

    fn schedule(&mut self, build: &Build, entry: &Entry) -> String {
        // Scratch tensors of another schedule may have had the same names.
        self.operands[entry.interface.parameters.len()..].fill(String::new());
        self.lasting = 0;
        self.program = digest(&format!("{:?}{}", build.signature.float, build.source), 8);
        self.fillers = entry.stages().into_iter().flat_map(Stage::fills).cloned().counts();
        let (devices, needs) = (self.test(&build.devices), self.needs(&entry.needs));
        let steps = self.steps(build, &entry.steps);
        let faults = entry.faults.iter().map(|site| {
            let format = site.fault.template().replace("{0}", "%d").replace("{1}", "%d");
            format!("{{{}, {}}}", string(&format), place(&site.location))
        });
        let faults = append(&mut self.faults, faults);
        format!("{{{devices}, {needs}, {steps}, {faults}}}")
    }

    fn needs(&mut self, needs: &[Need]) -> Rows {
        self.rules(needs.iter().map(|need| (&*need.what, &need.test)))
    }

    fn rules<'a>(&mut self, rules: impl Iterator<Item = (&'a str, &'a DeviceTest)>) -> Rows {
        let rows = rules.map(|(text, test)| format!("{{{}, {}}}", string(text), self.test(test)));
        let rows = rows.collect_vec();
        append(&mut self.rules, rows)
    }

    fn test(&mut self, test: &DeviceTest) -> usize {
        let number = |kind, query, it| format!("QUERN_{kind}, {query:#x}, {it}u, NULL, {{0, 0}}");
        let text =
            |kind, query, it| format!("QUERN_{kind}, {query:#x}, 0, {}, {{0, 0}}", string(it));
        let mut of = |kind, parts: &[DeviceTest]| {
            let rows = parts.iter().map(|part| self.test(part)).collect_vec();
            format!("QUERN_{kind}, 0, 0, NULL, {}", self.run_of(&rows))
        };
        let row = match test {
            DeviceTest::Equals(query, it) => number("EQUALS", query, it),
            DeviceTest::AtLeast(query, it) => number("AT_LEAST", query, it),
            DeviceTest::HasBits(query, it) => number("HAS_BITS", query, it),
            DeviceTest::HasWord(query, it) => text("HAS_WORD", query, it),
            DeviceTest::Contains(query, it) => text("CONTAINS", query, it),
            DeviceTest::All(parts) => of("ALL", parts),
            DeviceTest::Any(parts) => of("ANY", parts),
            DeviceTest::Not(part) => of("NOT", std::slice::from_ref(part)),
        };
        self.tests.row(format!("{{{row}}}"))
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
            Step::Loop { steps } => Row { children: self.steps(build, steps), ..Row::new("LOOP") },
            Step::Break { loops } => Row { subject: *loops as usize, ..Row::new("BREAK") },
            _ if let Some(exit) = step.as_logged_exit() => {
                let (log, length) = (self.operand(&exit.log.tensor), self.name(&exit.log.length));
                Row {
                    subject: self.operand(exit.flag),
                    formulas: self.run_of(&[log, length, exit.when.into(), exit.loops as usize]),
                    children: self.steps(build, exit.stay),
                    ..Row::new("LOG")
                }
            }
            Step::If { condition, then, otherwise } => {
                let (kind, subject, formulas) = match condition {
                    Condition::Flag { flag, .. } => ("IF", self.operand(flag), Rows::default()),
                    Condition::Formula(formula) => ("IF", 0, self.list([formula])),
                    Condition::All { all } => ("IF_ALL", 0, self.list(all)),
                };
                let arms = [then, otherwise]
                    .map(|arm| Row { children: self.steps(build, arm), ..Row::new("ARM") });
                Row { subject, formulas, children: append(&mut self.steps, arms), ..Row::new(kind) }
            }
            Step::Stage(stage) => {
                stage.fills().for_each(|it| *self.fillers.get_mut(it).expect("it counts") -= 1);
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

    fn allocate<'a>(&mut self, Allocation { tensor, lifetime, kept, .. }: &Allocation) -> Row<'a> {
        let Scratch { name, element, extents } = tensor;
        if !self.operands.contains(name) {
            // Even buffers last for the call, and variants share the odd ones.
            let (count, parity) = match lifetime {
                Lifetime::Call => (&mut self.lasting, 0),
                Lifetime::Variant => (&mut self.passing, 1),
            };
            let buffer = 2 * *count + parity;
            *count += 1;
            let kind = ParameterKind::Tensor { element: *element, extents: vec![], layout: None };
            let (name, doc) = (name.clone(), String::new());
            self.operands.push(name.clone());
            self.declare(
                &Parameter { name, doc, direction: Direction::InOut, kind, record: None },
                buffer,
            );
        }
        let children = kept.as_ref().map(|kept| self.kept(kept)).unwrap_or_default();
        let (subject, formulas) = (self.operand(name), self.list(extents));
        Row { subject, formulas, children, ..Row::new("ALLOCATE") }
    }

    fn kept(&mut self, Kept { from, form, key, otherwise }: &Kept) -> Rows {
        let from = from.iter().map(|name| Source::Named { name: name.clone() }).collect_vec();
        // Headers share a host, and a form means something only within its program.
        let (form, children) = (format!("{}.{form}", self.program), self.arguments(&from));
        let rows = [
            Row { text: Some(&form), formulas: self.list(key), children, ..Row::new("KEEP") },
            Row { formulas: self.list(otherwise), ..Row::new("OTHERWISE") },
        ];
        append(&mut self.steps, rows)
    }

    fn variant<'a>(&mut self, build: &Build, variant: &'a Variant) -> Row<'a> {
        let mut rows = variant.scratch.iter().map(|scratch| self.allocate(scratch)).collect_vec();
        let mut options = |wanted: fn(&&DriverOption) -> bool| {
            self.rules(variant.options.iter().filter(wanted).map(|it| (&*it.text, &it.when)))
        };
        let [first, retry, added] =
            [options(|it| !it.retry_only), options(|_| true), options(|it| it.retry_only)];
        let rules = [self.needs(&variant.needs), first, retry, added];
        rows.extend(
            variant.dispatches.iter().map(|dispatch| self.dispatch(build, dispatch, rules)),
        );
        let is_own = |name: &String| variant.scratch.iter().any(|it| it.tensor.name == *name);
        let filled = variant.dispatches.iter().flat_map(|it| &it.fills).unique();
        let completed = filled.filter(|name| is_own(name) || self.fillers[*name] == 0);
        rows.extend(completed.map(|it| Row { subject: self.operand(it), ..Row::new("COMPLETE") }));
        let formulas = self.list(&variant.conditions);
        for ended in variant.scratch.iter().filter(|it| it.lifetime == Lifetime::Variant) {
            let position = self.operand(&ended.tensor.name);
            self.operands[position].clear();
        }
        self.passing = 0;
        Row {
            formulas,
            children: append(&mut self.steps, rows),
            text: Some(&variant.name),
            ..Row::new("VARIANT")
        }
    }

    fn dispatch<'a>(&mut self, build: &Build, dispatch: &Dispatch, rules: [Rows; 4]) -> Row<'a> {
        let rows = dispatch.arguments.iter().map(|it| match it.local_bytes() {
            Some(bytes) => Row { formulas: self.list([bytes]), ..Row::new("PASS_LOCAL") },
            None => self.argument(&it.source),
        });
        let rows = rows.collect_vec();
        let arguments = append(&mut self.steps, rows);
        Row {
            subject: self.function(build, dispatch, rules),
            formulas: self.list(&dispatch.global),
            children: arguments,
            ..Row::new("DISPATCH")
        }
    }

    fn arguments<'a>(&mut self, sources: impl IntoIterator<Item = &'a Source>) -> Rows {
        let rows = sources.into_iter().map(|source| self.argument(source)).collect_vec();
        append(&mut self.steps, rows)
    }

    fn argument<'a>(&mut self, source: &Source) -> Row<'a> {
        match source {
            Source::Named { name } => {
                Row { subject: self.operand(name), ..Row::new("PASS_OPERAND") }
            }
            Source::Formula { formula, scalar } => {
                let action = if *scalar == Scalar::I32 { "PASS_I32" } else { "PASS_I64" };
                Row { formulas: self.list([formula]), ..Row::new(action) }
            }
            Source::Texels { name, channel } => Row {
                subject: self.operand(name),
                formulas: Rows { first: channel.size().ilog2() as usize, count: 0 },
                ..Row::new("PASS_TEXELS")
            },
            Source::FaultRecord => Row::new("PASS_FAULT_RECORD"),
            Source::Packed { values } => {
                Row { children: self.arguments(values), ..Row::new("PASS_PACKED") }
            }
            Source::Table { scalar, bits } => {
                let table = (*scalar, bits.clone());
                let subject = self.constants.iter().take_while(|known| **known != table).count();
                self.constants.extend((subject == self.constants.len()).then_some(table));
                Row { subject, ..Row::new("PASS_TABLE") }
            }
        }
    }

    fn function(&mut self, build: &Build, dispatch: &Dispatch, rules: [Rows; 4]) -> usize {
        let source = build.source_of(&dispatch.function).expect("every dispatch has its kernel");
        let lines = append(&mut self.lines, source.split_inclusive('\n').map(string));
        let local = dispatch.local.iter().flatten().copied().pad_using(3, |_| 0).join(", ");
        let Dispatch { function, local_bytes, has_effects, fills, .. } = dispatch;
        let first = self.binaries.len();
        self.binaries.extend(build.binaries.iter().filter_map(|(driver, binaries)| {
            let Driver { platform, device, version } = driver;
            Some((format!("{platform}\n{device}\n{version}\n"), binaries.get(function)?.clone()))
        }));
        let binaries = Rows { first, count: self.binaries.len() - first };
        let (name, digest) = (string(function), string(&digest(&source, 24)));
        let fills = fills.as_ref().map_or(-1, |name| self.operand(name) as i64);
        let rules = rules.iter().format(", ");
        self.functions.push(format!(
            "{{{name}, {digest}, {lines}, {binaries}, {rules}, {{{local}}}, {local_bytes}, \
             {has_effects}, {fills}}}"
        ));
        self.functions.len() - 1
    }

    fn list<'a>(&mut self, formulas: impl IntoIterator<Item = &'a Formula>) -> Rows {
        let rows = formulas.into_iter().map(|formula| self.formula(formula)).collect_vec();
        self.run_of(&rows)
    }

    fn run_of(&mut self, rows: &[usize]) -> Rows {
        let first = if rows.is_empty() { 0 } else { self.lists.len() };
        self.lists.extend(rows);
        Rows { first, count: rows.len() }
    }

    fn formula(&mut self, formula: &Formula) -> usize {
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
        let varies = formula.symbols().into_iter().any(|symbol| match symbol {
            Symbol::Name(name) => self.variables.contains(name),
            Symbol::Stride { of, .. } => self.operand(of) >= self.parameters,
            Symbol::Offset { .. } | Symbol::Alignment { .. } => false,
        });
        self.formulas.row(format!("{{{parts}, {}, {varies}}}", string(&formula.to_string())))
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

/// So many bytes of it, in hex.
fn digest(text: &str, bytes: usize) -> String {
    format!("{:02x}", Sha256::digest(text)[..bytes].iter().format(""))
}

/// A table that holds no row twice.
#[derive(Default)]
struct Distinct {
    rows: Vec<String>,
    positions: HashMap<String, usize>,
}

impl Distinct {
    fn row(&mut self, row: String) -> usize {
        *self.positions.entry(row).or_insert_with_key(|row| {
            self.rows.push(row.clone());
            self.rows.len() - 1
        })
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
        let location = location.map_or("{NULL, NULL}".into(), place);
        write!(f, "{{QUERN_{action}, {subject}, {formulas}, {children}, {text}, {location}}}")
    }
}

/// A `quern_location`.
fn place(location: &Location) -> String {
    format!("{{{}, {}}}", string(&location.to_string()), string(&location.trail()))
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
