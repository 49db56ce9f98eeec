//! A CPU schedule as data.

use itertools::Itertools;

use super::inner::Inner;
use super::rules::Survey;
use super::stream::{self, Streaming};
use super::strip::Step;
use super::tally::tallied;
use crate::diagnostic::Diagnostic;
use crate::ir::{Hint, Object};
use crate::schedule::hints::{self, setting};
use crate::schedule::nest::Nest;
use crate::schedule::reuse::Movable;
use crate::types::{FloatMode, Formula};

#[derive(Clone)]
pub struct Schedule {
    /// The axis that runs in vector lanes, and innermost.
    pub vector: Option<usize>,
    pub lanes: u8,
    /// Present when inner loops are vectorised instead.
    pub inner: Option<Inner>,
    /// For each axis, how many iterations or vectors share their loops and loads.
    pub tiles: Vec<u32>,
    /// For each axis, the iterations in one work-item, unless that follows from the sizes.
    pub blocks: Vec<Option<Formula>>,
    /// The axis that is tiled for the sake of the loads along the vector axis.
    pub partner: Option<usize>,
    /// The values to copy into packed tensors first.
    pub packed: Vec<Movable>,
    /// The values that are the same along the vector axis, and may be packed along its partner.
    pub broadcast: Vec<Movable>,
    /// The axis whose loop is innermost, unless that is the vector axis.
    pub innermost: Option<usize>,
    /// The iterations of a tile's innermost loop that one step takes, if that is settled.
    pub depth: Option<u32>,
    /// Absent where there is nothing to stream.
    pub streaming: Option<Streaming>,
    /// Whether columns of a tile are loaded as rows.
    pub turns: bool,
    /// The tensors that each work-item counts into privately.
    pub tallies: Vec<Object>,
    /// Why the other axes are not in vector lanes.
    pub obstacles: Vec<String>,
}

impl Schedule {
    pub fn scalar(nest: &Nest) -> Self {
        let rank = nest.axes.len();
        Self {
            vector: None,
            lanes: 1,
            inner: None,
            tiles: vec![1; rank],
            blocks: vec![None; rank],
            partner: None,
            packed: Vec::new(),
            broadcast: Vec::new(),
            innermost: None,
            depth: None,
            streaming: None,
            turns: false,
            tallies: Vec::new(),
            obstacles: Vec::new(),
        }
    }

    pub fn choose(nest: &Nest, float: FloatMode, may_pack: bool) -> Result<Self, Diagnostic> {
        let survey = Survey::of(nest, may_pack);
        let mut schedule = match hints::last(&nest.hints, "vector") {
            None => survey.cheapest(float),
            Some(hint) => survey.as_hinted(hint, float)?,
        };
        if schedule.vector.is_some() && !stream::results(&nest.function, &nest.body).is_empty() {
            // Arithmetic hides what a store costs. A turned tile gains only if its rows start on cache
            // lines, which would make some sizes twice as fast as their neighbours.
            let pays = !nest.body.has_loop() && !schedule.turns;
            schedule.streaming = Some(if pays { Streaming::WhenLarge } else { Streaming::Never });
        }
        nest.hints.iter().for_each(|hint| schedule.amend(nest, hint));
        schedule.tallies = tallied(&nest.function, &nest.body);
        Ok(schedule)
    }

    /// Vectors along the last axis of straight code.
    pub fn for_copying(nest: &Nest) -> Self {
        let vectorised = Survey::of(nest, false).along(nest.axes.len() - 1, None);
        vectorised.expect("straight code can be vectorised").0
    }

    /// A hint about an axis that has a single iteration, or is an inner loop, changes nothing.
    fn amend(&mut self, nest: &Nest, hint: &Hint) {
        let (axis, value) =
            (hint.variable.as_ref().and_then(|name| nest.axis_named(name)), hint.value as u32);
        match (hint.key.as_str(), axis, &mut self.inner) {
            ("tile", Some(axis), _) => self.tiles[axis] = value,
            ("block", Some(axis), _) => self.blocks[axis] = Some(hint.value.into()),
            ("unroll", _, Some(inner)) => inner.unroll = Some(value),
            ("unroll", _, None) if let Some(vector) = self.vector => self.tiles[vector] = value,
            ("depth", ..) => self.depth = Some(value),
            ("stream", ..) if let Some(streaming) = &mut self.streaming => {
                *streaming = if value == 0 { Streaming::Never } else { Streaming::Always };
            }
            _ => {}
        }
    }

    fn block(&self, axis: usize) -> Option<i64> {
        self.blocks[axis].as_ref()?.as_constant()
    }

    pub fn step(&self, axis: usize) -> Step {
        Step {
            lanes: if self.vector == Some(axis) { self.lanes } else { 1 },
            copies: self.tiles[axis],
            is_spread: false,
        }
    }

    pub fn settings(&self, nest: &Nest) -> Vec<Hint> {
        let mut settings = Vec::new();
        settings
            .extend(self.vector.map(|axis| setting("vector", Some(nest.name(axis)), self.lanes)));
        settings.extend(
            self.inner.as_ref().map(|inner| setting("unroll", None, inner.unroll.unwrap_or(2))),
        );
        for axis in 0..nest.axes.len() {
            settings.push(setting("tile", Some(nest.name(axis)), self.tiles[axis]));
            settings.extend(
                self.block(axis).map(|block| setting("block", Some(nest.name(axis)), block)),
            );
        }
        if !self.packed.is_empty() || hints::last(&nest.hints, "pack").is_some() {
            settings.push(setting("pack", None, !self.packed.is_empty()));
        }
        if self.vector.is_some() && self.partner.is_some() && nest.body.has_loop() {
            settings.push(setting("depth", None, self.depth.unwrap_or(1)));
        }
        // No hint says "when large", so that one is left for the rules to choose again.
        if let Some(streaming @ (Streaming::Never | Streaming::Always)) = self.streaming {
            settings.push(setting("stream", None, streaming == Streaming::Always));
        }
        settings
    }

    pub fn describe(&self, nest: &Nest) -> Vec<String> {
        let axes =
            (0..nest.axes.len()).map(|axis| (nest.name(axis), self.step(axis), &self.blocks[axis]));
        let steps = axes.clone().filter(|(_, step, _)| step.size() > 1);
        let blocks = axes
            .filter_map(|(name, _, block)| Some(format!("{} of `{name}`", block.as_ref()?)))
            .join(" by ");
        let mut account =
            steps.map(|(name, step, _)| format!("`{name}` takes {step}")).collect_vec();
        account.extend(
            self.turns.then(|| "columns are loaded as rows and turned in registers".into()),
        );
        account.extend(
            self.depth
                .filter(|&depth| depth > 1)
                .map(|depth| format!("a tile's innermost loop takes {depth} iterations at a time")),
        );
        account.extend(match self.streaming {
            Some(Streaming::WhenLarge) => Some("large results are stored past the caches".into()),
            Some(Streaming::Always) => Some("results are stored past the caches".into()),
            _ => None,
        });
        account.extend(self.tallies.iter().map(|&tensor| {
            format!(
                "each work-item keeps its own counts, and adds them to `{}` once",
                nest.function[tensor].name
            )
        }));
        account.push(match blocks.as_str() {
            "" => "the iterations are shared evenly among work-items".into(),
            blocks => format!("each work-item takes a block of {blocks}"),
        });
        account.extend(self.obstacles.iter().cloned());
        account
    }
}
