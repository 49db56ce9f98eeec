//! The IR as text, for `--emit ir`, tests and debugging. Malformed code prints too.
//!
//! | Text | Meaning |
//! | --- | --- |
//! | `%row`, `%row.1`, `%7` | a computed value or a parameter, numbered in order of appearance |
//! | `N`, `{N - 1}`, `{N}i64` | a launch value |
//! | `exact %a + %b` | [`Op::Exact`] |
//! | `x[%i]`, `x[%i?]`, `x[clamp %i]`, `x[%i else 0.0]` | an index: inside, checked, with an edge mode, filled |
//! | `x[%i]+2` | a run that starts two scalars into the element |

use std::fmt::{self, Write};

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    Access, Accumulation, BinaryOp, Block, Edge, For, ForKind, Function, Hint, Index, Instruction,
    Kernel, Lane, Module, Object, ObjectKind, Op, Operand, Origin, UnaryOp, Value, Waiver,
};
use crate::types::{Constant, Formula, Type};

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entries = self.entries.iter().map(|entry| {
            let requirements = entry.interface.requirements.iter();
            let lines = requirements.map(|it| format!("require {}", it.condition)).collect_vec();
            Printer::new(&entry.function).whole("entry", &lines)
        });
        f.write_str(&entries.join("\n"))
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer::new(self).whole("fn", &[]))
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = self.group.iter().map(|size| format!("group({})", size.iter().format(", ")));
        f.write_str(&Printer::new(&self.function).whole("kernel", &group.collect_vec()))
    }
}

/// One instruction without its blocks, with values named as in the text of the whole function.
pub(super) fn quote(function: &Function, instruction: &Instruction) -> String {
    let mut printer = Printer::new(function);
    printer.whole("fn", &[]);
    printer.line(instruction)
}

struct Printer<'f> {
    function: &'f Function,
    values: HashMap<Value, String>,
    objects: HashMap<Object, String>,
    /// How often each name has been given out.
    taken: HashMap<String, usize>,
    text: String,
}

impl<'f> Printer<'f> {
    fn new(function: &'f Function) -> Self {
        let (values, objects, taken, text) = Default::default();
        Self { function, values, objects, taken, text }
    }

    fn whole(&mut self, keyword: &str, preamble: &[String]) -> String {
        let function = self.function;
        let parameters = function.parameters.iter().map(|it| self.parameter(it)).join(", ");
        self.write(0, &format!("{keyword} {}({parameters}) {{", function.name));
        preamble.iter().for_each(|line| self.write(1, line));
        let named = function.body.walk().flat_map(|instruction| instruction.op.objects());
        for &object in named.unique() {
            if matches!(function[object].kind, ObjectKind::Table(_) | ObjectKind::Sampler(Some(_)))
            {
                let line = self.declaration(object);
                self.write(1, &line);
            }
        }
        self.block(&function.body, 1);
        self.write(0, "}");
        std::mem::take(&mut self.text)
    }

    fn write(&mut self, depth: usize, line: &str) {
        writeln!(self.text, "{}{line}", "  ".repeat(depth)).expect("a string takes any text");
    }

    fn block(&mut self, block: &Block, depth: usize) {
        for instruction in &block.instructions {
            let line = self.line(instruction);
            let [first, rest @ ..] = &instruction.op.blocks()[..] else {
                self.write(depth, &line);
                continue;
            };
            self.write(depth, &format!("{line} {{"));
            self.block(first, depth + 1);
            for otherwise in rest.iter().filter(|block| ***block != Block::default()) {
                self.write(depth, "} else {");
                self.block(otherwise, depth + 1);
            }
            self.write(depth, "}");
        }
        if let Some(result) = block.result {
            let line = format!("yield {}", self.value(result));
            self.write(depth, &line);
        }
    }

    fn line(&mut self, instruction: &Instruction) -> String {
        let operation = self.operation(&instruction.op);
        match instruction.result {
            Some(result) => format!("{} = {operation}", self.typed(result)),
            None => operation,
        }
    }

