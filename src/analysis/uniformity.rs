//! Which code all the work-items of a group run together.
//!
//! Values, private objects and stretches of code are nodes of one graph, with an edge wherever a
//! difference between work-items in one can cause a difference in another. Whatever an id, an
//! atomic or a read of shared memory reaches may differ. That is the fixed point, in linear time.

use std::collections::VecDeque;
use std::iter;

use foldhash::{HashMap, HashSet};

use crate::diagnostic::Span;
use crate::ir::{Access, Block, Function, Instruction, Object, ObjectKind, Op, Operand, Value};

pub struct Uniformity {
    /// The stretch of code that each built-in call is in, or that is the body of a loop.
    stretches: HashMap<*const Instruction, Node>,
    /// For each node that may differ, the one that passed the difference on to it, if any.
    differing: HashMap<Node, Option<Node>>,
    causes: HashMap<Node, (Cause, Span)>,
}

/// Something that sets the work-items of a group apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A built-in gives each its own value.
    Call,
    /// Others may be writing the memory that is read.
    Read,
    Branch,
    Bound,
    Break,
    Continue,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Value(Value),
    Object(Object),
    /// Whether control gets to some stretch of code.
    Reach(usize),
}

impl Uniformity {
    /// Analyses the code of one work-item. What it takes from outside is the same for all.
    pub fn of(function: &Function, body: &Block) -> Self {
        let written: HashSet<_> = body.walk().flat_map(|it| it.op.written(function)).collect();
        Self::following(function, body, &|op| match op {
            Op::Load(Access { object, .. }) if function[*object].kind != ObjectKind::Private => {
                written.contains(object).then_some(Cause::Read)
            }
            Op::Builtin(builtin, arguments) => {
                (!builtin.is_uniform(&vec![true; arguments.len()])).then_some(Cause::Call)
            }
            _ => None,
        })
    }

    /// As [`Self::of`], between two runs of one work-item in which only some operations `differ`.
    pub fn across_runs(function: &Function, body: &Block, differ: impl Fn(&Op) -> bool) -> Self {
        Self::following(function, body, &|op| differ(op).then_some(Cause::Read))
    }

    /// `origin` says which operations give different results for the same operands.
    fn following(function: &Function, body: &Block, origin: &dyn Fn(&Op) -> Option<Cause>) -> Self {
        let mut graph = Graph {
            function,
            origin,
            edges: HashMap::default(),
            sources: VecDeque::new(),
            reaches: 1,
            stretches: HashMap::default(),
            causes: HashMap::default(),
        };
        graph.block(body, Node::Reach(0), Node::Reach(0));
        let Graph { edges, sources: mut pending, stretches, causes, .. } = graph;
        let mut differing: HashMap<_, _> = pending.iter().map(|&node| (node, None)).collect();
        while let Some(node) = pending.pop_front() {
            for &next in edges.get(&node).into_iter().flatten() {
                differing.entry(next).or_insert_with(|| {
                    pending.push_back(next);
                    Some(node)
                });
            }
        }
        Self { stretches, differing, causes }
    }

    /// Whether all work-items make a built-in call together, or each iteration of a loop.
    pub fn is_in_step(&self, instruction: &Instruction) -> bool {
        self.causes(instruction).is_empty()
    }

    pub fn is_the_same(&self, value: Value) -> bool {
        !self.differing.contains_key(&Node::Value(value))
    }

    /// Whether a private object always has the same contents in all work-items.
    pub fn holds_the_same(&self, object: Object) -> bool {
        !self.differing.contains_key(&Node::Object(object))
    }

    /// Why they might not be in step: the nearest cause first, and last where the difference begins.
    pub fn causes(&self, instruction: &Instruction) -> Vec<(Cause, Span)> {
        let stretch = self.stretches[&(instruction as *const _)];
        let start = self.differing.contains_key(&stretch).then_some(stretch);
        let chain = iter::successors(start, |node| self.differing[node]);
        chain.filter_map(|node| self.causes.get(&node).copied()).collect()
    }
}

