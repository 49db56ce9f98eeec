//! Flattens a module into one list of steps over one file of registers.
//!
//! Only control flow is translated. Every other instruction is run as the checker wrote it.

use std::ops::Range;

use itertools::Itertools;

use super::Subject;
use crate::builtin::Effect;
use crate::diagnostic::Span;
use crate::ir::{
    Accumulation, Block, For, ForKind, Function, Instruction, Object, ObjectKind, Op, Operand,
    Origin, Reducer, Value,
};
use crate::types::{FloatMode, Formula, Scalar, Symbol, Type};

/// The entry point starts at the first line.
pub struct Program<'m> {
    pub lines: Vec<Line<'m>>,
    /// The helpers in order, and then the entry point.
    pub frames: Vec<Frame<'m>>,
    /// The loops and launches of the entry point. The first stands for its whole body.
    pub nests: Vec<Nest>,
    /// The registers at the start, holding the constants.
    pub registers: Vec<u64>,
}

pub struct Line<'m> {
    pub step: Step<'m>,
    pub frame: usize,
    pub span: Span,
}

/// Where the values and objects of one function live.
pub struct Frame<'m> {
    pub function: &'m Function,
    values: Vec<Slot>,
    pub objects: Vec<Home>,
    pub first_line: usize,
    /// The register that holds the line to return to.
    pub link: usize,
    pub result: Option<Slot>,
}

/// The registers of a value, one for each lane.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub at: usize,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug)]
pub struct Home {
    /// The register that says which array or sampler the object is, since a call can change that.
    pub handle: usize,
    /// The first register of a private object's scalars.
    pub scalars: Option<usize>,
    /// The first register of an accumulator's `f64` twin.
    pub wide: Option<usize>,
}

pub enum Step<'m> {
    /// Runs an instruction that holds no block and does not jump.
    Do(&'m Instruction),
    Move {
        to: usize,
        from: Slot,
    },
    /// Works out a launch value.
    Evaluate {
        to: Slot,
        formula: &'m Formula,
    },
    /// Gives the variable of a stage loop its value, for formulas.
    Name {
        name: &'m str,
        from: usize,
    },
    Jump(usize),
    JumpUnless {
        condition: usize,
        target: usize,
    },
    /// Starts an iteration, or leaves the loop for `exit`.
    Test {
        index: usize,
        end: usize,
        exit: usize,
        nest: Option<usize>,
    },
    /// Adds to the index, and goes back to the loop's test.
    Next {
        index: usize,
        by: i32,
        test: usize,
    },
    /// The iterations from here to the matching `Join` are independent.
    Fork,
    NextBranch,
    Join,
    Call {
        helper: usize,
        operands: &'m [Operand],
    },
    Return,
    /// The work-items start at the next line, and the host goes on at `exit`.
    Launch {
        global: &'m [Value],
        local: Option<&'m [u32]>,
        exit: usize,
        nest: usize,
    },
    /// Waits for the rest of the group.
    Meet(&'m Instruction),
    Finish,
}

/// A loop or launch, as far as estimating progress goes.
pub struct Nest {
    /// The registers of its index, start and end.
    pub counter: [usize; 3],
    pub parent: usize,
    /// Its position among its parent's children.
    pub rank: usize,
    pub children: usize,
}

impl<'m> Program<'m> {
    pub fn new(Subject { module, entry, float, .. }: Subject<'m>) -> Self {
        let whole = Nest { counter: [0; 3], parent: 0, rank: 0, children: 0 };
        let mut program = Self {
            lines: Vec::new(),
            frames: Vec::new(),
            nests: vec![whole],
            registers: Vec::new(),
        };
        for function in module.helpers.iter().chain([&entry.function]) {
            let frame = program.frame(function, float);
            program.frames.push(frame);
        }
        for frame in (0..program.frames.len()).rev() {
            let nest = (frame == module.helpers.len()).then_some(0);
            Flattener { program: &mut program, frame, span: entry.span, loops: Vec::new(), nest }
                .function();
        }
        program
    }

    pub fn entry(&self) -> &Frame<'m> {
        &self.frames[self.frames.len() - 1]
    }

    fn reserve(&mut self, count: usize) -> usize {
        self.registers.resize(self.registers.len() + count, 0);
        self.registers.len() - count
    }

    fn slot(&mut self, ty: Type) -> Slot {
        Slot { at: self.reserve(ty.lanes.into()), ty }
    }

    fn frame(&mut self, function: &'m Function, float: FloatMode) -> Frame<'m> {
        let values = function.values().map(|value| self.slot(function.ty(value))).collect_vec();
        for (value, slot) in function.values().zip(&values) {
            if let Some(constant) = function.as_constant(value) {
                self.registers[slot.range()].copy_from_slice(constant.lanes());
            }
        }
        let mut objects = Vec::new();
        for object in function.objects() {
            let is_private = function[object].kind == ObjectKind::Private;
            let scalars = is_private.then(|| self.reserve(scalar_count(function, object)));
            objects.push(Home { handle: self.reserve(1), scalars, wide: None });
        }
        for instruction in function.body.walk().filter(|_| float != FloatMode::Strict) {
            if let Op::Accumulate(Accumulation { reducer: Reducer::Sum, accumulator, .. }) =
                instruction.op
                && let Type { scalar: Scalar::F32, lanes } = function[accumulator].element
            {
                objects[accumulator.index()].wide = Some(self.reserve(lanes.into()));
            }
        }
        let result = function.result.map(|ty| self.slot(ty));
        Frame { function, values, objects, first_line: 0, link: self.reserve(1), result }
    }
}

/// The extents of a private, local or constant array.
pub fn constant_extents(function: &Function, object: Object) -> Vec<usize> {
    let extent = |&value| function.as_integer(value).expect("its extents are constants") as usize;
    function[object].extents.iter().map(extent).collect()
}

fn scalar_count(function: &Function, object: Object) -> usize {
    let elements: usize = constant_extents(function, object).iter().product();
    elements * usize::from(function[object].element.lanes)
}

impl Frame<'_> {
    pub fn slot(&self, value: Value) -> Slot {
        self.values[value.index()]
    }

    pub fn home(&self, object: Object) -> Home {
        self.objects[object.index()]
    }
}

impl Slot {
    pub fn lanes(self) -> usize {
        self.ty.lanes.into()
    }

    pub fn range(self) -> Range<usize> {
        self.at..self.at + self.lanes()
    }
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
