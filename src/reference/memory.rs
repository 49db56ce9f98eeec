//! Loads and stores: edges, bounds, and the watch for races.

use super::array::Array;
use super::fault;
use super::machine::{Item, Machine};
use super::program::{Frame, Slot};
use super::race::{Conflict, Touch};
use crate::error::{Error, Result, error};
use crate::ir::{Access, Edge, ObjectKind, Value};
use crate::signature::Fault;
use crate::types::Type;

/// One scalar of one array.
#[derive(Clone, Copy)]
pub struct Address {
    pub array: usize,
    pub at: usize,
}

/// The scalars that an access moves, which may be those of several elements along the last axis.
pub struct Run {
    /// The start of the first element.
    first: Address,
    skip: usize,
    lanes: usize,
    stride: isize,
}

/// Where an access leads.
enum Place {
    Inside(Run),
    /// Outside the array, where this value stands in.
    Filled(Value),
}

impl Machine<'_> {
    #[inline]
    pub fn load(
        &mut self,
        item: &mut Item,
        frame: &Frame,
        access: &Access,
        to: Slot,
    ) -> Result<()> {
        if let Some(from) = variable(frame, access) {
            item.copy(to.at, from, to.lanes());
            return Ok(());
        }
        match self.place(item, frame, access, to.ty)? {
            Place::Inside(run) => {
                for lane in 0..to.lanes() {
                    item.registers[to.at + lane] =
                        self.read(item, run.scalar(lane), Touch::Read)?;
                }
            }
            Place::Filled(fill) => {
                let fill = frame.slot(fill);
                let skip = if fill.ty == to.ty { 0 } else { access.skip.into() };
                for lane in 0..to.lanes() {
                    item.copy(to.at + lane, fill.at + (skip + lane) % fill.lanes(), 1);
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn store(
        &mut self,
        item: &mut Item,
        frame: &Frame,
        access: &Access,
        from: Slot,
    ) -> Result<()> {
        if let Some(to) = variable(frame, access) {
            item.copy(to, from.at, from.lanes());
            return Ok(());
        }
        let run = self.run(item, frame, access, from.ty)?;
        (0..from.lanes()).try_for_each(|lane| {
            let bits = item.registers[from.at + lane];
            self.write(item, run.scalar(lane), bits)
        })
    }

    /// Exchanges the contents of two tensors of one shape, whatever their strides.
    pub fn swap(&mut self, handles: [usize; 2]) {
        let [a, b] = self.arrays.get_disjoint_mut(handles).expect("the checker wants two tensors");
        for scalar in 0..a.len() * usize::from(a.data.element.lanes) {
            let (here, there) = (a.address(scalar), b.address(scalar));
            let (first, second) = (a.read(&[], here), b.read(&[], there));
            a.write(&mut [], here, second);
            b.write(&mut [], there, first);
        }
    }

    /// The scalars of an access that has no edge mode, and moves a value of type `moved`.
    pub fn run(&self, item: &Item, frame: &Frame, access: &Access, moved: Type) -> Result<Run> {
        match self.place(item, frame, access, moved)? {
            Place::Inside(run) => Ok(run),
            Place::Filled(_) => unreachable!("only loads have edge modes"),
        }
    }

    #[inline]
    fn place(&self, item: &Item, frame: &Frame, access: &Access, moved: Type) -> Result<Place> {
        let handle = item.handle(frame, access.object);
        let array = &self.arrays[handle];
        let (lanes, skip) = (usize::from(array.data.element.lanes), usize::from(access.skip));
        let (mut at, mut stride) = (array.elements.offset as isize, 0);
        for (axis, index) in access.indices.iter().enumerate() {
            let (wanted, extent) = (item.integer(frame.slot(index.value).at), array.extent(axis));
            let inside = match index.edge {
                _ if (0..extent).contains(&wanted) => wanted,
                Edge::Fill(fill) => return Ok(Place::Filled(fill)),
                edge => fold(edge, wanted, extent).ok_or_else(|| outside(array, axis, wanted))?,
            };
            stride = array.elements.strides[axis];
            at += inside as isize * stride;
            if axis + 1 == access.indices.len() && skip + usize::from(moved.lanes) > lanes {
                let last =
                    inside.saturating_add(((skip + usize::from(moved.lanes) - 1) / lanes) as i32);
                if last >= extent {
                    return Err(outside(array, axis, extent));
                }
            }
        }
        let first = Address { array: handle, at: at as usize };
        Ok(Place::Inside(Run { first, skip, lanes, stride }))
    }

    /// Reads one scalar, for a load or an atomic.
    #[inline]
    pub fn read(&mut self, item: &Item, address: Address, touch: Touch) -> Result<u64> {
        self.touch(item, address, touch)?;
        Ok(self.arrays[address.array].read(&item.registers, address.at))
    }

    #[inline]
    pub fn write(&mut self, item: &mut Item, address: Address, bits: u64) -> Result<()> {
        let changes = self.arrays[address.array].read(&item.registers, address.at) != bits;
        self.touch(item, address, Touch::Write { changes })?;
        self.arrays[address.array].write(&mut item.registers, address.at, bits);
        Ok(())
    }

    #[inline]
    fn touch(&mut self, item: &Item, address: Address, touch: Touch) -> Result<()> {
        let array = &mut self.arrays[address.array];
        let Some(history) = &mut array.history else { return Ok(()) };
        let reads = !matches!(touch, Touch::Write { .. });
        if array.data.kind == ObjectKind::Local && reads && !history.is_written(address.at) {
            return Err(self.unwritten(item, address));
        }
        history
            .record(&self.clock, address.at, touch, item.line())
            .map_err(|conflict| self.race(item, address, touch, conflict))
    }

    #[cold]
    fn unwritten(&self, item: &Item, Address { array, at }: Address) -> Error {
        let (array, who) = (&self.arrays[array], item.describe());
        let (element, declared) = (array.describe(at), self.sources.locate(array.data.span));
        error!(
            Fault,
            "{who} reads `{element}`, which nothing has written: the local memory declared at \
             {declared} is not initialised"
        )
    }

    #[cold]
    fn race(
        &self,
        item: &Item,
        Address { array, at }: Address,
        touch: Touch,
        with: Conflict,
    ) -> Error {
        let (element, who) = (self.arrays[array].describe(at), item.describe());
        let (other, between) = match (item.position, with.depth) {
            (None, _) => ("another", ""),
            (Some(position), 0) if position.has_groups() => ("one in another group", ""),
            (Some(position), _) if position.has_groups() => {
                ("another", ", with no barrier between")
            }
            (Some(_), _) => ("another", ""),
        };
        let (here, there, place) = (touch.verb(), with.touch.verb(), self.locate(with.line));
        error!(
            Fault,
            "data race on `{element}`: {who} {here} here, and {other} {there} at {place}{between}"
        )
    }
}

impl Run {
    #[inline]
    pub fn scalar(&self, index: usize) -> Address {
        match self.skip + index {
            lane if lane < self.lanes => self.first.plus(lane as isize),
            along => self
                .first
                .plus((along / self.lanes) as isize * self.stride + (along % self.lanes) as isize),
        }
    }
}

impl Address {
    pub fn plus(self, scalars: isize) -> Self {
        Self { at: self.at.wrapping_add_signed(scalars), ..self }
    }
}

/// The first register of an access to a `var`.
#[inline]
fn variable(frame: &Frame, access: &Access) -> Option<usize> {
    let first = frame.home(access.object).scalars.filter(|_| access.indices.is_empty())?;
    Some(first + usize::from(access.skip))
}

/// Where an edge mode sends an index that is out of range.
pub fn fold(edge: Edge, index: i32, extent: i32) -> Option<i32> {
    let (index, extent) = (i64::from(index), i64::from(extent));
    let bounce = |period: i64, turn: i64| {
        let phase = index.rem_euclid(period.max(1));
        phase.min(turn - phase)
    };
    let folded = match edge {
        _ if extent == 0 => return None,
        Edge::Clamp => index.clamp(0, extent - 1),
        Edge::Wrap => index.rem_euclid(extent),
        Edge::Mirror => bounce(2 * extent, 2 * extent - 1),
        Edge::Reflect => bounce(2 * extent - 2, 2 * extent - 2),
        Edge::Inside | Edge::Fault | Edge::Fill(_) => return None,
    };
    Some(folded as i32)
}

#[cold]
pub fn outside(array: &Array, axis: usize, index: i32) -> Error {
    fault(
        &Fault::Index { of: array.data.source_name().to_owned(), axis },
        [index, array.extent(axis)],
    )
}
