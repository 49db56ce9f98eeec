//! `const` items, and other values known when compiling.

use std::sync::Arc;

use super::body::Body;
use super::program::Program;
use super::region::Region;
use super::types::Shape;
use super::{Checked, all, counted};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Function, ObjectData, ObjectKind};
use crate::syntax::tree::{Expression, ExpressionKind, ItemKind, TypeName};
use crate::types::{Constant, Sampler, Type};

#[derive(Clone)]
pub enum ConstValue {
    Value(Constant),
    Table { element: Type, extents: Vec<u32>, bits: Arc<[u64]> },
    Sampler(Sampler),
}

impl<'t> Program<'t> {
    pub fn constant(&mut self, id: usize, needed: Span) -> Checked<ConstValue> {
        if let Some(known) = self.consts.get(&id) {
            return known.clone();
        }
        let ItemKind::Const { name, ty, value } = &self.items[id].kind else {
            unreachable!("only consts are in the namespace of values")
        };
        let value = self.resolving(id, needed, |program| {
            let value = program.define_for(name).unwrap_or(Ok(value))?;
            Body::new(program, &mut Function::default(), Region::Constant).const_value(ty, value)
        });
        if let Ok(ConstValue::Value(constant)) = &value {
            let declaration = format!("const {}: {} = {constant}", name.text, constant.ty());
            self.symbols.definitions[id].declaration = declaration;
        }
        self.consts.insert(id, value.clone());
        value
    }
}

impl<'t> Body<'_, 't> {
    fn const_value(&mut self, ty: &'t TypeName, value: &'t Expression) -> Checked<ConstValue> {
        match self.program.shape(ty)? {
            Shape::Value(ty) => {
                self.known(value, ty, "the value of a `const`").map(ConstValue::Value)
            }
            Shape::Tensor { element, .. } => {
                let extents = self.constant_extents(ty)?;
                let leaves = self.table_elements(value, &extents)?;
                let known = |leaf| self.known(leaf, element, "an element of a `const`");
                let constants = all(leaves.into_iter().map(known))?;
                let bits = constants.iter().flat_map(Constant::lanes).copied().collect();
                Ok(ConstValue::Table { element, extents, bits })
            }
            Shape::Sampler => {
                let sampler = self.object(value, Shape::Sampler)?;
                match self.ir[sampler].kind {
                    ObjectKind::Sampler(Some(sampler)) => Ok(ConstValue::Sampler(sampler)),
                    _ => unreachable!("a `const` sees no parameters"),
                }
            }
            Shape::Image(..) => Err(self.program.invalid(
                ty.span,
                "an image cannot be a `const`",
                "make it a parameter",
            )),
        }
    }

    /// The value of an expression that must be known when compiling, since it is `what`.
    pub fn known(&mut self, value: &'t Expression, ty: Type, what: &str) -> Checked<Constant> {
        let (block, result) = self.nested(|body| body.typed(value, ty));
        let result = result?;
        let fault = block.walk().find(|instruction| instruction.op.can_fault(&self.ir));
        let error =
            Diagnostic::new(Code::NotConstant, format!("{what} must be known when compiling"));
        let error = match (self.ir.as_constant(result), fault) {
            (Some(constant), _) if block.walk().all(|it| it.op.is_pure()) && fault.is_none() => {
                return Ok(*constant);
            }
            (_, Some(fault))
                if fault.op.values().iter().all(|&&v| self.ir.as_constant(v).is_some()) =>
            {
                error.label(fault.span, "this has no value")
            }
            _ => error.label(value.span, "this is not a constant").note(
                "a constant is made of literals, `const`s, operators, `if` and pure built-ins",
            ),
        };
        Err(self.report(error))
    }

    /// A size that must be a constant of at least 1.
    pub fn constant_size(&mut self, size: &'t Expression, what: &str) -> Checked<u32> {
        let constant = self.without_wrapping(|body| body.known(size, Type::I32, what))?;
        let value = constant.as_integer().unwrap_or_default();
        u32::try_from(value).ok().filter(|&value| value > 0).ok_or_else(|| {
            self.fail(
                Code::Size,
                format!("{what} must be at least 1"),
                size.span,
                format!("this is {value}"),
            )
        })
    }

    pub fn constant_extents(&mut self, ty: &'t TypeName) -> Checked<Vec<u32>> {
        all(ty.extents.iter().flatten().map(|extent| {
            self.refuse_extent_name(extent)?;
            self.constant_size(&extent.value, "an array's extent")
        }))
    }

    /// The expressions within nested brackets, in row-major order.
    pub fn table_elements(
        &mut self,
        table: &'t Expression,
        extents: &[u32],
    ) -> Checked<Vec<&'t Expression>> {
        let Some((&extent, inner)) = extents.split_first() else { return Ok(vec![table]) };
        let found = match &table.ungrouped().kind {
            ExpressionKind::Table(rows) if rows.len() == extent as usize => {
                return Ok(all(rows.iter().map(|row| self.table_elements(row, inner)))?.concat());
            }
            ExpressionKind::Table(rows) => format!("this has {}", rows.len()),
            _ => "this is not in `[` and `]`".to_owned(),
        };
        let wanted = counted(extent as usize, if inner.is_empty() { "element" } else { "row" });
        Err(self.fail(Code::Mismatch, format!("expected a list of {wanted}"), table.span, found))
    }

    /// `sampler(pixels, clamp, nearest)`
    pub fn sampler(&mut self, arguments: &[Expression], span: Span) -> Checked<ObjectData> {
        let words: Option<Vec<_>> =
            arguments.iter().map(|word| Some(&*word.as_name()?.text)).collect();
        let sampler = match words.and_then(|words| words.try_into().ok()) {
            Some(words) => Sampler::from_words(words),
            None => {
                Err("expected three words, as in `sampler(pixels, clamp_to_edge, linear)`".into())
            }
        };
        let sampler =
            sampler.map_err(|why| self.fail(Code::InvalidSampler, "invalid sampler", span, why))?;
        let (name, kind) = ("sampler".to_owned(), ObjectKind::Sampler(Some(sampler)));
        Ok(ObjectData { name, kind, element: Type::I32, extents: Vec::new(), span })
    }
}
