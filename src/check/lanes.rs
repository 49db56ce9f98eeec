//! Scalars and vectors in places, and the lanes of vectors.

use super::Checked;
use super::body::Body;
use super::place::Place;
use super::slice::is_range;
use super::term::Term;
use super::ty::Ty;
use crate::diagnostic::{Code, Span};
use crate::ir::{Edge, Index, Lane, Op, Value};
use crate::syntax::tree::{Expression, Name};
use crate::types::Type;

impl<'t> Body<'_, 't> {
    pub fn index_lanes(
        &mut self,
        vector: Place,
        base: &'t Expression,
        indices: &'t [Expression],
        span: Span,
    ) -> Checked<Place> {
        let positions = self.positions(indices.iter().filter(|index| !is_range(index)))?;
        let (ty, vector) = (self.type_at(&vector), Box::new(vector));
        match (&ty, &*vector, positions.as_slice()) {
            (Ty::Value(ty), _, &[index]) if ty.is_vector() && indices.len() == 1 => {
                Ok(match self.ir.as_integer(index).and_then(|lane| u8::try_from(lane).ok()) {
                    Some(lane) if lane < ty.lanes => Place::Lanes(vector, vec![lane]),
                    _ => Place::Lane(vector, index),
                })
            }
            (Ty::Value(ty), ..) if ty.is_vector() => Err(self.fail(
                Code::Indexing,
                "a vector takes one index",
                span,
                format!("this is `{ty}`"),
            )),
            (_, Place::Term(handle @ Term::Handle(_)), _) => Err(self.not_a_value(handle, base)),
            _ => {
                let label = match ty.as_tuple() {
                    Some(_) => "the fields of a tuple are `.0`, `.1` and so on",
                    None => "expected a tensor or a vector",
                };
                Err(self.fail(
                    Code::Indexing,
                    format!("`{ty}` cannot be indexed"),
                    base.span,
                    label,
                ))
            }
        }
    }

    pub fn lane_names(&mut self, name: &Name, of: &Ty) -> Checked<Vec<u8>> {
        let (text, ty) = (name.text.as_str(), of.as_value().unwrap_or(Type::BOOL));
        let among = |letters: &str, text: &str| -> Option<Vec<u8>> {
            text.chars().map(|letter| Some(letters.find(letter)? as u8)).collect()
        };
        let lanes = match text {
            "lo" | "hi" | "even" | "odd" if ty.lanes.is_multiple_of(2) => {
                let half = ty.lanes / 2;
                let lane = |n| match text {
                    "lo" => n,
                    "hi" => half + n,
                    "even" => 2 * n,
                    _ => 2 * n + 1,
                };
                Some((0..half).map(lane).collect())
            }
            _ => among("xyzw", text).or_else(|| among("rgba", text)).or_else(|| {
                among("0123456789abcdef", &text.strip_prefix('s')?.to_ascii_lowercase())
            }),
        };
        let label = match lanes {
            _ if !ty.is_vector() => "only a vector has lanes".to_owned(),
            None => "lanes are named from `xyzw`, from `rgba`, or as `s0` to `sf`".to_owned(),
            Some(lanes) if lanes.iter().any(|&lane| lane >= ty.lanes) => {
                format!("it has only {} lanes", ty.lanes)
            }
            Some(lanes) if matches!(lanes.len(), 1..=4 | 8 | 16) => return Ok(lanes),
            Some(lanes) => format!("there is no vector of {} lanes", lanes.len()),
        };
        Err(self.fail(Code::Lanes, format!("`{of}` has no `.{text}`"), name.span, label))
    }

    /// The type of a place that holds a scalar or a vector.
    pub fn value_type_at(&self, place: &Place) -> Type {
        match place {
            Place::Term(Term::Value(value)) => self.ir.ty(*value),
            Place::Term(_) => unreachable!("the place holds a scalar or a vector"),
            Place::Element(view) => self.ir[view.objects[0]].element,
            Place::Lanes(base, lanes) => self.value_type_at(base).with_lanes(lanes.len() as u8),
            Place::Lane(base, _) => self.value_type_at(base).lane(),
        }
    }

    pub fn read_value(&mut self, place: &Place, span: Span) -> Value {
        if let Some(value) = self.read_shared(place, span) {
            return value;
        }
        match place {
            Place::Term(Term::Value(value)) => *value,
            Place::Term(_) => unreachable!("the place holds a scalar or a vector"),
            Place::Element(view) => self.load(view.access(), span),
            Place::Lanes(base, lanes) => {
                let vector = self.read_value(base, span);
                self.at(span).swizzle(vector, lanes.iter().copied())
            }
            Place::Lane(base, lane) => {
                let (vector, ty) = (self.read_value(base, span), self.value_type_at(place));
                let lane = Index { value: *lane, edge: Edge::Fault };
                self.at(span).compute(ty, Op::Extract { vector, lane })
            }
        }
    }

    pub fn write_value(&mut self, place: &Place, value: Value, span: Span) {
        if self.write_shared(place, value, span) {
            return;
        }
        let (base, whole) = match place {
            Place::Term(_) => unreachable!("a value is not writable"),
            Place::Element(view) => return self.at(span).store(view.access(), value),
            Place::Lanes(base, lanes) => {
                let old = self.read_value(base, span);
                let lane = |index| match lanes.iter().position(|&lane| lane == index) {
                    Some(position) => Lane { of: value, index: position as u8 },
                    None => Lane { of: old, index },
                };
                let count = self.ir.ty(old).lanes;
                (base, self.at(span).lanes((0..count).map(lane)))
            }
            Place::Lane(base, lane) => {
                let (vector, ty) = (self.read_value(base, span), self.value_type_at(base));
                let lane = Index { value: *lane, edge: Edge::Fault };
                (base, self.at(span).compute(ty, Op::Insert { vector, lane, value }))
            }
        };
        self.write_value(base, whole, span);
    }
}
