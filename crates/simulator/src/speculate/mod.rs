//! Runs the blocks of a grid on several host threads, with the results of running them in order.
//!
//! The threads work on global memory in place, each on blocks in rising order, and note which words they touch.
//! If no word that one wrote was touched by another, the order made no difference. Otherwise, and also after any
//! finding or wait, the pages that were written are put back and the blocks are run again in order. Atomics whose
//! result is not used are held back and applied at the end, so they do not count as a dependence.
//!
//! The first attempt has a [screen](screen). That stands in for the exact check for races, and lets a block's warps
//! run in lockstep.
//!
//! A racy kernel does make two threads touch one word at once. They reach whatever the kernel can write through
//! relaxed 32-bit atomics alone, so that gives wrong values, which are thrown away, and never undefined behaviour.

mod access;
mod footprint;
mod log;
mod screen;
mod undo;

pub use footprint::{Speculation, Touch};

use crate::execute::{Environment, Executor, Grid, LaunchState, PendingGrid, Step, fail};
use crate::machine::complete;
use crate::memory::{Memory, Owner, Sharing, Storage};
use crate::observers::Observers;
use crate::{Monitor, Progress};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use undo::Claims;
use warpbook_model::{Allocation, SimulatorError};

/// Each thread takes blocks in about this many batches, so that all finish at nearly the same time.
const BATCHES: u64 = 32;

/// By the address of a region, which of its pages have been saved.
type ClaimsByRegion = Arc<Mutex<FxHashMap<u64, Arc<Claims>>>>;

#[derive(Clone, Copy)]
pub struct Attempt {
    pub is_screened: bool,
    /// Whether it is known to be worth other threads. If not, they start once it has run for a while.
    pub is_long: bool,
}

/// What the threads share.
struct Plan<'a> {
    attempt: Attempt,
    environment: Environment<'a>,
    request: &'a PendingGrid,
    next: AtomicU64,
    end: u64,
    /// How many blocks a thread takes at a time, and how many of those it runs as one.
    batch: u64,
    bundled: u64,
    done: AtomicU64,
    is_abandoned: AtomicBool,
    claims: ClaimsByRegion,
}

/// What one thread starts with.
struct Share {
    regions: Vec<(Allocation, Owner, Option<Storage>)>,
    observers: Observers,
}

/// Ends one thread's work when another's has failed.
struct ThreadMonitor<'a> {
    is_abandoned: &'a AtomicBool,
    /// The thread that started the launch also reports to the launch's monitor.
    report: &'a mut dyn FnMut(),
}

impl Monitor for ThreadMonitor<'_> {
    fn proceed(&mut self, _: Progress) -> bool {
        (self.report)();
        !self.is_abandoned.load(Relaxed)
    }
}

