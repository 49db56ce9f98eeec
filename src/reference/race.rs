//! Finds data races while running one thing at a time.
//!
//! Parallelism here always forks and joins: the iterations of a `forall`, the groups of a launch,
//! the work-items of a group between two barriers. Each branch gets its own span of time, so an
//! earlier access could have been simultaneous with the present one exactly if it fell in a
//! finished branch of a fork that is still open. One earlier access of each kind is then enough
//! to keep: if it is not ordered before a newer one, it is not ordered before anything that the
//! newer one could race with.

/// Logical time, and the forks that are open.
#[derive(Default)]
pub struct Clock {
    now: u64,
    /// For each, outermost first: when it began, and when its present branch did.
    forks: Vec<(u64, u64)>,
}

/// What an access does to a scalar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    Read,
    /// Writers that all store the same bits leave nothing to chance, so they do not race.
    Write {
        changes: bool,
    },
    Atomic,
}

/// An earlier access that races with the present one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conflict {
    pub touch: Touch,
    pub line: usize,
    /// The fork that separates them, counted from the outermost.
    pub depth: usize,
}

/// The accesses to one array that later ones could race with.
pub struct History {
    scalars: usize,
    /// For each of [`KINDS`]: nothing until one happens, and then a stamp for each scalar.
    stamps: [Vec<u64>; 3],
}

const KINDS: [Touch; 3] = [Touch::Read, Touch::Write { changes: true }, Touch::Atomic];

/// A stamp is a time above a line of the program, and zero for no access.
const LINE_BITS: u32 = 24;

impl Clock {
    pub fn fork(&mut self) {
        self.now += 1;
        self.forks.push((self.now, self.now));
    }

    pub fn next_branch(&mut self) {
        self.now += 1;
        if let Some((_, branch)) = self.forks.last_mut() {
            *branch = self.now;
        }
    }

    pub fn join(&mut self) {
        self.forks.pop();
    }

    /// The fork that puts the access with this stamp beside the present, if any.
    #[inline]
    fn separating(&self, stamp: u64) -> Option<usize> {
        let time = stamp >> LINE_BITS;
        let mut begun = self.forks.iter().take_while(|&&(start, _)| start <= time);
        begun.position(|&(_, branch)| time < branch)
    }
}

impl History {
    pub fn new(scalars: usize) -> Self {
        Self { scalars, stamps: Default::default() }
    }

    /// Starts afresh, as local memory does for each group.
    pub fn forget(&mut self) {
        self.stamps.iter_mut().for_each(|stamps| stamps.fill(0));
    }

    pub fn is_written(&self, at: usize) -> bool {
        self.stamps[1].get(at).is_some_and(|&stamp| stamp != 0)
    }

    #[inline]
    pub fn record(
        &mut self,
        clock: &Clock,
        at: usize,
        touch: Touch,
        line: usize,
    ) -> Result<(), Conflict> {
        let own = touch.kind();
        let mut supersedes = true;
        for (kind, stamps) in self.stamps.iter().enumerate() {
            let Some(&stamp) = stamps.get(at) else { continue };
            let Some(depth) = clock.separating(stamp) else { continue };
            if kind != own || touch == (Touch::Write { changes: true }) {
                let line = (stamp & ((1 << LINE_BITS) - 1)) as usize;
                return Err(Conflict { touch: KINDS[kind], line, depth });
            }
            supersedes = false;
        }
        if supersedes && !clock.forks.is_empty() {
            let stamps = &mut self.stamps[own];
            if stamps.is_empty() {
                *stamps = vec![0; self.scalars];
            }
            stamps[at] = clock.now << LINE_BITS | line as u64;
        }
        Ok(())
    }
}

impl Touch {
    fn kind(self) -> usize {
        match self {
            Self::Read => 0,
            Self::Write { .. } => 1,
            Self::Atomic => 2,
        }
    }

    pub fn verb(self) -> &'static str {
        ["reads it", "writes it", "updates it atomically"][self.kind()]
    }
}
