//! A device, its settings, and what it reports.

use crate::footprint::Ranges;
use crate::{Dim3, Failure, Finding, Site};
use serde::{Deserialize, Serialize};

/// Which device a worker is to open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Choice {
    /// The GPU if one works, else the simulator.
    Automatic,
    Gpu,
    Simulator,
}

/// The setting of `:check`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    #[default]
    Auto,
    On,
    Off,
}

/// A limit of the device, as `cudaLimit` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Limit {
    StackSize,
    PrintfFifoSize,
    MallocHeapSize,
    DevRuntimePendingLaunchCount,
}

/// Each limit with its number in the runtime and in the driver.
pub const LIMIT_NUMBERS: [(Limit, u32); 4] = [
    (Limit::StackSize, 0),
    (Limit::PrintfFifoSize, 1),
    (Limit::MallocHeapSize, 2),
    (Limit::DevRuntimePendingLaunchCount, 4),
];

/// A major and a minor number, of CUDA or of a compute capability.
pub type Version = (u32, u32);

/// The values of `cudaDeviceAttr` that are asked of a GPU. The driver has the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    MaxThreadsPerBlock = 1,
    MaxBlockX = 2,
    MaxBlockY = 3,
    MaxBlockZ = 4,
    MaxGridX = 5,
    MaxGridY = 6,
    MaxGridZ = 7,
    SharedMemoryPerBlock = 8,
    ConstantMemory = 9,
    WarpSize = 10,
    RegistersPerBlock = 12,
    ClockKhz = 13,
    Multiprocessors = 16,
    KernelExecTimeout = 17,
    ComputeMode = 20,
    MemoryClockKhz = 36,
    MemoryBusBits = 37,
    L2Cache = 38,
    MaxThreadsPerMultiprocessor = 39,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
    SharedMemoryPerMultiprocessor = 81,
    PageableMemoryAccess = 88,
    ConcurrentManagedAccess = 89,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties {
    pub name: String,
    pub is_simulator: bool,
    pub compute_capability: Version,
    /// The newest CUDA that the driver supports. The simulator has none.
    pub driver_version: Option<Version>,
    pub total_memory: u64,
    pub multiprocessors: u32,
    pub warp_size: u32,
    pub max_threads_per_block: u32,
    pub max_threads_per_multiprocessor: u32,
    pub max_block: Dim3,
    pub max_grid: Dim3,
    pub shared_memory_per_block: u32,
    pub shared_memory_per_multiprocessor: u32,
    pub registers_per_block: u32,
    pub constant_memory: u32,
    pub l2_cache: u32,
    /// This and the following are 0 on the simulator, which has no clock.
    pub clock_khz: u32,
    pub memory_clock_khz: u32,
    pub memory_bus_bits: u32,
}

/// A long run on the simulator. Its last report has `finished` set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunProgress {
    pub kernel: String,
    pub blocks_done: u64,
    pub blocks: u64,
    pub seconds: f32,
    pub finished: bool,
    /// The launches of this cell or program that have ended.
    pub launches: u64,
    /// The time that the simulator has spent on those.
    pub total_seconds: f32,
}

/// What a command did to device memory. It is reported under `:check on`, for the checks of exercises.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// A launch, or a routine of a library.
    Computed { writes: Ranges, busiest_thread_accesses: u64 },
    /// A launch that could not be rehearsed to its end.
    Unknown,
    /// A copy, or a fill if `from` is empty.
    Moved { to: Ranges, from: Ranges },
}

/// The memory that unfinished work may have been writing when it was stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartlyWritten {
    /// Where each was allocated.
    pub buffers: Vec<Site>,
    pub variables: Vec<String>,
}

/// What a restart of the GPU could not keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RestartLosses {
    /// Whether a kernel may have had memory from `malloc`.
    pub heap: bool,
    /// Whether memory may hold the address of a device function.
    pub function_pointers: bool,
    /// These have their first values again, since they are in a module or point into one.
    pub variables: Vec<String>,
}

