//! The special registers, such as `threadIdx.x`.

use super::{BlockState, Grid};
use crate::code::Special;
use crate::lanes::{Registers, Row, Value};
use warpbook_model::Dim3;

/// Gives each warp's active lanes the register's value. `executed` counts what the block's clock does not yet.
#[inline(always)]
pub fn read(
    grid: &Grid,
    block: &BlockState,
    warps: &mut [Registers],
    (to, special): (Value, Special),
    executed: u64,
) {
    let axis = |size: Dim3, axis: u8| [size.x, size.y, size.z][axis as usize].into();
    let bits = match special {
        Special::Thread(axis) => {
            return set_each(warps, to, |it| grid.thread_indices[it.warp as usize][axis as usize]);
        }
        Special::Lane => return set_each(warps, to, |_| Row::from_fn(|lane| lane as u32)),
        Special::Warp => return set_each(warps, to, |it| Row::splat(it.warp)),
        Special::ActiveMask => return set_each(warps, to, |it| Row::splat(it.mask)),
        Special::Block(axis) => block.coordinates[axis as usize].into(),
        Special::BlockSize(index) => axis(grid.shape.block, index),
        Special::GridSize(index) => axis(grid.shape.grid, index),
        Special::Multiprocessor => block.index % u64::from(crate::hardware::MULTIPROCESSORS),
        Special::Clock => 4 * (block.clock + executed),
        Special::DynamicSharedBytes => grid.shape.shared_bytes.into(),
        Special::TotalSharedBytes => grid.shared_bytes.into(),
        Special::GridWorkspace => grid.workspace,
    };
    for registers in warps {
        registers.broadcast(to, bits);
    }
}

#[inline(always)]
fn set_each(warps: &mut [Registers], to: Value, row: impl Fn(&Registers) -> Row) {
    for registers in warps {
        if to.words > 1 {
            registers.broadcast(to, 0);
        }
        registers.set(to.reg, &row(registers));
    }
}
