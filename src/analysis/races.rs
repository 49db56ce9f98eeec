//! Refuses a `forall` in which two iterations might touch one element, one of them writing.
//!
//! Each loop variable `v` is taken in turn, with those outside it fixed. Accesses are apart if on
//! some axis their indices are all `c * v` plus offsets that stay less than `|c|` from each other,
//! not counting multiples of a period that the whole loop fits within. They are also apart if they
//! keep to separate ranges, or happen in only one iteration.
//!
//! That reasoning is about numbers that do not wrap. It carries over to `i32` when the indices span
//! less than 2³², and otherwise the arithmetic behind them is checked as it runs.

use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;

use super::range::{Atom, Condition, Context, Polynomial, Ranges, Terms};
use crate::builtin::Effect;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Edge, For, Function, Instruction, Object, Op, Value};
use crate::signature::Interface;

/// The most pairs of accesses to one tensor that are compared, if no one axis does for them all.
const MAX_PAIRS: usize = 20_000;

#[derive(Default)]
pub struct Races {
    pub errors: Vec<Diagnostic>,
    /// The 32-bit results that must not wrap for the accepted loops to be free of races.
    pub must_not_wrap: HashSet<Value>,
}

/// Analyses an inlined entry point.
pub fn races(function: &Function, interface: &Interface) -> Races {
    let loops = function.body.walk().filter_map(Instruction::as_for);
    let mut loops = loops.filter(|repeat| repeat.kind.is_parallel()).peekable();
    let mut races = Races::default();
    if loops.peek().is_none() {
        return races;
    }
    let given = interface.requirements.iter().map(|it| it.condition.clone()).collect_vec();
    let ranges = &mut Ranges::of_entry(function, &given);
    for repeat in loops {
        let Some(mut forall) = Forall::new(function, ranges, repeat) else { continue };
        let mut shared = forall.shared_touches(&repeat.body.walk().collect_vec());
        shared.retain(|&object, _| repeat.kind.forbids_race_on(object));
        for (object, touches) in shared {
            match forall.separate(&touches) {
                Ok(values) => races.must_not_wrap.extend(values),
                Err(pair) => races.errors.push(report(function, repeat.index, object, pair)),
            }
        }
    }
    races.errors = races.errors.into_iter().unique_by(|error| error.labels[0].0).collect();
    races
}

/// One access to an object that the iterations share.
struct Touch {
    kind: Kind,
    /// `None` on an axis where an edge mode may send the index elsewhere.
    indices: Vec<Option<Polynomial>>,
    /// The elements after the first that it covers on the last axis.
    excess: u8,
    context: Context,
    span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Read,
    Write,
    Atomic,
}

struct Forall<'a, 'f> {
    function: &'f Function,
    ranges: &'a mut Ranges<'f>,
    index: Atom,
    trips: Polynomial,
    /// What the loop does not change.
    fixed: Terms<'static>,
    /// The context at the start of its body.
    inside: Context,
}

impl<'a, 'f> Forall<'a, 'f> {
    fn new(function: &'f Function, ranges: &'a mut Ranges<'f>, repeat: &For) -> Option<Self> {
        let inside = ranges.context(repeat.body.instructions.first()?);
        let index = ranges.form(repeat.index).as_atom().expect("a loop's index is an atom");
        let trips = ranges.form(repeat.end) - ranges.form(repeat.start);
        let fixed = Terms::Outside(ranges.prover.atoms[index].depth);
        Some(Self { function, ranges, index, trips, fixed, inside })
    }

    /// The accesses to each object that is declared outside the body and written within it.
    fn shared_touches(&mut self, body: &[&Instruction]) -> BTreeMap<Object, Vec<Touch>> {
        let mut shared: BTreeMap<_, _> = body
            .iter()
            .flat_map(|it| it.op.written(self.function))
            .map(|it| (it, Vec::new()))
            .collect();
        for instruction in body {
            let accessed = instruction.op.access().map(|access| access.object);
            if let Op::Declare { object, .. } = instruction.op {
                shared.remove(&object);
            } else if let Some(object) = accessed.or(instruction.op.texel().map(|(image, _)| image))
                && let Some(touches) = shared.get_mut(&object)
            {
                touches.push(self.touch(instruction, object));
            }
        }
        shared
    }

