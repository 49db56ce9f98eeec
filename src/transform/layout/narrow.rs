//! Does a kernel's `i64` arithmetic in `i32`, for devices that have nothing wider.
//!
//! Passes count iterations and test for wrapping in `i64`, so that they need no conditions. Each
//! step that could outgrow an `i32` gets a bound here, as a formula, and a launch condition on it.

use foldhash::HashMap;

use crate::ir::{BinaryOp, Function, Instruction, Op, Operand, Origin, Renaming, UnaryOp, Value};
use crate::types::{Formula, Operator, Scalar, Type};

/// A bound with more operations than this is not worth a host's time.
const LONGEST_BOUND: usize = 200;

/// Gives the conditions under which the result is the same, for a launch of `global` work-items.
/// Changes nothing if 64 bits are data, or some step has no bound.
pub fn narrow(function: &mut Function, global: &[Formula]) -> Vec<Formula> {
    let mut survey = Survey { function, global, magnitudes: HashMap::default(), grown: Vec::new() };
    let free = function.body.free_values();
    let can = free.iter().try_for_each(|&value| survey.free(value));
    if can.and_then(|()| function.body.walk().try_for_each(|it| survey.instruction(it))).is_none() {
        return Vec::new();
    }
    let fits = |bound: Formula| bound.apply(Operator::Le, i64::from(i32::MAX));
    let conditions: Vec<_> = survey.grown.into_iter().map(fits).collect();
    if conditions.contains(&0.into()) {
        return Vec::new();
    }
    retype(function, &free);
    conditions
}

/// Every method gives `None` for what cannot be narrowed.
struct Survey<'f> {
    function: &'f Function,
    global: &'f [Formula],
    /// What the absolute value of an `i32` or an `i64` never exceeds, where that is known.
    magnitudes: HashMap<Value, Formula>,
    /// Those of the `i64`s that do not fit 32 bits merely because their operands do.
    grown: Vec<Formula>,
}

impl Survey<'_> {
    fn free(&mut self, value: Value) -> Option<()> {
        let ty = self.function.ty(value);
        let formula =
            self.function.as_formula(value).filter(|_| [Type::I32, Type::I64].contains(&ty));
        if let Some(formula) = &formula {
            self.magnitudes.insert(value, absolute(formula));
        }
        if is_long(ty) {
            self.grown.push(absolute(&formula?));
        }
        Some(())
    }

    fn instruction(&mut self, instruction: &Instruction) -> Option<()> {
        let Instruction { op, result, .. } = instruction;
        let ty = |value: &Value| self.function.ty(*value);
        let magnitude = self.magnitude(op).filter(|it| it.operations() <= LONGEST_BOUND);
        if op.values().into_iter().chain(result).any(|value| is_long(ty(value))) {
            if result.is_some_and(|it| is_long(ty(&it)) && ty(&it) != Type::I64) {
                return None;
            }
            match *op {
                Op::Binary(operator, left, right) | Op::Exact(operator, left, right) => {
                    if matches!(operator, BinaryOp::Shl | BinaryOp::Shr) {
                        self.function.as_integer(right).filter(|it| (0..31).contains(it))?;
                    }
                    if matches!(
                        operator,
                        BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Shl
                    ) {
                        self.grown.push(magnitude.clone()?);
                    }
                    // The least `i32` over -1 is not one.
                    if matches!(operator, BinaryOp::Div | BinaryOp::Rem)
                        && self.function.as_integer(right).is_none_or(|it| it < 0)
                    {
                        self.grown.push(self.magnitudes.get(&left)?.clone());
                    }
                }
                Op::Unary(UnaryOp::Neg, _) => self.grown.push(magnitude.clone()?),
                Op::Convert(from)
                    if ty(&from).scalar.is_float() || ty(&from).scalar == Scalar::U32 =>
                {
                    return None;
                }
                Op::Convert(_)
                | Op::Copy(_)
                | Op::Compare(..)
                | Op::Select { .. }
                | Op::If { .. } => {}
                _ => return None,
            }
        }
        let value = instruction.defines().filter(|it| [Type::I32, Type::I64].contains(&ty(it)));
        self.magnitudes.extend(value.zip(magnitude));
        Some(())
    }

    /// It holds of an `i32` that wraps too, since the bound is then beyond every `i32`.
    fn magnitude(&self, op: &Op) -> Option<Formula> {
        let of = |value: Value| self.magnitudes.get(&value).cloned();
        let both = |a, operator, b| Some(of(a)?.apply(operator, of(b)?));
        match *op {
            Op::Copy(a) | Op::Convert(a) | Op::Unary(UnaryOp::Neg, a) => of(a),
            Op::Binary(operator, a, b) | Op::Exact(operator, a, b) => match operator {
                BinaryOp::Add | BinaryOp::Sub => both(a, Operator::Add, b),
                BinaryOp::Mul => both(a, Operator::Mul, b),
                BinaryOp::Min | BinaryOp::Max => both(a, Operator::Max, b),
                BinaryOp::Rem => of(b),
                BinaryOp::Div => {
                    let least = self
                        .function
                        .as_formula(b)
                        .map_or(1.into(), |it| absolute(&it).apply(Operator::Max, 1));
                    Some(of(a)?.apply(Operator::Div, least))
                }
                BinaryOp::Shl => {
                    let count = self.function.as_integer(b).filter(|it| (0..31).contains(it))?;
                    Some(of(a)?.apply(Operator::Mul, 1i64 << count))
                }
                BinaryOp::Shr => of(a),
                _ => None,
            },
            Op::Select { if_true, if_false, .. } => both(if_true, Operator::Max, if_false),
            Op::For(ref repeat) => both(repeat.start, Operator::Max, repeat.end),
            Op::Builtin(builtin, ref operands) => {
                let (
                    "get_global_id" | "get_group_id" | "get_local_id",
                    &[Operand::Value(dimension)],
                ) = (builtin.name(), &operands[..])
                else {
                    return None;
                };
                let size =
                    self.global.get(usize::try_from(self.function.as_integer(dimension)?).ok()?)?;
                Some(size.clone().apply(Operator::Sub, 1))
            }
            _ => None,
        }
    }
}

fn is_long(ty: Type) -> bool {
    matches!(ty.scalar, Scalar::I64 | Scalar::U64)
}

fn absolute(formula: &Formula) -> Formula {
    formula.clone().apply(Operator::Max, Formula::from(0).apply(Operator::Sub, formula.clone()))
}

fn retype(function: &mut Function, free: &[Value]) {
    let mut narrowed = Renaming::default();
    for &value in free {
        if let Some(formula) =
            function.as_formula(value).filter(|_| function.ty(value) == Type::I64)
        {
            narrowed.values.insert(value, function.launch(Type::I32, formula));
        }
    }
    for value in function.values() {
        if function[value].origin == Origin::Computed && function.ty(value) == Type::I64 {
            function[value].ty = Type::I32;
        }
    }
    function.body = narrowed.renamed(&function.body);
    function.rewrite(|builder, mut instruction| {
        if let (Op::Convert(from), Some(result)) = (&instruction.op, instruction.result)
            && builder.ty(*from) == builder.ty(result)
        {
            instruction.op = Op::Copy(*from);
        }
        builder.push(instruction);
    });
}
