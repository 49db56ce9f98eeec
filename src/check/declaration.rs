//! `let`, `var`, `local` and `scratch`.

use itertools::Itertools;

use super::body::{Body, Meaning};
use super::region::Need;
use super::types::Shape;
use super::{Checked, DefinitionKind, Reported, all};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Access, Edge, Object, ObjectData, ObjectKind, Op, Value};
use crate::syntax::tree::{Declaration, Expression, Storage, TypeName};
use crate::types::Type;

/// The most bytes in one private array.
const PRIVATE_BYTES: usize = 1 << 20;

/// The most bytes in one local array. Devices have less, and say so before a launch.
const LOCAL_BYTES: usize = 1 << 30;

impl<'t> Body<'_, 't> {
    pub fn declare(&mut self, declaration: &'t Declaration, span: Span) {
        let Declaration { storage, name, ty, .. } = declaration;
        if *storage == Storage::Let {
            let value = self.initial_value(declaration, span);
            return self.bind_value(name, value, DefinitionKind::Let);
        }
        let is_array = ty.as_ref().is_some_and(|ty| ty.extents.is_some());
        let object = match (storage, ty) {
            (Storage::Var, _) if !is_array => self
                .initial_value(declaration, span)
                .map(|value| self.at(name.span).variable(&name.text, value)),
            (_, Some(ty)) => self.array(declaration, ty),
            (_, None) => {
                let label = format!("as in `{} {}: f32[16];`", storage.keyword(), name.text);
                Err(self.program.invalid(name.span, format!("`{}` needs a type", name.text), label))
            }
        };
        let ty = match ty {
            Some(ty) => self.program.text(ty.span).to_owned(),
            None => object.map_or("_".into(), |object| self.ir[object].element.to_string()),
        };
        let meaning = object.map(if is_array { Meaning::Object } else { Meaning::Variable });
        let declaration = format!("{} {}: {ty}", storage.keyword(), name.text);
        self.bind(name, meaning, DefinitionKind::Variable, declaration);
    }

    fn initial_value(&mut self, declaration: &'t Declaration, span: Span) -> Checked<Value> {
        let Declaration { storage, name, ty, value } = declaration;
        if let Some(ty @ TypeName { extents: Some(_), .. }) = ty {
            let label = "declare an array with `var`, or as a `const`";
            return Err(self.program.invalid(ty.span, "a `let` holds one scalar or vector", label));
        }
        match (ty.as_ref().map(|ty| self.program.value_type(ty)), value) {
            (Some(Ok(ty)), Some(value)) => {
                self.typed(value, ty).or_else(|_| Ok(self.ir.computed(ty, None)))
            }
            (None, Some(value)) => self.value(value, None),
            (Some(Ok(ty)), None) if *storage == Storage::Var => Ok(self.ir.zero(ty)),
            (Some(Err(reported)), _) => Err(reported),
            (_, None) => Err(self.report(
                Diagnostic::new(Code::NoValue, format!("`{}` needs a value", name.text))
                    .label(span, "expected `= …`")
                    .hint("`if` is an expression, and a `var` with a type starts as zero"),
            )),
        }
    }

    fn array(&mut self, declaration: &'t Declaration, ty: &'t TypeName) -> Checked<Object> {
        let Declaration { storage, name, value, .. } = declaration;
        let (Shape::Value(element) | Shape::Tensor { element, .. }) = self.program.shape(ty)?
        else {
            let message = "an image or a sampler cannot be declared in a body";
            return Err(self.program.invalid(ty.span, message, "make it a parameter"));
        };
        let zero = Some(self.ir.zero(element));
        let (kind, initial, limit) = match (storage, value) {
            (Storage::Let | Storage::Var, _) => (ObjectKind::Private, zero, PRIVATE_BYTES),
            (_, Some(value)) => return Err(self.refuse_value(*storage, value)),
            (Storage::Scratch, None) => return self.scratch(declaration, ty, element),
            (Storage::Local, None) => {
                // The declaration is sound in itself, so its uses are still worth checking.
                _ = self.need(Need::Groups, "`local` memory", name.span);
                (ObjectKind::Local, None, LOCAL_BYTES)
            }
        };
        let extents = self.constant_extents(ty)?;
        let bytes = extents
            .iter()
            .fold(element.padded_size(), |bytes, &n| bytes.saturating_mul(n as usize));
        if bytes > limit {
            return Err(self.report(
                Diagnostic::new(Code::Limit, format!("`{}` is too large", name.text))
                    .label(
                        ty.span,
                        format!("the limit for a `{}` is {limit} bytes", storage.keyword()),
                    )
                    .hint("use a `scratch` tensor"),
            ));
        }
        let elements = value.as_ref().map(|table| {
            let elements = self.table_elements(table, &extents)?;
            all(elements.into_iter().map(|each| self.typed(each, element)))
        });
        let object = self.at(name.span).array(&name.text, kind, element, &extents, initial);
        let positions = extents.iter().map(|&extent| 0..extent as i32).multi_cartesian_product();
        for (value, position) in elements.into_iter().flatten().flatten().zip(positions) {
            let indices: Vec<_> = position.into_iter().map(|index| self.ir.i32(index)).collect();
            self.ir.store(Access::new(object, indices, Edge::Inside), value);
        }
        Ok(object)
    }

    fn refuse_value(&mut self, storage: Storage, value: &Expression) -> Reported {
        let message = format!("`{}` memory cannot be given a value here", storage.keyword());
        self.fail(Code::Misplaced, message, value.span, "assign to its elements afterwards")
    }

    fn scratch(
        &mut self,
        declaration: &Declaration,
        ty: &'t TypeName,
        element: Type,
    ) -> Checked<Object> {
        let span = declaration.name.span;
        self.at_top_level("`scratch`", span)?;
        let extents = all(ty.extents.iter().flatten().map(|extent| {
            self.refuse_extent_name(extent)?;
            self.extent(&extent.value)
        }))?;
        let (name, kind) = (declaration.name.text.clone(), ObjectKind::Scratch);
        let object = self.ir.add_object(ObjectData { name, kind, element, extents, span });
        let initial = Some(self.ir.zero(element));
        self.at(span).run(Op::Declare { object, initial });
        Ok(object)
    }
}
