//! The special registers, such as `threadIdx.x`.

use super::{BlockState, Grid};
use crate::code::Special;
use crate::lanes::{Registers, Row, Value};
use warpbook_model::Dim3;

/// The register's value, if it is the same in the whole block. `executed` counts what the block's clock does not yet.
#[inline(always)]
pub fn uniform_bits(grid: &Grid, block: &BlockState, special: Special, executed: u64) -> Option<u64> {
    let axis = |size: Dim3, axis: u8| [size.x, size.y, size.z][axis as usize] as u64;
    Some(match special {
        Special::Thread(index) if axis(grid.shape.block, index) == 1 => 0,
        Special::Thread(_) | Special::Lane | Special::Warp | Special::ActiveMask => return None,
        Special::Block(axis) => grid.block_formula(block, axis).filter(|it| it.is_uniform())?.base as u64,
        Special::BlockSize(index) => axis(grid.shape.block, index),
        Special::GridSize(index) => axis(grid.shape.grid, index),
        Special::Multiprocessor => block.index % u64::from(crate::hardware::MULTIPROCESSORS),
        Special::Clock => 4 * (block.clock + executed),
        Special::DynamicSharedBytes => grid.shape.shared_bytes.into(),
        Special::TotalSharedBytes => grid.shared_bytes.into(),
        Special::GridWorkspace => grid.workspace,
    })
}

/// Gives each warp's active lanes the register's value.
#[inline(always)]
pub fn read(
    grid: &Grid,
    block: &BlockState,
    warps: &mut [Registers],
    (to, special): (Value, Special),
    executed: u64,
) {
    match (uniform_bits(grid, block, special, executed), special) {
        (Some(bits), _) => warps.iter_mut().for_each(|registers| registers.broadcast(to, bits)),
        (None, Special::Thread(axis)) => {
            set_each(warps, to, |it| grid.thread_indices[it.warp as usize][axis as usize])
        }
        (None, Special::Block(axis)) => {
            set_each(warps, to, |it| Row::splat(grid.block_coordinate(block, it.warp, axis)))
        }
        (None, Special::Warp) => set_each(warps, to, |it| Row::splat(it.warp)),
        (None, Special::ActiveMask) => set_each(warps, to, |it| Row::splat(it.mask)),
        (None, _) => set_each(warps, to, |_| Row::from_fn(|lane| lane as u32)),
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