    fn operation(&mut self, op: &Op) -> String {
        match op {
            Op::Copy(a) => self.value(*a),
            Op::Unary(UnaryOp::Neg, a) => format!("-{}", self.value(*a)),
            Op::Unary(UnaryOp::Not, a) => format!("!{}", self.value(*a)),
            Op::Binary(op, a, b) => self.binary(*op, *a, *b),
            Op::Exact(op, a, b) => format!("exact {}", self.binary(*op, *a, *b)),
            Op::Compare(comparison, a, b) => {
                format!("{} {} {}", self.value(*a), comparison.spelling(), self.value(*b))
            }
            Op::Select { condition, if_true, if_false } => {
                let [condition, a, b] = [condition, if_true, if_false].map(|&it| self.value(it));
                format!("{condition} ? {a} : {b}")
            }
            Op::Dot { words, signed, addend, .. } => {
                let [a, b] = [0, 1].map(|side| {
                    format!(
                        "{} {}",
                        if signed[side] { "i8" } else { "u8" },
                        self.value(words[side])
                    )
                });
                format!("{} + dot({a}, {b})", self.value(*addend))
            }
            Op::Convert(a) => format!("convert {}", self.value(*a)),
            Op::Bitcast(a) => format!("bitcast {}", self.value(*a)),
            Op::Lanes(lanes) => self.lanes(lanes),
            Op::Extract { vector, lane } => {
                format!("{}[{}]", self.value(*vector), self.index(lane))
            }
            Op::Insert { vector, lane, value } => {
                format!(
                    "{} with [{}] = {}",
                    self.value(*vector),
                    self.index(lane),
                    self.value(*value)
                )
            }
            Op::Declare { object, initial: None } => self.declaration(*object),
            Op::Declare { object, initial: Some(initial) } => {
                format!("{} = {}", self.declaration(*object), self.value(*initial))
            }
            Op::Load(access) => self.access(access),
            Op::Store(access, value) => format!("{} = {}", self.access(access), self.value(*value)),
            Op::NonTemporalStore(access, value) => {
                format!("non-temporal {} = {}", self.access(access), self.value(*value))
            }
            Op::Address(access) => format!("address {}", self.access(access)),
            Op::Accumulate(step) => self.accumulation(step),
            Op::MatrixStep(step) => {
                let sums = step.sums.iter().map(|&it| self.object(it)).join(", ");
                let [left, right] = [0, 1].map(|side| {
                    let registers = step.fragments[side].iter().map(|&it| self.value(it));
                    format!("{}({})", step.formats[side], { registers }.join(", "))
                });
                format!("{sums} matrix+= {left} * {right}")
            }
            Op::Swap(pair) => self.call("swap", &pair.map(Operand::Object)),
            Op::Builtin(builtin, operands) => self.call(builtin.name(), operands),
            Op::Native(native, operands) => {
                format!("native {}", self.call(native.name(), operands))
            }
            Op::Check { condition, fault, details } => {
                let mut message = fault.template();
                for (position, &detail) in details.iter().flatten().enumerate() {
                    message = message.replace(&format!("{{{position}}}"), &self.value(detail));
                }
                format!("check {} else {message:?}", self.value(*condition))
            }
            Op::If { condition, .. } => format!("if {}", self.value(*condition)),
            Op::For(repeat) => self.header(repeat),
            Op::Loop(_) => "loop".into(),
            Op::Inlined(_) => "inlined".into(),
            Op::Launch { global, local, .. } => {
                let global = global.iter().map(|&size| self.value(size)).join(", ");
                let local = local.iter().map(|size| format!(" local({})", size.iter().join(", ")));
                format!("launch global({global}){}", local.format(""))
            }
            Op::Break => "break".into(),
            Op::Continue => "continue".into(),
            Op::Return(None) => "return".into(),
            Op::Return(Some(value)) => format!("return {}", self.value(*value)),
        }
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> String {
        let (a, b) = (self.value(a), self.value(b));
        match op {
            BinaryOp::Min | BinaryOp::Max => format!("{}({a}, {b})", op.spelling()),
            _ => format!("{a} {} {b}", op.spelling()),
        }
    }

    fn lanes(&mut self, lanes: &[Lane]) -> String {
        let parts = lanes.chunk_by(|a, b| a.of == b.of).map(|run| {
            let (of, ty) = (self.value(run[0].of), self.function.ty(run[0].of));
            match run.len() {
                _ if run.iter().map(|lane| lane.index).eq(0..ty.lanes) => of,
                count if !ty.is_vector() => format!("{of} x {count}"),
                _ => format!("{of}.s{:x}", run.iter().map(|lane| lane.index).format("")),
            }
        });
        format!("({})", parts.format(", "))
    }

    fn accumulation(&mut self, step: &Accumulation) -> String {
        let variables = step.variables.iter().map(|&it| self.object(it)).join(", ");
        let values = step.values.iter().map(|&it| self.value(it)).join(", ");
        format!("{variables} {}= {values}", step.combiner.name)
    }

    fn header(&mut self, repeat: &For) -> String {
        let hint = |Hint { key, variable, value, .. }: &Hint| match variable {
            Some(variable) => format!(" #[{key}({variable} = {value})]"),
            None => format!(" #[{key} = {value}]"),
        };
        let (keyword, attributes) = match &repeat.kind {
            ForKind::Serial => ("for", String::new()),
            ForKind::Reduction => ("reduce", String::new()),
            ForKind::Fold(fold) => {
                let [so_far, next] = [&fold.so_far, &fold.next]
                    .map(|fields| fields.iter().map(|&it| self.object(it)).join(", "));
                ("fold", format!(" #[({so_far}) with ({next})]"))
            }
            ForKind::Short => ("for", " #[short]".to_owned()),
            ForKind::Rolled => ("for", " #[rolled]".to_owned()),
            ForKind::Unrolled => ("unroll", String::new()),
            ForKind::Stages => ("stages", String::new()),
            ForKind::Parallel { waiver, hints } => {
                let waiver = match waiver {
                    Waiver::All => Some(" #[allow(race)]".to_owned()),
                    Waiver::Only(objects) if objects.is_empty() => None,
                    Waiver::Only(_) => Some(" #[allow(race(…))]".to_owned()),
                };
                ("forall", waiver.into_iter().chain(hints.iter().map(hint)).collect())
            }
        };
        let [start, end, index] = [repeat.start, repeat.end, repeat.index].map(|it| self.value(it));
        let step = if repeat.step == 1 { String::new() } else { format!(" step {}", repeat.step) };
        format!("{keyword} {index} in {start}..{end}{step}{attributes}")
    }

    fn call(&mut self, name: &str, operands: &[Operand]) -> String {
        let operands = operands.iter().map(|operand| match operand {
            Operand::Value(value) => self.value(*value),
            Operand::Object(object) => self.object(*object),
            Operand::Element(access) => format!("&{}", self.access(access)),
            Operand::Text(text) => format!("{text:?}"),
        });
        format!("{name}({})", operands.format(", "))
    }

    fn access(&mut self, access: &Access) -> String {
        let name = self.object(access.object);
        let skip = if access.skip == 0 { String::new() } else { format!("+{}", access.skip) };
        if access.indices.is_empty() && self.function[access.object].is_variable() {
            return name + &skip;
        }
        let aligned = if access.is_aligned { "aligned " } else { "" };
        format!(
            "{aligned}{name}[{}]{skip}",
            access.indices.iter().map(|it| self.index(it)).format(", ")
        )
    }

    fn index(&mut self, index: &Index) -> String {
        let value = self.value(index.value);
        match index.edge {
            Edge::Inside => value,
            Edge::Fault => format!("{value}?"),
            Edge::Fill(fill) => format!("{value} else {}", self.value(fill)),
            mode => format!("{} {value}", format!("{mode:?}").to_lowercase()),
        }
    }

    fn parameter(&mut self, parameter: &Operand) -> String {
        match parameter {
            Operand::Value(value) => self.typed(*value),
            Operand::Object(object) => self.declaration(*object),
            other => format!("{other:?}"),
        }
    }

    fn declaration(&mut self, object: Object) -> String {
        let data = &self.function[object];
        let (name, element) = (self.object(object), data.element);
        let extents = data.extents.iter().map(|&extent| self.value(extent)).join(", ");
        match &data.kind {
            ObjectKind::Tensor(way) => format!("{}{name}: {element}[{extents}]", way.prefix()),
            ObjectKind::Field(field) => {
                let way = field.direction.prefix();
                format!("{way}{name}: {element}[{extents}] at byte {}", field.offset)
            }
            ObjectKind::Scratch => format!("scratch {name}: {element}[{extents}]"),
            ObjectKind::Local => format!("local {name}: {element}[{extents}]"),
            ObjectKind::Private if data.is_variable() => format!("var {name}: {element}"),
            ObjectKind::Private => format!("var {name}: {element}[{extents}]"),
            ObjectKind::Table(bits) => {
                let elements = bits.chunks_exact(element.lanes.into());
                let elements = elements.map(|lanes| Constant::from_fn(element, |lane| lanes[lane]));
                format!("const {name}: {element}[{extents}] = [{}]", elements.format(", "))
            }
            ObjectKind::Image(kind, way) => {
                format!("{}{name}: {}<{element}>[{extents}]", way.prefix(), kind.name())
            }
            ObjectKind::Texels(channel) => format!("{name}: texels<{channel}>"),
            ObjectKind::Sampler(None) => format!("{name}: sampler"),
            ObjectKind::Sampler(Some(sampler)) => format!("const {name} = sampler({sampler})"),
            ObjectKind::LocalBuffer { bytes } => {
                format!("{name}: *local {element} of {bytes} bytes")
            }
            ObjectKind::Buffer { writable: true } => format!("{name}: *mut {element}"),
            ObjectKind::Buffer { writable: false } => format!("{name}: *{element}"),
        }
    }

    fn typed(&mut self, value: Value) -> String {
        format!("{}: {}", self.value(value), self.function.ty(value))
    }

    fn value(&mut self, value: Value) -> String {
        let data = &self.function[value];
        match &data.origin {
            Origin::Constant(constant) => constant.to_string(),
            Origin::Launch(Formula::Symbol(symbol)) if data.ty == Type::I32 => symbol.to_string(),
            Origin::Launch(formula) if data.ty == Type::I32 => format!("{{{formula}}}"),
            Origin::Launch(formula) => format!("{{{formula}}}{}", data.ty),
            Origin::Parameter | Origin::Computed => {
                let name = format!("%{}", data.name.as_deref().unwrap_or_default());
                self.values.entry(value).or_insert_with(|| unique(&mut self.taken, name)).clone()
            }
        }
    }

    fn object(&mut self, object: Object) -> String {
        let name = self.function[object].name.clone();
        self.objects.entry(object).or_insert_with(|| unique(&mut self.taken, name)).clone()
    }
}

fn unique(taken: &mut HashMap<String, usize>, name: String) -> String {
    let count = taken.entry(name.clone()).or_default();
    *count += 1;
    match *count - 1 {
        number if name == "%" => format!("%{number}"),
        0 => name,
        number => format!("{name}.{number}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Span;
    use crate::ir::Builder;
    use pretty_assertions::assert_eq;

    #[test]
    fn names_are_unique_and_edges_are_shown() {
        let mut function = Function::new("f");
        let n = function.launch(Type::I32, Formula::name("N"));
        let mut b = Builder::new(&mut function, Span::default());
        let zero = b.i32(0);
        let array = b.array("t", ObjectKind::Private, Type::I32, &[4], Some(zero));
        for edge in [Edge::Fault, Edge::Clamp] {
            b.repeat("i", (zero, n), 1, |b, i| {
                let next = b.exact_by(BinaryOp::Add, i, 1);
                b.load(Access::new(array, [next], edge));
            });
        }
        function.body = b.finish();
        let expected = "\
fn f() {
  var t: i32[4] = 0
  for %i in 0..N {
    %0: i32 = exact %i + 1
    %1: i32 = t[%0?]
  }
  for %i.1 in 0..N {
    %2: i32 = exact %i.1 + 1
    %3: i32 = t[clamp %2]
  }
}
";
        assert_eq!(function.to_string(), expected);
    }
}
