//! The loop that runs a program's steps, for the host or for one work-item.

use std::collections::BTreeMap;

use super::Observer;
use super::array::{Array, Scalars};
use super::launch::Position;
use super::program::{Frame, Line, Program, Slot, Step};
use super::race::Clock;
use super::record::Unpacked;
use crate::diagnostic::{Location, Sources};
use crate::error::{Result, bail, error};
use crate::ir::{Object, ObjectKind, Operand};
use crate::plan::{self, Binding, Bound};
use crate::tensor::Tensor;
use crate::types::{Constant, Formula, Sampler, Symbol, Width};

/// All that work-items share.
pub struct Machine<'a> {
    pub program: &'a Program<'a>,
    /// What the handles of objects index.
    pub arrays: Vec<Array<'a>>,
    pub samplers: Vec<Sampler>,
    pub clock: Clock,
    pub observer: &'a mut dyn Observer,
    pub sources: &'a Sources,
    /// The symbols of formulas.
    names: BTreeMap<&'a str, i64>,
    /// The steps taken, and how many had been at the last report of progress.
    pub steps: u64,
    reported: u64,
    /// The steps after which it gives up.
    pub patience: u64,
}

/// One thread of control: a work-item, or the host, which also runs each `forall`.
#[derive(Clone)]
pub struct Item {
    pub registers: Vec<u64>,
    pub next: usize,
    /// `None` outside a launch.
    pub position: Option<Position>,
}

/// The line of the group function at which an item waits, or `None` once it has finished.
pub type Pause = Option<usize>;

const STEPS_BETWEEN_REPORTS: u64 = 1 << 20;

impl<'a> Machine<'a> {
    /// The machine, and the host at the start of the program.
    pub fn new(
        program: &'a Program<'a>,
        sources: &'a Sources,
        observer: &'a mut dyn Observer,
    ) -> Result<(Self, Item)> {
        let (arrays, samplers, clock, names) = Default::default();
        let mut machine = Self {
            program,
            arrays,
            samplers,
            clock,
            observer,
            sources,
            names,
            steps: 0,
            reported: 0,
            patience: u64::MAX,
        };
        let mut host = Item { registers: program.registers.clone(), next: 0, position: None };
        let frame = &program.frame;
        for object in frame.function.objects() {
            host.registers[frame.home(object).handle] = machine.create(frame, object)?;
        }
        Ok((machine, host))
    }

    /// Gives the parameters their arguments. A struct's are its `fields`, each a tensor apart.
    pub fn bind(
        &mut self,
        host: &mut Item,
        binding: &'a Binding,
        memory: &'a mut [Option<Tensor>],
        fields: &'a mut [Unpacked],
    ) {
        self.names = binding.names.iter().map(|(name, &value)| (name.as_str(), value)).collect();
        let frame = &self.program.frame;
        let arguments = frame.function.parameters.iter().zip(&binding.arguments).zip(memory);
        for ((parameter, bound), tensor) in arguments {
            match (parameter, bound, tensor) {
                (Operand::Value(value), Bound::Value(given), _) => {
                    host.set(frame.slot(*value), given);
                }
                (Operand::Object(object), Bound::Sampler(sampler), _) => {
                    host.registers[frame.home(*object).handle] = add(&mut self.samplers, *sampler);
                }
                (Operand::Object(object), bound, Some(tensor)) => {
                    let array = Array::argument(&frame.function[*object], bound, tensor);
                    host.registers[frame.home(*object).handle] = add(&mut self.arrays, array);
                }
                _ => unreachable!("a binding has an argument of the right kind for each parameter"),
            }
        }
        for field in fields {
            let handle = frame.home(field.object).handle;
            host.registers[handle] = add(&mut self.arrays, field.array(frame.function));
        }
    }

    /// The handle of an object that is no parameter.
    fn create(&mut self, frame: &'a Frame, object: Object) -> Result<u64> {
        let data = &frame.function[object];
        let extents = || frame.function.shape(object);
        let array = match (&data.kind, frame.home(object).scalars) {
            (_, Some(first)) => Array::packed(data, extents(), Scalars::Registers(first)),
            (ObjectKind::Table(bits), _) => Array::packed(data, extents(), Scalars::Table(bits)),
            (ObjectKind::Local, _) if !frame.function.is_local_of_launch_size(object) => {
                Array::zeroed(data, extents())?
            }
            // Its declaration gives it its size.
            (ObjectKind::Scratch | ObjectKind::Local, _) => Array::zeroed(data, Vec::new())?,
            (ObjectKind::Sampler(Some(sampler)), _) => {
                return Ok(add(&mut self.samplers, *sampler));
            }
            _ => return Ok(0),
        };
        Ok(add(&mut self.arrays, array))
    }

    /// Runs an item until it finishes or must wait for its group.
    pub fn resume(&mut self, item: &mut Item) -> Result<Pause> {
        self.run_steps(item).map_err(|error| match error.position() {
            Some(_) => error,
            None => error.at(&self.locate(item.line())),
        })
    }

