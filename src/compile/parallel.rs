//! Shares independent work among the cores.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::check::STACK_BYTES;
use crate::ir::Trace;

/// More would take longer to start than a small program does to compile.
const MOST_THREADS: usize = 8;

/// The threads are the compiler's own, so a caller's stack need not be deep.
static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    pool.expect("the system can start a thread")
});

/// The results, in order. `work` may share out work of its own.
pub fn map<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    POOL.install(|| items.into_par_iter().with_max_len(1).map(work).collect())
}

/// As [`map`], for passes. Those that are being printed run in turn.
pub fn map_traced<T: Send, U: Send>(
    trace: Trace,
    items: Vec<T>,
    work: impl Fn(T) -> U + Send + Sync,
) -> Vec<U> {
    match trace.prints {
        true => POOL.install(|| items.into_iter().map(work).collect()),
        false => map(items, work),
    }
}

/// Starts the threads now. One that starts while a library is being loaded waits for the loader.
#[cfg(feature = "cli")]
pub fn start_threads() {
    POOL.broadcast(|_| ());
}
