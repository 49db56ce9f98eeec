//! Integer expressions that the host evaluates at launch: extents, sizes and conditions.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An expression over what is known at launch. Its arithmetic never wraps; truth is 1 or 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Formula {
    Constant(i64),
    Symbol(Symbol),
    Apply(Operator, Box<Formula>, Box<Formula>),
}

/// A number that the host knows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Symbol {
    /// An extent, an integer or `bool` parameter, or the variable of a stage loop.
    Name(String),
    /// The scalars between neighbours along one dimension, counted from 0 at the innermost.
    Stride { stride: usize, of: String },
    /// The scalars in a tensor's buffer before the element whose indices are all zero.
    Offset { offset_of: String },
    /// The greatest power of two, up to [`Self::FULL_ALIGNMENT`], that divides the byte address of
    /// that element.
    Alignment { alignment_of: String },
}

impl Symbol {
    /// OpenCL aligns the buffers that it allocates for its largest type.
    pub const FULL_ALIGNMENT: usize = 128;
}

/// The operations of a [`Formula`]. Division truncates, and `&&` and `||` short-circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    /// The quotient rounded towards positive infinity.
    CeilDiv,
    /// The least `k >= 0` for which `2^k` reaches the left operand. The right one is always 0.
    CeilLog2,
    Min,
    Max,
    /// The count is taken modulo 32, as for `i32` in a kernel.
    Shl,
    Shr,
    BitAnd,
    BitOr,
    BitXor,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    And,
    Or,
}

/// The type that every step of an evaluation must fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// For the extents and sizes that the user wrote.
    I32,
    /// For everything else.
    I64,
}

/// Why a formula has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormulaError {
    #[error("`{0}` overflows")]
    Overflow(Formula),
    #[error("division by zero in `{0}`")]
    ZeroDivisor(Formula),
    #[error("`{0}` has no value")]
    Unbound(Symbol),
}

impl Formula {
    pub fn name(name: impl Into<String>) -> Self {
        Self::Symbol(Symbol::Name(name.into()))
    }

    /// Applies an operator, folding constants and dropping identities.
    pub fn apply(self, operator: Operator, right: impl Into<Self>) -> Self {
        use {Formula::Constant, Operator::*};
        match (self, operator, right.into()) {
            (left, Add | Sub, Constant(0)) | (left, Mul | Div | CeilDiv, Constant(1)) => left,
            (Constant(0), Add, right) | (Constant(1), Mul, right) => right,
            (Constant(0), Mul, Self::Symbol(_)) => Constant(0),
            (left @ Constant(_), operator, right) => {
                let whole = Self::Apply(operator, Box::new(left), Box::new(right));
                whole.evaluate(Width::I32, &|_| None).map_or(whole, Constant)
            }
            (left, operator, right) => Self::Apply(operator, Box::new(left), Box::new(right)),
        }
    }

    /// The least multiple of `multiple` that is not below this.
    pub fn round_up(self, multiple: u32) -> Self {
        self.apply(Operator::CeilDiv, i64::from(multiple)).apply(Operator::Mul, i64::from(multiple))
    }

    /// The condition that `factor` divides this, which is a constant where its form shows that.
    pub fn is_multiple_of(&self, factor: u32) -> Self {
        fn shows(formula: &Formula, factor: i64) -> bool {
            match formula {
                Formula::Constant(value) => value % factor == 0,
                Formula::Apply(Operator::Mul, a, b) => shows(a, factor) || shows(b, factor),
                _ => factor == 1,
            }
        }
        match shows(self, factor.into()) {
            true => 1.into(),
            false => self.clone().apply(Operator::Rem, i64::from(factor)).apply(Operator::Eq, 0),
        }
    }

    pub fn as_constant(&self) -> Option<i64> {
        if let Self::Constant(value) = self { Some(*value) } else { None }
    }

    /// The number of operators in it.
    pub fn operations(&self) -> usize {
        let Self::Apply(_, left, right) = self else { return 0 };
        1 + left.operations() + right.operations()
    }

