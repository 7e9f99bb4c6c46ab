//! Counts the accesses of a launch's busiest thread, which shows whether its threads share the work.

use super::{Observer, of_block};
use crate::execute::{Backing, BlockEvent, BlockState, Executor, Running, Step, WarpEvent};
use crate::lanes::lanes;

#[derive(Default)]
pub struct BusiestThread {
    /// For each running block, each thread's accesses of global and shared memory.
    blocks: Vec<Vec<u64>>,
    in_grid: u64,
    /// Summed over the launch's earlier grids.
    earlier: u64,
}

impl BusiestThread {
    pub fn accesses(&self) -> u64 {
        self.earlier + self.in_grid
    }
}

impl Observer for BusiestThread {
    const IS_CHECK: bool = false;

    fn start_grid(&mut self) {
        self.earlier += std::mem::take(&mut self.in_grid);
    }

    fn fork(&self, _threads: usize) -> Option<Vec<Self>> {
        None
    }

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        if let WarpEvent::Access(access) = event
            && matches!(access.located.backing, Backing::Global(_) | Backing::Shared)
        {
            for lane in lanes(access.located.mask) {
                let count = &mut self.blocks[at.block.slot][at.rank(lane) as usize];
                *count += 1;
                self.in_grid = self.in_grid.max(*count);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, _: &Executor, block: &BlockState, event: BlockEvent) -> Step {
        if let BlockEvent::Started(_) = event {
            *of_block(&mut self.blocks, block) = vec![0; block.live_threads as usize];
        }
        Ok(())
    }
}