impl Plan<'_> {
    /// Runs batches of blocks until none is left, or until one thread's have failed.
    fn work(&self, mut share: Share, report: &mut dyn FnMut()) -> Option<(Speculation, Observers)> {
        let mut memory = Memory::default();
        share
            .regions
            .into_iter()
            .for_each(|(allocation, owner, storage)| memory.insert(allocation, owner, storage));
        let Ok(mut grid) = Grid::new(self.environment, &mut memory, self.request, 0) else {
            self.is_abandoned.store(true, Relaxed);
            return None;
        };
        grid.bundle(self.bundled);
        let mut monitor = ThreadMonitor { is_abandoned: &self.is_abandoned, report };
        let is_screened = self.attempt.is_screened;
        let announces_accesses =
            if is_screened { share.observers.give_way_to_screen() } else { !share.observers.is_empty() };
        let mut launch = LaunchState::new(&mut monitor, share.observers);
        let mut executor = Executor::new(&grid, &mut launch);
        (executor.is_screened, executor.announces_accesses) = (is_screened, announces_accesses);
        if is_screened {
            executor.allow_lockstep();
        }
        let screen = is_screened.then(|| screen::Screen::new(grid.kernel.written_roots.is_some()));
        executor.speculation =
            Some(Box::new(Speculation::new(self.claims.clone(), screen, self.environment.threads)));
        while !self.is_abandoned.load(Relaxed) {
            let first = self.next.fetch_add(self.batch, Relaxed);
            let batch = first..self.end.min(first + self.batch);
            if batch.is_empty() {
                break;
            }
            if !batch.clone().step_by(self.bundled as usize).all(|index| {
                complete(executor.run_alone(index)).is_ok() && executor.launch.findings.borrow().is_empty()
            }) {
                self.is_abandoned.store(true, Relaxed);
            }
            self.done.fetch_add(batch.end - batch.start, Relaxed);
        }
        executor.speculation.map(|speculation| (*speculation, executor.launch.observers.take()))
    }

    /// Runs the blocks on a thread for each set of observers. The first is the calling thread.
    fn run(
        &self,
        grid: &Grid,
        observers: Vec<Observers>,
        report: &mut dyn FnMut(),
    ) -> Vec<(Speculation, Observers)> {
        let memory = grid.memory();
        let handle = |address: u64, storage: &Storage| {
            let sharing = if grid.is_read_only(address) { Sharing::ReadOnly } else { Sharing::AtomicWords };
            // SAFETY: a region's handles all get the same sharing. Each is dropped by the end of the `work` that it
            // is given to, and so before this function returns. Until then this thread keeps the memory borrowed,
            // and runs only `work` and `report`, neither of which can reach the original.
            let bytes = unsafe { storage.bytes.share(sharing) }?;
            Some(Storage { bytes, written: storage.written.share(), fetched: None })
        };
        let mut shares = observers.into_iter().map(|observers| {
            let regions = memory.regions().map(|region| {
                let storage =
                    region.storage.as_ref().and_then(|storage| handle(region.allocation.address.0, storage));
                (region.allocation.clone(), region.owner, storage)
            });
            Share { regions: regions.collect(), observers }
        });
        std::thread::scope(|scope| {
            let ((sender, receiver), own) = (mpsc::channel(), shares.next());
            let mut start_others = || {
                for share in shares.by_ref() {
                    let sender = sender.clone();
                    let work = move || sender.send(self.work(share, &mut || ())).is_ok();
                    // If the host refuses a thread, the others take its blocks.
                    drop(std::thread::Builder::new().spawn_scoped(scope, work));
                }
            };
            if self.attempt.is_long {
                start_others();
            }
            let mut start_and_report = || {
                start_others();
                report()
            };
            let mut results = Vec::from_iter(own.and_then(|share| self.work(share, &mut start_and_report)));
            drop(sender);
            loop {
                match receiver.recv_timeout(Duration::from_millis(5)) {
                    Ok(more) => results.extend(more),
                    Err(mpsc::RecvTimeoutError::Timeout) => report(),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return results,
                }
            }
        })
    }
}

impl Executor<'_, '_, '_> {
    /// Returns whether the blocks have been run. If not, memory is as it was.
    pub fn speculate(&mut self, blocks: Range<u64>, attempt: Attempt) -> Step<bool> {
        let (grid, count) = (self.grid, blocks.end - blocks.start);
        let threads = (grid.environment.threads as u64).min(count);
        let Some(observers) = self.launch.observers.borrow().fork(threads as usize) else { return Ok(false) };
        let bundled = if attempt.is_screened { grid.largest_bundle(threads) } else { 1 };
        let plan = Plan {
            attempt,
            environment: grid.environment,
            request: grid.request,
            next: blocks.start.into(),
            end: blocks.end,
            batch: (count / (threads * BATCHES)).clamp(1, 1024).next_multiple_of(bundled),
            bundled,
            done: 0.into(),
            is_abandoned: false.into(),
            claims: ClaimsByRegion::default(),
        };
        let (before, mut is_cancelled) = (self.launch.progress.blocks_done, false);
        let results = plan.run(grid, observers, &mut || {
            self.launch.progress.blocks_done = before + plan.done.load(Relaxed);
            is_cancelled |= self.launch.check_in().is_err();
            plan.is_abandoned.fetch_or(is_cancelled, Relaxed);
        });
        let (results, forks): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        let holds = !plan.is_abandoned.load(Relaxed) && footprint::are_independent(&results);
        if holds {
            footprint::apply_atomics(&results, &grid.memory());
            forks.into_iter().for_each(|fork| self.launch.observers.borrow_mut().join(fork));
            self.changed_elsewhere.extend(results.iter().flat_map(|result| result.changed_regions()));
        } else {
            let restored = results.iter().try_for_each(|result| result.undo.restore(&grid.memory()));
            restored.or_else(|_| fail(SimulatorError::HostOutOfMemory))?;
        }
        self.launch.progress.blocks_done = before + if holds { count } else { 0 };
        if is_cancelled { fail(SimulatorError::Cancelled) } else { Ok(holds) }
    }
}
