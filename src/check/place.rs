//! Places: variables, elements and lanes, and how they are read.

use itertools::Itertools;

use super::body::{Body, Meaning};
use super::literal::Hint;
use super::types::Shape;
use super::{Checked, Reported, all, counted, suggest};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Access, Edge, Index, Object, ObjectKind, Op, Value};
use crate::syntax::tree::{Expression, ExpressionKind, Name};
use crate::types::{Constant, Type};

pub enum Place {
    Value(Value),
    Element(Access),
    Lanes(Box<Place>, Vec<u8>),
    /// A lane chosen at run time.
    Lane(Box<Place>, Value),
}

/// Each name, with what it reads.
pub const EDGE_MODES: [(&str, &str); 6] = [
    ("zero", "Reads zero outside the tensor: `0 0 a b c 0 0`."),
    ("clamp", "Reads the nearest element: `a a a b c c c`."),
    ("wrap", "Repeats the tensor: `b c a b c a b`."),
    ("mirror", "Mirrors the tensor, repeating its edge: `b a a b c c b`."),
    ("reflect", "Mirrors the tensor about its edge: `c b a b c b a`."),
    ("fill", "`x.fill(v)[i]` reads `v` outside the tensor: `v v a b c v v`."),
];

fn is_edge_mode(name: &str) -> bool {
    EDGE_MODES.iter().any(|(mode, _)| *mode == name)
}

