//! Why a launch is refused, and what to change.

use crate::Language;
use warpbook_model::validation::LaunchRefusal::{self, *};
use warpbook_model::wording::counted;

/// A clause that can follow "`k` was not launched: ".
pub fn problem(refusal: LaunchRefusal) -> String {
    match refusal {
        EmptyGrid(grid) => format!("the grid is {grid}, which has no blocks"),
        LongGrid { axis, length, limit } => {
            format!("the grid is {length} blocks long in {axis}, and the limit is {limit}")
        }
        EmptyBlock(block) => format!("the block is {block}, which has no threads"),
        LargeBlock { block, limit, .. } => {
            format!("the block is {block}, which is {} threads, and the limit is {limit}", block.volume())
        }
        LongBlock { axis, length, limit } => {
            format!("the block is {length} threads long in {axis}, and the limit is {limit}")
        }
        PastLaunchBounds { threads, limit } => {
            format!("the block has {threads} threads, but the kernel has `__launch_bounds__({limit})`")
        }
        NotRequiredBlock { block, required } => {
            format!("the block is {block}, but the kernel was compiled for blocks of {required}")
        }
        SharedMemory { fixed, dynamic, limit } => {
            let source = match (fixed, dynamic) {
                (0, _) => "from the third value in `<<< >>>`".into(),
                (_, 0) => "in `__shared__` arrays".into(),
                _ => {
                    format!("{fixed} in `__shared__` arrays and {dynamic} from the third value in `<<< >>>`")
                }
            };
            format!(
                "each block needs {} bytes of shared memory ({source}), and the limit is {limit}",
                fixed + dynamic
            )
        }
        Registers { threads, needed, limit } => format!(
            "each thread needs {} registers, so {threads} threads do not fit in a block's {limit} registers",
            needed.per_thread
        ),
        CooperativeGrid { blocks, resident } => format!(
            "all blocks of a cooperative launch must be on the device at once, but the grid has {blocks} \
             and only {resident} fit"
        ),
    }
}

pub fn fix(refusal: LaunchRefusal, language: Language) -> String {
    const LOOP: &str = "let each thread handle several elements in a grid-stride loop";
    match refusal {
        EmptyGrid(_) => format!(
            "Every dimension must be at least 1. `n / per_block` rounds down, to 0 for a small `n`; `{}` \
             rounds up. If there is no work, skip the launch.",
            language.choose("blocks(n, per_block)", "(n + per_block - 1) / per_block")
        ),
        LongGrid { axis: 'x', .. } => format!("Launch fewer blocks, and {LOOP}."),
        LongGrid { .. } => format!("Put the long dimension in x, or {LOOP}."),
        EmptyBlock(_) => "Every dimension must be at least 1, the unused ones too.".into(),
        LargeBlock { looks_swapped: true, .. } => {
            "The grid and the block may be swapped: the order is `<<<blocks, threads_per_block>>>`.".into()
        }
        LargeBlock { block, .. } if block.volume() == block.x.into() => format!(
            "Use more blocks of fewer threads, as in `<<<{}, 256>>>`.",
            language.choose("blocks(n, 256)", "(n + 255) / 256")
        ),
        LargeBlock { .. } => "The limit is on the product of the dimensions. Use more blocks of a smaller \
             size, such as (16, 16)."
            .into(),
        LongBlock { .. } => "Put the long dimension in x or y.".into(),
        PastLaunchBounds { limit, .. } => {
            format!("Use at most {} per block, or raise the bound.", counted(limit, "thread"))
        }
        NotRequiredBlock { required, .. } => format!("Launch it with a block of {required}."),
        SharedMemory { limit, .. } => format!(
            "The size is in bytes and for one block, not for the whole grid: use a smaller tile, or keep \
             the data in global memory. CUDA grants more than {} KiB only to a kernel that has opted in \
             with `cudaFuncSetAttribute`{}.",
            limit >> 10,
            language.choose(", which a whole program can call", "")
        ),
        Registers { threads, needed, .. } => format!(
            "Use at most {} threads per block, or make the compiler use fewer registers with \
             `__launch_bounds__({threads})`.",
            needed.max_threads
        ),
        CooperativeGrid { .. } => format!(
            "Launch no more blocks than fit, and {LOOP}.{}",
            language.choose("", " `cudaOccupancyMaxActiveBlocksPerMultiprocessor` says how many do.")
        ),
    }
}
