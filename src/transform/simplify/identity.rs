//! Algebraic identities. None applies to floating-point arithmetic.

use itertools::Itertools;

use super::Simplifier;
use crate::ir::{Access, BinaryOp, Edge, Lane, ObjectKind, Op, UnaryOp, Value};
use crate::types::{Constant, Type};

impl Simplifier<'_> {
    /// A simpler value equal to `op`, if there is one.
    pub(super) fn identity(&mut self, ty: Type, op: &Op) -> Option<Value> {
        match *op {
            Op::Copy(value) => Some(value),
            Op::Convert(value) | Op::Bitcast(value) if self.builder.ty(value) == ty => Some(value),
            Op::Unary(operator, value) => match self.definitions.get(&value) {
                Some(&Op::Unary(inner, original)) if inner == operator => Some(original),
                _ => None,
            },
            Op::Binary(operator, a, b) | Op::Exact(operator, a, b) if !ty.scalar.is_float() => {
                self.neutral(ty, operator, a, b).or_else(|| self.merge_offsets(ty, op))
            }
            Op::Select { condition, if_true, if_false } => {
                self.selection(ty, condition, if_true, if_false)
            }
            Op::Lanes(ref lanes) => self.shuffle(ty, lanes),
            Op::Extract { vector, lane } if lane.edge == Edge::Inside => {
                let index = u8::try_from(self.builder.as_integer(lane.value)?).ok()?;
                let exists = index < self.builder.ty(vector).lanes;
                exists.then(|| self.value(ty, Op::Lanes(vec![Lane { of: vector, index }])))
            }
            Op::Load(ref access) => {
                self.initial.get(&access.object).copied().or_else(|| self.table_entry(ty, access))
            }
            _ => None,
        }
    }

    fn neutral(&mut self, ty: Type, operator: BinaryOp, a: Value, b: Value) -> Option<Value> {
        use BinaryOp::*;
        let (left, right) = (self.builder.as_integer(a), self.builder.as_integer(b));
        let boolean = ty.lane() == Type::BOOL;
        match (left, operator, right) {
            (_, Add | Sub | Or | Xor | Shl | Shr, Some(0)) | (_, Mul | Div, Some(1)) => Some(a),
            (Some(0), Add | Or | Xor, _) | (Some(1), Mul, _) => Some(b),
            (Some(0), Mul | And, _) => Some(a),
            (_, Mul | And, Some(0)) => Some(b),
            (_, Rem, Some(1)) => Some(self.builder.zero(ty)),
            (_, And, Some(1)) | (Some(1), Or, _) if boolean => Some(a),
            (Some(1), And, _) | (_, Or, Some(1)) if boolean => Some(b),
            (_, And | Or | Min | Max, _) if a == b => Some(a),
            _ => None,
        }
    }

    /// Turns `(x + 1) + 2` into `x + 3` and `x + -1` into `x - 1`, so that equal indices are shared.
    fn merge_offsets(&mut self, ty: Type, op: &Op) -> Option<Value> {
        let (mut base, mut offset) = self.as_offset(op).filter(|_| ty.scalar.is_signed())?;
        let exact = matches!(op, Op::Exact(..));
        let inner =
            self.definitions.get(&base).filter(|inner| !exact || matches!(inner, Op::Exact(..)));
        if let Some((inner_base, inner_offset)) = inner.and_then(|inner| self.as_offset(inner)) {
            (base, offset) = (inner_base, offset + inner_offset);
        }
        if offset.abs() > ty.scalar.limits().1 {
            return None;
        }
        let operator = if offset < 0 { BinaryOp::Sub } else { BinaryOp::Add };
        let amount = self.builder.integer(ty, offset.abs());
        let merged = if exact { Op::Exact } else { Op::Binary }(operator, base, amount);
        (merged != *op).then(|| self.value(ty, merged))
    }

    fn as_offset(&self, op: &Op) -> Option<(Value, i128)> {
        let (&Op::Binary(operator, a, b) | &Op::Exact(operator, a, b)) = op else { return None };
        match (self.builder.as_integer(a), operator, self.builder.as_integer(b)) {
            (_, BinaryOp::Add, Some(offset)) => Some((a, offset)),
            (_, BinaryOp::Sub, Some(offset)) => Some((a, -offset)),
            (Some(offset), BinaryOp::Add, _) => Some((b, offset)),
            _ => None,
        }
    }

    fn selection(&mut self, ty: Type, condition: Value, yes: Value, no: Value) -> Option<Value> {
        if let Some(holds) = self.builder.as_integer(condition) {
            return Some(if holds != 0 { yes } else { no });
        }
        if yes == no {
            return Some(yes);
        }
        if let Some(&Op::Unary(UnaryOp::Not, opposite)) = self.definitions.get(&condition) {
            let swapped = Op::Select { condition: opposite, if_true: no, if_false: yes };
            return Some(self.value(ty, swapped));
        }
        match (self.builder.as_integer(yes), self.builder.as_integer(no)) {
            _ if ty != self.builder.ty(condition) => None,
            (_, Some(0)) => Some(self.value(ty, Op::Binary(BinaryOp::And, condition, yes))),
            (Some(1), _) => Some(self.value(ty, Op::Binary(BinaryOp::Or, condition, no))),
            _ => None,
        }
    }

    /// Looks through shuffles of shuffles.
    fn shuffle(&mut self, ty: Type, lanes: &[Lane]) -> Option<Value> {
        let source = |lane: &Lane| match self.definitions.get(&lane.of) {
            Some(Op::Lanes(inner)) => inner[usize::from(lane.index)],
            _ => *lane,
        };
        let direct: Vec<_> = lanes.iter().map(source).collect();
        let of = direct[0].of;
        let in_order = direct.iter().zip(0..).all(|(lane, index)| *lane == Lane { of, index });
        if in_order && self.builder.ty(of) == ty {
            return Some(of);
        }
        // A machine shuffles two vectors at a time, so a network of such shuffles is left as it is.
        let sources = |lanes: &[Lane]| lanes.iter().map(|lane| lane.of).unique().count();
        (direct != lanes && sources(&direct) <= sources(lanes).max(2))
            .then(|| self.value(ty, Op::Lanes(direct)))
    }

    fn table_entry(&mut self, ty: Type, access: &Access) -> Option<Value> {
        let table = &self.builder[access.object];
        let ObjectKind::Table(bits) = &table.kind else { return None };
        let mut element = 0;
        for (index, &extent) in access.indices.iter().zip(&table.extents) {
            let extent = self.builder.as_integer(extent)?;
            let index = self.builder.as_integer(index.value).filter(|i| (0..extent).contains(i))?;
            element = element * extent + index;
        }
        let first = element as usize * usize::from(ty.lanes);
        let whole = ty == table.element && access.skip == 0;
        let entry = whole.then(|| Constant::from_fn(ty, |lane| bits[first + lane]))?;
        Some(self.builder.constant(entry))
    }
}
