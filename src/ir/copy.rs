//! Copies of code, with fresh names for all that it defines.

use foldhash::HashMap;

use super::{Block, Function, Instruction, Object, Op, Origin, Value};

/// What each value and object of the original became in the copy. Seed it to substitute.
#[derive(Clone, Debug, Default)]
pub struct Renaming {
    pub values: HashMap<Value, Value>,
    pub objects: HashMap<Object, Object>,
}

impl Renaming {
    /// A renaming that replaces one value.
    pub fn replacing(old: Value, new: Value) -> Self {
        Self { values: HashMap::from_iter([(old, new)]), objects: HashMap::default() }
    }

    pub fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    pub fn object(&self, object: Object) -> Object {
        self.objects.get(&object).copied().unwrap_or(object)
    }

    /// Renames what an operation uses directly.
    pub fn apply(&self, op: &mut Op) {
        op.values_mut().into_iter().for_each(|value| *value = self.value(*value));
        op.objects_mut().into_iter().for_each(|object| *object = self.object(*object));
    }

    /// Another copy of a block of `function`. What it uses from outside stays, unless seeded.
    pub fn duplicate(&mut self, function: &mut Function, block: &Block) -> Block {
        for instruction in block.walk() {
            self.refresh(function, instruction);
        }
        self.renamed(block)
    }

    /// A copy in `to` of a block of `from`, bringing along every value and object not seeded.
    pub fn import(&mut self, from: &Function, block: &Block, to: &mut Function) -> Block {
        for instruction in block.walk() {
            for value in instruction.defines().into_iter().chain(instruction.uses()) {
                self.import_value(from, value, to);
            }
            for &object in instruction.op.objects() {
                self.import_object(from, object, to);
            }
        }
        if let Some(result) = block.result {
            self.import_value(from, result, to);
        }
        self.renamed(block)
    }

    pub fn import_value(&mut self, from: &Function, value: Value, to: &mut Function) -> Value {
        *self.values.entry(value).or_insert_with(|| to.add_value(from[value].clone()))
    }

    pub fn import_object(&mut self, from: &Function, object: Object, to: &mut Function) -> Object {
        if !self.objects.contains_key(&object) {
            let mut data = from[object].clone();
            for extent in &mut data.extents {
                *extent = self.import_value(from, *extent, to);
            }
            self.objects.insert(object, to.add_object(data));
        }
        self.objects[&object]
    }

    /// Gives new identities to what an instruction defines or declares, but not within its blocks.
    pub fn refresh(&mut self, function: &mut Function, instruction: &Instruction) {
        if let Some(value) =
            instruction.defines().filter(|&v| function[v].origin == Origin::Computed)
        {
            self.values.insert(value, function.add_value(function[value].clone()));
        }
        if let Op::Declare { object, .. } = instruction.op {
            self.objects.insert(object, function.add_object(function[object].clone()));
        }
    }

    /// The block with every seeded value and object replaced.
    pub fn renamed(&self, block: &Block) -> Block {
        let mut copy = block.clone();
        copy.result = copy.result.map(|value| self.value(value));
        copy.walk_mut(&mut |instruction| {
            self.apply(&mut instruction.op);
            instruction.result = instruction.result.map(|value| self.value(value));
            if let Op::For(repeat) = &mut instruction.op {
                repeat.index = self.value(repeat.index);
            }
            for block in instruction.op.blocks_mut() {
                block.result = block.result.map(|value| self.value(value));
            }
        });
        copy
    }
}
