//! A function as one list of steps over one file of registers.

use std::ops::Range;

use itertools::Itertools;

use super::flatten::flatten;
use crate::diagnostic::Span;
use crate::ir::{Combiner, Function, Instruction, Object, ObjectKind, Op, Value};
use crate::types::{FloatMode, Formula, Scalar, Type};

/// It starts at the first line.
pub struct Program<'m> {
    pub lines: Vec<Line<'m>>,
    pub frame: Frame<'m>,
    /// The loops and launches. The first stands for the whole body.
    pub nests: Vec<Nest>,
    /// The registers at the start, holding the constants.
    pub registers: Vec<u64>,
}

pub struct Line<'m> {
    pub step: Step<'m>,
    pub span: Span,
}

/// Where the values and objects live.
pub struct Frame<'m> {
    pub function: &'m Function,
    values: Vec<Slot>,
    pub objects: Vec<Home>,
}

/// The registers of a value, one for each lane.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub at: usize,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug)]
pub struct Home {
    /// The register that says which array or sampler the object is.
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
        nest: usize,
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
    pub fn new(function: &'m Function, float: FloatMode, span: Span) -> Self {
        let mut program = Self {
            lines: Vec::new(),
            frame: Frame { function, values: Vec::new(), objects: Vec::new() },
            nests: vec![Nest { counter: [0; 3], parent: 0, rank: 0, children: 0 }],
            registers: Vec::new(),
        };
        program.frame = program.frame(function, float);
        flatten(&mut program, span);
        program
    }

    pub fn reserve(&mut self, count: usize) -> usize {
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
            if let Op::Accumulate(step) = &instruction.op
                && step.combiner == Combiner::SUM
                && let [accumulator] = step.variables[..]
                && let Type { scalar: Scalar::F32, lanes } = function[accumulator].element
            {
                objects[accumulator.index()].wide = Some(self.reserve(lanes.into()));
            }
        }
        Frame { function, values, objects }
    }
}

fn scalar_count(function: &Function, object: Object) -> usize {
    let elements: usize = function.shape(object).iter().product();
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
