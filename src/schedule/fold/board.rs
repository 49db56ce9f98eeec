//! Where the work-items of one dispatch take shares, and show each other the totals of those.
//!
//! OpenCL 1.2 orders nothing between groups, so a flag cannot vouch for a total. Each word vouches for
//! itself: it is posted beside its complement, in cells that start as zero. While either cell is
//! still unwritten, the two are complements only if that one was to be zero anyway.

use itertools::Itertools;

use crate::diagnostic::Span;
use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, ForKind, Function, Object, ObjectData, ObjectKind,
    UnaryOp, Value,
};
use crate::types::{Formula, Scalar, Type};

const WORD: Type = Type::new(Scalar::U32, 1);

pub struct Board {
    /// How many shares have been taken.
    taken: Object,
    /// A row for each share.
    totals: Object,
    fields: Vec<Scalar>,
}

impl Board {
    /// For operands whose `fields` are scalars.
    pub fn new(function: &mut Function, fields: &[Object], shares: &Formula, span: Span) -> Self {
        let fields = fields.iter().map(|&field| function[field].element.scalar).collect_vec();
        let cells = 2 * fields.iter().map(|&field| word_count(field)).sum::<usize>();
        let extents = [shares.clone(), Formula::from(cells as i64)];
        let extents = extents.map(|extent| function.launch(Type::I32, extent)).to_vec();
        function[extents[0]].name.get_or_insert_with(|| "shares".into());
        let mut scratch = |name: &str, element, extents| {
            let kind = ObjectKind::Scratch;
            function.add_object(ObjectData { name: name.into(), kind, element, extents, span })
        };
        let taken = scratch("share#taken", Type::I32, Vec::new());
        Self { taken, totals: scratch("share#posted", WORD, extents), fields }
    }

    pub fn tensors(&self) -> [Object; 2] {
        [self.taken, self.totals]
    }

    /// An earlier dispatch must do this.
    pub fn clear(&self, builder: &mut Builder) {
        self.tensors().into_iter().for_each(|it| builder.fill_with_zeros(it, &ForKind::Serial));
    }

    /// The first share that nobody has taken, which may be past the last.
    pub fn take(&self, builder: &mut Builder) -> Value {
        let one = builder.i32(1);
        builder.atomic("atomic_add", Access::variable(self.taken), &[one])
    }

    /// Anyone may post a total again, since all find the same bits.
    pub fn post(&self, builder: &mut Builder, share: Value, total: &[Value]) {
        let words = total.iter().flat_map(|&field| to_words(builder, field)).collect_vec();
        for (number, word) in words.into_iter().enumerate() {
            let complement = builder.unary(UnaryOp::Not, word);
            for (cell, value) in
                self.cells(builder, share, number).into_iter().zip([word, complement])
            {
                builder.atomic("atomic_xchg", cell, &[value]);
            }
        }
    }

    /// A share's total, and whether that has been posted. Otherwise it means nothing.
    pub fn look(&self, builder: &mut Builder, share: Value) -> (Vec<Value>, Value) {
        let (mut is_posted, zero, mut number) = (builder.bool(true), builder.zero(WORD), 0);
        let total = self.fields.iter().map(|&field| {
            let words = (0..word_count(field)).map(|_| {
                let cells = self.cells(builder, share, number);
                let [word, other] = cells.map(|cell| builder.atomic("atomic_or", cell, &[zero]));
                let complement = builder.unary(UnaryOp::Not, word);
                let agrees = builder.compare(Comparison::Eq, other, complement);
                (is_posted, number) =
                    (builder.binary(BinaryOp::And, is_posted, agrees), number + 1);
                word
            });
            let words = words.collect_vec();
            from_words(builder, &words, field)
        });
        (total.collect(), is_posted)
    }

    fn cells(&self, builder: &mut Builder, share: Value, word: usize) -> [Access; 2] {
        [0, 1].map(|side| {
            Access::new(self.totals, [share, builder.i32(2 * word as i32 + side)], Edge::Inside)
        })
    }
}

fn word_count(field: Scalar) -> usize {
    field.size().div_ceil(WORD.scalar.size())
}

fn to_words(builder: &mut Builder, field: Value) -> Vec<Value> {
    let scalar = builder.ty(field).scalar;
    if word_count(scalar) == 2 {
        let halves = builder.bitcast(field, WORD.with_lanes(2));
        return vec![builder.lane(halves, 0), builder.lane(halves, 1)];
    }
    let bits =
        if scalar == Scalar::Bool { field } else { builder.reinterpret(field, scalar.unsigned()) };
    vec![builder.convert(bits, WORD.scalar)]
}

fn from_words(builder: &mut Builder, words: &[Value], field: Scalar) -> Value {
    let bits = match (words, field) {
        (&[word], Scalar::Bool) => {
            let zero = builder.zero(WORD);
            return builder.compare(Comparison::Ne, word, zero);
        }
        (&[word], _) => builder.convert(word, field.unsigned()),
        _ => builder.concatenate(words),
    };
    builder.bitcast(bits, field.into())
}
