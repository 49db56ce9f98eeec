//! Spreads a fold among stages over the device.
//!
//! The range is cut into contiguous shares. One dispatch finds the total of each, and a second folds
//! those. For a scan, a third goes through each share again, from the total of all before it. So no
//! group waits for another, and nothing as long as the range is stored but the result.

use std::mem;

use super::code::{Code, is_long};
use super::walk::Walk;
use super::{Kernels, chain, operand, with_previous};
use crate::ir::{Builder, Object, ObjectData, ObjectKind};
use crate::schedule::apply::share_bounds;
use crate::schedule::decisions::Split;
use crate::schedule::nest::Axis;
use crate::schedule::{Context, Dispatch, Role, Variant, fits};
use crate::transform::stage::{Stage, StageKind, scratch_of};
use crate::types::{Formula, Operator, Target, Type};

/// The fewest elements that are worth a share on a CPU.
const CPU_SHARE: u32 = 1 << 14;
/// The same for a GPU's work-item that has one to itself.
const GPU_SHARE: u32 = 64;
/// The most totals that one work-item is left to fold.
const SERIAL_TOTALS: i64 = 2048;

/// A stage that is one fold.
#[derive(Clone)]
pub struct Folding {
    kernels: Kernels,
    code: Code,
}

impl Folding {
    /// Any other stage gives `None`, as does one that has been simplified until it combines nothing.
    pub fn of(stage: &Stage, context: Context) -> Option<Self> {
        let mut function = (stage.kind == StageKind::Fold).then(|| stage.function.clone())?;
        let mut prelude = mem::take(&mut function.body);
        let code = Code::of(&function, prelude.instructions.pop()?.as_for()?)?;
        Some(Self { kernels: Kernels { function, prelude, span: stage.span, context }, code })
    }

    /// Those for long ranges and, if the launch can tell, a single dispatch for the others.
    pub fn fast_variants(mut self) -> Vec<Variant> {
        let (hardware, mut conditions) = (self.kernels.context.hardware(), Vec::new());
        // A group needs neighbouring elements for its work-items, however short the first range is.
        while self.kernels.context.profile.target() == Target::Gpu
            && let Some((fused, count)) =
                self.code.fused(&mut Builder::new(&mut self.kernels.function, self.kernels.span))
        {
            self.code = fused;
            conditions.push(fits(count));
        }
        let walk = Walk::best(&self.kernels.function, &self.code, hardware);
        let (shares, assumptions) = (self.shares(walk), self.kernels.assumptions());
        let least = self.least_share(walk);
        let is_split = self.count().map_or(1.into(), |count| count.apply(Operator::Gt, least));
        let chained = match (walk, self.count()) {
            (Walk::Lanes(lanes), Some(count)) => {
                chain::variant(self.kernels.clone(), &self.code, lanes, count)
            }
            _ => None,
        };
        let whole = (is_split != 1.into()).then(|| self.clone().variant("fast", walk, 1.into()));
        let split = Variant { preferences: vec![is_split], ..self.variant("split", walk, shares) };
        let variants = chained.into_iter().chain([split]).chain(whole);
        let variants =
            variants.map(|it| Variant { assumptions, conditions: conditions.clone(), ..it });
        variants.filter(Variant::can_run).collect()
    }

    pub fn general_variant(self) -> Variant {
        let shares = self.shares(Walk::Serial);
        self.variant("general", Walk::Serial, shares)
    }

    fn count(&self) -> Option<Formula> {
        Axis::of(&self.kernels.function, &self.code.range).map(|range| range.count())
    }

    /// The iterations that are worth a share.
    fn least_share(&self, walk: Walk) -> i64 {
        i64::from(match (walk, self.kernels.context.profile.target()) {
            (Walk::Group(tile), _) => tile.size(),
            _ if is_long(&self.kernels.function, &self.code.step) => 1,
            (_, Target::Cpu) => CPU_SHARE,
            (_, Target::Gpu) => GPU_SHARE,
        })
    }

