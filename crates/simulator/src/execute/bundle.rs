//! Runs several small blocks as one, so that [lockstep](super::lockstep) has more warps to share each op among.
//!
//! It is for kernels whose warps can tell their blocks apart only by `blockIdx`: those with no shared memory, barrier
//! or atomic. And it is used only under the screen, which has the launch run again if there is anything to report.

use super::lockstep::WARPS;
use super::{BlockState, Grid};
use crate::code::{Op, Special};
use crate::lanes::{Affine, LastThread, Row};

/// Whether an op would do something else in a bundle.
pub fn needs_own_block(op: &Op) -> bool {
    matches!(op, Op::Barrier(_) | Op::Atomic(_) | Op::Special(_, Special::Warp | Special::Multiprocessor))
}

impl Grid<'_> {
    /// How many of its blocks can be bundled, if each of so many host threads is to have a bundle.
    pub fn largest_bundle(&self, threads: u64) -> u64 {
        let most = if self.kernel.allows_bundles { (WARPS / self.warps_per_block()) as u64 } else { 1 };
        most.min(self.shape.grid.volume() / threads).max(1)
    }

    /// From now on, a block that is started stands for so many.
    pub fn bundle(&mut self, blocks: u64) {
        let own = std::mem::take(&mut self.thread_indices);
        for number in 0..blocks as u32 {
            // Blocks of one row have no use for `threadIdx.y`, so in formulas it numbers the bundle's blocks.
            let y = |y: Row| if self.shape.block.y == 1 { Row::splat(number) } else { y };
            self.thread_indices.extend(own.iter().map(|&[x, own_y, z]| [x, y(own_y), z]));
        }
        self.bundled = blocks;
    }

    pub fn warps_per_block(&self) -> usize {
        self.shape.block.volume().div_ceil(32) as usize
    }

    /// The largest values in the first two rows of `thread_indices`.
    pub fn last_thread(&self) -> LastThread {
        let block = self.shape.block;
        [i64::from(block.x) - 1, if block.y == 1 { self.bundled as i64 } else { block.y.into() } - 1]
    }

    /// One coordinate of `blockIdx` for all the threads of a bundle, if a formula can give it.
    #[inline(always)]
    pub fn block_formula(&self, bundle: &BlockState, axis: u8) -> Option<Affine> {
        let first = Affine::uniform(bundle.coordinates[usize::from(axis)].into());
        match axis {
            _ if self.bundled == 1 => Some(first),
            _ if u64::from(bundle.coordinates[0]) + self.bundled > self.shape.grid.x.into() => None,
            0 => (self.shape.block.y == 1).then_some(Affine { dy: 1, ..first }),
            _ => Some(first),
        }
    }

    /// The same for one of its warps.
    pub fn block_coordinate(&self, bundle: &BlockState, warp: u32, axis: u8) -> u32 {
        let at = self.block_coordinates(bundle.index + u64::from(warp) / self.warps_per_block() as u64);
        [at.x, at.y, at.z][usize::from(axis)]
    }
}
