//! The GPU that the simulator presents itself as: an H100's limits, with no clock.

use std::sync::LazyLock;
use warpbook_model::Dim3;
use warpbook_model::device::Properties;
use warpbook_model::validation::KernelNeeds;

pub const MULTIPROCESSORS: u32 = 132;
pub const MAX_BLOCK_THREADS: u32 = 1024;
pub const MAX_BLOCK: Dim3 = Dim3::new(1024, 1024, 64);
pub const MAX_GRID: Dim3 = Dim3::new(i32::MAX as u32, 65535, 65535);
/// What a block gets unless its kernel opts in to more.
pub const SHARED_BYTES: u32 = 48 << 10;
pub const MAX_SHARED_BYTES: u32 = 227 << 10;
pub const MAX_LOCAL_BYTES: u32 = 512 << 10;
/// The simulator has no cache, but programs size their data and their hints by it.
pub const L2_BYTES: u32 = 50 << 20;
const MULTIPROCESSOR_THREADS: u32 = 2048;
const MULTIPROCESSOR_BLOCKS: u32 = 32;
const MULTIPROCESSOR_SHARED_BYTES: u32 = 228 << 10;
/// The driver's own shared memory in each block.
const RESERVED_SHARED_BYTES: u32 = 1 << 10;

pub fn properties(total_memory: u64) -> Properties {
    Properties {
        name: "warpbook simulator".into(),
        is_simulator: true,
        compute_capability: (9, 0),
        driver_version: None,
        total_memory,
        multiprocessors: MULTIPROCESSORS,
        warp_size: 32,
        max_threads_per_block: MAX_BLOCK_THREADS,
        max_threads_per_multiprocessor: MULTIPROCESSOR_THREADS,
        max_block: MAX_BLOCK,
        max_grid: MAX_GRID,
        shared_memory_per_block: SHARED_BYTES,
        shared_memory_per_multiprocessor: MULTIPROCESSOR_SHARED_BYTES,
        registers_per_block: 65536,
        constant_memory: 64 << 10,
        l2_cache: L2_BYTES,
        clock_khz: 0,
        memory_clock_khz: 0,
        memory_bus_bits: 0,
    }
}

/// The properties that launches are validated against, for which the size of memory does not matter.
pub(crate) static PROPERTIES: LazyLock<Properties> = LazyLock::new(|| properties(0));

/// How many blocks of this size one multiprocessor holds at once. The simulator has no limit on registers.
pub fn blocks_per_multiprocessor(threads: u64, shared_bytes: u64) -> u32 {
    let needs = KernelNeeds { max_shared_bytes: Some(MAX_SHARED_BYTES.into()), ..KernelNeeds::default() };
    needs.resident_blocks(threads, shared_bytes, &PROPERTIES).unwrap_or(0)
}

/// The value of a `cudaDeviceAttr`, if it is one that the simulator has.
pub fn attribute(number: u32) -> Option<u32> {
    Some(match number {
        1 => MAX_BLOCK_THREADS,
        2..=4 => [MAX_BLOCK.x, MAX_BLOCK.y, MAX_BLOCK.z][number as usize - 2],
        5..=7 => [MAX_GRID.x, MAX_GRID.y, MAX_GRID.z][number as usize - 5],
        8 => SHARED_BYTES,
        9 | 12 | 82 => 65536,
        10 => 32,
        16 => MULTIPROCESSORS,
        38 => L2_BYTES,
        39 => MULTIPROCESSOR_THREADS,
        41 | 95 => 1,
        75 => 9,
        76 => 0,
        81 => MULTIPROCESSOR_SHARED_BYTES,
        97 => MAX_SHARED_BYTES,
        106 => MULTIPROCESSOR_BLOCKS,
        111 => RESERVED_SHARED_BYTES,
        _ => return None,
    })
}
