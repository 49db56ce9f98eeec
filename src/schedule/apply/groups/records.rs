//! Loads the fields of neighbouring structs in aligned runs, and cuts each out of those.
//!
//! Fields are tensors of their own, whose elements lie a struct apart, so [`widen`](super::widen)
//! finds nothing to merge. Two structs of 18 bytes are nine words, where one is only nine halves.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use num_integer::gcd;

use super::multiples::Multiples;
use super::widen::WIDEST;
use crate::ir::{
    Access, Block, Builder, Edge, Field, Function, Index, Instruction, Lane, Object, ObjectData,
    ObjectKind, Op, Value,
};
use crate::schedule::survey::affine::Affine;
use crate::types::{Formula, Scalar, Type};

/// Gives the launch conditions that it relies on.
pub fn load_whole(function: &mut Function) -> Vec<Formula> {
    if !function.objects().any(|it| matches!(function[it].kind, ObjectKind::Field(_))) {
        return Vec::new();
    }
    let (multiples, bytes, conditions) = (Multiples::of(function), HashMap::default(), Vec::new());
    let (mut loader, body) =
        (Loader { multiples, bytes, conditions }, mem::take(&mut function.body));
    function.body = loader.block(&mut Builder::new(function, Default::default()), body);
    loader.conditions
}

struct Loader {
    multiples: Multiples,
    /// Each parameter as an array of bytes for each struct.
    bytes: HashMap<String, Object>,
    conditions: Vec<Formula>,
}

/// The structs of one parameter whose indices differ only by a constant in the last.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Row {
    parameter: String,
    size: i64,
    indices: Vec<Affine>,
}

/// One load in a row. Its places are counted in bytes from the struct whose constant is zero.
#[derive(Clone, Copy)]
struct Member {
    turn: usize,
    /// The start of its struct, of its field in that, and of itself.
    record: i64,
    field: i64,
    byte: i64,
}

/// The bytes that have been loaded of a row, by their places.
struct Loaded(BTreeMap<i64, Lane>);

impl Loader {
    fn block(&mut self, builder: &mut Builder, mut block: Block) -> Block {
        for inner in block.instructions.iter_mut().flat_map(|it| it.op.blocks_mut()) {
            *inner = self.block(builder, mem::take(inner));
        }
        // A row is loaded where its first field was, before whatever the later ones were proved by.
        if block.escapes() || block.walk().any(|it| it.op.can_fault(builder)) {
            return block;
        }
        let loads = block.instructions.iter().enumerate();
        let places = loads.map(|(turn, it)| self.place(builder, turn, it)).collect_vec();
        let (rows, mut loaded) =
            (places.iter().flatten().cloned().into_group_map(), HashMap::default());
        let outer = builder.open();
        for (instruction, place) in block.instructions.into_iter().zip(places) {
            builder.span = instruction.span;
            if let (Some((row, member)), Op::Load(access), Some(result)) =
                (place, &instruction.op, instruction.result)
                && let members = &rows[&row]
                && let Some(bytes) = loaded
                    .entry(members[0].turn)
                    .or_insert_with(|| self.load(builder, &row, members, access))
            {
                let value = bytes.cut(builder, member, builder.ty(result).scalar);
                builder.define(result, Op::Copy(value));
            } else {
                builder.push(instruction);
            }
        }
        builder.close(outer, block.result)
    }

