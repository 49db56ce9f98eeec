//! Replaces each call by the helper's body, and the jumps that end a body early by branches.

mod exits;

use std::mem;

use foldhash::HashMap;

use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{
    Block, Entry, Function, FunctionId, Instruction, Module, Object, ObjectKind, Op, Operand,
    Origin, Renaming, Value,
};
use exits::{Exit, remove_exits};

/// The most instructions that an entry point may grow to.
const MAX_INSTRUCTIONS: usize = 1_000_000;

/// How deeply its blocks may come to nest.
const MAX_DEPTH: usize = 500;

/// The entry point as one function, without calls, returns, or a `continue` of a `forall`.
pub fn inline(module: &Module, entry: &Entry) -> Result<Function, Diagnostic> {
    let mut function = entry.function.clone();
    let body = mem::take(&mut function.body);
    let (helpers, constants) = Default::default();
    let mut inliner = Inliner { module, entry, function, helpers, constants, size: 0 };
    let body = inliner.block(body, 0)?;
    let mut function = inliner.function;
    function.body = body;
    function.rewrite(|builder, mut instruction| {
        match &mut instruction.op {
            Op::Launch { body, .. } => remove_exits(builder, body, Exit::Return, None),
            Op::For(repeat) if repeat.kind.is_parallel() => {
                remove_exits(builder, &mut repeat.body, Exit::Continue, None);
            }
            _ => {}
        }
        builder.push(instruction);
    });
    Ok(function)
}

struct Inliner<'m> {
    module: &'m Module,
    entry: &'m Entry,
    function: Function,
    /// The helpers called so far, without their returns.
    helpers: HashMap<FunctionId, Function>,
    /// The tables and samplers brought in so far, so that calls share them.
    constants: HashMap<(String, Span), Object>,
    size: usize,
}

impl Inliner<'_> {
    /// Calls wait on a stack of their own, so a long chain of helpers needs no recursion.
    fn block(&mut self, block: Block, depth: usize) -> Result<Block, Diagnostic> {
        let mut instructions = Vec::new();
        let mut pending = vec![block.instructions.into_iter()];
        while let Some(rest) = pending.last_mut() {
            let Some(mut instruction) = rest.next() else {
                pending.pop();
                continue;
            };
            self.size += 1;
            if self.size > MAX_INSTRUCTIONS {
                return Err(self.too_large(format!("{MAX_INSTRUCTIONS} operations")));
            }
            if depth > MAX_DEPTH {
                return Err(self.too_large(format!("{MAX_DEPTH} levels of nesting")));
            }
            if let Op::Call(id, arguments) = &instruction.op {
                let body = self.body_of_call(*id, arguments, instruction.result, instruction.span);
                pending.push(body.into_iter());
                continue;
            }
            for inner in instruction.op.blocks_mut() {
                *inner = self.block(mem::take(inner), depth + 1)?;
            }
            instructions.push(instruction);
        }
        Ok(Block { instructions, result: block.result })
    }

    fn body_of_call(
        &mut self,
        id: FunctionId,
        arguments: &[Operand],
        result: Option<Value>,
        span: Span,
    ) -> Vec<Instruction> {
        let helper = self.helpers.entry(id).or_insert_with(|| {
            let mut helper = self.module.helpers[id.0].clone();
            let (mut body, result) = (mem::take(&mut helper.body), helper.result);
            remove_exits(&mut helper, &mut body, Exit::Return, result);
            helper.body = body;
            helper
        });
        let mut renaming = bind(helper, arguments, &self.function);
        for object in helper.objects() {
            let data = &helper[object];
            if matches!(data.kind, ObjectKind::Table(_) | ObjectKind::Sampler(Some(_))) {
                let shared = self.constants.entry((data.name.clone(), data.span));
                let import = || renaming.import_object(helper, object, &mut self.function);
                let shared = *shared.or_insert_with(import);
                renaming.objects.insert(object, shared);
            }
        }
        let mut body = renaming.import(helper, &helper.body, &mut self.function);
        if let (Some(_), Some(value)) = (result, body.result) {
            body.instructions.push(Instruction { result, op: Op::Copy(value), span });
        }
        body.instructions
    }

    fn too_large(&self, limit: String) -> Diagnostic {
        let name = &self.entry.interface.name;
        Diagnostic::new(Code::Limit, format!("`{name}` is too large once its helpers are inlined"))
            .label(self.entry.span, format!("has more than {limit}"))
            .hint("each call is a copy of the helper; call it from a loop instead of many times")
    }
}

/// What the helper's parameters, and their extents, stand for in one call.
fn bind(helper: &Function, arguments: &[Operand], caller: &Function) -> Renaming {
    let mut renaming = Renaming::default();
    for pair in helper.parameters.iter().zip(arguments) {
        match pair {
            (Operand::Value(parameter), Operand::Value(argument)) => {
                renaming.values.insert(*parameter, *argument);
            }
            (Operand::Object(parameter), Operand::Object(argument)) => {
                renaming.objects.insert(*parameter, *argument);
                for (&own, &given) in
                    helper[*parameter].extents.iter().zip(&caller[*argument].extents)
                {
                    if helper[own].origin == Origin::Parameter {
                        renaming.values.entry(own).or_insert(given);
                    }
                }
            }
            _ => unreachable!("the checker matches arguments to parameters"),
        }
    }
    renaming
}
