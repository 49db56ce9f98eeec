//! The part of C's grammar that is emitted, and how it prints.

use std::fmt::{self, Display, Write};

use itertools::Itertools;

use crate::ir::Comparison;
use crate::types::Type;

/// An expression without side effects, unless it is a whole statement.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// A name or a literal.
    Word(String),
    Call(String, Vec<Expr>),
    Index(Box<Expr>, Box<Expr>),
    Swizzle(Box<Expr>, String),
    Prefix(&'static str, Box<Expr>),
    Cast(String, Box<Expr>),
    /// A vector of these parts, or of one scalar in every lane.
    Vector(Type, Vec<Expr>),
    /// The bits of an unsigned expression as this signed type. Wrapping arithmetic looks through
    /// it, so that a chain of operations changes type only at its ends.
    Signed(Type, Box<Expr>),
    Infix(Box<Expr>, &'static str, Box<Expr>),
    /// A comparison of integers, which unlike one of floats has an opposite.
    Ordering(Box<Expr>, Comparison, Box<Expr>),
    Conditional(Box<[Expr; 3]>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// Without its semicolon.
    Simple(String),
    Pragma(&'static str),
    If {
        condition: Expr,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    Loop {
        header: String,
        body: Vec<Statement>,
    },
}

/// How tightly an expression binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Conditional,
    Logical,
    Bitwise,
    Comparison,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

impl Expr {
    pub fn word(text: impl Into<String>) -> Self {
        Self::Word(text.into())
    }

    pub fn prefix(self, operator: &'static str) -> Self {
        Self::Prefix(operator, self.into())
    }

    pub fn cast(self, ty: impl Into<String>) -> Self {
        Self::Cast(ty.into(), self.into())
    }

    /// Converts each lane. A float must be in range.
    pub fn convert(self, ty: Type) -> Self {
        if ty.is_vector() {
            Self::Call(format!("convert_{}", ty.opencl_name()), vec![self])
        } else {
            self.cast(ty.opencl_name())
        }
    }

    pub fn reinterpret(self, ty: Type) -> Self {
        Self::Call(format!("as_{}", ty.opencl_name()), vec![self])
    }

    /// Writes `a + -b` as `a - b`.
    pub fn infix(self, operator: &'static str, right: Self) -> Self {
        match (operator, right) {
            ("+", Self::Prefix("-", right)) if matches!(*right, Self::Word(_)) => {
                Self::Infix(self.into(), "-", right)
            }
            (_, right) => Self::Infix(self.into(), operator, right.into()),
        }
    }

    /// The opposite of a scalar condition.
    pub fn negated(self) -> Self {
        use Comparison::*;
        match self {
            Self::Prefix("!", inner) => *inner,
            Self::Ordering(left, comparison, right) => {
                let opposite = match comparison {
                    Eq => Ne,
                    Ne => Eq,
                    Lt => Ge,
                    Le => Gt,
                    Gt => Le,
                    Ge => Lt,
                };
                Self::Ordering(left, opposite, right)
            }
            _ => self.prefix("!"),
        }
    }

    /// `self ? if_true : if_false`, or the logical operator that says the same.
    pub fn choose(self, if_true: Self, if_false: Self) -> Self {
        if if_false == Self::word("false") {
            self.infix("&&", if_true)
        } else if if_true == Self::word("true") {
            self.infix("||", if_false)
        } else {
            Self::Conditional(Box::new([self, if_true, if_false]))
        }
    }

    fn precedence(&self) -> Precedence {
        match self {
            Self::Word(_) | Self::Call(..) | Self::Index(..) | Self::Swizzle(..) => {
                Precedence::Postfix
            }
            Self::Signed(ty, _) if ty.is_vector() => Precedence::Postfix,
            Self::Prefix(..) | Self::Cast(..) | Self::Vector(..) | Self::Signed(..) => {
                Precedence::Prefix
            }
            Self::Infix(_, operator, _) => match *operator {
                "*" | "/" | "%" => Precedence::Product,
                "+" | "-" => Precedence::Sum,
                "<<" | ">>" => Precedence::Shift,
                "&" | "|" | "^" => Precedence::Bitwise,
                "&&" | "||" => Precedence::Logical,
                _ => Precedence::Comparison,
            },
            Self::Ordering(..) => Precedence::Comparison,
            Self::Conditional(_) => Precedence::Conditional,
        }
    }

    /// The text, in parentheses if it binds less tightly than `least`.
    fn within(&self, least: Precedence) -> impl Display {
        fmt::from_fn(
            move |f| if self.precedence() < least { write!(f, "({self})") } else { self.fmt(f) },
        )
    }

    /// Besides the parentheses that C needs, this adds those that compilers warn about lacking.
    fn write_infix(&self, f: &mut fmt::Formatter, parts: (&Self, &str, &Self)) -> fmt::Result {
        let (left, operator, right) = parts;
        let own = self.precedence();
        let tighter = match own {
            Precedence::Logical => Precedence::Comparison,
            Precedence::Comparison => Precedence::Sum,
            Precedence::Sum => Precedence::Product,
            _ => Precedence::Prefix,
        };
        let chains = match left {
            _ if own >= Precedence::Sum => true,
            Self::Infix(_, inner, _) => *inner == operator && own != Precedence::Comparison,
            _ => false,
        };
        let left = left.within(if chains { own } else { tighter });
        write!(f, "{left} {operator} {}", right.within(tighter))
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use Precedence::{Logical, Postfix, Prefix};
        match self {
            Self::Word(word) => f.write_str(word),
            Self::Call(name, arguments) => write!(f, "{name}({})", arguments.iter().format(", ")),
            Self::Index(array, index) => write!(f, "{}[{index}]", array.within(Postfix)),
            Self::Swizzle(vector, lanes) => write!(f, "{}.{lanes}", vector.within(Postfix)),
            Self::Prefix(operator, operand) => {
                // `--x` would be a decrement.
                let repeats = matches!(**operand, Self::Prefix(inner, _) if inner == *operator);
                write!(f, "{operator}{}", operand.within(if repeats { Postfix } else { Prefix }))
            }
            Self::Cast(ty, operand) => write!(f, "({ty}){}", operand.within(Prefix)),
            Self::Vector(ty, parts) => {
                write!(f, "({})({})", ty.opencl_name(), parts.iter().format(", "))
            }
            Self::Signed(ty, bits) if ty.is_vector() => {
                write!(f, "as_{}({bits})", ty.opencl_name())
            }
            Self::Signed(ty, bits) => write!(f, "({}){}", ty.opencl_name(), bits.within(Prefix)),
            Self::Infix(left, operator, right) => self.write_infix(f, (left, operator, right)),
            Self::Ordering(left, comparison, right) => {
                self.write_infix(f, (left, comparison.spelling(), right))
            }
            Self::Conditional(parts) => {
                let [condition, if_true, if_false] = &**parts;
                write!(
                    f,
                    "{} ? {} : {if_false}",
                    condition.within(if condition.precedence() == Logical {
                        Logical
                    } else {
                        Precedence::Comparison
                    }),
                    if_true.within(Logical)
                )
            }
        }
    }
}

impl Statement {
    /// `target = value`, or the compound assignment that says the same.
    pub fn assignment(target: &Expr, value: &Expr) -> Self {
        const COMMUTATIVE: [&str; 5] = ["+", "*", "&", "|", "^"];
        let is_compound = value.precedence() > Precedence::Comparison
            || value.precedence() == Precedence::Bitwise;
        Self::Simple(match value {
            Expr::Infix(left, operator, right) if is_compound && **left == *target => {
                format!("{target} {operator}= {right}")
            }
            Expr::Infix(left, operator, right)
                if COMMUTATIVE.contains(operator) && **right == *target =>
            {
                format!("{target} {operator}= {left}")
            }
            _ => format!("{target} = {value}"),
        })
    }

    pub fn branch(condition: Expr, then: Vec<Self>, otherwise: Vec<Self>) -> Self {
        if then.is_empty() {
            Self::If { condition: condition.negated(), then: otherwise, otherwise: then }
        } else {
            Self::If { condition, then, otherwise }
        }
    }

    /// An endless loop, which takes a leading `if (…) break;` as its condition.
    pub fn repeat(mut body: Vec<Self>) -> Self {
        let is_break = |arm: &[Self]| matches!(arm, [Self::Simple(jump)] if jump == "break");
        let condition = match body.first() {
            Some(Self::If { condition, then, otherwise })
                if is_break(then) && otherwise.is_empty() =>
            {
                let condition = condition.clone().negated();
                body.remove(0);
                condition
            }
            _ => Expr::word("true"),
        };
        Self::Loop { header: format!("while ({condition})"), body }
    }

    /// Writes from the current column to the end of its last line.
    fn write(&self, out: &mut String, depth: usize) -> fmt::Result {
        match self {
            Self::Simple(text) => write!(out, "{text};"),
            Self::Pragma(text) => write!(out, "#pragma {text}"),
            Self::Loop { header, body } => {
                write!(out, "{header} ").and_then(|()| write_block(out, body, depth))
            }
            Self::If { condition, then, otherwise } => {
                write!(out, "if ({condition}) ")?;
                write_block(out, then, depth)?;
                match &otherwise[..] {
                    [] => Ok(()),
                    [chained @ Self::If { .. }] => {
                        out.write_str(" else ").and_then(|()| chained.write(out, depth))
                    }
                    _ => out.write_str(" else ").and_then(|()| write_block(out, otherwise, depth)),
                }
            }
        }
    }
}

/// Writes statements between braces, the last of which is indented by `depth` levels.
pub fn write_block(out: &mut String, statements: &[Statement], depth: usize) -> fmt::Result {
    const INDENT: &str = "    ";
    out.write_str("{\n")?;
    for statement in statements {
        out.write_str(&INDENT.repeat(depth + 1))?;
        statement.write(out, depth + 1)?;
        out.write_str("\n")?;
    }
    write!(out, "{}}}", INDENT.repeat(depth))
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn pair(operator: &'static str) -> Expr {
        Expr::word("a").infix(operator, Expr::word("b"))
    }

    #[test]
    fn parentheses_appear_where_needed_or_warned_about() {
        let print = |left, operator, right| pair(left).infix(operator, pair(right)).to_string();
        assert_eq!(print("*", "+", "*"), "a * b + a * b");
        assert_eq!(print("-", "+", "+"), "a - b + (a + b)");
        assert_eq!(print("+", "*", "/"), "(a + b) * (a / b)");
        assert_eq!(print("+", "<<", "&"), "(a + b) << (a & b)");
        assert_eq!(print("&", "|", "|"), "(a & b) | (a | b)");
        assert_eq!(print("&&", "||", "<"), "(a && b) || a < b");
        assert_eq!(print("<", "!=", "+"), "(a < b) != a + b");
        assert_eq!(Expr::word("a").prefix("-").prefix("-").to_string(), "-(-a)");
    }

    #[test]
    fn only_arithmetic_assignments_are_compounded() {
        let print = |target, operator| Statement::assignment(&Expr::word(target), &pair(operator));
        let expected = |text: &str| Statement::Simple(text.into());
        assert_eq!(print("a", "-"), expected("a -= b"));
        assert_eq!(print("b", "+"), expected("b += a"));
        assert_eq!(print("b", "-"), expected("b = a - b"));
        assert_eq!(print("a", "<"), expected("a = a < b"));
        assert_eq!(print("a", "&&"), expected("a = a && b"));
    }
}