    fn touch(&mut self, instruction: &Instruction, object: Object) -> Touch {
        let (op, context) = (&instruction.op, self.ranges.context(instruction));
        let kind = match op {
            Op::Load(_) => Kind::Read,
            Op::Builtin(builtin, _) if builtin.effect() == Effect::Atomic => Kind::Atomic,
            _ => Kind::Write,
        };
        let extents = &self.function[object].extents;
        let index = |(axis, &extent): (usize, &Value)| {
            if let Some((_, coordinate)) = op.texel() {
                return Some(self.ranges.lane(coordinate, (extents.len() - 1 - axis) as u8));
            }
            let index = op.access()?.indices[axis];
            let form = self.ranges.form(index.value);
            let inside = Condition::between(0, &form, self.ranges.form(extent) - 1);
            let stays = matches!(index.edge, Edge::Inside | Edge::Fault | Edge::Fill(_));
            (stays || self.ranges.prover.holds(context, &inside)).then_some(form)
        };
        let indices = extents.iter().enumerate().map(index).collect();
        let excess = self.function.elements_touched(instruction) - 1;
        Touch { kind, indices, excess, context, span: instruction.span }
    }

    /// The values that must not wrap for the accesses to be apart, or a write and what it may meet.
    fn separate<'t>(&mut self, touches: &'t [Touch]) -> Result<Vec<Value>, [&'t Touch; 2]> {
        let touches = touches
            .iter()
            .unique_by(|it| (it.kind, &it.indices, it.excess, it.context))
            .collect_vec();
        if touches.iter().all(|touch| touch.kind == Kind::Atomic) {
            return Ok(Vec::new());
        }
        if let Some(values) = self.stride_apart(&touches, self.inside) {
            return Ok(values);
        }
        let writes = touches.iter().filter(|touch| touch.kind != Kind::Read);
        let writes = writes.sorted_by_key(|touch| touch.kind == Kind::Atomic);
        let alone = writes.clone().map(|&write| [write, write]);
        let pairs = writes.cartesian_product(&touches).map(|(&write, &other)| [write, other]);
        let mut values = Vec::new();
        for (count, pair) in alone.chain(pairs).enumerate() {
            if count > MAX_PAIRS {
                return Err(pair);
            }
            let is_exempt = pair.iter().all(|touch| touch.kind == Kind::Atomic);
            if !(is_exempt || self.range_apart(pair) || self.in_one_iteration(pair)) {
                values.extend(self.stride_apart(&pair, pair[0].context).ok_or(pair)?);
            }
        }
        Ok(values)
    }

    /// Whether on some axis one access keeps below the other, whatever the iterations.
    fn range_apart(&mut self, [a, b]: [&Touch; 2]) -> bool {
        (0..a.indices.len()).cartesian_product([[a, b], [b, a]]).any(|(axis, [low, high])| {
            let (Some(below), Some(above)) = (&low.indices[axis], &high.indices[axis]) else {
                return false;
            };
            if self.never_exceeds(low, &(below + low.excess(axis) + 1), high, above) {
                return true;
            }
            let [below, above] =
                [below, above].map(|it| self.ranges.prover.atoms.unwrapped(it, 32));
            self.never_exceeds(low, &(&below + low.excess(axis) + 1), high, &above)
                && self.never_exceeds(
                    high,
                    &(above + high.excess(axis) + 1),
                    low,
                    &(below + (1 << 32)),
                )
        })
    }

    fn in_one_iteration(&mut self, [a, b]: [&Touch; 2]) -> bool {
        let index = self.index.into();
        self.never_exceeds(a, &index, b, &index) && self.never_exceeds(b, &index, a, &index)
    }

    /// Whether `low` in any iteration of one access is at most `high` in any of another.
    fn never_exceeds(&mut self, a: &Touch, low: &Polynomial, b: &Touch, high: &Polynomial) -> bool {
        let prover = &mut self.ranges.prover;
        let tops = prover.greatest(a.context, low, self.fixed);
        let bottoms = prover.least(b.context, high, self.fixed);
        tops.iter()
            .cartesian_product(&bottoms)
            .any(|(top, bottom)| prover.is_natural(a.context, &(bottom - top)))
    }

    /// Looks for an axis on which each iteration has a stretch of its own. `context` holds
    /// whenever two of the accesses both happen.
    fn stride_apart(&mut self, touches: &[&Touch], context: Context) -> Option<Vec<Value>> {
        let axes = (0..touches[0].indices.len())
            .filter_map(|axis| self.stride_along(touches, axis, context));
        axes.min_by_key(Vec::len)
    }

    fn stride_along(
        &mut self,
        touches: &[&Touch],
        axis: usize,
        context: Context,
    ) -> Option<Vec<Value>> {
        let forms: Vec<_> =
            touches.iter().map(|touch| touch.indices[axis].as_ref()).collect::<Option<_>>()?;
        let ideals =
            forms.iter().map(|form| self.ranges.prover.atoms.unwrapped(form, 32)).collect_vec();
        let stride = self.fixed_part(&ideals[0].split(self.index).0);
        if stride.terms().is_empty() {
            return None;
        }
        let origin = self.fixed_part(&ideals[0]);
        let offsets =
            ideals.iter().map(|ideal| ideal - &origin - &stride * self.index).collect_vec();
        let is_apart = [stride.clone(), -&stride].iter().any(|size| {
            let whole = size * &self.trips;
            let periods = self.periods(&offsets).into_iter().chain([whole.clone()]).map(Some);
            [None].into_iter().chain(periods).any(|period| {
                let within = |it: &Polynomial| {
                    period.as_ref().map_or(it.clone(), |period| it.remainder(period))
                };
                period
                    .as_ref()
                    .is_none_or(|period| self.ranges.prover.is_natural(context, &(period - &whole)))
                    && self.spread_below(touches, axis, offsets.iter().map(within), size, context)
            })
        });
        if !is_apart {
            return None;
        }
        let relative = ideals.iter().map(|ideal| ideal - &origin);
        let is_plain = stride.as_constant().is_some_and(|it| it.abs() == 1)
            && offsets.iter().all(|it| it.as_constant() == Some(0));
        let values = forms.iter().flat_map(|form| self.ranges.wrapping_values(form)).collect_vec();
        if values.is_empty()
            || is_plain
            || self.spread_below(touches, axis, relative, &(1 << 32).into(), context)
        {
            return Some(Vec::new());
        }
        values.iter().all(|&value| self.function.ty(value).scalar.bits() == 32).then_some(values)
    }

    /// What the other variables in some offsets are multiplied by, and the fixed parts.
    fn periods(&self, offsets: &[Polynomial]) -> Vec<Polynomial> {
        let periods = offsets.iter().flat_map(|offset| {
            let slopes = offset
                .atoms()
                .filter(|&atom| !self.is_fixed(atom))
                .map(|atom| offset.split(atom).0);
            slopes.chain([offset.clone()]).map(|slope| self.fixed_part(&slope))
        });
        let periods = periods.filter(|period| !period.terms().is_empty()).unique().take(4);
        periods.flat_map(|period| [-&period, period]).collect()
    }

    /// Whether any two of the accesses' `values`, in any iterations, differ by less than `limit`.
    fn spread_below(
        &mut self,
        touches: &[&Touch],
        axis: usize,
        values: impl Iterator<Item = Polynomial>,
        limit: &Polynomial,
        context: Context,
    ) -> bool {
        let prover = &mut self.ranges.prover;
        let mut hull: [Vec<Polynomial>; 2] = Default::default();
        for (position, (touch, value)) in touches.iter().zip(values).enumerate() {
            let ends = [-(&value + touch.excess(axis)), value];
            for (known, end) in hull.iter_mut().zip(ends) {
                let own = prover.least(touch.context, &end, self.fixed);
                *known = if position == 0 {
                    own
                } else {
                    let both = known
                        .iter()
                        .cartesian_product(&own)
                        .map(|(a, b)| prover.smaller(context, a, b));
                    both.unique().take(4).collect()
                };
            }
        }
        let [below_top, bottoms] = hull;
        below_top
            .iter()
            .cartesian_product(&bottoms)
            .any(|(a, b)| prover.is_natural(context, &(limit + a + b - 1)))
    }

    fn is_fixed(&self, atom: Atom) -> bool {
        let atoms = &self.ranges.prover.atoms;
        atoms[atom].depth < atoms[self.index].depth
    }

    fn fixed_part(&self, value: &Polynomial) -> Polynomial {
        value.only(|term| term.atoms.iter().all(|&atom| self.is_fixed(atom)))
    }
}

