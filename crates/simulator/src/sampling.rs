//! Runs blocks from all over a grid, and tells a [`Sampler`] which instructions each warp runs and where it reads
//! and writes.
//!
//! What the sampler is told depends only on the launch and on the sampler itself, never on the launch's budget.

use crate::code::Op;
use crate::execute::{
    Action, ArrayAccess, Backing, BlockEvent, BlockState, Executor, Running, Step, Stop, WarpEvent, stop,
};
use crate::lanes::{WARP, first_lane};
use crate::observers::Observer;
use warpbook_model::Dim3;

/// One of the warps that are running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarpId {
    /// A later block takes the slot of one that has ended.
    pub slot: usize,
    pub warp: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// An allocation, with its address and its size.
    Global {
        start: u64,
        bytes: u64,
    },
    Constant {
        start: u64,
        bytes: u64,
    },
    Shared,
    /// As on a GPU, the same word of all the warp's lanes takes 128 bytes in a row.
    Local,
}

pub struct Access<'a> {
    pub target: Target,
    pub action: Action,
    /// The bytes that each lane moves.
    pub width: u32,
    /// Each active lane, with its offset in the target.
    pub lanes: &'a [(u8, u64)],
}

/// What a sampler wants to know after it has been told of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Accesses,
    /// The instruction compares two integers, and [`Sampler::compared`] is to be called.
    Operands,
    /// Nothing more of this block.
    Nothing,
}

/// It is told only of the launched grid, and not of those that the kernel launches.
pub trait Sampler {
    /// While it does, blocks run even if the launch's budget is spent.
    fn wants_blocks(&self) -> bool;

    fn block_started(&mut self, slot: usize);

    /// `number` counts the module's instructions, in the order of its syntax tree. One instruction may be told of
    /// several times in a row, and one that only names a constant may be left out.
    fn instruction(&mut self, warp: WarpId, number: u32, active_lanes: u32) -> Wanted;

    /// The first operand less the second, in the first active lane.
    fn compared(&mut self, warp: WarpId, difference: i64);

    fn access(&mut self, warp: WarpId, access: &Access);

    fn barrier_passed(&mut self, slot: usize);
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// Every block of a grid, from block 0, in an order whose every beginning is spread evenly over the grid.
///
/// It steps along each axis by an irrational share of its length: the golden ratio, or a like number for more axes.
pub(crate) fn spread(grid: Dim3) -> impl Iterator<Item = u64> {
    const SHARES: [&[f64]; 4] = [&[], &[0.618034], &[0.754878, 0.569840], &[0.819173, 0.671044, 0.549700]];
    let sides: Vec<u64> =
        [grid.x, grid.y, grid.z].into_iter().filter(|&side| side > 1).map(u64::from).collect();
    let along_axes = sides.iter().zip(SHARES[sides.len()]).rev();
    let ideal = along_axes.fold(0, |step, (&side, share)| step * side + (side as f64 * share) as u64);
    let blocks = grid.volume();
    let step = (ideal.max(1)..).find(|&step| greatest_common_divisor(step, blocks) == 1).unwrap_or(1);
    (0..blocks).map(move |index| (u128::from(index) * u128::from(step) % u128::from(blocks)) as u64)
}

/// The observer. The sampler itself is kept with the launch.
#[derive(Default)]
pub(crate) struct Forwarder {
    is_wanted: bool,
}

fn warp_id(at: &Running) -> WarpId {
    WarpId { slot: at.block.slot, warp: at.warp.index as usize }
}

impl Forwarder {
    #[inline(never)]
    fn op(&mut self, at: &Running, op: &Op) -> Step {
        let launch = &at.executor.launch;
        self.is_wanted = false;
        if let Some(sampler) = &launch.sampler
            && launch.grids_started == 1
            && at.module.index == at.executor.grid.module.index
        {
            let (mut sampler, mask) = (sampler.borrow_mut(), at.path.mask);
            let number = at.function.sources[at.path.frame.pc as usize].instruction;
            let wanted = sampler.instruction(warp_id(at), number, mask.count_ones());
            if let (Wanted::Operands, Op::Compute(op)) = (wanted, op) {
                let [a, b] = [0, 1].map(|index| at.registers.lane(op.from[index], first_lane(mask)));
                let difference = a.wrapping_sub(b) as i64;
                let is_wide = op.from[0].words > 1;
                sampler.compared(warp_id(at), if is_wide { difference } else { (difference as i32).into() });
            }
            self.is_wanted = wanted != Wanted::Nothing;
        }
        // A block that has begun may take as much again as the budget.
        let is_overdue = launch.instructions.get() / 2 > launch.admission_limit;
        if is_overdue && !self.is_wanted { stop(Stop::OutOfBudget) } else { Ok(()) }
    }

    #[inline(never)]
    fn access(at: &Running, &ArrayAccess { access, located, action, .. }: &ArrayAccess) {
        let target = match located.backing {
            Backing::Global(index) => {
                let (start, bytes) = (at.executor.regions[index].address, at.executor.regions[index].bytes);
                if access.is_constant {
                    Target::Constant { start, bytes }
                } else {
                    Target::Global { start, bytes }
                }
            }
            Backing::Shared => Target::Shared,
            Backing::Local => Target::Local,
            Backing::Parameters => return,
        };
        let room = &mut [(0, 0); WARP];
        let access = Access { target, action, width: access.bytes, lanes: located.lane_offsets(room) };
        if let Some(sampler) = &at.executor.launch.sampler {
            sampler.borrow_mut().access(warp_id(at), &access);
        }
    }
}

impl Observer for Forwarder {
    const IS_CHECK: bool = false;

    fn fork(&self, _threads: usize) -> Option<Vec<Self>> {
        None
    }

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        match event {
            WarpEvent::Op(op) => return self.op(at, op),
            WarpEvent::Access(access) if self.is_wanted => Self::access(at, access),
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, executor: &Executor, block: &BlockState, event: BlockEvent) -> Step {
        let sampler = executor.launch.sampler.as_ref().filter(|_| executor.launch.grids_started == 1);
        match event {
            BlockEvent::Started(started) => {
                started.warps.iter().for_each(|warp| warp.watch_ops());
                sampler.inspect(|sampler| sampler.borrow_mut().block_started(block.slot));
            }
            BlockEvent::BarrierPassed => _ = sampler.inspect(|it| it.borrow_mut().barrier_passed(block.slot)),
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_block_comes_once_and_a_beginning_is_even() {
        for grid in [Dim3::new(1, 1, 1), Dim3::new(6, 1, 35), Dim3::new(128, 128, 1), Dim3::new(2, 2048, 1)] {
            let mut all: Vec<_> = spread(grid).collect();
            all.sort_unstable();
            assert!(all.into_iter().eq(0..grid.volume()));
        }
        let mut squares = [0; 16];
        for block in spread(Dim3::new(128, 128, 1)).take(160) {
            squares[(block / 128 / 32 * 4 + block % 128 / 32) as usize] += 1;
        }
        assert!(squares.iter().all(|count| (7..=13).contains(count)), "{squares:?}");
    }
}
