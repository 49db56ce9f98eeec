//! Functions, and the values and objects that they own.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;

use super::{Block, For, Object, ObjectData, ObjectKind, Operand};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::types::{Constant, Formula, Type};

/// The most instructions that a function may have.
const MAX_INSTRUCTIONS: usize = 1_000_000;

/// How deeply its blocks may nest.
const MAX_DEPTH: usize = 500;

/// Identifies a value within its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    /// A small number, for dense tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct ValueData {
    pub ty: Type,
    pub origin: Origin,
    /// What the author called it. Names need not be unique.
    pub name: Option<String>,
}

/// Where a value comes from. All but computed ones are visible throughout the function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Equal constants are the same value.
    Constant(Box<Constant>),
    /// An `i32` or `i64` that the host works out, such as an extent or an `i32` parameter of an
    /// entry point. Equal formulas of one type are the same value.
    Launch(Formula),
    /// Any other parameter.
    Parameter,
    /// The result of an instruction, or the index of a loop.
    Computed,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    /// Values and objects.
    pub parameters: Vec<Operand>,
    pub body: Block,
    values: Vec<ValueData>,
    objects: Vec<ObjectData>,
    interned: HashMap<(Type, Origin), Value>,
}

impl Function {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn add_value(&mut self, mut data: ValueData) -> Value {
        let fresh = Value(self.values.len() as u32);
        if let Origin::Constant(_) | Origin::Launch(_) = data.origin {
            let key = (data.ty, data.origin);
            if let Some(&earlier) = self.interned.get(&key) {
                return earlier;
            }
            data.origin = key.1.clone();
            self.interned.insert(key, fresh);
        }
        self.values.push(data);
        fresh
    }

    /// A new value, for an instruction or a loop to define.
    pub fn computed(&mut self, ty: Type, name: Option<String>) -> Value {
        self.add_value(ValueData { ty, origin: Origin::Computed, name })
    }

    pub fn constant(&mut self, constant: Constant) -> Value {
        let origin = Origin::Constant(Box::new(constant));
        self.add_value(ValueData { ty: constant.ty(), origin, name: None })
    }

    /// The value of a formula, which is a constant if the formula is.
    pub fn launch(&mut self, ty: Type, formula: Formula) -> Value {
        match formula {
            Formula::Constant(value) => self.constant(Constant::integer(ty, value.into())),
            _ => self.add_value(ValueData { ty, origin: Origin::Launch(formula), name: None }),
        }
    }

    pub fn add_object(&mut self, data: ObjectData) -> Object {
        self.objects.push(data);
        Object(self.objects.len() as u32 - 1)
    }

    /// Every value ever added, whether or not the body still uses it.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    /// Every object ever added, whether or not the body still uses it.
    pub fn objects(&self) -> impl ExactSizeIterator<Item = Object> + use<> {
        (0..self.objects.len() as u32).map(Object)
    }

    pub fn ty(&self, value: Value) -> Type {
        self[value].ty
    }

    pub fn as_constant(&self, value: Value) -> Option<&Constant> {
        if let Origin::Constant(constant) = &self[value].origin { Some(constant) } else { None }
    }

    /// The value of an integer or `bool` constant whose lanes are all the same.
    pub fn as_integer(&self, value: Value) -> Option<i128> {
        self.as_constant(value)?.as_integer()
    }

    /// The formula of a launch value or a scalar integer constant.
    pub fn as_formula(&self, value: Value) -> Option<Formula> {
        match &self[value].origin {
            Origin::Launch(formula) => Some(formula.clone()),
            _ if self.ty(value).is_vector() => None,
            _ => Some(Formula::Constant(self.as_integer(value)?.try_into().ok()?)),
        }
    }

    /// How often a loop runs, if its bounds are constants.
    pub fn trip_count(&self, repeat: &For) -> Option<u32> {
        let span = self.as_integer(repeat.end)? - self.as_integer(repeat.start)?;
        Some((span.max(0) as u32).div_ceil(repeat.step as u32))
    }

    /// Refuses the function, named at `span`, if it has grown beyond the limits.
    pub fn check_size(
        &self,
        instructions: usize,
        depth: usize,
        span: Span,
    ) -> Result<(), Diagnostic> {
        let limit = match () {
            () if instructions > MAX_INSTRUCTIONS => format!("{MAX_INSTRUCTIONS} operations"),
            () if depth > MAX_DEPTH => format!("{MAX_DEPTH} levels of nesting"),
            () => return Ok(()),
        };
        let message = format!("`{}` is too large once its helpers are inlined", self.name);
        Err(Diagnostic::new(Code::Limit, message)
            .label(span, format!("has more than {limit}"))
            .hint("each call is a copy of the helper; call it from a loop instead of many times"))
    }

    /// Whether it is a local array with an extent that is no constant.
    pub fn is_local_of_launch_size(&self, object: Object) -> bool {
        let ObjectData { kind, extents, .. } = &self[object];
        *kind == ObjectKind::Local && extents.iter().any(|&it| self.as_constant(it).is_none())
    }

    /// The extents of a variable, a table, or any other array of constant size.
    pub fn shape(&self, object: Object) -> Vec<usize> {
        let extent = |&value| self.as_integer(value).expect("an array's extents are constants");
        self[object].extents.iter().map(|value| extent(value) as usize).collect()
    }
}

impl Index<Value> for Function {
    type Output = ValueData;

    fn index(&self, value: Value) -> &ValueData {
        &self.values[value.index()]
    }
}

impl IndexMut<Value> for Function {
    fn index_mut(&mut self, value: Value) -> &mut ValueData {
        &mut self.values[value.index()]
    }
}

impl Index<Object> for Function {
    type Output = ObjectData;

    fn index(&self, object: Object) -> &ObjectData {
        &self.objects[object.index()]
    }
}

impl IndexMut<Object> for Function {
    fn index_mut(&mut self, object: Object) -> &mut ObjectData {
        &mut self.objects[object.index()]
    }
}