    fn shares(&self, walk: Walk) -> Formula {
        let hardware = self.kernels.context.hardware();
        let most = match walk {
            Walk::Group(_) => hardware.groups(8),
            _ => hardware.groups(hardware.group).min(SERIAL_TOTALS),
        };
        self.count().map_or(most.into(), |count| {
            let worthwhile = count.apply(Operator::CeilDiv, self.least_share(walk));
            worthwhile.apply(Operator::Min, most).apply(Operator::Max, 1)
        })
    }

    fn variant(mut self, name: &str, walk: Walk, shares: Formula) -> Variant {
        let (code, one) = (self.code.clone(), Formula::from(1));
        let mut variant = Variant {
            name: name.into(),
            account: self.account(walk, &shares),
            ..Variant::default()
        };
        if shares == one {
            variant.dispatches.push(self.whole(None, &code, walk));
            return variant;
        }
        let totals = self.totals(&shares);
        variant.scratch = totals.iter().map(|&it| scratch_of(&self.kernels.function, it)).collect();
        let (of, granule) = (code.range.index, walk.granule());
        let split = Split { of, shares: shares.clone(), granule, group_bits: 0.into() };

        let role = code.is_scan().then_some(Role::Totals);
        variant.dispatches.push(self.kernels.dispatch(role, walk, &shares, |builder, share| {
            let bounds = share_bounds(builder, &code.range, &split, share);
            let total = code.identity(builder);
            walk.run(builder, &code.without_output(), bounds, &total);
            walk.once(builder, |builder| operand::store(builder, &total, &totals, Some(share)));
        }));

        let join =
            code.over(&mut Builder::new(&mut self.kernels.function, self.kernels.span), &totals);
        let joining = if let Walk::Group(_) = walk { walk } else { Walk::Serial };
        variant.dispatches.push(self.whole(Some(Role::Join), &join, joining));

        if code.is_scan() {
            let results = self.kernels.dispatch(None, walk, &shares, |builder, share| {
                let bounds = share_bounds(builder, &code.range, &split, share);
                let so_far = code.identity(builder);
                with_previous(builder, share, |builder, previous| {
                    let before = operand::load(builder, &totals, Some(previous));
                    operand::store(builder, &before, &so_far, None);
                });
                walk.run(builder, &code, bounds, &so_far);
            });
            variant.dispatches.push(results);
        }
        variant
    }

    /// Scratch tensors with a row for each share.
    fn totals(&mut self, shares: &Formula) -> Vec<Object> {
        let shares = self.kernels.function.launch(Type::I32, shares.clone());
        let tensors = self.code.fields().iter().enumerate().map(|(number, &field)| {
            let field = self.kernels.function[field].clone();
            self.kernels.function.add_object(ObjectData {
                name: format!("share#total{number}"),
                kind: ObjectKind::Scratch,
                extents: [&[shares], &field.extents[..]].concat(),
                ..field
            })
        });
        tensors.collect()
    }

    /// The dispatch that takes all of a range as one share.
    fn whole(&mut self, role: Option<Role>, code: &Code, walk: Walk) -> Dispatch {
        self.kernels.dispatch(role, walk, &1.into(), |builder, _| {
            let so_far = walk.run_whole(builder, code);
            if !code.is_scan() {
                walk.once(builder, |it| operand::store(it, &so_far, code.fields(), None));
            }
        })
    }

    fn account(&self, walk: Walk, shares: &Formula) -> Vec<String> {
        let name = self.code.name(&self.kernels.function);
        if *shares == 1.into() {
            return vec![format!("all of `{name}` is taken by {walk}")];
        }
        let again = "each share is then scanned, from the total of those before it";
        let lines = [
            format!("`{name}` is split into shares, whose totals another dispatch joins in order"),
            format!("each share is taken by {walk}"),
        ];
        lines.into_iter().chain(self.code.is_scan().then(|| again.into())).collect()
    }
}