impl Touch {
    fn excess(&self, axis: usize) -> i128 {
        if axis + 1 == self.indices.len() { self.excess.into() } else { 0 }
    }
}

fn report(
    function: &Function,
    index: Value,
    object: Object,
    [write, other]: [&Touch; 2],
) -> Diagnostic {
    let (tensor, declared) = (&function[object].name, function[object].span);
    let variable = function[index].name.as_deref().unwrap_or("_");
    let message =
        format!("two iterations of this `forall` might touch the same element of `{tensor}`");
    let error = Diagnostic::new(Code::Race, message);
    let error = if write.span == other.span && other.kind != Kind::Read {
        error
            .label(write.span, format!("two values of `{variable}` might both write one element here"))
            .label(declared, "all iterations share this")
            .hint(format!(
                "index it by `{variable}`, or combine the values with a reduction such as `sum(… for \
                 {variable} in …)`, or with an atomic such as `atomic_add`"
            ))
    } else {
        let (verb, hint) = match other.kind {
            Kind::Read => (
                "read",
                "read from one tensor and write to another; a `scratch` tensor and a second `forall` will do",
            ),
            _ => (
                "write",
                "give each iteration elements of its own, or put these writes in separate `forall`s",
            ),
        };
        error
            .label(write.span, format!("one value of `{variable}` writes an element here"))
            .label(other.span, format!("another might {verb} it here"))
            .hint(hint)
    };
    error.hint("if the indices never collide, say so with `#[allow(race)]` on the `forall`")
}
