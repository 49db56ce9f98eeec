//! Random expressions. Each is bracketed as far as it needs to be an operand.

use itertools::Itertools;

use super::writer::{Array, INTEGERS, Writer, literal};
use crate::types::{Scalar, Type};

const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

impl Writer<'_> {
    pub fn expression(&mut self, ty: Type, depth: u8) -> String {
        self.part(&literal(ty, 1), |w| match (w.deeper(depth), w.random.u8(..20)) {
            (None, _) | (_, 0..3) => w.leaf(ty),
            (Some(depth), _) if ty.scalar == Scalar::Bool => w.truth(ty, depth),
            (Some(depth), 3..11) => w.compound(ty, depth),
            (Some(depth), _) if ty.scalar.is_float() => w.float(ty, depth),
            (Some(depth), _) => w.integer(ty, depth),
        })
    }

    /// A value to store or convert. A float may be too large to do more exact arithmetic on.
    pub fn result(&mut self, ty: Type, depth: u8) -> String {
        let product = |w: &mut Self| w.product(ty, depth.saturating_sub(2));
        self.part(&literal(ty, 1), |w| match w.random.u8(..6) {
            0 | 1 if w.scope.loops > 0 => w.reduction("sum", product),
            3 if let Some(sum) = w.stencil(ty) => sum,
            2 => format!("({} + {})", product(w), w.expression(ty, depth)),
            _ => w.expression(ty, depth),
        })
    }

    pub fn product(&mut self, ty: Type, depth: u8) -> String {
        let [a, b] = self.operands(ty, depth);
        format!("({a} * {b})")
    }

    pub fn condition(&mut self, depth: u8) -> String {
        self.part("true", |w| w.truth(Type::BOOL, depth))
    }

    fn operands<const COUNT: usize>(&mut self, ty: Type, depth: u8) -> [String; COUNT] {
        std::array::from_fn(|_| self.expression(ty, depth))
    }

    fn leaf(&mut self, ty: Type) -> String {
        let is_bound = |extent| self.scope.indices.iter().any(|(_, own)| own == extent);
        let handy = self.scope.arrays.iter().filter(|array| array.extents.iter().all(is_bound));
        let handy = handy.cloned().collect_vec();
        let only_handy = !handy.is_empty() && !self.thrives();
        let arrays = if only_handy { handy } else { [handy, self.scope.arrays.clone()].concat() };
        let same = self.scope.values.iter().filter(|(_, own)| *own == ty).rev().take(4);
        let values = same.chain(&self.scope.values).cloned().collect_vec();
        let (text, found) = match self.random.u8(..8) {
            0..4 if !arrays.is_empty() => {
                let array = self.pick(&arrays);
                self.load(&array)
            }
            0..7 if !values.is_empty() => self.pick(&values),
            _ => return self.literal(ty),
        };
        self.convert(text, found, ty)
    }

    fn convert(&mut self, mut text: String, from: Type, to: Type) -> String {
        if from.is_vector() && from.lanes != to.lanes {
            text = format!("{text}[{}]", self.random.u8(..from.lanes));
        }
        let lanes = if from.lanes == to.lanes { to.lanes } else { 1 };
        let (from, target) = (from.with_lanes(lanes), to.with_lanes(lanes));
        text = match to.scalar {
            _ if from == target => text,
            Scalar::Bool => format!("({text} != {})", literal(from, 0)),
            Scalar::F32 | Scalar::F64 => {
                format!("(({text} as {} % 9) as {target})", target.with_scalar(Scalar::I32))
            }
            _ => format!("({text} as {target})"),
        };
        if lanes == to.lanes { text } else { format!("{to}({text})") }
    }

    /// The forms that every numeric type has.
    fn compound(&mut self, ty: Type, depth: u8) -> String {
        let other = self.any_type();
        match self.random.u8(..9) {
            0 => {
                let (condition, [a, b]) = (self.condition(depth), self.operands(ty, depth));
                format!("(if {condition} {{ {a} }} else {{ {b} }})")
            }
            1 => {
                let [a, b] = self.operands(ty, depth);
                format!("select({a}, {b}, {})", self.truth(ty.with_scalar(Scalar::Bool), depth))
            }
            2 | 3 if self.scope.loops > 0 => {
                if ty.scalar.is_float() {
                    let (reducer, nothing) = self.pick(&[("min", 8), ("max", -8)]);
                    let all = self.reduction(reducer, |w| w.expression(ty, depth));
                    return format!("{reducer}({all}, {})", literal(ty, nothing));
                }
                let reducer = self.pick(&["sum", "sum", "product", "min", "max"]);
                self.reduction(reducer, |w| w.expression(ty, depth))
            }
            4 | 8 if let Some(call) = self.call(ty, depth) => call,
            5 if ty.is_vector() => {
                let whole = self.expression(ty.with_lanes(2), depth);
                let rest = (2..ty.lanes).map(|_| self.expression(ty.lane(), 0));
                format!("{ty}({})", [format!("{whole}.yx")].into_iter().chain(rest).format(", "))
            }
            5 => {
                let (vector, lane) = (self.expression(ty.with_lanes(4), depth), self.offset(1));
                format!("{vector}[{lane}{}]", if self.dares() { "" } else { " & 3" })
            }
            6 if self.scope.loops > 0 => {
                let reducer = self.pick(&["argmin", "argmax"]);
                let best = self.scoped(|w| {
                    let range = w.range();
                    format!("{reducer}({} for {range})", w.expression(other.lane(), depth))
                });
                self.convert(best, Type::I32, ty)
            }
            7 if other.scalar.is_float() && ty.scalar.is_integer() => {
                let scale = self.pick(&["1.0", "0.3", "1e9", "1e30", "inf"]);
                let large = self.result(other, depth);
                self.convert(format!("({large} * {scale})"), other, ty)
            }
            _ => {
                let text = self.expression(other, depth);
                self.convert(text, other, ty)
            }
        }
    }

    fn call(&mut self, ty: Type, depth: u8) -> Option<String> {
        let helper = self.pick_any(self.helpers.clone())?;
        let mut arguments = Vec::new();
        if let Some(element) = helper.tensor {
            let fits = |array: &Array| array.element == element && array.extents.len() == 1;
            arguments.push(self.pick_any(self.scope.arrays.clone().into_iter().filter(fits))?.name);
        }
        arguments.extend(helper.parameters.iter().map(|&ty| self.expression(ty, depth)));
        Some(self.convert(format!("{}({})", helper.name, arguments.join(", ")), helper.result, ty))
    }

    /// A sum over a window that slides with the loops around it, as a convolution's does.
    fn stencil(&mut self, ty: Type) -> Option<String> {
        let Array { name, element, extents } = self.pick_any(self.scope.arrays.clone())?;
        let (outer, mode) = (self.scope.indices.clone(), self.edge_mode(element));
        let text = self.scoped(|w| {
            let mut ranges = Vec::new();
            let indices = extents.iter().map(|extent| {
                let own = outer.iter().rfind(|(_, own)| own == extent).cloned();
                let centre =
                    own.or_else(|| w.pick_any(outer.clone())).map_or("0".into(), |it| it.0);
                if w.scope.loops == 0 || (!ranges.is_empty() && w.random.bool()) {
                    return centre;
                }
                ranges.push(w.range());
                let (step, _) = w.scope.values.last().cloned().expect("a range has a variable");
                format!("{centre} * {} + {step} - {}", w.pick(&[1, 1, 1, 2]), w.random.u8(..3))
            });
            let load = format!("{name}.{mode}[{}]", indices.format(", "));
            let term = format!("{} * {}", w.convert(load, element, ty), w.expression(ty, 0));
            if ranges.is_empty() { term } else { format!("sum({term} for {})", ranges.join(", ")) }
        });
        Some(format!("({text})"))
    }

    fn edge_mode(&mut self, element: Type) -> String {
        match self.pick(&["zero", "zero", "fill", "clamp", "clamp", "wrap", "mirror", "reflect"]) {
            "fill" => format!("fill({})", self.literal(element)),
            mode => mode.into(),
        }
    }

    pub fn reduction(
        &mut self,
        reducer: &str,
        element: impl FnOnce(&mut Self) -> String,
    ) -> String {
        self.scoped(|w| {
            let mut ranges = vec![w.range()];
            if w.scope.loops > 0 && w.one_in(4) {
                ranges.push(w.range());
            }
            format!("{reducer}({} for {})", element(w), ranges.join(", "))
        })
    }

    fn float(&mut self, ty: Type, depth: u8) -> String {
        let function = self.pick(&["min", "max", "abs", "-"]);
        let count = if function.starts_with('m') { 2 } else { 1 };
        format!("({function}({}))", (0..count).map(|_| self.expression(ty, depth)).format(", "))
    }

    fn integer(&mut self, ty: Type, depth: u8) -> String {
        let a = self.expression(ty, depth);
        match self.random.u8(..12) {
            0 | 1 => {
                let (sign, b) = (self.pick(&["/", "%"]), self.expression(ty, depth.min(1)));
                if self.dares() {
                    format!("({a} {sign} {b})")
                } else {
                    format!("({a} {sign} ({b} | 1))")
                }
            }
            2 => {
                let count = ty.with_scalar(self.pick(&INTEGERS));
                format!("({a} {} {})", self.pick(&["<<", ">>"]), self.expression(count, 0))
            }
            3 => {
                let functions = ["min", "max", "add_sat", "sub_sat", "mul_hi", "hadd", "rotate"];
                format!("{}({a}, {})", self.pick(&functions), self.expression(ty, depth))
            }
            4 => {
                let negation = if ty.scalar.is_signed() { "-" } else { "!" };
                format!("({}({a}))", self.pick(&["abs", "popcount", "clz", "!", negation]))
            }
            5 => format!("clamp({a}, {})", self.operands::<2>(ty, 0).join(", ")),
            _ => {
                let sign = self.pick(&["+", "+", "-", "*", "*", "&", "|", "^"]);
                format!("({a} {sign} {})", self.expression(ty, depth))
            }
        }
    }

    fn truth(&mut self, ty: Type, depth: u8) -> String {
        let comparison = self.pick(&COMPARISONS);
        match self.random.u8(..8) {
            _ if ty.is_vector() => {}
            0 | 1 if depth > 0 => {
                let sign = self.pick(&["&&", "||"]);
                return format!(
                    "({} {sign} {})",
                    self.condition(depth - 1),
                    self.condition(depth - 1)
                );
            }
            2 if depth > 0 => {
                let reducer = self.pick(&["any", "all"]);
                if self.scope.loops > 0 && self.random.bool() {
                    return self.reduction(reducer, |w| w.condition(depth - 1));
                }
                return format!("{reducer}({})", self.truth(ty.with_lanes(4), depth - 1));
            }
            3..6 => return format!("({} {comparison} {})", self.offset(1), self.offset(1)),
            _ => {}
        }
        let compared = self.any_type().with_lanes(ty.lanes);
        let [a, b] = self.operands(compared, depth);
        format!("({a} {comparison} {b})")
    }

    /// The kind of `i32` that indices are made of.
    pub fn offset(&mut self, depth: u8) -> String {
        self.part("0", |w| {
            let Some(depth) = w.deeper(depth).filter(|_| !w.one_in(4)) else {
                let indices = w.scope.indices.iter().map(|(index, _)| index);
                let values = w.scope.values.iter().filter(|(_, ty)| *ty == Type::I32);
                let names = indices.chain(values.map(|(name, _)| name)).cloned().collect_vec();
                let small = literal(Type::I32, w.random.i128(-2..5));
                return w.pick_any(names).filter(|_| !w.one_in(5)).unwrap_or(small);
            };
            let (a, small) = (w.offset(depth), w.random.i32(1..5));
            match w.random.u8(..12) {
                0..3 => format!("({a} {} {small})", w.pick(&["+", "-"])),
                3..6 => format!("({a} {} {small})", w.pick(&["*", "/", "%", "&", ">>", "<<", "^"])),
                6 => format!("{}({a}, {})", w.pick(&["min", "max"]), w.offset(depth)),
                7 => w.pick(&[format!("abs({a})"), format!("ceil_div({a}, {small})")]),
                8 => w.expression(Type::I32, 1),
                _ => format!("({a} {} {})", w.pick(&["+", "+", "-", "*"]), w.offset(depth)),
            }
        })
    }

    /// An index that is within `extent`, if there is a way to be sure.
    pub fn inside(&mut self, extent: &str) -> Option<String> {
        let own = self.scope.indices.iter().filter(|(_, own)| own == extent).cloned().collect_vec();
        let Some((index, _)) = self.pick_any(own) else {
            let last = extent.parse::<i32>().ok()? - 1;
            return Some(format!("clamp({}, 0, {last})", self.offset(1)));
        };
        Some(match self.random.u8(..24) {
            0 => format!("{extent} - 1 - {index}"),
            1 => format!("{index} / 2"),
            2 => format!("({index} + 1) % {extent}"),
            3 => format!("min({index} + 2, {extent} - 1)"),
            4 => format!("clamp({}, 0, {extent} - 1)", self.offset(2)),
            5 if self.dares() => format!("{index} {} 1", self.pick(&["+", "-"])),
            _ => index,
        })
    }

    fn load(&mut self, Array { name, element, extents }: &Array) -> (String, Type) {
        let inside = extents.iter().map(|extent| self.inside(extent)).collect_vec();
        if inside.iter().all(Option::is_some) && (extents.is_empty() || !self.one_in(5)) {
            return (format!("{name}[{}]", inside.iter().flatten().format(", ")), *element);
        }
        let loose = inside.into_iter().map(|index| match index {
            Some(index) if self.random.bool() => index,
            Some(index) => format!("{index} + {}", self.offset(1)),
            None => self.offset(2),
        });
        let loose = loose.collect_vec();
        if self.dares() {
            return (format!("{name}[{}]", loose.join(", ")), *element);
        }
        if self.random.bool() {
            let mode = self.edge_mode(*element);
            return (format!("{name}.{mode}[{}]", loose.join(", ")), *element);
        }
        let is_run = !element.is_vector() && self.one_in(4);
        let names = extents.iter().map(|_| self.name("p")).collect_vec();
        let lets = names.iter().zip(loose).map(|(name, index)| format!("let {name} = {index}; "));
        let guards = names.iter().zip(extents).enumerate().map(|(axis, (index, extent))| {
            let room = if is_run && axis + 1 == extents.len() { " - 3" } else { "" };
            let (from, below) =
                if self.dares() { self.pick(&[(-1, "<"), (0, "<=")]) } else { (0, "<") };
            format!("{index} >= {from} && {index} {below} {extent}{room}")
        });
        let guards = guards.collect_vec().join(" && ");
        let (ty, load) = if is_run { (element.with_lanes(4), "vload4") } else { (*element, "") };
        let (lets, indices, otherwise) = (lets.format(""), names.join(", "), self.literal(ty));
        (
            format!(
                "({{ {lets}if {guards} {{ {load}({name}[{indices}]) }} else {{ {otherwise} }} }})"
            ),
            ty,
        )
    }
}
