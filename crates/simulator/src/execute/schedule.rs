//! Runs the blocks of a grid in index order, starting another before one has ended only when that one waits.

#![expect(clippy::vec_box, reason = "a block is large, and is moved at each of its turns")]

use super::block::Turn;
use super::lockstep::{Formulas, SCRATCH_STRIDE, WARPS};
use super::runtime::Runtime;
use super::{Block, BlockEvent, Grid, LaunchState, OpenRegions, Path, Step, Stop, stop};
use crate::diagnose;
use crate::lanes::{Row, Vectors};
use crate::sampling::spread;
use crate::speculate::{Attempt, Speculation};
use rustc_hash::{FxHashSet, FxHasher};
use std::hash::Hasher;

/// Instructions between looks at the budget and the monitor.
const CHECK_INTERVAL: u64 = 1 << 14;
/// Instructions that take several times as long as starting a thread.
const WORTH_THREADS: u64 = 1 << 16;

/// What it costs to share a region of memory with a thread, in instructions.
const SHARING_COST: u64 = 10;

pub struct Executor<'g, 's, 'm> {
    pub grid: &'g Grid<'g>,
    pub launch: &'s mut LaunchState<'m>,
    /// For each module that has run, its scratch rows and constants.
    pub commons: Vec<(u32, Vec<Row>)>,
    pub regions: OpenRegions,
    pub runtime: Runtime,
    /// Counts whatever could end another thread's wait.
    pub changes: u64,
    pub next_check: u64,
    pub vectors: Vectors,
    /// Whether the launch has any observer.
    pub is_observed: bool,
    /// Whether its observers see every load and store.
    pub announces_accesses: bool,
    /// Whether its speculation has a screen, in place of the exact check for races.
    pub is_screened: bool,
    /// If warps may run in [lockstep](super::lockstep), the scratch rows of each that does.
    pub lockstep_scratch: Option<Vec<Row>>,
    /// Kept from one run in lockstep to the next, for its memory alone.
    pub formulas: Option<Box<Formulas>>,
    /// Present while it runs blocks out of order.
    pub speculation: Option<Box<Speculation>>,
    /// The regions that other threads' executors wrote.
    pub changed_elsewhere: Vec<u64>,
    /// The path that a pause interrupted, and the instructions of its run so far.
    pub paused: Option<Box<(Path, u64)>>,
    /// Whether the next op is the one that the machine paused at.
    pub is_resuming: bool,
    /// How many blocks have been made.
    slots: usize,
    /// Blocks that have ended, kept for their buffers.
    spare: Vec<Box<Block>>,
}

impl<'g, 's, 'm> Executor<'g, 's, 'm> {
    pub fn new(grid: &'g Grid<'g>, launch: &'s mut LaunchState<'m>) -> Self {
        let is_observed = !launch.observers.borrow().is_empty();
        Self {
            grid,
            is_observed,
            announces_accesses: is_observed,
            is_screened: false,
            lockstep_scratch: None,
            formulas: None,
            launch,
            commons: vec![(grid.module.index, grid.common_rows(grid.module))],
            regions: OpenRegions::new(grid),
            runtime: Runtime::default(),
            changes: 0,
            next_check: 0,
            speculation: None,
            changed_elsewhere: Vec::new(),
            vectors: Vectors::of_host(),
            paused: None,
            is_resuming: false,
            slots: 0,
            spare: Vec::new(),
        }
    }

    /// Whether it must keep the marks of [`crate::Written`] itself, for the accesses that the observers do not see.
    #[inline(always)]
    pub fn keeps_marks(&self) -> bool {
        self.is_screened && self.grid.environment.tracks_writes
    }

    /// Lets warps run in lockstep, if the kernel does.
    pub fn allow_lockstep(&mut self) {
        let rows = self.grid.thread_indices.len().min(WARPS) * SCRATCH_STRIDE;
        self.lockstep_scratch = self.grid.kernel.allows_lockstep.then(|| vec![Row::ZERO; rows]);
    }

    #[inline(always)]
    pub fn spend(&mut self, instructions: u64) -> Step {
        self.launch.charge(instructions);
        if self.launch.instructions.get() < self.next_check {
            return Ok(());
        }
        self.next_check = (self.launch.instructions.get() + CHECK_INTERVAL).min(self.launch.budget);
        self.launch.check_in()
    }

    pub fn into_changed_regions(self) -> Vec<u64> {
        let own = self.regions.all().filter(|region| region.is_changed).map(|region| region.address);
        own.chain(self.changed_elsewhere.iter().copied()).collect()
    }

    fn start(&mut self, index: u64) -> Step<Box<Block>> {
        let mut block = match self.spare.pop() {
            Some(block) => block,
            None => {
                self.slots += 1;
                Box::new(Block::new(self.grid, self.slots - 1)?)
            }
        };
        block.start(self.grid, index);
        if let Some(speculation) = &mut self.speculation {
            speculation.start_block(&block.state);
        }
        self.announce(&block.state, BlockEvent::Started(&block))?;
        Ok(block)
    }

    /// Gives a block a turn, and gives it back if it has not ended.
    async fn advance(&mut self, mut block: Box<Block>) -> Step<Option<Box<Block>>> {
        self.announce(&block.state, BlockEvent::Scheduled)?;
        if block.run(self).await? == Turn::Waiting {
            self.announce(&block.state, BlockEvent::Waiting)?;
            return Ok(Some(block));
        }
        self.launch.progress.blocks_done =
            (self.launch.progress.blocks_done + 1).min(self.launch.progress.blocks);
        self.changes += 1;
        self.spare.push(block);
        Ok(None)
    }

    async fn start_and_advance(&mut self, index: u64) -> Step<Option<Box<Block>>> {
        let block = self.start(index)?;
        self.advance(block).await
    }

