//! The operators of the IR. All work lane by lane; [`super::eval`] gives their meaning.

use crate::types::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Neg,
    /// Logical on `bool`, bitwise on integers.
    Not,
}

/// Both operands have the type of the result, a shift's count included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    And,
    Or,
    Xor,
    /// On floats, skips a NaN operand.
    Min,
    Max,
}

/// On floats, only `Ne` holds of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl BinaryOp {
    /// The operator's sign, or for `Min` and `Max` the function's name.
    pub fn spelling(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Sub => "-",
            Self::Mul => "*",
            Self::Div => "/",
            Self::Rem => "%",
            Self::Shl => "<<",
            Self::Shr => ">>",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::Min => "min",
            Self::Max => "max",
        }
    }
}

impl Comparison {
    pub fn spelling(self) -> &'static str {
        match self {
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        }
    }
}

/// Pairs each operation with the operator that the source and formulas have for it.
macro_rules! operators {
    ($kind:ident: $($op:ident = $operator:ident),+) => {
        impl From<$kind> for Operator {
            fn from(op: $kind) -> Self {
                match op {
                    $($kind::$op => Self::$operator,)+
                }
            }
        }

        impl $kind {
            pub fn of(operator: Operator) -> Option<Self> {
                match operator {
                    $(Operator::$operator => Some(Self::$op),)+
                    _ => None,
                }
            }
        }
    };
}

operators!(BinaryOp: Add = Add, Sub = Sub, Mul = Mul, Div = Div, Rem = Rem, Shl = Shl, Shr = Shr,
    And = BitAnd, Or = BitOr, Xor = BitXor, Min = Min, Max = Max);
operators!(Comparison: Eq = Eq, Ne = Ne, Lt = Lt, Le = Le, Gt = Gt, Ge = Ge);
