//! Loads neighbouring bytes as words, and finds the word that holds each.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::field::defines_byte;
use super::rewrite_level;
use crate::analysis::variation::Variation;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Edge, Function, Instruction, Object, ObjectKind, Op, Value,
};
use crate::schedule::survey::affine::Definitions;
use crate::types::{Scalar, Type};

/// The bytes in the widest load.
const QUAD: usize = 16;

/// The words that one block loads.
#[derive(Default)]
pub struct Words {
    /// The word that holds each byte, and the byte's place in it.
    places: HashMap<Value, (Value, u8)>,
    /// The words that were loaded apart, and that one load could give.
    quads: Vec<Quad>,
}

struct Quad {
    start: Access,
    words: Vec<Value>,
}

/// Loads of consecutive bytes, by their positions in a block.
type Run = Vec<(usize, Value)>;

/// Whether it loads bytes from a tensor in which they may have neighbours.
pub fn is_byte_load(function: &Function, instruction: &Instruction) -> bool {
    let Op::Load(access) = &instruction.op else { return false };
    let data = &function[access.object];
    let has_neighbours = match &data.kind {
        ObjectKind::Field(field) => field.strides.last() == Some(&1),
        _ => data.is_global() && !access.indices.is_empty(),
    };
    defines_byte(function, instruction) && (has_neighbours || data.element.is_vector())
}

impl Words {
    /// Adds the loads to a block. The bytes that differ between `lanes` are then taken from them.
    pub fn load(
        builder: &mut Builder,
        block: &mut Block,
        definitions: &Definitions,
        written: &HashSet<Object>,
        lanes: Option<&Variation>,
    ) -> Self {
        let mut words = Self::default();
        // A run is loaded where its first byte was, before whatever the later ones were proved by.
        if block.escapes() || block.walk().any(|it| it.op.can_fault(builder)) {
            return words;
        }
        let runs = runs(builder, block, definitions, written);
        let mut vectors = HashMap::default();
        rewrite_level(builder, block, |builder, position, instruction| {
            let Some(result) = instruction.result else { return builder.push(instruction) };
            let is_own = lanes.is_some_and(|it| it.varies(result));
            match &instruction.op {
                Op::Load(access) if let Some(run) = runs.get(&position) => {
                    words.load_run(builder, access, result, run, is_own);
                }
                Op::Load(_) if is_byte_load(builder, &instruction) => {
                    let count = builder.ty(result).lanes;
                    builder.push(instruction);
                    if count.is_multiple_of(4) {
                        let all = builder.bitcast(result, Type::new(Scalar::U32, count / 4));
                        let all = (0..count / 4).map(|it| builder.lane(all, it)).collect_vec();
                        vectors.insert(result, all);
                    }
                    return;
                }
                &Op::Bitcast(word)
                    if defines_byte(builder, &instruction)
                        && builder.ty(word) == Scalar::U32.into() =>
                {
                    vectors.insert(result, vec![word]);
                }
                Op::Lanes(picked)
                    if let [lane] = picked[..]
                        && let Some(all) = vectors.get(&lane.of) =>
                {
                    words.places.insert(result, (all[usize::from(lane.index / 4)], lane.index % 4));
                }
                _ => {}
            }
            match words.place(result).filter(|_| is_own) {
                Some((word, place)) => {
                    let shifted = builder.exact_by(BinaryOp::Shr, word, 8 * place);
                    builder.define(result, Op::Convert(shifted));
                }
                None => builder.push(instruction),
            }
        });
        words
    }

