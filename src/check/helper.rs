//! `fn` items.

use super::body::{Body, Exit};
use super::extent::Axis;
use super::parameter::{Header, Role};
use super::program::Program;
use super::region::Region;
use super::types::Shape;
use super::{Checked, Reported, branch};
use crate::ir::{Block, Comparison, Function, FunctionId, Op, Operand, Value};
use crate::signature::Fault;
use crate::syntax::tree;
use crate::types::Type;

impl<'t> Program<'t> {
    pub fn helper(
        &mut self,
        id: FunctionId,
        source: &'t tree::Function,
        header: &Header,
    ) -> Function {
        let mut function = Function::new(&source.name.text);
        function.result = header.result.and_then(Result::ok);
        self.calls.begin(id);
        let mut body = Body::new(self, &mut function, Region::Helper(id));
        body.exit = Exit::Helper(header.result);
        body.helper_parameters(source, header);
        let result = match header.result {
            Some(ty) => body.result(&source.body, ty).ok().flatten(),
            None => {
                body.run_block(&source.body);
                None
            }
        };
        let mut block = Block { result, ..body.finish(source.body.span) };
        if let Some(ty) = function.result {
            branch::complete(&mut function, &mut block, ty);
        }
        function.body = block;
        self.calls.current = None;
        function
    }
}

impl<'t> Body<'_, 't> {
    /// Every extent comes from the caller. Those declared as more than a new name are then checked.
    fn helper_parameters(&mut self, source: &'t tree::Function, header: &Header) {
        let mut operands = Vec::new();
        for (parameter, role) in source.parameters.iter().zip(&header.parameters) {
            let operand = match *role {
                Ok(Role::Whole(shape, direction)) => {
                    let operand = self.add_parameter(&parameter.name, shape, direction);
                    if let Operand::Object(object) = operand {
                        let rank = match shape {
                            Shape::Tensor { rank, .. } => rank,
                            Shape::Image(kind, _) => kind.rank(),
                            Shape::Value(_) | Shape::Sampler => 0,
                        };
                        self.ir[object].extents =
                            (0..rank).map(|_| self.parameter_value(Type::I32, None)).collect();
                    }
                    Ok(operand)
                }
                _ => Err(Reported),
            };
            self.bind_parameter(parameter, operand.as_ref().map_err(|reported| *reported));
            self.ir.parameters.extend(operand.clone());
            operands.push(operand);
        }
        let given = |body: &mut Self, axis: Axis| match operands[axis.parameter] {
            Ok(Operand::Object(object)) => body.ir[object].extents[axis.axis],
            _ => body.parameter_value(Type::I32, None),
        };
        self.extents(
            source,
            |body, axis, name| {
                let extent = given(body, axis);
                body.ir[extent].name = Some(name.text.clone());
                extent
            },
            |body, axis| {
                let found = given(body, axis);
                body.check_extent(&source.parameters[axis.parameter].name.text, axis, found)
            },
        );
    }

    fn check_extent(&mut self, of: &str, axis: Axis<'t>, found: Value) -> Checked<Value> {
        let declared = &axis.extent.value;
        let wanted = self.typed(declared, Type::I32)?;
        let condition = self.at(declared.span).compare(Comparison::Eq, found, wanted);
        let fault = Fault::Extent { of: of.to_owned(), axis: axis.axis };
        self.ir.run(Op::Check { condition, fault, details: Some([found, wanted]) });
        Ok(found)
    }
}
