//! Runs the blocks of a grid on several host threads, with the results of running them in order.
//!
//! The threads work on global memory in place, each on blocks in rising order, and note which words they touch.
//! If no word that one wrote was touched by another, the order made no difference. Otherwise, and also after any
//! finding or wait, the pages that were written are put back and the blocks are run again in order. Atomics whose
//! result is not used are held back and applied at the end, so they do not count as a dependence.

mod footprint;
mod undo;

pub use footprint::Notes;

use crate::check::Shadow;
use crate::execute::{Executor, Grid, LaunchState, Step, fail};
use crate::{Monitor, Progress};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use warpbook_model::SimulatorError;

/// Each thread takes blocks in about this many batches, so that all finish at nearly the same time.
const BATCHES: u64 = 32;

/// The accesses of the blocks that ran before the speculation began.
struct History {
    shadow: Arc<Shadow>,
    touched: Range<usize>,
}

/// What the threads share.
pub struct Plan {
    next: AtomicU64,
    end: u64,
    batch: u64,
    done: AtomicU64,
    is_abandoned: AtomicBool,
    history: FxHashMap<u64, History>,
    regions: Mutex<FxHashMap<u64, Arc<footprint::SharedRegion>>>,
}

/// Ends one thread's work when another's has failed.
struct Follower<'a> {
    plan: &'a Plan,
    /// The thread that started the launch also reports to its monitor.
    report: Option<&'a mut dyn FnMut() -> bool>,
}

impl Monitor for Follower<'_> {
    fn proceed(&mut self, _: Progress) -> bool {
        self.report.as_mut().is_none_or(|report| report()) && !self.plan.is_abandoned.load(Relaxed)
    }
}

fn work<'g>(
    grid: &'g Grid<'g>,
    plan: &'g Plan,
    report: Option<&mut dyn FnMut() -> bool>,
) -> Option<Box<Notes<'g>>> {
    let mut follower = Follower { plan, report: report.map(|report| report as _) };
    let mut session = LaunchState::new(&mut follower);
    let mut executor = Executor::new(grid, &mut session);
    executor.notes = Some(Box::new(Notes::new(plan)));
    while !plan.is_abandoned.load(Relaxed) {
        let first = plan.next.fetch_add(plan.batch, Relaxed);
        let mut batch = first..plan.end.min(first + plan.batch);
        if batch.is_empty() {
            break;
        }
        let count = batch.end - batch.start;
        if batch.try_for_each(|index| executor.run_alone(index)).is_err()
            || !executor.session.findings.is_empty()
        {
            plan.is_abandoned.store(true, Relaxed);
        }
        plan.done.fetch_add(count, Relaxed);
    }
    executor.notes
}

impl Executor<'_, '_, '_> {
    /// Returns whether the blocks have been run. If not, memory is as it was.
    pub fn speculate(&mut self, blocks: Range<u64>) -> Step<bool> {
        let (grid, count) = (self.grid, blocks.end - blocks.start);
        let threads = (grid.device.threads as u64).min(count);
        let history = self.visits.all().filter_map(|visit| {
            Some((visit.address, History { shadow: visit.shadow.clone()?, touched: visit.touched.clone() }))
        });
        let plan = Plan {
            next: blocks.start.into(),
            end: blocks.end,
            batch: (count / (threads * BATCHES)).clamp(1, 1024),
            done: 0.into(),
            is_abandoned: false.into(),
            history: history.collect(),
            regions: Mutex::default(),
        };
        let (before, mut is_cancelled) = (self.session.progress.blocks_done, false);
        let mut report = || {
            self.session.progress.blocks_done = before + plan.done.load(Relaxed);
            is_cancelled |= self.session.check_in().is_err();
            plan.is_abandoned.fetch_or(is_cancelled, Relaxed);
            !is_cancelled
        };
        let notes: Vec<_> = std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            for _ in 1..threads {
                let (sender, plan) = (sender.clone(), &plan);
                // If the host refuses a thread, the others take its share.
                drop(
                    std::thread::Builder::new()
                        .spawn_scoped(scope, move || sender.send(work(grid, plan, None)).is_ok()),
                );
            }
            drop(sender);
            let mut notes = vec![work(grid, &plan, Some(&mut report))];
            loop {
                match receiver.recv_timeout(Duration::from_millis(5)) {
                    Ok(more) => notes.push(more),
                    Err(mpsc::RecvTimeoutError::Timeout) => drop(report()),
                    Err(mpsc::RecvTimeoutError::Disconnected) => {
                        return notes.into_iter().flatten().collect();
                    }
                }
            }
        });
        let holds = !plan.is_abandoned.load(Relaxed) && footprint::are_independent(&notes);
        if holds {
            footprint::apply_atomics(&notes);
            self.changed_elsewhere.extend(notes.iter().flat_map(|notes| notes.changed_regions()));
        } else {
            notes.iter().for_each(|notes| notes.undo.restore());
        }
        self.session.progress.blocks_done = before + if holds { count } else { 0 };
        if is_cancelled { fail(SimulatorError::Cancelled) } else { Ok(holds) }
    }
}
