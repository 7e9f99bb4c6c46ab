//! Refuses the launches that CUDA would refuse, and says why.

use crate::library::Bounds;
use warpbook_model::device::Properties;
use warpbook_model::wording::counted;
use warpbook_model::{Dim3, ErrorCode, Shape};

/// What a kernel needs of the device, once it is loaded there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub static_shared_bytes: u64,
    /// The simulator has no limit on registers.
    pub registers: Option<Registers>,
}

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub per_thread: u32,
    /// The largest block whose registers fit.
    pub max_threads: u32,
}

#[derive(Debug)]
pub struct Refusal {
    pub code: ErrorCode,
    pub problem: String,
    pub fix: String,
}

fn refuse(problem: String, fix: impl Into<String>) -> Result<(), Refusal> {
    Err(Refusal { code: ErrorCode::INVALID_VALUE, problem, fix: fix.into() })
}

pub fn validate(shape: Shape, bounds: Bounds, needs: Needs, device: &Properties) -> Result<(), Refusal> {
    check_grid(shape.grid, device)?;
    check_block(shape, device)?;
    check_bounds(shape.block, bounds)?;
    check_shared(
        shape.shared_bytes.into(),
        needs.static_shared_bytes,
        device.shared_memory_per_block.into(),
    )?;
    match needs.registers {
        Some(Registers { per_thread, max_threads }) if shape.block.volume() > max_threads.into() => {
            Err(Refusal {
                code: ErrorCode::LAUNCH_OUT_OF_RESOURCES,
                problem: format!(
                    "each thread needs {per_thread} registers, so {} threads do not fit in a block's {} registers",
                    shape.block.volume(),
                    device.registers_per_block
                ),
                fix: format!(
                    "Use at most {max_threads} threads per block, or make the compiler use fewer registers with \
                 `__launch_bounds__({})`.",
                    shape.block.volume()
                ),
            })
        }
        _ => Ok(()),
    }
}

/// The first axis along which `dim` is too long, with its length and the limit.
fn overlong(dim: Dim3, most: Dim3) -> Option<(char, u32, u32)> {
    [('x', dim.x, most.x), ('y', dim.y, most.y), ('z', dim.z, most.z)]
        .into_iter()
        .find(|axis| axis.1 > axis.2)
}

fn check_grid(grid: Dim3, device: &Properties) -> Result<(), Refusal> {
    if grid.volume() == 0 {
        return refuse(
            format!("the grid is {grid}, which has no blocks"),
            "Every dimension must be at least 1. `n / per_block` rounds down, to 0 for a small `n`; \
             `blocks(n, per_block)` rounds up. If there is no work, skip the launch.",
        );
    }
    let Some((axis, length, most)) = overlong(grid, device.max_grid) else { return Ok(()) };
    refuse(
        format!("the grid is {length} blocks long in {axis}, and the limit is {most}"),
        if axis == 'x' {
            "Launch fewer blocks, and let each thread handle several elements in a grid-stride loop."
        } else {
            "Put the long dimension in x, or let each thread handle several elements in a grid-stride loop."
        },
    )
}

fn check_block(Shape { grid, block, .. }: Shape, device: &Properties) -> Result<(), Refusal> {
    let (threads, most) = (block.volume(), u64::from(device.max_threads_per_block));
    if threads == 0 {
        return refuse(
            format!("the block is {block}, which has no threads"),
            "Every dimension must be at least 1, the unused ones too.",
        );
    }
    if threads > most {
        let looks_swapped = grid.volume() <= most && grid.volume() % u64::from(device.warp_size) == 0;
        return refuse(
            format!("the block is {block}, which is {threads} threads, and the limit is {most}"),
            if looks_swapped {
                "The grid and the block may be swapped: the order is `<<<blocks, threads_per_block>>>`."
            } else if threads == block.x.into() {
                "Use more blocks of fewer threads, as in `<<<blocks(n, 256), 256>>>`."
            } else {
                "The limit is on the product of the dimensions. Use more blocks of a smaller size, such as (16, 16)."
            },
        );
    }
    let Some((axis, length, most)) = overlong(block, device.max_block) else { return Ok(()) };
    refuse(
        format!("the block is {length} threads long in {axis}, and the limit is {most}"),
        "Put the long dimension in x or y.",
    )
}

fn check_bounds(block: Dim3, bounds: Bounds) -> Result<(), Refusal> {
    match bounds {
        Bounds { max_threads: Some(most), .. } if block.volume() > most => refuse(
            format!(
                "the block has {} threads, but the kernel has `__launch_bounds__({most})`",
                block.volume()
            ),
            format!("Use at most {} per block, or raise the bound.", counted(most, "thread")),
        ),
        Bounds { required_block: Some(required), .. } if block != required => refuse(
            format!("the block is {block}, but the kernel was compiled for blocks of {required}"),
            format!("Launch it with a block of {required}."),
        ),
        _ => Ok(()),
    }
}

fn check_shared(dynamic: u64, fixed: u64, most: u64) -> Result<(), Refusal> {
    let total = dynamic + fixed;
    if total <= most {
        return Ok(());
    }
    let source = match (fixed, dynamic) {
        (0, _) => "from the third value in `<<< >>>`".into(),
        (_, 0) => "in `__shared__` arrays".into(),
        _ => format!("{fixed} in `__shared__` arrays and {dynamic} from the third value in `<<< >>>`"),
    };
    refuse(
        format!("each block needs {total} bytes of shared memory ({source}), and the limit is {most}"),
        format!(
            "The size is in bytes and for one block, not for the whole grid: use a smaller tile, or keep the data \
             in global memory. CUDA grants more than {} KiB only to a kernel that has opted in with \
             `cudaFuncSetAttribute`, which a whole program can call.",
            most >> 10
        ),
    )
}
