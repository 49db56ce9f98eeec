//! The extents of parameters and scratch tensors, and the names that they bind.

use std::collections::HashSet;

use super::body::Body;
use super::program::Namespace;
use super::{Checked, DefinitionKind};
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::Value;
use crate::syntax::tree::{Expression, Extent, Function, Name, Parameter};

/// One extent in a parameter list.
#[derive(Clone, Copy)]
pub struct Axis<'t> {
    /// The position of its parameter.
    pub parameter: usize,
    pub axis: usize,
    pub extent: &'t Extent,
}

impl<'t> Body<'_, 't> {
    /// The extent of a parameter or a scratch tensor.
    pub fn extent(&mut self, extent: &'t Expression) -> Checked<Value> {
        let value = self.launch_size(extent, "an extent")?;
        match self.ir.as_integer(value) {
            Some(negative @ ..0) => {
                let label = format!("this is {negative}");
                Err(self.fail(Code::Size, "an extent cannot be negative", extent.span, label))
            }
            _ => Ok(value),
        }
    }

    /// Gives a value to every extent of the parameters, which must be bound already.
    ///
    /// `fresh` gives that of a new name standing alone, and `derived` that of any other extent. The
    /// former all come first, then those that are given a name, so any may use a later one.
    pub fn extents(
        &mut self,
        function: &'t Function,
        mut fresh: impl FnMut(&mut Self, Axis<'t>, &'t Name) -> Value,
        mut derived: impl FnMut(&mut Self, Axis<'t>) -> Checked<Value>,
    ) {
        let mut axes = Vec::new();
        for (parameter, Parameter { ty, .. }) in function.parameters.iter().enumerate() {
            let extents = ty.iter().flat_map(|ty| ty.extents.iter().flatten());
            axes.extend(extents.enumerate().map(|(axis, extent)| Axis { parameter, axis, extent }));
        }
        let named: HashSet<_> =
            axes.iter().filter_map(|axis| Some(&axis.extent.name.as_ref()?.text)).collect();
        axes.retain(|&axis| {
            let Extent { name: None, value } = axis.extent else { return true };
            let Some(name) = value.as_name().filter(|name| !named.contains(&name.text)) else {
                return true;
            };
            if self.is_defined(name) {
                return self.refuse_imported(name).is_ok();
            }
            let value = fresh(self, axis, name);
            self.bind_value(name, Ok(value), DefinitionKind::Extent);
            false
        });
        axes.sort_by_key(|axis| axis.extent.name.is_none());
        for axis in axes {
            let value = derived(self, axis);
            let Some(name) = &axis.extent.name else { continue };
            match self.definition(name).map(|first| first.span) {
                Some(first) => _ = self.program.duplicate(name, first),
                None => self.bind_value(name, value, DefinitionKind::Extent),
            }
        }
    }

    /// A new `const` in a library must not silently fix the extents of those who import it.
    fn refuse_imported(&mut self, name: &Name) -> Checked<()> {
        let item = self.program.peek(Namespace::Value, name).filter(|_| self.local(name).is_none());
        let defined = item.map(|id| self.program.symbols.definitions[id].span);
        let Some(defined) = defined.filter(|defined| defined.file != name.span.file) else {
            return Ok(());
        };
        let text = &name.text;
        Err(self.report(
            Diagnostic::new(
                Code::ImportedExtent,
                format!("the extent `{text}` is an imported `const`"),
            )
            .label(name.span, "this could mean a new extent or the constant")
            .label(defined, "the constant is defined here")
            .hint(format!("rename the extent, or write `{text} + 0` to mean the constant")),
        ))
    }

    pub fn refuse_extent_name(&mut self, extent: &Extent) -> Checked<()> {
        let Some(name) = &extent.name else { return Ok(()) };
        let message = "only a parameter's extent can be given a name";
        Err(self.program.invalid(name.span, message, "use a `let` or a `const` instead"))
    }
}
