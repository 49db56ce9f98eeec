//! Turns the blocks of a function into jumps. Every other instruction is run as the checker wrote it.

use itertools::Itertools;

use super::program::{Line, Nest, Program, Slot, Step};
use crate::builtin::Effect;
use crate::diagnostic::Span;
use crate::ir::{Block, For, ForKind, Instruction, Op, Origin, Value};
use crate::types::{Formula, Symbol};

/// Appends the lines of the program's function.
pub fn flatten(program: &mut Program, span: Span) {
    let body = &program.frame.function.body;
    let (loops, returns) = Default::default();
    let mut flattener = Flattener { program, span, loops, returns, nest: 0, is_host: true };
    flattener.block(body, None);
    flattener.emit(Step::Finish);
}

struct Flattener<'p, 'm> {
    program: &'p mut Program<'m>,
    span: Span,
    loops: Vec<Exits>,
    /// For each body that a `return` may leave, where its value goes, and the jumps to its end.
    returns: Vec<(Option<Slot>, Vec<usize>)>,
    nest: usize,
    /// Whether this is among stages, rather than within one.
    is_host: bool,
}

/// The jumps of one loop that still need their targets.
#[derive(Default)]
struct Exits {
    breaks: Vec<usize>,
    continues: Vec<usize>,
}

impl<'m> Flattener<'_, 'm> {
    fn block(&mut self, block: &'m Block, result: Option<Slot>) {
        for instruction in &block.instructions {
            self.span = instruction.span;
            let is_host = self.is_host;
            if is_host {
                self.is_host = self.evaluate_launch_values(instruction);
            }
            self.instruction(instruction);
            self.is_host = is_host;
        }
        self.assign(result, block.result.map(|value| self.slot(value)));
    }

    /// Each stage is given its launch values as it starts, as a kernel is given its arguments. Gives
    /// whether the instruction is rather control around stages, which get their own.
    fn evaluate_launch_values(&mut self, instruction: &'m Instruction) -> bool {
        let is_control = match &instruction.op {
            Op::For(repeat) => repeat.kind == ForKind::Stages,
            op => matches!(op, Op::If { .. } | Op::Loop(_) | Op::Inlined(_)),
        };
        let used: Vec<_> = match is_control {
            true => instruction.uses().collect(),
            false => instruction.walk().flat_map(Instruction::uses).unique().collect(),
        };
        for value in used {
            if let Origin::Launch(formula) = &self.program.frame.function[value].origin {
                self.emit(Step::Evaluate { to: self.slot(value), formula });
            }
        }
        is_control
    }

    fn instruction(&mut self, instruction: &'m Instruction) {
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
                let nest = self.nest;
                let launch =
                    self.emit(Step::Launch { global, local: local.as_deref(), exit: 0, nest });
                self.body(body, None);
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
            Op::Inlined(body) => self.body(body, result),
            Op::Return(value) => {
                let (result, mut jumps) = self.returns.pop().expect("a return has a body to leave");
                self.assign(result, value.map(|value| self.slot(value)));
                jumps.push(self.emit(Step::Jump(0)));
                self.returns.push((result, jumps));
            }
            Op::Builtin(builtin, _) if builtin.effect() == Effect::Collective => {
                self.emit(Step::Meet(instruction));
            }
            _ => {
                self.emit(Step::Do(instruction));
            }
        }
    }

    /// A block that a `return` may leave.
    fn body(&mut self, body: &'m Block, result: Option<Slot>) {
        self.returns.push((result, Vec::new()));
        self.block(body, result);
        let (_, jumps) = self.returns.pop().unwrap_or_default();
        self.land(jumps);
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
        if let Origin::Launch(Formula::Symbol(Symbol::Name(name))) =
            &self.program.frame.function[*index].origin
        {
            self.emit(Step::Name { name, from: counter });
        }
        let breaks = self.iteration(|this| this.block(body, None));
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
    fn enter(&mut self, counter: [usize; 3]) -> usize {
        let (parent, nests) = (self.nest, &mut self.program.nests);
        nests.push(Nest { counter, parent, rank: nests[parent].children, children: 0 });
        nests[parent].children += 1;
        self.nest = nests.len() - 1;
        parent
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
        self.program.lines.push(Line { step, span: self.span });
        self.program.lines.len() - 1
    }

    fn emit_if(&mut self, condition: bool, step: Step<'m>) {
        if condition {
            self.emit(step);
        }
    }

    fn slot(&self, value: Value) -> Slot {
        self.program.frame.slot(value)
    }
}
