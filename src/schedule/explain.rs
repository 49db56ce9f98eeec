//! A schedule in words.

use itertools::Itertools;

use super::decisions::{
    Binding, Blocks, Groups, Multiplication, Schedule, Staging, Stores, Tiling,
};
use super::nest::Nest;
use crate::ir::{Op, Value};

impl Schedule {
    pub fn explain(&self, nest: &Nest) -> Vec<String> {
        let copies = self.staged.iter().filter_map(|staging| match staging {
            Staging::Panels { .. } => {
                Some("what the inner loops read again is first packed into panels")
            }
            Staging::Padded { .. } => {
                Some("what the inner loops read past its edges is first copied with those edges")
            }
            Staging::Local { .. } => None,
        });
        let pixels = nest.pixels.first().map(|_| "the channels of each pixel are taken together");
        let mut lines = pixels.into_iter().chain(copies.unique()).map(String::from).collect_vec();
        let temporaries = nest.temporaries.iter().map(|it| nest.function[it.tensor].source_name());
        let temporaries = temporaries.unique().map(|name| format!("`{name}`")).join(", ");
        if !temporaries.is_empty() {
            lines.push(format!("only the iterations under way have memory for {temporaries}"));
        }
        if nest.body.walk().any(|instruction| matches!(instruction.op, Op::Dot { .. })) {
            lines.push("products of bytes are summed four at a time, as dot products".into());
        }
        lines.extend(self.row_blocks.iter().map(|it| {
            let name = self.names(nest, it.axis);
            format!("a block of {name} goes through each pass together, and shares its loads")
        }));
        lines.extend(self.split.iter().map(|split| {
            let (name, shares) = (self.names(nest, split.of), split.shares.as_constant());
            let shares = shares.map_or("enough".into(), |shares| shares.to_string());
            format!("the reduction over {name} is split into {shares} shares, which another dispatch joins")
        }));
        lines.extend(match &self.binding {
            Binding::Flat if !nest.temporaries.is_empty() => {
                vec!["the iterations are dealt out among work-items".into()]
            }
            Binding::Flat => vec!["each iteration has its own work-item".into()],
            Binding::Blocks(blocks) => self.blocks(nest, blocks),
            Binding::Groups(groups) => self.groups(nest, groups),
        });
        lines.extend(self.privatised.iter().map(|it| {
            let who =
                if matches!(self.binding, Binding::Groups(_)) { "group" } else { "work-item" };
            let name = &nest.function[it.tensor].name;
            format!("each {who} keeps its own counts, and adds them to `{name}` once")
        }));
        if !nest.live.is_empty() && self.split.is_none() {
            lines.push("tiles in which no iteration does anything are skipped".into());
        }
        lines.extend(self.obstacles.iter().cloned());
        lines
    }

    fn blocks(&self, nest: &Nest, blocks: &Blocks) -> Vec<String> {
        let axes = self.axes.iter().filter(|it| it.cells() > 1);
        let mut lines =
            axes.map(|it| format!("{} takes {}", self.names(nest, it.of), step(it))).collect_vec();
        lines.extend(self.inner.iter().map(|it| {
            format!("the inner loop over {} takes {}", self.names(nest, it.of), step(it))
        }));
        if blocks.has_records {
            lines.push(
                "each lane loads its bytes 16 at a time, and unpacks them in registers".into(),
            );
        }
        if blocks.transposes {
            lines.push("columns are loaded as rows and transposed in registers".into());
        }
        lines.extend(
            blocks
                .depth
                .map(|depth| format!("a tile's innermost loop takes {depth} iterations at a time")),
        );
        lines.extend(match self.stores {
            Stores::Cached => None,
            Stores::NonTemporalWhenLarge => Some("large results are stored past the caches".into()),
            Stores::NonTemporal => Some("results are stored past the caches".into()),
        });
        let fixed = self.axes.iter().filter_map(|it| {
            Some(format!("{} of {}", it.block().as_constant()?, self.names(nest, it.of)))
        });
        match fixed.format(" by ").to_string().as_str() {
            _ if self.axes.is_empty() && self.split.is_some() => {}
            _ if self.axes.is_empty() => lines.push("runs in one work-item".into()),
            "" => lines.push("the iterations are shared evenly among work-items".into()),
            fixed => lines.push(format!("each work-item takes a block of {fixed}")),
        }
        lines
    }