    /// Runs a block that must not wait for any other.
    pub async fn run_alone(&mut self, index: u64) -> Step {
        if self.start_and_advance(index).await?.is_some() { stop(Stop::Misspeculated) } else { Ok(()) }
    }

    pub async fn run_grid(&mut self) -> Step {
        let blocks = self.grid.shape.grid.volume();
        match self.launch.budget {
            _ if let Some(chosen) = self.launch.chosen_blocks.take() => {
                self.run_in_order(chosen.start..chosen.end.min(blocks), Vec::new()).await
            }
            _ if self.launch.admission_limit != u64::MAX => self.run_sample(blocks).await,
            u64::MAX => self.run_all(blocks).await,
            _ if blocks == 1 => self.run_all(blocks).await,
            _ => self.run_ends_first(blocks).await,
        }?;
        self.report_unread_errors()
    }

    /// Tries the quickest ways to run a grid first. Each that fails leaves memory as it was.
    async fn run_all(&mut self, blocks: u64) -> Step {
        let (grid, before, mut next) = (self.grid, self.launch.instructions.get(), 0);
        let may_speculate =
            grid.kernel.is_self_contained && !grid.request.cooperative && self.launch.view.is_none();
        let sharing = SHARING_COST * grid.memory().regions().len() as u64;
        // Loops are left out, as nothing tells how often they run.
        let guess = blocks.saturating_mul((grid.thread_indices.len() * grid.function.ops.len()) as u64);
        if may_speculate
            && grid.request.child_number.is_none()
            && (self.launch.observers.borrow().can_be_screened()
                || grid.kernel.allows_lockstep && !self.is_observed)
            && sharing < guess.saturating_add(WORTH_THREADS / 64)
            && self.speculate(0..blocks, Attempt { is_screened: true, is_long: guess > WORTH_THREADS })?
        {
            return Ok(());
        }
        // The first blocks run in order, which shows whether the rest are worth other threads.
        if may_speculate && grid.environment.threads > 1 {
            while next < blocks && self.launch.instructions.get() - before < WORTH_THREADS / 8 {
                let block = self.start(next)?;
                next += 1;
                if let Some(waiting) = self.advance(block).await? {
                    return self.run_in_order(next..blocks, vec![waiting]).await;
                }
            }
            let rest = ((self.launch.instructions.get() - before) / next).saturating_mul(blocks - next);
            if blocks - next > 1
                && rest > WORTH_THREADS + sharing * grid.environment.threads as u64
                && self.launch.findings.borrow().is_empty()
                && self.speculate(next..blocks, Attempt { is_screened: false, is_long: true })?
            {
                return Ok(());
            }
        }
        self.run_in_order(next..blocks, Vec::new()).await
    }

    /// Runs blocks from all over the grid: all of them if the budget seems to allow it, and else as many as the
    /// sampler wants.
    async fn run_sample(&mut self, blocks: u64) -> Step {
        let (before, order) = (self.launch.instructions.get(), || spread(self.grid.shape.grid));
        let (mut order, again) = (order(), order());
        for done in 0..blocks {
            let spent = u128::from(self.launch.instructions.get() - before);
            let room = u128::from(self.launch.admission_limit.saturating_sub(before));
            // The first few blocks are dear, since they fetch the pages of the copy.
            let is_affordable = spent * u128::from(blocks) <= room * u128::from(done) || spent <= room / 16;
            let Some(index) = order.next().filter(|_| is_affordable || self.sampler_wants_blocks()) else {
                self.launch.skipped_blocks = true;
                break;
            };
            // A block that waits for another most likely waits for an earlier one.
            if let Some(waiting) = self.start_and_advance(index).await? {
                let started: FxHashSet<u64> = again.take(done as usize + 1).collect();
                return self
                    .run_in_order((0..blocks).filter(|it| !started.contains(it)), vec![waiting])
                    .await;
            }
        }
        Ok(())
    }

    fn sampler_wants_blocks(&self) -> bool {
        let sampler = self.launch.sampler.as_ref();
        self.launch.grids_started == 1 && sampler.is_some_and(|sampler| sampler.borrow().wants_blocks())
    }

    async fn run_ends_first(&mut self, blocks: u64) -> Step {
        // Bugs gather at the two ends of a grid, so the first block may take only half of the budget.
        let budget = self.launch.budget;
        self.launch.budget -= budget.saturating_sub(self.launch.instructions.get()) / 2;
        let first = self.start_and_advance(0).await;
        if !self.launch.findings.borrow().has_error() {
            (self.launch.budget, self.next_check) = (budget, 0);
        }
        let (waiting, again) = match first {
            Err(stop) if matches!(*stop, Stop::OutOfBudget) => (None, true),
            other => (other?, false),
        };
        self.launch.skipped_blocks |= again;
        self.run_in_order([blocks - 1].into_iter().chain(1..blocks - 1), Vec::from_iter(waiting)).await
    }

    async fn run_in_order(
        &mut self,
        mut queue: impl Iterator<Item = u64>,
        mut waiting: Vec<Box<Block>>,
    ) -> Step {
        let room = self.grid.resident_blocks();
        let mut idle_states = FxHashSet::default();
        loop {
            let changes = self.changes;
            let mut has_started = false;
            while waiting.len() < room
                && (self.launch.instructions.get() < self.launch.admission_limit || !waiting.is_empty())
                && let Some(index) = queue.next()
            {
                has_started = true;
                match self.start_and_advance(index).await? {
                    Some(block) => waiting.push(block),
                    None if waiting.is_empty() => {}
                    None => break,
                }
            }
            if waiting.is_empty() {
                return Ok(());
            }
            for block in std::mem::take(&mut waiting) {
                waiting.extend(self.advance(block).await?);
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
