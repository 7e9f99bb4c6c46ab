//! Runs the blocks of a grid in index order, starting another before one has ended only when that one waits.

use super::block::Turn;
use super::runtime::Runtime;
use super::{Block, Grid, LaunchState, Step, Stop, Visits, stop};
use crate::check::Checker;
use crate::diagnose;
use crate::lanes::Row;
use crate::speculate::Notes;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use std::hash::Hasher;

/// Instructions between looks at the budget and the monitor.
const CHECK_INTERVAL: u64 = 1 << 14;
/// Instructions that take several times as long as starting a thread.
const WORTH_THREADS: u64 = 1 << 16;

pub struct Executor<'g, 's, 'm> {
    pub grid: &'g Grid<'g>,
    pub session: &'s mut LaunchState<'m>,
    /// For each module that has run, its scratch rows and constants.
    pub commons: Vec<(u32, Vec<Row>)>,
    pub visits: Visits,
    pub checker: Option<Box<Checker>>,
    pub runtime: Runtime,
    /// Counts whatever could end another thread's wait.
    pub changes: u64,
    pub next_check: u64,
    pub has_wide_vectors: bool,
    /// Whether anything watches accesses to memory.
    pub is_observed: bool,
    /// Present while it runs blocks out of order.
    pub notes: Option<Box<Notes<'g>>>,
    /// The regions that other threads' executors wrote.
    pub changed_elsewhere: Vec<u64>,
    /// What [`crate::decode::tail_after`] has said of each barrier.
    pub tails: FxHashMap<u32, Option<u32>>,
    /// Blocks that have ended, kept for their buffers.
    spare: Vec<Block>,
}