    /// `access` is that of `byte`, which is somewhere in the run.
    fn load_run(
        &mut self,
        builder: &mut Builder,
        access: &Access,
        byte: Value,
        run: &Run,
        is_own: bool,
    ) {
        let before = run.iter().position(|&(_, it)| it == byte).expect("it is in the run") as i32;
        let at = |builder: &mut Builder, place: i32| {
            let mut access = access.clone();
            let last = access.indices.last_mut().expect("a run has an axis");
            last.value = builder.exact_by(BinaryOp::Add, last.value, place - before);
            access
        };
        let (start, count) = (at(builder, 0), run.len() as u8 / 4);
        // A word that every lane shares is best broadcast straight from memory.
        let words = if is_own {
            let all = load_words(builder, start, count);
            (0..count).map(|word| builder.lane(all, word)).collect_vec()
        } else {
            let words = (0..count).map(|word| {
                let access = at(builder, 4 * i32::from(word));
                load_words(builder, access, 1)
            });
            let words = words.collect_vec();
            self.quads.extend((run.len() == QUAD).then(|| Quad { start, words: words.clone() }));
            words
        };
        let places = words.into_iter().cartesian_product(0..4);
        self.places.extend(run.iter().map(|&(_, byte)| byte).zip(places));
    }

    /// With the words of the block around its own.
    pub fn within(mut self, around: &Self) -> Self {
        self.places.extend(&around.places);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn place(&self, byte: Value) -> Option<(Value, u8)> {
        self.places.get(&byte).copied()
    }

    /// A word with these bytes, least significant first.
    pub fn join(&self, builder: &mut Builder, bytes: [Value; 4]) -> Value {
        if let Some((word, _)) = self.place(bytes[0])
            && bytes.iter().zip(0..).all(|(&byte, place)| self.place(byte) == Some((word, place)))
        {
            return word;
        }
        let zero = builder.zero(Scalar::U32.into());
        bytes.into_iter().zip(0..).fold(zero, |word, (byte, place)| {
            let bits = builder.convert(byte, Scalar::U8);
            let wide = builder.convert(bits, Scalar::U32);
            let shifted = builder.exact_by(BinaryOp::Shl, wide, 8 * place);
            builder.binary(BinaryOp::Or, word, shifted)
        })
    }

    /// The same words in some order, with any four that lie together loaded again as a vector.
    pub fn gather(&self, builder: &mut Builder, mut words: Vec<Value>) -> Vec<Value> {
        for quad in &self.quads {
            if quad.words.iter().all(|word| words.iter().filter(|it| *it == word).count() == 1) {
                words.retain(|word| !quad.words.contains(word));
                words.push(load_words(builder, quad.start.clone(), 4));
            }
        }
        words
    }
}

fn load_words(builder: &mut Builder, start: Access, count: u8) -> Value {
    let ty = builder[start.object].element.with_lanes(4 * count);
    let bytes = builder.compute(ty, Op::Load(start));
    builder.bitcast(bytes, Type::new(Scalar::U32, count))
}

/// The runs of 16 or 4 bytes that a block loads, each by the position of its earliest load.
fn runs(
    function: &Function,
    block: &Block,
    definitions: &Definitions,
    written: &HashSet<Object>,
) -> HashMap<usize, Run> {
    let mut rows = HashMap::<_, BTreeMap<i64, (usize, Value)>>::default();
    for (position, instruction) in block.instructions.iter().enumerate() {
        if let (Op::Load(access), Some(byte)) = (&instruction.op, instruction.result)
            && is_byte_load(function, instruction)
            && !function.ty(byte).is_vector()
            && !function[access.object].element.is_vector()
            && !written.contains(&access.object)
            && let Some((last, outer)) = access.indices.split_last()
            && last.edge == Edge::Inside
        {
            let along = definitions.modular(function, last.value);
            let row = rows.entry((access.object, outer, along.terms)).or_default();
            row.insert(along.constant, (position, byte));
        }
    }
    let mut runs = HashMap::default();
    for row in rows.into_values() {
        let row = row.into_iter().collect_vec();
        for mut rest in row.chunk_by(|a, b| a.0 + 1 == b.0) {
            while let Some(length) = [QUAD, 4].into_iter().find(|&it| it <= rest.len()) {
                let run: Run = rest[..length].iter().map(|&(_, load)| load).collect();
                runs.insert(run.iter().min().expect("a run has loads").0, run);
                rest = &rest[length..];
            }
        }
    }
    runs
}
