//! Makes each stage a function of its own, by bringing it the values of earlier ones.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::split::Group;
use super::{Lineage, Part, Stage, scratch_of};
use crate::ir::{
    Access, Block, Builder, Function, Instruction, Object, ObjectData, ObjectKind, Op, Origin,
    Renaming, Value,
};
use crate::transform::simplify;

pub(super) fn into_functions(function: &mut Function, parts: Vec<Part<Group>>) -> Vec<Part> {
    let mut carrier =
        Carrier { function, recipes: HashMap::default(), spills: BTreeMap::new(), stages: 0 };
    let parts = Part::map(parts, |group| Some(carrier.with_prelude(group)));
    let spills = carrier.spills.values().map(|&spill| scratch_of(carrier.function, spill));
    let mut finished: Vec<_> = spills.map(Part::Allocate).collect();
    finished.extend(Part::map(parts, |group| carrier.extract(group)));
    finished
}

struct Carrier<'f> {
    function: &'f mut Function,
    /// How to compute each value that depends only on the arguments, and its turn in the program.
    recipes: HashMap<Value, (usize, Instruction)>,
    /// Where each other value that leaves its stage is kept.
    spills: BTreeMap<Value, Object>,
    /// How many have been extracted.
    stages: usize,
}

impl Carrier<'_> {
    fn with_prelude(&mut self, mut group: Group) -> Group {
        let prelude = self.prelude(&group);
        group.block.instructions.iter().for_each(|instruction| self.remember(instruction));
        group.block.instructions.splice(..0, prelude.instructions);
        group
    }

    fn remember(&mut self, instruction: &Instruction) {
        let reads_input = matches!(&instruction.op, Op::Load(access) if !self.function[access.object].is_writable());
        let is_at_hand = |value: Value| {
            self.function[value].origin != Origin::Computed || self.recipes.contains_key(&value)
        };
        if let Some(result) = instruction.result
            && (instruction.op.is_pure() || reads_input)
            && instruction.uses().all(is_at_hand)
        {
            self.recipes.insert(result, (self.recipes.len(), instruction.clone()));
        }
    }

    fn prelude(&mut self, group: &Group) -> Block {
        let mut pending = group.block.free_values();
        let (mut recomputed, mut loaded) = (BTreeMap::new(), BTreeSet::new());
        while let Some(value) = pending.pop() {
            if let Some((turn, recipe)) = self.recipes.get(&value) {
                if recomputed.insert(*turn, recipe.clone()).is_none() {
                    pending.extend(recipe.uses());
                }
            } else if self.function[value].origin == Origin::Computed {
                loaded.insert(value);
            }
        }
        let loads = loaded.into_iter().map(|value| Instruction {
            result: Some(value),
            op: Op::Load(Access::variable(self.spill(value, group))),
            span: group.span,
        });
        loads.chain(recomputed.into_values()).collect::<Vec<_>>().into()
    }

    fn spill(&mut self, value: Value, user: &Group) -> Object {
        let number = self.spills.len();
        *self.spills.entry(value).or_insert_with(|| {
            let data = &self.function[value];
            self.function.add_object(ObjectData {
                name: format!("{}#kept{number}", data.name.as_deref().unwrap_or("value")),
                kind: ObjectKind::Scratch,
                element: data.ty,
                extents: Vec::new(),
                span: user.span,
            })
        })
    }

    /// The stage as a function, unless it turns out to do nothing.
    fn extract(&mut self, Group { kind, block, span }: Group) -> Option<Stage> {
        let mut builder = Builder::new(self.function, span);
        for instruction in block.instructions {
            let spill =
                instruction.result.and_then(|value| Some((value, *self.spills.get(&value)?)));
            let spill = spill.filter(|(_, spill)| !instruction.op.objects().contains(&spill));
            builder.push(instruction);
            if let Some((value, spill)) = spill {
                builder.assign(spill, value);
            }
        }
        let block = builder.finish();
        let mut function = Function::new(&self.function.name);
        function.body = Renaming::default().import(self.function, &block, &mut function);
        simplify(&mut function);
        if function.body.instructions.is_empty() {
            return None;
        }
        self.stages += 1;
        let lineage = Lineage::of_source(self.stages);
        Some(Stage { kind, function, span, temporaries: Vec::new(), lineage })
    }
}
