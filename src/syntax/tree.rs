//! The syntax tree. It keeps parentheses, and a span for everything, so that it can be printed back.
//!
//! No tree is deeper than [`super::limits::NESTING`], so it is safe to walk by recursion. A run of
//! operators of one precedence is one flat [`ExpressionKind::Chain`].

use crate::diagnostic::Span;
use crate::types::{Direction, Scalar};

#[derive(Debug, Default)]
pub struct File {
    pub items: Vec<Item>,
    /// Every comment, doc comments included, in order.
    pub comments: Vec<Span>,
}

/// An identifier, or a string with its escapes resolved.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Debug)]
pub struct Item {
    pub doc: String,
    pub attributes: Vec<Attribute>,
    pub kind: ItemKind,
    /// Without its attributes.
    pub span: Span,
    /// False if the parser had to guess where its braces close.
    pub is_closed: bool,
}

#[derive(Debug)]
pub enum ItemKind {
    Import(Name),
    Const {
        name: Name,
        ty: TypeName,
        value: Expression,
    },
    Alias {
        name: Name,
        ty: TypeName,
    },
    Struct {
        name: Name,
        fields: Vec<Field>,
    },
    Function(Function),
    Instance(Instance),
    /// Stands for an item with a syntax error, and has the names in it.
    Broken(Vec<Name>),
}

#[derive(Debug)]
pub struct Field {
    pub doc: String,
    pub name: Name,
    pub ty: TypeName,
}

/// `kernel name = generic<arguments>;`
#[derive(Debug)]
pub struct Instance {
    pub kind: FunctionKind,
    pub name: Name,
    pub generic: Name,
    pub arguments: Vec<Argument>,
}

/// `T`, or with a type `const W: i32`.
#[derive(Debug)]
pub struct Generic {
    pub name: Name,
    pub ty: Option<Name>,
}

/// What is given for a [`Generic`]. A constant's name is parsed as a type.
#[derive(Debug)]
pub enum Argument {
    Type(TypeName),
    Value(Expression),
}

#[derive(Debug)]
pub struct Function {
    pub kind: FunctionKind,
    pub name: Name,
    pub generics: Vec<Generic>,
    pub parameters: Vec<Parameter>,
    pub result: Option<TypeName>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    Helper,
    Map,
    Kernel,
}

#[derive(Debug)]
pub struct Parameter {
    pub doc: String,
    pub marker: Option<Marker>,
    pub name: Name,
    /// A map's coordinates have none.
    pub ty: Option<TypeName>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Uniform,
    Written(Direction),
}

/// A type as written: `head[extents] @ layout`.
#[derive(Debug)]
pub struct TypeName {
    pub head: Head,
    pub extents: Option<Vec<Extent>>,
    pub layout: Option<Name>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Head {
    /// `name`, or `name<texel>`.
    Named {
        name: Name,
        texel: Option<Name>,
    },
    Tuple(Vec<TypeName>),
    Function {
        parameters: Vec<TypeName>,
        result: Option<Box<TypeName>>,
    },
}

/// `value`, or `name = value`.
#[derive(Debug)]
pub struct Extent {
    pub name: Option<Name>,
    pub value: Expression,
}

/// `#[…]`, or one entry of a list there.
#[derive(Debug)]
pub struct Attribute {
    pub name: Name,
    pub value: Setting,
    pub span: Span,
}

#[derive(Debug)]
pub enum Setting {
    Flag,
    Value(Expression),
    List(Vec<Attribute>),
}

#[derive(Debug)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Statement {
    pub attributes: Vec<Attribute>,
    pub kind: StatementKind,
    pub has_semicolon: bool,
    /// Without its attributes.
    pub span: Span,
}

#[derive(Debug)]
pub enum StatementKind {
    Declare(Declaration),
    Require(Expression),
    Expression(Expression),
    Assign {
        target: Expression,
        operator: Option<Operator>,
        value: Expression,
    },
    /// With no condition it is a `loop`.
    While {
        condition: Option<Expression>,
        body: Block,
    },
    For(Loop),
    Forall(Loop),
    Launch {
        global: Vec<Expression>,
        local: Option<Vec<Expression>>,
        body: Block,
    },
    Break,
    Continue,
    Return(Option<Expression>),
    /// Stands for a statement with a syntax error, and has the names in it.
    Broken(Vec<Name>),
}

#[derive(Debug)]
pub struct Declaration {
    pub storage: Storage,
    pub pattern: Pattern,
    pub ty: Option<TypeName>,
    pub value: Option<Expression>,
}

