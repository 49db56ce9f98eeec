//! Turns the blocks of a function into jumps. Every other instruction is run as the checker wrote it.

use itertools::Itertools;

use super::program::{Line, Nest, Program, Slot, Step};
use crate::builtin::Effect;
use crate::diagnostic::Span;
use crate::ir::{Block, For, ForKind, Instruction, Op, Origin, Value};
use crate::types::{Formula, Symbol};

/// Appends the lines of the function that has this frame.
pub fn flatten(program: &mut Program, frame: usize, span: Span) {
    let is_entry = frame + 1 == program.frames.len();
    Flattener { program, frame, span, loops: Vec::new(), nest: is_entry.then_some(0) }.function();
}

struct Flattener<'p, 'm> {
    program: &'p mut Program<'m>,
    frame: usize,
    span: Span,
    loops: Vec<Exits>,
    /// `None` in a helper.
    nest: Option<usize>,
}

/// The jumps of one loop that still need their targets.
#[derive(Default)]
struct Exits {
    breaks: Vec<usize>,
    continues: Vec<usize>,
}

impl<'m> Flattener<'_, 'm> {
    fn function(&mut self) {
        let frame = &mut self.program.frames[self.frame];
        frame.first_line = self.program.lines.len();
        let (body, result) = (&frame.function.body, frame.result);
        if self.nest.is_some() {
            self.stages(body);
        } else {
            self.block(body, result);
        }
        self.leave();
    }

    /// Each stage is given its launch values as it starts, as a kernel is given its arguments.
    fn stages(&mut self, block: &'m Block) {
        let function = self.program.frames[self.frame].function;
        for instruction in &block.instructions {
            self.span = instruction.span;
            let used: Vec<_> = match &instruction.op {
                Op::For(For { kind: ForKind::Stages, start, end, .. }) => vec![*start, *end],
                _ => instruction.walk().flat_map(Instruction::uses).unique().collect(),
            };
            for value in used {
                if let Origin::Launch(formula) = &function[value].origin {
                    self.emit(Step::Evaluate { to: self.slot(value), formula });
                }
            }
            self.instruction(instruction);
        }
    }

    fn block(&mut self, block: &'m Block, result: Option<Slot>) {
        block.instructions.iter().for_each(|instruction| self.instruction(instruction));
        self.assign(result, block.result.map(|value| self.slot(value)));
    }

    fn instruction(&mut self, instruction: &'m Instruction) {
        self.span = instruction.span;
        let result = instruction.result.map(|value| self.slot(value));
        match &instruction.op {
            Op::If { condition, then, otherwise } => {
                let condition = self.slot(*condition).at;
                let branch = self.emit(Step::JumpUnless { condition, target: 0 });
                self.block(then, result);
                let skip = (*otherwise != Block::default()).then(|| self.emit(Step::Jump(0)));
                self.land([branch]);
                self.block(otherwise, result);
                self.land(skip);
            }
            Op::For(repeat) => self.repeat(repeat),
            Op::Loop(body) => {
                let top = self.program.lines.len();
                let breaks = self.iteration(|this| this.block(body, None));
                self.emit(Step::Jump(top));
                self.land(breaks);
            }
            Op::Launch { global, local, body } => {
                let counter = [(); 3].map(|()| self.program.reserve(1));
                let outer = self.enter(counter);
                let nest = self.nest.expect("only an entry point launches");
                let launch =
                    self.emit(Step::Launch { global, local: local.as_deref(), exit: 0, nest });
                self.block(body, None);
                self.emit(Step::Finish);
                self.land([launch]);
                self.nest = outer;
            }
            Op::Break | Op::Continue => {
                let jump = self.emit(Step::Jump(0));
                let Exits { breaks, continues } =
                    self.loops.last_mut().expect("jumps are in loops");
                if instruction.op == Op::Break { breaks } else { continues }.push(jump);
            }
            Op::Return(value) => {
                let result = self.program.frames[self.frame].result;
                self.assign(result, value.map(|value| self.slot(value)));
                self.leave();
            }
            Op::Call(helper, operands) => {
                self.emit(Step::Call { helper: helper.0, operands });
                self.assign(result, self.program.frames[helper.0].result);
            }
            Op::Builtin(builtin, _) if builtin.effect() == Effect::Collective => {
                self.emit(Step::Meet(instruction));
            }
            _ => {
                self.emit(Step::Do(instruction));
            }
        }
    }

    fn repeat(&mut self, For { kind, index, start, end, step, body }: &'m For) {
        // The variable of a stage loop is a launch value, whose register `Evaluate` owns.
        let counter = self.program.reserve(1);
        let counter = if *kind == ForKind::Stages { counter } else { self.slot(*index).at };
        let (start, end) = (self.slot(*start), self.slot(*end).at);
        let outer = self.enter([counter, start.at, end]);
        self.emit(Step::Move { to: counter, from: start });
        self.emit_if(kind.is_parallel(), Step::Fork);
        let test = self.emit(Step::Test { index: counter, end, exit: 0, nest: self.nest });
        self.emit_if(kind.is_parallel(), Step::NextBranch);
        let breaks = match &self.program.frames[self.frame].function[*index].origin {
            Origin::Launch(Formula::Symbol(Symbol::Name(name))) => {
                self.emit(Step::Name { name, from: counter });
                self.iteration(|this| this.stages(body))
            }
            _ => self.iteration(|this| this.block(body, None)),
        };
        self.emit(Step::Next { index: counter, by: *step, test });
        self.land(breaks.into_iter().chain([test]));
        self.emit_if(kind.is_parallel(), Step::Join);
        self.nest = outer;
    }

    /// Flattens the body of a loop, and gives the jumps that leave it.
    fn iteration(&mut self, body: impl FnOnce(&mut Self)) -> Vec<usize> {
        self.loops.push(Exits::default());
        body(self);
        let Exits { breaks, continues } = self.loops.pop().unwrap_or_default();
        self.land(continues);
        breaks
    }

    /// Starts a nest, and gives the one to go back to.
    fn enter(&mut self, counter: [usize; 3]) -> Option<usize> {
        let (parent, nests) = (self.nest?, &mut self.program.nests);
        nests.push(Nest { counter, parent, rank: nests[parent].children, children: 0 });
        nests[parent].children += 1;
        self.nest.replace(nests.len() - 1)
    }

    fn leave(&mut self) {
        self.emit(if self.nest.is_some() { Step::Finish } else { Step::Return });
    }

    fn assign(&mut self, to: Option<Slot>, from: Option<Slot>) {
        if let Some((to, from)) = to.zip(from) {
            self.emit(Step::Move { to: to.at, from });
        }
    }

    /// Makes the jumps on these lines go to the next line to be emitted.
    fn land(&mut self, jumps: impl IntoIterator<Item = usize>) {
        let here = self.program.lines.len();
        for jump in jumps {
            match &mut self.program.lines[jump].step {
                Step::Jump(target)
                | Step::JumpUnless { target, .. }
                | Step::Test { exit: target, .. }
                | Step::Launch { exit: target, .. } => *target = here,
                _ => unreachable!("only jumps have targets"),
            }
        }
    }

    fn emit(&mut self, step: Step<'m>) -> usize {
        self.program.lines.push(Line { step, frame: self.frame, span: self.span });
        self.program.lines.len() - 1
    }

    fn emit_if(&mut self, condition: bool, step: Step<'m>) {
        if condition {
            self.emit(step);
        }
    }

    fn slot(&self, value: Value) -> Slot {
        self.program.frames[self.frame].slot(value)
    }
}