    fn run_steps(&mut self, item: &mut Item) -> Result<Pause> {
        let (program, frame) = (self.program, &self.program.frame);
        loop {
            let Line { step, .. } = &program.lines[item.next];
            item.next += 1;
            self.steps += 1;
            match *step {
                Step::Do(instruction) => self.perform(item, frame, instruction)?,
                Step::Move { to, from } => item.copy(to, from.at, from.lanes()),
                Step::Evaluate { to, formula } => {
                    item.set_integer(to.at, self.evaluate(formula)?);
                }
                Step::Name { name, from } => {
                    self.names.insert(name, item.integer(from).into());
                }
                Step::Jump(_) | Step::Next { .. } if self.steps > self.patience => {
                    bail!(Unsupported, "this takes more than {} steps", self.patience)
                }
                Step::Jump(target) => item.next = target,
                Step::JumpUnless { condition, target } => {
                    if item.registers[condition] == 0 {
                        item.next = target;
                    }
                }
                Step::Test { index, end, exit, nest } => {
                    if item.integer(index) >= item.integer(end) {
                        item.next = exit;
                    } else {
                        self.report_progress(item, nest);
                    }
                }
                Step::Next { index, by, test } => {
                    item.set_integer(index, item.integer(index).saturating_add(by));
                    item.next = test;
                }
                Step::Fork => self.clock.fork(),
                Step::NextBranch => self.clock.next_branch(),
                Step::Join => self.clock.join(),
                Step::Launch { global, local, exit, nest } => {
                    let global: Vec<_> =
                        global.iter().map(|&size| item.integer(frame.slot(size).at)).collect();
                    self.launch(item, &global, local, nest)?;
                    item.next = exit;
                }
                Step::Meet(_) => return Ok(Some(item.line())),
                Step::Finish => return Ok(None),
            }
        }
    }

    /// Starts the life of a scratch tensor, or gives a local array the size that the launch does.
    pub fn allocate(&mut self, item: &Item, frame: &'a Frame, object: Object) -> Result<()> {
        let data = &frame.function[object];
        let extents = data.extents.iter().map(|&extent| {
            let formula = frame.function.as_formula(extent).expect("it is known at launch");
            plan::evaluate_extent(&data.name, &formula, &|symbol| self.value_of(symbol))
        });
        let extents: Vec<_> = extents.collect::<Result<_>>()?;
        let array = &mut self.arrays[item.handle(frame, object)];
        // Every work-item declares the one local array.
        if data.kind == ObjectKind::Scratch || array.elements.extents != extents {
            *array = Array::zeroed(data, extents)?;
        }
        Ok(())
    }

    fn evaluate(&self, formula: &Formula) -> Result<i32> {
        let value_of = |symbol: &Symbol| self.value_of(symbol);
        formula.evaluate(Width::I32, &value_of).map(|value| value as i32).map_err(|cause| {
            error!(Argument, "in a stage's size, {cause}{}", plan::explain(formula, &value_of))
        })
    }

    fn value_of(&self, symbol: &Symbol) -> Option<i64> {
        if let Symbol::Name(name) = symbol { self.names.get(name.as_str()).copied() } else { None }
    }

    /// Takes sibling loops to be equally long, and so too the iterations of each.
    pub fn report_progress(&mut self, item: &Item, mut nest: usize) {
        if self.steps - self.reported < STEPS_BETWEEN_REPORTS {
            return;
        }
        let (nests, mut done) = (&self.program.nests, 0.0);
        while nest != 0 {
            let this = &nests[nest];
            let [index, start, end] = this.counter.map(|at| f64::from(item.integer(at)));
            let of_this = (index - start + done) / (end - start);
            done = (this.rank as f64 + of_this) / nests[this.parent].children as f64;
            nest = this.parent;
        }
        self.reported = self.steps;
        self.observer.progress(done);
    }

    pub fn locate(&self, line: usize) -> Location {
        self.sources.locate(self.program.lines[line].span)
    }
}

fn add<T>(list: &mut Vec<T>, member: T) -> u64 {
    list.push(member);
    list.len() as u64 - 1
}

impl Item {
    /// The line being run.
    pub fn line(&self) -> usize {
        self.next - 1
    }

    pub fn integer(&self, register: usize) -> i32 {
        self.registers[register] as i32
    }

    pub fn set_integer(&mut self, register: usize, value: i32) {
        self.registers[register] = value.cast_unsigned().into();
    }

    pub fn get(&self, slot: Slot) -> Constant {
        Constant::from_fn(slot.ty, |lane| self.registers[slot.at + lane])
    }

    pub fn set(&mut self, slot: Slot, value: &Constant) {
        self.registers[slot.range()].copy_from_slice(value.lanes());
    }

    pub fn copy(&mut self, to: usize, from: usize, count: usize) {
        match count {
            1 => self.registers[to] = self.registers[from],
            _ => self.registers.copy_within(from..from + count, to),
        }
    }

    /// Which array or sampler an object is.
    pub fn handle(&self, frame: &Frame, object: Object) -> usize {
        self.registers[frame.home(object).handle] as usize
    }
}
