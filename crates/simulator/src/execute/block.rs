//! A block's state, and the rounds in which its warps take turns.

use super::barrier::Barriers;
use super::{BlockEvent, Executor, Grid, Path, Step, Stop, Warp, fail, lockstep};
use crate::lanes::Row;
use crate::memory::{Bytes, GARBAGE};
use rustc_hash::{FxHashSet, FxHasher};
use std::hash::{Hash, Hasher};
use warpbook_model::SimulatorError;

/// After this many rounds of spinning, a block lets others run even though it keeps writing memory.
const PATIENCE: u32 = 256;

/// What the warps of a block share.
#[derive(Default)]
pub struct BlockState {
    pub index: u64,
    /// Tells apart the blocks that are running at one time. A later block takes the slot of one that has ended.
    pub slot: usize,
    pub coordinates: [u32; 3],
    pub shared: Bytes,
    pub barriers: Barriers,
    /// How many barriers of the whole block have opened.
    pub barriers_passed: u64,
    pub live_threads: u32,
    /// Counts instructions and sleep, which is all the time that the simulator has.
    pub clock: u64,
    /// Whether a warp has given way in this round because it was spinning.
    pub has_spun: bool,
    /// Whether a warp has given way in this round for any reason.
    pub has_yielded: bool,
}

#[derive(Default)]
pub struct Block {
    pub warps: Vec<Warp>,
    pub state: BlockState,
}

#[derive(PartialEq, Eq)]
pub enum Turn {
    Finished,
    /// It needs another block to change memory.
    Waiting,
}

fn hash_bytes(bytes: &Bytes, hasher: &mut FxHasher) {
    (0..bytes.len() / 8).for_each(|word| hasher.write_u64(bytes.get(8 * word)));
}

impl Block {
    pub fn new(grid: &Grid, slot: usize) -> Step<Self> {
        let bytes = grid.shared_bytes as usize;
        let mut warps: Vec<_> =
            (0..grid.thread_indices.len() as u32).map(|index| Warp { index, ..Warp::default() }).collect();
        let has_room = warps.iter_mut().all(|warp| warp.reserve_local(grid.function.local_bytes));
        let Some(shared) = Bytes::zeroed(bytes).filter(|_| has_room) else {
            return fail(SimulatorError::HostOutOfMemory);
        };
        warps.iter_mut().for_each(|warp| warp.registers = vec![Row::ZERO; grid.function.frame_rows as usize]);
        Ok(Self { warps, state: BlockState { slot, shared, ..BlockState::default() } })
    }

    pub fn start(&mut self, grid: &Grid, index: u64) {
        let (state, at) = (&mut self.state, grid.block_coordinates(index));
        (state.index, state.coordinates, state.clock) = (index, [at.x, at.y, at.z], 0);
        let (threads, mut blocks) = (grid.shape.block.volume() as u32, grid.bundled);
        if blocks > 1 {
            blocks = blocks.min(grid.shape.grid.volume() - index);
        }
        state.live_threads = threads * blocks as u32;
        state.barriers.reset();
        state.barriers_passed = 0;
        state.shared.fill(0, state.shared.len(), GARBAGE);
        grid.reserved_shared().for_each(|bytes| state.shared.fill(bytes.start, bytes.len(), 0));
        let frame = grid.frame();
        // The threads that are still to be given a warp, and how many of those are in the present block.
        let (mut left, mut left_in_block) = (state.live_threads, 0);
        for warp in &mut self.warps {
            left_in_block = if left_in_block == 0 { threads.min(left) } else { left_in_block };
            let lanes = left_in_block.min(32);
            (left, left_in_block) = (left - lanes, left_in_block - lanes);
            warp.live = u32::MAX.unbounded_shr(32 - lanes);
            warp.paths.clear();
            if lanes == 0 {
                continue;
            }
            // Filling it in where it lies is quicker than moving one there.
            let path = warp.paths.push_mut(Path::default());
            (path.mask, path.frame) = (warp.live, frame);
            (warp.is_watched, warp.polling) = Default::default();
            if grid.function.local_bytes > 0 {
                warp.clear_local(0, grid.function.local_bytes, warp.live);
            }
        }
    }

    /// Stands for everything private to the block's threads.
    pub fn fingerprint(&self, hasher: &mut FxHasher) {
        for warp in &self.warps {
            for path in &warp.paths {
                (path.mask, path.frame, &path.callers).hash(hasher);
            }
            warp.registers.hash(hasher);
            hash_bytes(&warp.local, hasher);
        }
    }

    /// Gives each warp a turn, starting with `next`. After a pause, that is the warp to go on with.
    fn run_round(&mut self, executor: &mut Executor, next: &mut usize, has_run: &mut bool) -> Step {
        let (state, vectors) = (&mut self.state, executor.vectors);
        for warps in self.warps[*next..].chunks_mut(lockstep::WARPS) {
            let has_begun = executor.lockstep_scratch.is_some()
                && vectors.run(
                    #[inline(always)]
                    || executor.run_in_lockstep(state, warps),
                )?;
            *has_run |= has_begun;
            vectors.run(
                #[inline(always)]
                || -> Step {
                    for warp in warps.iter_mut().filter(|warp| warp.live != 0) {
                        // A turn that lockstep began, or that a pause interrupted, goes on just where it was.
                        if !has_begun && executor.paused.is_none() {
                            executor.end_waits(state, warp)?;
                        }
                        *has_run |=
                            executor.run_warp(state, warp).inspect_err(|_| *next = warp.index as usize)?;
                    }
                    Ok(())
                },
            )?;
        }
        Ok(())
    }

    /// Runs the warps in order, each until it must wait, and again until the block ends or must itself wait.
    pub async fn run(&mut self, executor: &mut Executor<'_, '_, '_>) -> Step<Turn> {
        let (mut spins, mut idle_states) = (0, FxHashSet::default());
        loop {
            let changes = executor.changes;
            (self.state.has_spun, self.state.has_yielded) = (false, false);
            let (mut next_warp, mut has_run) = (0, false);
            while let Err(stop) = self.run_round(executor, &mut next_warp, &mut has_run) {
                if !matches!(*stop, Stop::Paused) {
                    return Err(stop);
                }
                crate::machine::pause().await;
            }
            if self.state.live_threads == 0 {
                return Ok(Turn::Finished);
            }
            if !has_run {
                executor.announce(&self.state, BlockEvent::Stalled(self))?;
                return crate::diagnose::stalled_block(executor, self);
            }
            let is_idle = executor.changes == changes;
            if self.state.has_spun {
                spins += 1;
                if is_idle && spins > 1 || spins > PATIENCE {
                    return Ok(Turn::Waiting);
                }
            } else if self.state.has_yielded && is_idle {
                // Plain loads may be a wait too, but only a state that repeats shows it.
                let mut hasher = FxHasher::default();
                self.fingerprint(&mut hasher);
                if !idle_states.insert(hasher.finish()) {
                    return Ok(Turn::Waiting);
                }
            }
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = (&Warp, &Path)> {
        self.warps.iter().flat_map(|warp| warp.paths.iter().map(move |path| (warp, path)))
    }
}