    /// Every symbol, in order of appearance and with repeats.
    pub fn symbols(&self) -> Vec<&Symbol> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Symbol(symbol) => vec![symbol],
            Self::Apply(_, left, right) => [left.symbols(), right.symbols()].concat(),
        }
    }

    /// Whether only sums and products stand above a symbol, which must appear at most once.
    pub fn is_linear_in(&self, symbol: &Symbol) -> bool {
        match self {
            Self::Apply(Operator::Add | Operator::Sub | Operator::Mul, left, right) => {
                left.is_linear_in(symbol) && right.is_linear_in(symbol)
            }
            Self::Apply(..) => !self.symbols().contains(&symbol),
            Self::Constant(_) | Self::Symbol(_) => true,
        }
    }

    /// Replaces the symbols for which `replacement` has a formula.
    pub fn substitute(&self, replacement: &impl Fn(&Symbol) -> Option<Self>) -> Self {
        match self {
            Self::Constant(_) => self.clone(),
            Self::Symbol(symbol) => replacement(symbol).unwrap_or_else(|| self.clone()),
            Self::Apply(operator, left, right) => {
                left.substitute(replacement).apply(*operator, right.substitute(replacement))
            }
        }
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.symbols().iter().any(|symbol| matches!(symbol, Symbol::Name(it) if it == name))
    }

    /// Whether a condition holds when every symbol is 1, as the least extents that give any work are.
    pub fn holds_for_ones(&self) -> Option<bool> {
        self.evaluate(Width::I64, &|_| Some(1)).ok().map(|it| it != 0)
    }

    /// A number that it plainly never exceeds.
    pub fn ceiling(&self) -> Option<i64> {
        match self {
            Self::Apply(Operator::Min, a, b) => a.ceiling().into_iter().chain(b.ceiling()).min(),
            Self::Apply(Operator::Max, a, b) => Some(a.ceiling()?.max(b.ceiling()?)),
            _ => self.as_constant(),
        }
    }

    pub fn evaluate(
        &self,
        width: Width,
        value_of: &impl Fn(&Symbol) -> Option<i64>,
    ) -> Result<i64, FormulaError> {
        let (operator, left, right) = match self {
            Self::Constant(value) => return Ok(*value),
            Self::Symbol(symbol) => {
                return value_of(symbol).ok_or_else(|| FormulaError::Unbound(symbol.clone()));
            }
            Self::Apply(operator, left, right) => (*operator, left, right),
        };
        let left = left.evaluate(width, value_of)?;
        if (operator, left != 0) == (Operator::And, false)
            || (operator == Operator::Or && left != 0)
        {
            return Ok((left != 0).into());
        }
        let right = right.evaluate(width, value_of)?;
        let exact = operator.evaluate(left.into(), right.into());
        let exact = exact.ok_or_else(|| FormulaError::ZeroDivisor(self.clone()))?;
        i64::try_from(exact)
            .ok()
            .filter(|&value| width == Width::I64 || i32::try_from(value).is_ok())
            .ok_or_else(|| FormulaError::Overflow(self.clone()))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, least_precedence: u8) -> fmt::Result {
        let (operator, left, right) = match self {
            Self::Constant(value) => return write!(f, "{value}"),
            Self::Symbol(symbol) => return write!(f, "{symbol}"),
            Self::Apply(operator, left, right) => (operator, left, right),
        };
        match operator.spelling() {
            (function, None) if *operator == Operator::CeilLog2 => write!(f, "{function}({left})"),
            (function, None) => write!(f, "{function}({left}, {right})"),
            (_, Some(precedence)) if precedence < least_precedence => write!(f, "({self})"),
            (sign, Some(precedence)) => {
                left.write(f, precedence)?;
                write!(f, " {sign} ")?;
                right.write(f, precedence + 1)
            }
        }
    }
}

impl Operator {
    /// The one that is written as a call of this built-in.
    pub fn named(function: &str) -> Option<Self> {
        let functions = [Self::CeilDiv, Self::CeilLog2, Self::Min, Self::Max];
        functions.into_iter().find(|operator| operator.spelling().0 == function)
    }