    /// For a load of a number of at most a word, from a constant place in a struct that is only read.
    fn place(&self, function: &Function, turn: usize, load: &Instruction) -> Option<(Row, Member)> {
        let Op::Load(access) = &load.op else { return None };
        let (data, ty) = (&function[access.object], function.ty(load.result?));
        let ObjectKind::Field(field) = &data.kind else { return None };
        let is_number =
            !data.element.is_vector() && ty == data.element && ty.scalar != Scalar::Bool;
        if !is_number || ty.scalar.size() > 4 || data.is_writable() || !access.is_inside() {
            return None;
        }
        let (outer, inner) = access.indices.split_at(access.indices.len() - field.strides.len());
        let sum = |index: &Index| self.multiples.definitions.modular(function, index.value);
        let within = inner.iter().map(sum).zip(&field.strides).map(|(index, &stride)| {
            index.terms.is_empty().then(|| index.constant * i64::from(stride))
        });
        let (within, mut indices) =
            (within.sum::<Option<i64>>()?, outer.iter().map(sum).collect_vec());
        let size = i64::from(field.record_size);
        let record = mem::take(&mut indices.last_mut()?.constant) * size;
        let start = record + i64::from(field.offset);
        let row = Row { parameter: data.source_name().into(), size, indices };
        Some((row, Member { turn, record, field: start, byte: start + within }))
    }

    /// Loads the widest runs that are aligned and lie within the row's structs, if they are fewer than
    /// its members. `access` is that of the first.
    fn load(
        &mut self,
        builder: &mut Builder,
        row: &Row,
        members: &[Member],
        access: &Access,
    ) -> Option<Loaded> {
        let (first, last) = members.iter().map(|it| it.record).minmax().into_option()?;
        let mut widths = (1..=WIDEST.ilog2()).rev().map(|bits| 1 << bits);
        let (width, conditions) = widths.find_map(|width: i64| {
            let factor = (width / gcd(width, row.size)) as u32;
            let is_within = first % width == 0 && (last + row.size) % width == 0;
            let base = row.indices.last().filter(|_| is_within)?;
            Some((width, self.multiples.terms(builder, base, factor)?))
        })?;
        let runs: BTreeSet<_> =
            members.iter().map(|it| it.byte - it.byte.rem_euclid(width)).collect();
        if runs.len() >= members.len() {
            return None;
        }
        self.conditions.extend(conditions);
        let object = self.bytes_of(builder, access.object, row);
        let mut loaded = BTreeMap::new();
        for run in runs {
            // It may lie in a neighbour of this struct, which the strides put right beside it.
            let byte = builder.integer(Type::I32, run - members[0].record);
            let indices =
                access.indices[..row.indices.len()].iter().map(|it| it.value).chain([byte]);
            let place = Access { is_aligned: true, ..Access::new(object, indices, Edge::Inside) };
            let of = builder.compute(Type::new(Scalar::U8, width as u8), Op::Load(place));
            loaded.extend((run..).zip((0..width as u8).map(|index| Lane { of, index })));
        }
        Some(Loaded(loaded))
    }

    fn bytes_of(&mut self, builder: &mut Builder, field: Object, row: &Row) -> Object {
        *self.bytes.entry(row.parameter.clone()).or_insert_with(|| {
            let data = builder[field].clone();
            let direction = data.direction().expect("a field is of a parameter");
            let all =
                Field { direction, offset: 0, strides: vec![1], record_size: row.size as u32 };
            let size = builder.integer(Type::I32, row.size);
            builder.add_object(ObjectData {
                name: row.parameter.clone(),
                kind: ObjectKind::Field(Arc::new(all)),
                element: Scalar::U8.into(),
                extents: [&data.extents[..row.indices.len()], &[size]].concat(),
                span: data.span,
            })
        })
    }
}

impl Loaded {
    /// The bytes of an array come from words that start where it does, as if it had been aligned.
    fn cut(&self, builder: &mut Builder, member: Member, scalar: Scalar) -> Value {
        // Nothing uses a byte that was not loaded, so any other can stand in its place.
        let mut gather = |first: i64, ty: Type| {
            let places = (first..).take(ty.scalar.size());
            let bytes =
                builder.lanes(places.map(|it| *self.0.get(&it).unwrap_or(&self.0[&member.byte])));
            builder.bitcast(bytes, ty)
        };
        if scalar.size() > 1 {
            return gather(member.byte, scalar.into());
        }
        let place = (member.byte - member.field) % 4;
        let word = gather(member.byte - place, Scalar::U32.into());
        let bytes = builder.bitcast(word, Type::new(scalar, 4));
        builder.lane(bytes, place as u8)
    }
}