    fn groups(&self, nest: &Nest, groups: &Groups) -> Vec<String> {
        let sizes = |tilings: &[&Tiling], size: &dyn Fn(&Tiling) -> String| {
            tilings
                .iter()
                .map(|it| format!("{} of {}", size(it), self.names(nest, it.of)))
                .unique()
                .join(" by ")
        };
        let (mut lines, size) = (Vec::new(), groups.size);
        let tilings = self.axes.iter().chain(&self.inner);
        let staged = self.staged.iter().flat_map(|staging| match *staging {
            Staging::Local { along, across, .. } => vec![along, across],
            _ => Vec::new(),
        });
        let staged = staged.collect_vec();
        let (tile, others): (Vec<_>, Vec<_>) = tilings.partition(|it| staged.contains(&it.of));
        if !tile.is_empty() {
            let tile = sizes(&tile, &|it| it.size().to_string());
            lines.push(format!(
                "each group of {size} takes a tile of {tile}, staged in local memory"
            ));
        } else if let Some(fastest) = self.axes.last().filter(|_| !groups.is_inner_fastest) {
            let name = self.names(nest, fastest.of);
            lines.push(format!(
                "in groups of {size}, neighbouring work-items take neighbouring values of {name}"
            ));
        }
        let is_inner = |tiling: &&&Tiling| self.inner.iter().any(|it| it.of == tiling.of);
        for shared in others.iter().filter(is_inner).filter(|it| it.is_shared()) {
            let items =
                shared.items().as_constant().map_or(format!("up to {size}"), |it| it.to_string());
            let name = self.names(nest, shared.of);
            let held = if shared.serial.is_some() { ", and hold it in registers" } else { "" };
            lines.push(format!("{items} work-items share the inner loop over {name}{held}"));
        }
        let is_stretch = |it: &Tiling| staged.contains(&it.of) && !it.is_shared();
        let jammed =
            self.axes.iter().chain(&self.inner).filter(|it| it.cells() > 1 && !is_stretch(it));
        let jammed = sizes(&jammed.collect_vec(), &|it| it.cells().to_string());
        lines
            .extend((!jammed.is_empty()).then(|| format!("each work-item runs {jammed} together")));
        lines.extend(self.multiplication.iter().map(multiplication));
        lines.extend(groups.is_wide.then(|| "neighbouring elements move in aligned runs".into()));
        if self.unpacks_words(nest) {
            lines.push("bytes are converted, or multiplied as dot products, in their words".into());
        }
        lines.into_iter().unique().collect()
    }

    /// A loop's variable, or those of the loops fused in it.
    fn names(&self, nest: &Nest, of: Value) -> String {
        format!("`{}`", self.members(of).into_iter().map(|index| nest.name(index)).format(", "))
    }
}

fn multiplication(Multiplication { unit, is_stand_in, products, .. }: &Multiplication) -> String {
    let Some(family) = unit.family else {
        return "bytes are staged in words, and multiplied as dot products".into();
    };
    let [columns, rows] = [0, 1].map(|side| unit.items()[side] * unit.cells()[side]);
    let steps = products.iter().map(|product| {
        let [right, left] = product.factors.map(|it| it.format);
        let depth = unit.depth_bytes() / left.bytes();
        format!("{rows}×{depth} of `{left}` by {depth}×{columns} of `{right}`")
    });
    let how = if *is_stand_in { "a stand-in for " } else { "" };
    format!("each sub-group multiplies {} on {how}{family}", steps.unique().join(" and "))
}

fn step(tiling: &Tiling) -> String {
    match *tiling {
        Tiling { lanes: 1, copies, .. } => format!("{copies} iterations at a time"),
        Tiling { lanes, copies: 1, .. } => format!("vectors of {lanes} lanes"),
        Tiling { lanes, copies, is_spread: true, .. } => {
            format!("vectors of {lanes} lanes from {copies} places at once")
        }
        Tiling { lanes, copies, .. } => format!("{copies} vectors of {lanes} lanes at a time"),
    }
}
