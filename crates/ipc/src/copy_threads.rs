//! Threads that share the copying of one bulk transfer.
//!
//! One core copies memory at about 5 GB/s, and a GPU's bus carries several times that.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;
use std::time::{Duration, Instant};

/// Below this, starting threads costs more than they save.
const WORTH_SHARING: usize = 8 << 20;
const MOST_HELPERS: usize = 3;
/// Longer than the usual gap between two pieces, since waking a thread takes as long as its part does.
const SPIN: Duration = Duration::from_micros(200);

struct Part(*mut [u8], *const [u8]);

// SAFETY: a part stands for a `&mut [u8]` and a `&[u8]`, which `CopyThreads::copy` holds until the part is done.
unsafe impl Send for Part {}

pub(crate) struct CopyThreads<'a> {
    helpers: Vec<Sender<Part>>,
    unfinished: &'a AtomicUsize,
}

impl CopyThreads<'_> {
    /// Calls `work` with as many threads as suit a transfer of `bytes`. One core is left to the other process.
    pub fn with<T>(bytes: usize, work: impl FnOnce(&CopyThreads) -> T) -> T {
        if bytes < WORTH_SHARING {
            return work(&CopyThreads { helpers: Vec::new(), unfinished: &AtomicUsize::new(0) });
        }
        let spare_cores = thread::available_parallelism().map_or(0, |cores| cores.get().saturating_sub(2));
        Self::of(spare_cores.min(MOST_HELPERS), work)
    }

    fn of<T>(helpers: usize, work: impl FnOnce(&CopyThreads) -> T) -> T {
        let unfinished = &AtomicUsize::new(0);
        thread::scope(|scope| {
            let start = |_| {
                let (sender, parts) = channel();
                thread::Builder::new()
                    .spawn_scoped(scope, move || help(&parts, unfinished))
                    .ok()
                    .map(|_| sender)
            };
            work(&CopyThreads { helpers: (0..helpers).map_while(start).collect(), unfinished })
        })
    }

    /// The slices have equal lengths.
    pub fn copy(&self, to: &mut [u8], from: &[u8]) {
        assert_eq!(to.len(), from.len());
        let share = to.len().div_ceil(self.helpers.len() + 1).next_multiple_of(64).max(64);
        let mut parts = to.chunks_mut(share).zip(from.chunks(share));
        let own = parts.next();
        for ((to, from), helper) in parts.zip(&self.helpers) {
            self.unfinished.fetch_add(1, Ordering::Relaxed);
            // A helper listens until its sender is dropped.
            let _ = helper.send(Part(to, from));
        }
        if let Some((to, from)) = own {
            to.copy_from_slice(from);
        }
        while self.unfinished.load(Ordering::Acquire) > 0 {
            thread::yield_now();
        }
    }
}

fn help(parts: &Receiver<Part>, unfinished: &AtomicUsize) {
    while let Some(Part(to, from)) = next(parts) {
        // SAFETY: both slices are lent to this thread until the count below drops.
        unsafe { (*to).copy_from_slice(&*from) };
        unfinished.fetch_sub(1, Ordering::Release);
    }
}

fn next(parts: &Receiver<Part>) -> Option<Part> {
    let idle_since = Instant::now();
    loop {
        match parts.try_recv() {
            Err(TryRecvError::Empty) if idle_since.elapsed() < SPIN => thread::yield_now(),
            Err(TryRecvError::Empty) => return parts.recv().ok(),
            other => return other.ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_is_copied_whole() {
        CopyThreads::of(MOST_HELPERS, |threads| {
            for length in [0, 1, 64, 65, 255, 257, 100_003] {
                let (from, mut to): (Vec<_>, _) =
                    ((0..length).map(|i| (i % 251) as u8 + 1).collect(), vec![0; length]);
                threads.copy(&mut to, &from);
                assert!(to == from, "{length}");
            }
        });
    }
}