/// The names that a declaration binds.
#[derive(Debug)]
pub enum Pattern {
    Name(Name),
    Tuple(Vec<Pattern>, Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Let,
    Var,
    Local,
    Scratch,
}

#[derive(Debug)]
pub struct Loop {
    pub ranges: Vec<Range>,
    pub body: Block,
}

#[derive(Debug)]
pub struct Range {
    pub variable: Name,
    pub start: Expression,
    pub end: Expression,
    pub step: Option<Expression>,
    pub is_inclusive: bool,
}

/// A range among indices or the cases of a `match`, where either end may be left out.
#[derive(Debug)]
pub struct Interval {
    pub start: Option<Expression>,
    pub end: Option<Expression>,
    pub step: Option<Expression>,
    pub is_inclusive: bool,
}

#[derive(Debug)]
pub struct Expression {
    pub kind: ExpressionKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExpressionKind {
    Number(Number),
    Bool(bool),
    Text(String),
    Name(Name),
    /// A constant of a type, such as `i32::MAX`.
    Limit(Name, Name),
    /// Parentheses.
    Group(Box<Expression>),
    Tuple(Vec<Expression>),
    Struct(Name, Vec<Member>),
    Table(Vec<Expression>),
    Comprehension(Box<Generator>),
    Interval(Box<Interval>),
    Negate(Box<Expression>),
    Not(Box<Expression>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expression>, Vec<Link>),
    Cast(Box<Expression>, Name),
    Index(Box<Expression>, Vec<Expression>),
    /// The name of a tuple's field is its digits.
    Field(Box<Expression>, Name),
    Method(Box<Expression>, Name, Vec<Expression>),
    Call(Call),
    Reduce(Box<Reduction>),
    If(Box<If>),
    Match(Box<Match>),
    Block(Block),
    /// Stands for a malformed literal.
    Broken,
}

#[derive(Debug)]
pub struct Number {
    pub digits: Digits,
    pub suffix: Option<Scalar>,
}

#[derive(Debug)]
pub enum Digits {
    Integer(u64),
    /// Kept as text, so that it is rounded only once, to the type that it takes.
    Float(String),
}

/// An operator of a chain, and the operand after it.
#[derive(Debug)]
pub struct Link {
    pub operator: Operator,
    /// The operator's own span.
    pub span: Span,
    pub operand: Expression,
}

/// One field of a struct's value.
#[derive(Debug)]
pub struct Member {
    pub name: Name,
    pub value: Expression,
}

#[derive(Debug)]
pub struct Call {
    pub callee: Name,
    pub generics: Vec<Argument>,
    pub arguments: Vec<Expression>,
}

/// `reducer(arguments, generator)`
#[derive(Debug)]
pub struct Reduction {
    pub reducer: Name,
    pub arguments: Vec<Expression>,
    pub generator: Generator,
}

/// `element for ranges where filter`
#[derive(Debug)]
pub struct Generator {
    pub element: Expression,
    pub ranges: Vec<Range>,
    pub filter: Option<Expression>,
}

#[derive(Debug)]
pub struct Match {
    pub value: Expression,
    pub arms: Vec<Arm>,
}

#[derive(Debug)]
pub struct Arm {
    /// Each is a literal, a name or an interval.
    pub cases: Vec<Expression>,
    /// One statement, with no braces around it.
    pub body: Block,
}

#[derive(Debug)]
pub struct If {
    pub condition: Expression,
    pub then: Block,
    /// A block or another `if`.
    pub otherwise: Option<Expression>,
}

/// The infix operators are those of launch-time formulas, which also know how to spell them.
pub use crate::types::Operator;

impl Item {
    /// The name that it defines.
    pub fn name(&self) -> Option<&Name> {
        match &self.kind {
            ItemKind::Const { name, .. }
            | ItemKind::Alias { name, .. }
            | ItemKind::Struct { name, .. }
            | ItemKind::Instance(Instance { name, .. })
            | ItemKind::Function(Function { name, .. }) => Some(name),
            ItemKind::Import(_) | ItemKind::Broken(_) => None,
        }
    }
}

impl TypeName {
    /// The name of its elements' type, or of itself, unless that is a tuple, an image or a function.
    pub fn name(&self) -> Option<&Name> {
        if let Head::Named { name, texel: None } = &self.head { Some(name) } else { None }
    }
}

impl Argument {
    pub fn span(&self) -> Span {
        let (Self::Type(TypeName { span, .. }) | Self::Value(Expression { span, .. })) = self;
        *span
    }
}

impl Pattern {
    pub fn span(&self) -> Span {
        let (Self::Name(Name { span, .. }) | Self::Tuple(_, span)) = self;
        *span
    }
}

impl Member {
    /// A name alone is also the value.
    pub(super) fn new(name: Name, value: Option<Expression>) -> Self {
        let same = || Expression { kind: ExpressionKind::Name(name.clone()), span: name.span };
        Self { value: value.unwrap_or_else(same), name }
    }
}

impl From<Interval> for ExpressionKind {
    fn from(interval: Interval) -> Self {
        Self::Interval(Box::new(interval))
    }
}

impl Block {
    /// The expression that gives the block its value.
    pub fn tail(&self) -> Option<&Expression> {
        match self.statements.last()? {
            Statement { kind: StatementKind::Expression(tail), has_semicolon: false, .. } => {
                Some(tail)
            }
            _ => None,
        }
    }
}

impl Statement {
    /// Takes in a semicolon that ends at `end`.
    pub(super) fn end_at(&mut self, end: u32) {
        self.has_semicolon = true;
        self.span.end = end;
    }
}

impl Range {
    /// All that follows the `in`.
    pub fn span(&self) -> Span {
        self.start.span.to(self.step.as_ref().unwrap_or(&self.end).span)
    }
}

impl Expression {
    /// Itself without any parentheses around it.
    pub fn ungrouped(&self) -> &Self {
        if let ExpressionKind::Group(inner) = &self.kind { inner.ungrouped() } else { self }
    }

    pub fn as_name(&self) -> Option<&Name> {
        if let ExpressionKind::Name(name) = &self.ungrouped().kind { Some(name) } else { None }
    }
}

impl FunctionKind {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Helper => "fn",
            Self::Map => "map",
            Self::Kernel => "kernel",
        }
    }
}

impl Marker {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Written(direction) => direction.prefix().trim_end(),
        }
    }
}

impl Storage {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Let => "let",
            Self::Var => "var",
            Self::Local => "local",
            Self::Scratch => "scratch",
        }
    }
}
