//! The extents that a random program is run with.

use fastrand::Rng;
use itertools::Itertools;

use super::program::EXTENTS;

/// Empty, single, prime, and either side of the widths of vectors and tiles.
const AWKWARD: [i64; 16] = [0, 1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 31, 32, 37, 67];

/// The most that small extents may multiply to.
const SMALL_WORK: i64 = 5000;

/// The most operations in a run with large extents. Sums of this many terms of 64 are exact.
const LARGE_WORK: [i64; 4] = [10_000, 80_000, 80_000, 250_000];

pub enum Sizes {
    /// For a program that may do anything with [`EXTENTS`].
    Small,
    /// For one that does `cost` operations for each point of its extents.
    Large { extents: Vec<Extent>, cost: i64 },
}

pub struct Extent {
    pub name: &'static str,
    pub most: i64,
}

impl Sizes {
    pub fn choose(&self, random: &mut Rng) -> Vec<(&'static str, i64)> {
        match self {
            Self::Small => EXTENTS.into_iter().zip(small(random)).collect(),
            Self::Large { extents, cost } => {
                extents.iter().map(|it| it.name).zip(large(extents, *cost, random)).collect()
            }
        }
    }
}

fn work(sizes: &[i64]) -> i64 {
    sizes.iter().map(|&size| size.max(1)).product()
}

fn small(random: &mut Rng) -> [i64; 3] {
    let mut sizes = EXTENTS.map(|_| AWKWARD[random.usize(..AWKWARD.len())]);
    if random.u8(..8) == 0 {
        sizes = [1, 2, random.i64(200..2500)];
    }
    while work(&sizes) > SMALL_WORK {
        sizes[random.usize(..3)] = random.i64(1..9);
    }
    random.shuffle(&mut sizes);
    sizes
}

/// All are multiples of a vector or a tile, or all are ragged, or one spoils it for the rest.
fn large(extents: &[Extent], cost: i64, random: &mut Rng) -> Vec<i64> {
    let budget = LARGE_WORK[random.usize(..LARGE_WORK.len())];
    let multiple = [1, 1, 1, 4, 8, 16, 16, 32][random.usize(..8)];
    let aligned = |size: i64| {
        let multiple = multiple.min(1 << size.ilog2());
        size / multiple * multiple
    };
    let mut sizes =
        extents.iter().map(|it| aligned(random.i64(it.most / 8 + 1..=it.most))).collect_vec();
    if random.u8(..5) == 0 {
        let odd = &mut sizes[random.usize(..extents.len())];
        *odd = [0, 1, 1, *odd - 1, *odd + 1, *odd + 2][random.usize(..6)];
    }
    while work(&sizes) * cost > budget {
        // The extents keep roughly their proportions, so that a square product stays square.
        let spare = sizes.iter().positions(|&size| size > 1).max_by_key(|&it| {
            let share = sizes[it] * random.i64(500..1000) / extents[it].most;
            (sizes[it] >= 2 * multiple.max(4), share)
        });
        let Some(position) = spare else { break };
        sizes[position] = aligned(sizes[position] / 2);
    }
    sizes
}