impl<'g, 's, 'm> Executor<'g, 's, 'm> {
    pub fn new(grid: &'g Grid<'g>, session: &'s mut LaunchState<'m>) -> Self {
        Self {
            grid,
            is_observed: grid.device.checks || session.counter.is_some(),
            session,
            commons: vec![(grid.module.index, grid.common_rows(grid.module))],
            visits: Visits::new(grid),
            checker: grid.device.checks.then(Box::default),
            runtime: Runtime::default(),
            changes: 0,
            next_check: 0,
            notes: None,
            changed_elsewhere: Vec::new(),
            has_wide_vectors: crate::lanes::has_wide_vectors(),
            tails: FxHashMap::default(),
            spare: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn spend(&mut self, instructions: u64) -> Step {
        self.session.instructions += instructions;
        if self.session.instructions < self.next_check {
            return Ok(());
        }
        self.next_check = (self.session.instructions + CHECK_INTERVAL).min(self.session.budget);
        self.session.check_in()
    }

    pub fn into_changed_regions(self) -> Vec<u64> {
        let own = self.visits.all().filter(|visit| visit.is_changed).map(|visit| visit.address);
        own.chain(self.changed_elsewhere.iter().copied()).collect()
    }

    fn start(&mut self, index: u64) -> Step<Block> {
        let mut block = self.spare.pop().map_or_else(|| Block::new(self.grid), Ok)?;
        block.start(self.grid, index);
        if let Some(checker) = &mut self.checker {
            checker.timeline.start_block(&mut block.state.order, index, block.warps.len());
        }
        Ok(block)
    }

    /// Gives a block a turn, and gives it back if it has not ended.
    fn advance(&mut self, mut block: Block) -> Step<Option<Block>> {
        if let Some(checker) = &mut self.checker {
            checker.timeline.resume_block(&mut block.state.order);
        }
        if block.run(self)? == Turn::Waiting {
            self.checker.iter_mut().for_each(|checker| checker.timeline.has_waits = true);
            return Ok(Some(block));
        }
        self.session.progress.blocks_done =
            (self.session.progress.blocks_done + 1).min(self.session.progress.blocks);
        self.changes += 1;
        self.spare.push(block);
        Ok(None)
    }

    /// Runs a block that must not wait for any other.
    pub fn run_alone(&mut self, index: u64) -> Step {
        let block = self.start(index)?;
        if self.advance(block)?.is_some() { stop(Stop::Misspeculated) } else { Ok(()) }
    }

    pub fn run_grid(&mut self) -> Step {
        let blocks = self.grid.shape.grid.volume();
        match self.session.budget {
            _ if self.session.counter.is_some() => self.run_sample(blocks),
            u64::MAX => self.run_all(blocks),
            _ if blocks == 1 => self.run_all(blocks),
            _ => self.run_ends_first(blocks),
        }?;
        self.report_unread_errors()
    }

    /// Runs the first blocks in order, which shows whether the rest are worth other threads.
    fn run_all(&mut self, blocks: u64) -> Step {
        let (grid, before, mut next) = (self.grid, self.session.instructions, 0);
        if grid.device.threads > 1 && grid.kernel.is_self_contained && !grid.request.cooperative {
            while next < blocks && self.session.instructions - before < WORTH_THREADS / 8 {
                let block = self.start(next)?;
                next += 1;
                if let Some(waiting) = self.advance(block)? {
                    return self.run_in_order(next..blocks, vec![waiting]);
                }
            }
            let rest = ((self.session.instructions - before) / next).saturating_mul(blocks - next);
            if blocks - next > 1
                && rest > WORTH_THREADS
                && self.session.findings.is_empty()
                && self.speculate(next..blocks)?
            {
                return Ok(());
            }
        }
        self.run_in_order(next..blocks, Vec::new())
    }

    /// Runs the first block, and then as many as the budget seems to allow, evenly spaced.
    fn run_sample(&mut self, blocks: u64) -> Step {
        let before = self.session.instructions;
        let first = self.start(0).and_then(|block| self.advance(block))?;
        let room = self.session.admission_limit.saturating_sub(self.session.instructions);
        let count = (room / (self.session.instructions - before).max(1)).min(blocks - 1);
        self.session.skipped_blocks |= count < blocks - 1;
        let spaced =
            (1..=count).map(|index| (u128::from(index) * u128::from(blocks - 1) / u128::from(count)) as u64);
        self.run_in_order(spaced, Vec::from_iter(first))
    }

    fn run_ends_first(&mut self, blocks: u64) -> Step {
        // Bugs gather at the two ends of a grid, so the first block may take only half of the budget.
        let budget = self.session.budget;
        self.session.budget -= budget.saturating_sub(self.session.instructions) / 2;
        let first = self.start(0).and_then(|block| self.advance(block));
        if !self.session.findings.has_error() {
            (self.session.budget, self.next_check) = (budget, 0);
        }
        let (waiting, again) = match first {
            Err(stop) if matches!(*stop, Stop::OutOfBudget) => (None, true),
            other => (other?, false),
        };
        self.session.skipped_blocks |= again;
        self.run_in_order([blocks - 1].into_iter().chain(1..blocks - 1), Vec::from_iter(waiting))
    }

    fn run_in_order(&mut self, mut queue: impl Iterator<Item = u64>, mut waiting: Vec<Block>) -> Step {
        let room = self.grid.resident_blocks();
        let mut idle_states = FxHashSet::default();
        loop {
            let changes = self.changes;
            let mut has_started = false;
            while waiting.len() < room
                && (self.session.instructions < self.session.admission_limit || !waiting.is_empty())
                && let Some(index) = queue.next()
            {
                has_started = true;
                let block = self.start(index)?;
                match self.advance(block)? {
                    Some(block) => waiting.push(block),
                    None if waiting.is_empty() => {}
                    None => break,
                }
            }
            if waiting.is_empty() {
                return Ok(());
            }
            for block in std::mem::take(&mut waiting) {
                waiting.extend(self.advance(block)?);
            }
            if has_started || self.changes != changes {
                idle_states.clear();
                continue;
            }
            // No memory has changed, so a state that has been seen before will come round for ever.
            let mut hasher = FxHasher::default();
            waiting.iter().for_each(|block| block.fingerprint(&mut hasher));
            if idle_states.len() > 1 << 16 {
                idle_states.clear();
            }
            if !idle_states.insert(hasher.finish()) {
                return diagnose::spinning_grid(self, &waiting, queue.next().is_some());
            }
        }
    }
}
