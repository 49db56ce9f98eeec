//! Runs a launch: group by group, sub-group by sub-group, and work-item by work-item.

use itertools::{Itertools, iproduct};

use super::collective;
use super::machine::{Item, Machine, Pause};
use super::program::Step;
use crate::error::{Result, bail, error};
use crate::ir::{ObjectKind, Op};

/// Where a work-item is. Each list is innermost first.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    dimensions: usize,
    /// `None` without `local(…)`, when each work-item is a group to itself.
    local_size: Option<[i32; 3]>,
    groups: [i32; 3],
    group: [i32; 3],
    local: [i32; 3],
}

/// Devices choose their own, so a portable program asks.
pub const SUB_GROUP_SIZE: usize = 8;

impl Machine<'_> {
    /// Runs the work-items, which start where `host` is, with its registers.
    pub fn launch(
        &mut self,
        host: &Item,
        global: &[i32],
        local: Option<&[u32]>,
        nest: usize,
    ) -> Result<()> {
        let whole = Position::first(global, local)?;
        if whole.groups.contains(&0) {
            return Ok(());
        }
        let mut items = ids(whole.size()).map(|_| host.clone()).collect_vec();
        let [counter, _, end] = self.program.nests[nest].counter;
        let count: f64 = whole.groups.map(f64::from).iter().product();
        self.clock.fork();
        for (done, group) in ids(whole.groups).enumerate() {
            for (item, local) in items.iter_mut().zip(ids(whole.size())) {
                item.next = host.next;
                item.position = Some(Position { group, local, ..whole });
                // There may be more groups than an `i32` can count.
                item.set_integer(counter, (done as f64 / count * f64::from(i32::MAX)) as i32);
                item.set_integer(end, i32::MAX);
            }
            self.report_progress(&items[0], nest);
            self.clock.next_branch();
            self.group(&mut items)?;
        }
        self.clock.join();
        Ok(())
    }

    fn group(&mut self, items: &mut [Item]) -> Result<()> {
        let locals = self.arrays.iter_mut().filter(|array| array.data.kind == ObjectKind::Local);
        locals.filter_map(|array| array.history.as_mut()).for_each(|history| history.forget());
        while let Some(line) = self.side_by_side(items, SUB_GROUP_SIZE, Self::sub_group)? {
            collective::meet(self.program, line, items);
        }
        Ok(())
    }

    /// Runs on until the sub-group must wait for the rest of its work-group.
    fn sub_group(&mut self, items: &mut [Item]) -> Result<Pause> {
        loop {
            match self.side_by_side(items, 1, |machine, one| machine.resume(&mut one[0]))? {
                Some(line) if self.is_for_sub_groups(line) => {
                    collective::meet(self.program, line, items)
                }
                pause => return Ok(pause),
            }
        }
    }

    /// Runs parts of `items` as the branches of a fork. All must stop at the same place.
    fn side_by_side(
        &mut self,
        items: &mut [Item],
        size: usize,
        run: fn(&mut Self, &mut [Item]) -> Result<Pause>,
    ) -> Result<Pause> {
        let mut first = None;
        self.clock.fork();
        for start in (0..items.len()).step_by(size) {
            self.clock.next_branch();
            let end = items.len().min(start + size);
            let pause = run(self, &mut items[start..end])?;
            let (line, waiting, absent) = match (*first.get_or_insert(pause), pause) {
                (Some(line), other) if other != Some(line) => (line, &items[0], &items[start]),
                (None, Some(line)) => (line, &items[start], &items[0]),
                _ => continue,
            };
            let (waiting, absent) = (waiting.describe(), absent.describe());
            let divergence = error!(Fault, "{waiting} waits here, but {absent} does not come");
            return Err(divergence.at(&self.locate(line)));
        }
        self.clock.join();
        Ok(first.flatten())
    }

    fn is_for_sub_groups(&self, line: usize) -> bool {
        let Step::Meet(instruction) = self.program.lines[line].step else { return false };
        matches!(instruction.op, Op::Builtin(builtin, _) if builtin.name().starts_with("sub_group_"))
    }
}

/// Every position within `size`, the innermost changing fastest.
fn ids([x, y, z]: [i32; 3]) -> impl Iterator<Item = [i32; 3]> {
    iproduct!(0..z, 0..y, 0..x).map(|(z, y, x)| [x, y, z])
}

impl Position {
    fn first(global: &[i32], local: Option<&[u32]>) -> Result<Self> {
        let (mut size, mut groups) = ([1; 3], [1; 3]);
        for (dimension, &wanted) in global.iter().enumerate() {
            let along = local.map_or(1, |local| local[dimension]);
            let count = wanted.max(0).cast_unsigned().div_ceil(along);
            if i32::try_from(count * along).is_err() {
                bail!(
                    Argument,
                    "a launch of {wanted} overflows when rounded up to groups of {along}"
                );
            }
            (size[dimension], groups[dimension]) = (along as i32, count as i32);
        }
        let local_size = local.map(|_| size);
        Ok(Self { dimensions: global.len(), local_size, groups, group: [0; 3], local: [0; 3] })
    }

    pub fn has_groups(self) -> bool {
        self.local_size.is_some()
    }

    pub fn size(self) -> [i32; 3] {
        self.local_size.unwrap_or([1; 3])
    }

    /// The result of a work-item function.
    pub fn answer(self, function: &str, dimension: i32) -> i32 {
        let along =
            |list: [i32; 3], beyond| list.get(dimension as usize).copied().unwrap_or(beyond);
        let (size, groups) = (along(self.size(), 1), along(self.groups, 1));
        let (local, group) = (along(self.local, 0), along(self.group, 0));
        let ([width, height, depth], [x, y, z]) = (self.size(), self.local);
        let (items, linear) = (width * height * depth, (z * height + y) * width + x);
        let full = items.min(SUB_GROUP_SIZE as i32);
        match function {
            "get_global_id" => group * size + local,
            "get_global_offset" => 0,
            "get_global_size" => groups * size,
            "get_group_id" => group,
            "get_local_id" => local,
            "get_local_size" => size,
            "get_num_groups" => groups,
            "get_work_dim" => self.dimensions as i32,
            "get_max_sub_group_size" => full,
            "get_num_sub_groups" => (items + full - 1) / full,
            "get_sub_group_id" => linear / full,
            "get_sub_group_local_id" => linear % full,
            "get_sub_group_size" => full.min(items - linear / full * full),
            _ => unreachable!("`{function}` is no work-item function"),
        }
    }
}

impl Item {
    /// Who is running, for a message.
    pub fn describe(&self) -> String {
        let Some(position) = self.position else { return "one iteration".to_owned() };
        let mut id = (0..position.dimensions as i32).map(|d| position.answer("get_global_id", d));
        match position.dimensions {
            1 => format!("work-item {}", id.join("")),
            _ => format!("work-item ({})", id.join(", ")),
        }
    }
}