/// From the worker to the kernel process, over a socket. `printf` output goes to the worker's standard output.
/// Whatever a request causes is sent before its reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// The first report, unless it is `Unavailable`. `no_gpu` says why an automatic choice fell to the simulator.
    Ready {
        properties: Properties,
        no_gpu: Option<String>,
    },
    /// The device that was asked for cannot be opened. The worker ends.
    Unavailable(Failure),
    Finding(Box<Finding>),
    /// Something that the learner should know, and that is no bug.
    Note(String),
    Progress(RunProgress),
    Effect(Effect),
    /// A launch was interrupted, or the GPU is being restarted.
    PartlyWritten(PartlyWritten),
    /// The worker is starting again, with the GPU's memory. `Restarted` or `Poisoned` follows.
    Restarting,
    Restarted(RestartLosses),
    /// The device's memory is lost, and the worker ends. It is sent before the reply of the same name.
    Poisoned(Failure),
}

impl Properties {
    pub fn of_gpu<E>(
        name: String,
        driver_version: Version,
        total_memory: u64,
        get: impl Fn(Attribute) -> Result<u32, E>,
    ) -> Result<Self, E> {
        use Attribute::*;
        Ok(Self {
            name,
            is_simulator: false,
            compute_capability: (get(CapabilityMajor)?, get(CapabilityMinor)?),
            driver_version: Some(driver_version),
            total_memory,
            multiprocessors: get(Multiprocessors)?,
            warp_size: get(WarpSize)?,
            max_threads_per_block: get(MaxThreadsPerBlock)?,
            max_threads_per_multiprocessor: get(MaxThreadsPerMultiprocessor)?,
            max_block: Dim3::new(get(MaxBlockX)?, get(MaxBlockY)?, get(MaxBlockZ)?),
            max_grid: Dim3::new(get(MaxGridX)?, get(MaxGridY)?, get(MaxGridZ)?),
            shared_memory_per_block: get(SharedMemoryPerBlock)?,
            shared_memory_per_multiprocessor: get(SharedMemoryPerMultiprocessor)?,
            registers_per_block: get(RegistersPerBlock)?,
            constant_memory: get(ConstantMemory)?,
            l2_cache: get(L2Cache)?,
            clock_khz: get(ClockKhz)?,
            memory_clock_khz: get(MemoryClockKhz)?,
            memory_bus_bits: get(MemoryBusBits)?,
        })
    }

    /// The table that `deviceQuery` would print, less what the device does not have.
    pub fn rows(&self) -> Vec<(String, String)> {
        let version = |(major, minor): (u32, u32)| format!("{major}.{minor}");
        let bytes = |count: u64| match count {
            ..0x10_0000 => format!("{count} bytes"),
            _ => format!("{} MiB", count >> 20),
        };
        let measured = |value: u32, text: String| (value > 0).then_some(text);
        let rows = [
            ("Compute capability", Some(version(self.compute_capability))),
            ("Newest CUDA that the driver supports", self.driver_version.map(version)),
            ("Global memory", Some(bytes(self.total_memory))),
            ("Multiprocessors", Some(self.multiprocessors.to_string())),
            ("Clock", measured(self.clock_khz, format!("{} MHz", self.clock_khz / 1000))),
            (
                "Memory clock",
                measured(self.memory_clock_khz, format!("{} MHz", self.memory_clock_khz / 1000)),
            ),
            ("Memory bus", measured(self.memory_bus_bits, format!("{} bits", self.memory_bus_bits))),
            ("L2 cache", measured(self.l2_cache, bytes(self.l2_cache.into()))),
            ("Constant memory", Some(bytes(self.constant_memory.into()))),
            ("Shared memory per block", Some(bytes(self.shared_memory_per_block.into()))),
            ("Shared memory per multiprocessor", Some(bytes(self.shared_memory_per_multiprocessor.into()))),
            ("Registers per block", Some(self.registers_per_block.to_string())),
            ("Warp size", Some(self.warp_size.to_string())),
            ("Most threads per block", Some(self.max_threads_per_block.to_string())),
            ("Most threads per multiprocessor", Some(self.max_threads_per_multiprocessor.to_string())),
            ("Largest block", Some(self.max_block.to_string())),
            ("Largest grid", Some(self.max_grid.to_string())),
        ];
        rows.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}