impl<'t> Body<'_, 't> {
    pub fn place(&mut self, expression: &'t Expression, hint: Hint) -> Checked<Place> {
        let expression = expression.ungrouped();
        match &expression.kind {
            ExpressionKind::Name(name) if self.predeclared(name).is_none() => {
                match self.resolve(name)? {
                    Meaning::Value(value) => Ok(Place::Value(value)),
                    Meaning::Variable(object) => Ok(Place::Element(Access::variable(object))),
                    Meaning::Object(object) => Err(self.not_a_value(name, object)),
                }
            }
            ExpressionKind::Field(base, name) => {
                if let Some(tensor) = self.object_name(base) {
                    return Err(self.stray_field(tensor, name));
                }
                let base = self.place(base, None)?;
                let lanes = self.lane_names(name, self.type_of(&base))?;
                Ok(Place::Lanes(Box::new(base), lanes))
            }
            ExpressionKind::Index(base, indices) => self.index(base, indices, expression.span),
            _ => self.value(expression, hint).map(Place::Value),
        }
    }

    /// The name, if an expression is just that of a tensor, an image or a sampler.
    pub fn object_name(&mut self, expression: &'t Expression) -> Option<&'t Name> {
        let name = expression.as_name().filter(|name| self.is_defined(name))?;
        matches!(self.resolve(name), Ok(Meaning::Object(_))).then_some(name)
    }

    fn index(
        &mut self,
        base: &'t Expression,
        indices: &'t [Expression],
        span: Span,
    ) -> Checked<Place> {
        let (tensor, mode) = match &base.ungrouped().kind {
            ExpressionKind::Field(tensor, mode) => (self.object_name(tensor), Some((mode, None))),
            ExpressionKind::Method(tensor, mode, fill) => {
                (self.object_name(tensor), Some((mode, Some(&**fill))))
            }
            _ => (self.object_name(base), None),
        };
        let Some(tensor) = tensor else { return self.index_lanes(base, indices, span) };
        let Meaning::Object(object) = self.resolve(tensor)? else {
            unreachable!("it names an object")
        };
        let Shape::Tensor { element, rank } = self.shape_of(object) else {
            return Err(self.not_a_value(tensor, object));
        };
        let edge = mode.map_or(Ok(Edge::Fault), |(mode, fill)| self.edge(mode, fill, element));
        let values = all(indices.iter().map(|index| self.typed(index, Type::I32)));
        if indices.len() != rank {
            let message = format!(
                "`{}` takes {}, not {}",
                tensor.text,
                counted(rank, "index"),
                indices.len()
            );
            let error = Diagnostic::new(Code::Indexing, message)
                .label(span, format!("expected {}", counted(rank, "index")))
                .label(self.ir[object].span, format!("declared with {}", counted(rank, "axis")));
            return Err(self.report(match (indices.len(), rank) {
                (1, 2..) => error.hint("give them all in one pair of brackets, as in `x[i, j]`"),
                _ => error,
            }));
        }
        let access = Access::new(object, values?, edge?);
        Ok(match self.table_entry(&access) {
            Some(constant) => Place::Value(self.ir.constant(constant)),
            None => Place::Element(access),
        })
    }

    fn edge(
        &mut self,
        mode: &Name,
        fill: Option<&'t [Expression]>,
        element: Type,
    ) -> Checked<Edge> {
        let message = match (mode.text.as_str(), fill) {
            ("zero", None) => return Ok(Edge::Fill(self.ir.zero(element))),
            ("clamp", None) => return Ok(Edge::Clamp),
            ("wrap", None) => return Ok(Edge::Wrap),
            ("mirror", None) => return Ok(Edge::Mirror),
            ("reflect", None) => return Ok(Edge::Reflect),
            ("fill", Some([value])) => return self.typed(value, element).map(Edge::Fill),
            ("fill", _) => "`fill` takes one value".to_owned(),
            (known, _) if is_edge_mode(known) => format!("`{known}` takes no arguments"),
            (other, _) => format!("unknown edge mode `{other}`"),
        };
        let error = Diagnostic::new(Code::Indexing, message).label(
            mode.span,
            "expected `zero`, `clamp`, `wrap`, `mirror`, `reflect` or `fill(value)`",
        );
        Err(self.report(suggest::nearest(error, &mode.text, EDGE_MODES.map(|(mode, _)| mode))))
    }

    /// The element of a `const` table at constant indices that are in range.
    fn table_entry(&self, access: &Access) -> Option<Constant> {
        let data = &self.ir[access.object];
        let ObjectKind::Table(bits) = &data.kind else { return None };
        let mut offset = 0;
        for (index, &extent) in access.indices.iter().zip(&data.extents) {
            let (index, extent) = (self.ir.as_integer(index.value)?, self.ir.as_integer(extent)?);
            offset = offset * extent + (0..extent).contains(&index).then_some(index)?;
        }
        let first = offset as usize * usize::from(data.element.lanes);
        Some(Constant::from_fn(data.element, |lane| bits[first + lane]))
    }

    fn index_lanes(
        &mut self,
        base: &'t Expression,
        indices: &'t [Expression],
        span: Span,
    ) -> Checked<Place> {
        let vector = self.place(base, None);
        let indices = all(indices.iter().map(|index| self.typed(index, Type::I32)));
        let vector = Box::new(vector?);
        let ty = self.type_of(&vector);
        match *indices? {
            _ if !ty.is_vector() => {
                let message = format!("`{ty}` cannot be indexed");
                Err(self.fail(Code::Indexing, message, base.span, "expected a tensor or a vector"))
            }
            [index] => {
                Ok(match self.ir.as_integer(index).and_then(|lane| u8::try_from(lane).ok()) {
                    Some(lane) if lane < ty.lanes => Place::Lanes(vector, vec![lane]),
                    _ => Place::Lane(vector, index),
                })
            }
            _ => Err(self.fail(
                Code::Indexing,
                "a vector takes one index",
                span,
                format!("this is `{ty}`"),
            )),
        }
    }

    fn lane_names(&mut self, name: &Name, ty: Type) -> Checked<Vec<u8>> {
        let text = name.text.as_str();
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
        Err(self.fail(Code::Lanes, format!("`{ty}` has no `.{text}`"), name.span, label))
    }

    fn stray_field(&mut self, tensor: &Name, field: &Name) -> Reported {
        let (tensor, text) = (&tensor.text, &field.text);
        let label = if is_edge_mode(text) {
            format!("an edge mode needs indices: `{tensor}.{text}[i]`")
        } else {
            "its extents are the names in its type".to_owned()
        };
        self.fail(Code::Indexing, format!("`{tensor}` has no field `{text}`"), field.span, label)
    }

    fn not_a_value(&mut self, name: &Name, object: Object) -> Reported {
        let (text, shape) = (&name.text, self.shape_of(object));
        let hint = match shape {
            Shape::Tensor { rank, .. } => {
                format!("name one element: `{text}[{}]`", "ijklmn".chars().take(rank).format(", "))
            }
            _ => "pass it to an image function, such as `read_imagef`".to_owned(),
        };
        let error = Diagnostic::new(
            Code::Mismatch,
            format!("expected a scalar or a vector, found {shape}"),
        );
        self.report(error.label(name.span, "this is not a value").hint(hint))
    }

    pub fn type_of(&self, place: &Place) -> Type {
        match place {
            Place::Value(value) => self.ir.ty(*value),
            Place::Element(access) => self.ir[access.object].element,
            Place::Lanes(base, lanes) => self.type_of(base).with_lanes(lanes.len() as u8),
            Place::Lane(base, _) => self.type_of(base).lane(),
        }
    }

    pub fn read(&mut self, place: &Place, span: Span) -> Value {
        if let Some(value) = self.read_shared(place, span) {
            return value;
        }
        match place {
            Place::Value(value) => *value,
            Place::Element(access) => self.at(span).load(access.clone()),
            Place::Lanes(base, lanes) => {
                let vector = self.read(base, span);
                self.at(span).swizzle(vector, lanes.iter().copied())
            }
            Place::Lane(base, lane) => {
                let (vector, ty) = (self.read(base, span), self.type_of(place));
                let lane = Index { value: *lane, edge: Edge::Fault };
                self.at(span).compute(ty, Op::Extract { vector, lane })
            }
        }
    }
}
