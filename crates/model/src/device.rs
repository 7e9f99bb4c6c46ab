//! A device, its settings and handles, and what it reports.

use crate::{Failure, Finding, KernelId, Shape, Site};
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

/// Stream 0 is the default stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StreamId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Properties {
    pub name: String,
    pub is_simulator: bool,
    pub compute_capability: (u32, u32),
    /// The newest CUDA that the driver supports. The simulator has none.
    pub driver_version: Option<(u32, u32)>,
    pub total_memory: u64,
    pub multiprocessors: u32,
    pub warp_size: u32,
    pub max_threads_per_block: u32,
    pub max_threads_per_multiprocessor: u32,
    pub max_block: crate::Dim3,
    pub max_grid: crate::Dim3,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: KernelId,
    pub shape: Shape,
    pub stream: StreamId,
    /// The bytes of each parameter, already checked against the signature.
    pub arguments: Vec<serde_bytes::ByteBuf>,
    pub site: Site,
    /// If set, the worker replies `Done` once the launch is validated, rehearsed and under way. Else no reply.
    pub acknowledge: bool,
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
    Finding(Finding),
    /// Something that the learner should know, and that is no bug.
    Note(String),
    /// A long launch on the simulator. The last report of a launch has `finished` set.
    Progress {
        kernel: String,
        blocks_done: u64,
        blocks: u64,
        seconds: f32,
        finished: bool,
    },
    /// Sent before the reply of the same name.
    Poisoned(Failure),
}

impl Properties {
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
