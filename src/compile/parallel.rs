//! Shares independent work among the cores.

use std::num::NonZero;
use std::thread;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::check::STACK_BYTES;

/// The results, in order. The threads are its own, so the caller's stack need not be deep.
pub fn map<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(items.len()).max(1);
    let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    let pool = pool.expect("the system can start a thread");
    pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect())
}
