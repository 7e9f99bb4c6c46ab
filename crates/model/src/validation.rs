//! The launches that CUDA refuses. This one rule serves cells, programs and launches from a kernel.

use crate::device::Properties;
use crate::occupancy::Multiprocessor;
use crate::{Dim3, ErrorCode, Shape};
use serde::{Deserialize, Serialize};

/// What a kernel asks of every launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelNeeds {
    /// In `__shared__` arrays.
    pub static_shared_bytes: u64,
    /// From `__launch_bounds__`.
    pub max_threads: Option<u64>,
    pub required_block: Option<Dim3>,
    /// The simulator learns them from ptxas, once they matter.
    pub registers: Option<Registers>,
    /// What `cudaFuncSetAttribute` has allowed, in place of the device's limit on a block's shared memory.
    pub max_shared_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registers {
    pub per_thread: u32,
    /// The largest block whose registers fit.
    pub max_threads: u32,
}

impl Registers {
    /// A block of this many threads fits, even with the 255 registers that a thread can have.
    pub const ALWAYS_FIT: u64 = 256;

    pub fn of(per_thread: u32, device: &Properties) -> Self {
        let (major, minor) = device.compute_capability;
        let multiprocessor = Multiprocessor::numbered(10 * major + minor);
        let fits = |&threads: &u32| {
            multiprocessor.as_ref().is_none_or(|it| it.fit(threads, per_thread, 0).blocks > 0)
        };
        let sizes =
            (1..=device.max_threads_per_block / device.warp_size).map(|warps| warps * device.warp_size);
        Self { per_thread, max_threads: sizes.rev().find(fits).unwrap_or(0) }
    }
}

/// What a kernel takes of a multiprocessor, as ptxas reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    pub registers: u32,
    pub shared_bytes: u32,
    /// Local memory, for each thread.
    pub stack_bytes: u32,
    pub spill_stores: u32,
    pub spill_loads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaunchRefusal {
    EmptyGrid(Dim3),
    LongGrid { axis: char, length: u32, limit: u32 },
    EmptyBlock(Dim3),
    LargeBlock { block: Dim3, limit: u64, looks_swapped: bool },
    LongBlock { axis: char, length: u32, limit: u32 },
    PastLaunchBounds { threads: u64, limit: u64 },
    NotRequiredBlock { block: Dim3, required: Dim3 },
    SharedMemory { fixed: u64, dynamic: u64, limit: u64 },
    Registers { threads: u64, needed: Registers, limit: u32 },
    CooperativeGrid { blocks: u64, resident: u64 },
}

impl LaunchRefusal {
    pub fn code(self) -> ErrorCode {
        match self {
            Self::Registers { .. } => ErrorCode::LAUNCH_OUT_OF_RESOURCES,
            Self::CooperativeGrid { .. } => ErrorCode::COOPERATIVE_LAUNCH_TOO_LARGE,
            _ => ErrorCode::INVALID_VALUE,
        }
    }
}

/// The first axis along which `size` is too long, with its length and the limit.
fn overlong(size: Dim3, limit: Dim3) -> Option<(char, u32, u32)> {
    let axes = [('x', size.x, limit.x), ('y', size.y, limit.y), ('z', size.z, limit.z)];
    axes.into_iter().find(|(_, length, limit)| length > limit)
}

impl KernelNeeds {
    /// The most threads in a block.
    pub fn thread_limit(&self, device: &Properties) -> u64 {
        let limits = [self.max_threads, self.registers.map(|registers| registers.max_threads.into())];
        limits.into_iter().flatten().fold(device.max_threads_per_block.into(), u64::min)
    }

    /// The most shared memory in a block, static and dynamic together.
    pub fn shared_limit(&self, device: &Properties) -> u64 {
        self.max_shared_bytes.unwrap_or(device.shared_memory_per_block.into())
    }

    /// How many such blocks one multiprocessor holds at once, if the architecture is a known one.
    pub fn resident_blocks(&self, threads: u64, dynamic_bytes: u64, device: &Properties) -> Option<u32> {
        let shared_bytes = self.static_shared_bytes.saturating_add(dynamic_bytes);
        // As in CUDA, `__launch_bounds__` plays no part.
        if threads > device.max_threads_per_block.into() || shared_bytes > self.shared_limit(device) {
            return Some(0);
        }
        let (major, minor) = device.compute_capability;
        let registers = self.registers.map_or(0, |registers| registers.per_thread);
        Some(
            Multiprocessor::numbered(10 * major + minor)?
                .fit(threads as u32, registers, shared_bytes as u32)
                .blocks,
        )
    }

    pub fn validate(
        &self,
        shape: Shape,
        cooperative: bool,
        device: &Properties,
    ) -> Result<(), LaunchRefusal> {
        let Shape { grid, block, shared_bytes } = shape;
        let (blocks, threads, dynamic) = (grid.volume(), block.volume(), u64::from(shared_bytes));
        let (fixed, thread_limit) = (self.static_shared_bytes, u64::from(device.max_threads_per_block));
        Err(if blocks == 0 {
            LaunchRefusal::EmptyGrid(grid)
        } else if let Some((axis, length, limit)) = overlong(grid, device.max_grid) {
            LaunchRefusal::LongGrid { axis, length, limit }
        } else if threads == 0 {
            LaunchRefusal::EmptyBlock(block)
        } else if threads > thread_limit {
            let looks_swapped = blocks <= thread_limit && blocks.is_multiple_of(device.warp_size.into());
            LaunchRefusal::LargeBlock { block, limit: thread_limit, looks_swapped }
        } else if let Some((axis, length, limit)) = overlong(block, device.max_block) {
            LaunchRefusal::LongBlock { axis, length, limit }
        } else if let Some(limit) = self.max_threads.filter(|&limit| threads > limit) {
            LaunchRefusal::PastLaunchBounds { threads, limit }
        } else if let Some(required) = self.required_block.filter(|&required| required != block) {
            LaunchRefusal::NotRequiredBlock { block, required }
        } else if fixed + dynamic > self.shared_limit(device) {
            LaunchRefusal::SharedMemory { fixed, dynamic, limit: self.shared_limit(device) }
        } else if let Some(needed) = self.registers.filter(|needed| threads > needed.max_threads.into()) {
            LaunchRefusal::Registers { threads, needed, limit: device.registers_per_block }
        } else if cooperative
            && let Some(each) = self.resident_blocks(threads, dynamic, device)
            && let resident = u64::from(each * device.multiprocessors)
            && blocks > resident
        {
            LaunchRefusal::CooperativeGrid { blocks, resident }
        } else {
            return Ok(());
        })
    }
}
