//! The operators of the IR. All work lane by lane; [`super::eval`] gives their meaning.

use crate::types::{Constant, Type};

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

/// How a reduction combines its elements. `argmin` and `argmax` are `Min` and `Max` with a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    Sum,
    Product,
    Min,
    Max,
    Any,
    All,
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

impl Reducer {
    pub fn operator(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Mul,
            Self::Min => BinaryOp::Min,
            Self::Max => BinaryOp::Max,
            Self::Any => BinaryOp::Or,
            Self::All => BinaryOp::And,
        }
    }

    /// The result of reducing nothing.
    pub fn identity(self, ty: Type) -> Constant {
        match (self, ty.scalar.is_float()) {
            (Self::Sum | Self::Any, _) => Constant::splat(ty, 0),
            (Self::Product, true) => Constant::float(ty, 1.0),
            (Self::Product, false) | (Self::All, _) => Constant::integer(ty, 1),
            (Self::Min, true) => Constant::float(ty, f64::INFINITY),
            (Self::Max, true) => Constant::float(ty, f64::NEG_INFINITY),
            (Self::Min, false) => Constant::integer(ty, ty.scalar.limits().1),
            (Self::Max, false) => Constant::integer(ty, ty.scalar.limits().0),
        }
    }
}