    /// The exact result for operands of up to 64 bits, or `None` for a zero divisor.
    pub fn evaluate(self, a: i128, b: i128) -> Option<i128> {
        Some(match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a.checked_div(b)?,
            Self::Rem => a.checked_rem(b)?,
            Self::CeilDiv => a.checked_div(b)? + i128::from(a % b != 0 && (a < 0) == (b < 0)),
            Self::CeilLog2 => (a.max(1) as u128).next_power_of_two().ilog2().into(),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Shl => a << (b & 31),
            Self::Shr => a >> (b & 31),
            Self::BitAnd => a & b,
            Self::BitOr => a | b,
            Self::BitXor => a ^ b,
            Self::Eq => (a == b).into(),
            Self::Ne => (a != b).into(),
            Self::Lt => (a < b).into(),
            Self::Le => (a <= b).into(),
            Self::Gt => (a > b).into(),
            Self::Ge => (a >= b).into(),
            Self::And => (a != 0 && b != 0).into(),
            Self::Or => (a != 0 || b != 0).into(),
        })
    }

    /// How Quern source writes the operator, with its precedence unless it is a function.
    pub fn spelling(self) -> (&'static str, Option<u8>) {
        match self {
            Self::CeilDiv => ("ceil_div", None),
            Self::CeilLog2 => ("ceil_log2", None),
            Self::Min => ("min", None),
            Self::Max => ("max", None),
            Self::Or => ("||", Some(0)),
            Self::And => ("&&", Some(1)),
            Self::Eq => ("==", Some(2)),
            Self::Ne => ("!=", Some(2)),
            Self::Lt => ("<", Some(2)),
            Self::Le => ("<=", Some(2)),
            Self::Gt => (">", Some(2)),
            Self::Ge => (">=", Some(2)),
            Self::BitOr => ("|", Some(3)),
            Self::BitXor => ("^", Some(4)),
            Self::BitAnd => ("&", Some(5)),
            Self::Shl => ("<<", Some(6)),
            Self::Shr => (">>", Some(6)),
            Self::Add => ("+", Some(7)),
            Self::Sub => ("-", Some(7)),
            Self::Mul => ("*", Some(8)),
            Self::Div => ("/", Some(8)),
            Self::Rem => ("%", Some(8)),
        }
    }
}

impl From<i64> for Formula {
    fn from(value: i64) -> Self {
        Self::Constant(value)
    }
}

impl From<Symbol> for Formula {
    fn from(symbol: Symbol) -> Self {
        Self::Symbol(symbol)
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Stride { stride, of } => write!(f, "{of}.stride{stride}"),
            Self::Offset { offset_of } => write!(f, "{offset_of}.offset"),
            Self::Alignment { alignment_of } => write!(f, "{alignment_of}.alignment"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Operator::*, *};
    use pretty_assertions::assert_eq;

    fn n() -> Formula {
        Formula::name("N")
    }

    #[test]
    fn prints_only_the_parentheses_that_matter() {
        let formula = n().apply(Add, 1).apply(Mul, n()).apply(Sub, n().apply(Sub, 2));
        assert_eq!(formula.apply(CeilDiv, 8).to_string(), "ceil_div((N + 1) * N - (N - 2), 8)");
    }

    #[test]
    fn a_logarithm_rounds_up_and_is_never_negative() {
        let formula = n().apply(CeilLog2, 0);
        let of = |n| formula.evaluate(Width::I64, &|_| Some(n)).unwrap();
        assert_eq!([i64::MIN, 0, 1, 2, 3, 8, 9, i64::MAX].map(of), [0, 0, 0, 1, 2, 3, 4, 63]);
        assert_eq!(formula.to_string(), "ceil_log2(N)");
    }

    #[test]
    fn every_step_must_fit_the_width() {
        let square = n().apply(Mul, n());
        let formula = square.clone().apply(Div, n());
        assert_eq!(formula.evaluate(Width::I64, &|_| Some(1 << 20)), Ok(1 << 20));
        let narrow = formula.evaluate(Width::I32, &|_| Some(1 << 20));
        assert_eq!(narrow, Err(FormulaError::Overflow(square)));
    }

    #[test]
    fn a_false_guard_hides_a_zero_divisor() {
        let guarded = n().apply(Ne, 0).apply(And, Formula::from(8).apply(Div, n()));
        assert_eq!(guarded.evaluate(Width::I64, &|_| Some(0)), Ok(0));
    }

    #[test]
    fn json_is_nested_lists() {
        let formula = Formula::from(Symbol::Stride { stride: 0, of: "x".into() }).apply(Eq, n());
        let json = r#"["eq",{"stride":0,"of":"x"},"N"]"#;
        assert_eq!(serde_json::to_string(&formula).unwrap(), json);
        assert_eq!(serde_json::from_str::<Formula>(json).unwrap(), formula);
    }
}