struct Graph<'f> {
    function: &'f Function,
    origin: &'f dyn Fn(&Op) -> Option<Cause>,
    edges: HashMap<Node, Vec<Node>>,
    sources: VecDeque<Node>,
    reaches: usize,
    stretches: HashMap<*const Instruction, Node>,
    causes: HashMap<Node, (Cause, Span)>,
}

impl Graph<'_> {
    /// `round` is the body of the innermost loop. Gives the nodes of the `continue`s in the block.
    fn block(&mut self, block: &Block, mut reach: Node, round: Node) -> Vec<Node> {
        let mut continues = Vec::new();
        for instruction in &block.instructions {
            let own = self.instruction(instruction, reach, round);
            if !own.is_empty() {
                reach = self.reach(own.iter().copied().chain([reach]), None);
                continues.extend(own);
            }
        }
        continues
    }

    fn instruction(&mut self, instruction: &Instruction, reach: Node, round: Node) -> Vec<Node> {
        let (op, span) = (&instruction.op, instruction.span);
        let operands: Vec<_> = op.values().into_iter().map(|&value| Node::Value(value)).collect();
        let mut inputs: Vec<_> = instruction.uses().map(Node::Value).collect();
        let mut continues = Vec::new();
        match op {
            Op::If { then, otherwise, .. } => {
                let branch = self.reach(operands, Some((Cause::Branch, span)));
                let arm = self.reach([branch, reach], None);
                continues = [then, otherwise].map(|block| self.block(block, arm, round)).concat();
            }
            Op::For(_) | Op::Loop(_) => {
                let bound = self.reach(operands, Some((Cause::Bound, span)));
                let body = self.reach([bound, reach], None);
                self.stretches.insert(instruction, body);
                self.block(op.blocks()[0], body, body);
            }
            Op::Break => {
                let jump = self.reach([reach], Some((Cause::Break, span)));
                self.link([jump], round);
            }
            Op::Continue => continues.push(self.reach([reach], Some((Cause::Continue, span)))),
            Op::Load(access) if self.function[access.object].kind == ObjectKind::Private => {
                inputs.push(Node::Object(access.object));
            }
            Op::Builtin(builtin, arguments) => {
                self.stretches.insert(instruction, reach);
                let matters = |position: usize| {
                    let same: Vec<_> = (0..arguments.len()).map(|it| it != position).collect();
                    !builtin.is_uniform(&same)
                };
                let values = arguments.iter().enumerate().filter_map(|pair| match pair {
                    (position, Operand::Value(value)) if matters(position) => Some(*value),
                    _ => None,
                });
                inputs = values.map(Node::Value).collect();
            }
            _ => {}
        }
        if let Some(cause) = (self.origin)(op) {
            self.source(instruction, cause);
        }
        for object in op.written(self.function) {
            self.link(inputs.iter().copied().chain([reach]), Node::Object(object));
        }
        if let Some(value) = instruction.defines() {
            self.link(inputs, Node::Value(value));
        }
        continues
    }

    fn source(&mut self, instruction: &Instruction, cause: Cause) {
        if let Some(value) = instruction.result {
            self.sources.push_back(Node::Value(value));
            self.causes.insert(Node::Value(value), (cause, instruction.span));
        }
    }

    fn reach(
        &mut self,
        from: impl IntoIterator<Item = Node>,
        cause: Option<(Cause, Span)>,
    ) -> Node {
        let node = Node::Reach(self.reaches);
        self.reaches += 1;
        self.link(from, node);
        self.causes.extend(cause.map(|cause| (node, cause)));
        node
    }

    fn link(&mut self, from: impl IntoIterator<Item = Node>, to: Node) {
        from.into_iter().for_each(|node| self.edges.entry(node).or_default().push(to));
    }
}
