//! What a GPU and the simulator both do. Addresses, ranges and handles are checked before they get here.

use crate::allocations::Allocations;
use crate::fault::Fault;
use crate::library::{Binding, Kernel, Module};
use crate::validation::Needs;
use std::ptr::NonNull;
use std::time::Duration;
use warpbook_model::device::{EventId, Launch, Limit, Properties, StreamId};
use warpbook_model::profile::Profile;
use warpbook_model::{DataType, DeviceAddress, ErrorCode, Failure, ModuleId};
use warpbook_simulator::{self as simulator, BoundProgram, Inspection, Monitor, Outcome, Rehearsal};

pub type Result<T> = std::result::Result<T, Failure>;

/// A launch that has passed validation.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub kernel: &'a Kernel,
    pub launch: &'a Launch,
    pub allocations: &'a Allocations,
}

impl Job<'_> {
    /// Calls `run` with this launch of `entry`, as the simulator takes it.
    pub fn simulate<T>(self, entry: &str, run: impl FnOnce(&simulator::LaunchRequest) -> T) -> T {
        let arguments: Vec<&[u8]> = self.launch.arguments.iter().map(AsRef::as_ref).collect();
        let (name, shape) = (&self.kernel.source.name, self.launch.shape);
        let cooperative = self.kernel.manner.get().is_cooperative;
        run(&simulator::LaunchRequest { entry, name, shape, arguments: &arguments, cooperative })
    }
}

/// Work on memory is ordered as on CUDA's default stream: after every launch so far, and before every later one.
pub trait Device {
    fn properties(&self) -> Properties;

    /// Asked after any failure: whether the device is lost for good, and to what.
    fn fault(&mut self) -> Option<Fault>;

    fn allocate(&mut self, bytes: u64, element: &DataType, name: Option<&str>) -> Result<DeviceAddress>;
    fn free(&mut self, address: DeviceAddress, bytes: u64) -> Result<()>;
    /// Lets kernels use this process's memory at its own address, until it is freed.
    ///
    /// # Safety
    /// The range must stay readable and writable until then, and no Rust reference to it may live meanwhile.
    unsafe fn map_host(&mut self, _start: NonNull<u8>, _bytes: u64) -> Result<DeviceAddress> {
        Err(Failure::new(ErrorCode::NOT_SUPPORTED, "this device cannot map the host's memory"))
    }
    fn free_memory(&mut self) -> Result<u64>;
    /// Announces the whole range that the next calls of `write` cover.
    fn begin_write(&mut self, _to: DeviceAddress, _bytes: u64) {}
    fn write(&mut self, to: DeviceAddress, piece: &[u8]) -> Result<()>;
    fn read(&mut self, from: DeviceAddress, piece: &mut [u8]) -> Result<()>;
    fn fill(&mut self, to: DeviceAddress, count: u64, pattern: &[u8]) -> Result<()>;
    fn copy(&mut self, to: DeviceAddress, from: DeviceAddress, bytes: u64) -> Result<()>;

    /// Loads the module with its variables at their homes, and gives the `fresh` ones their first values.
    fn load(&mut self, module: &Module, fresh: &[Binding]) -> Result<()>;
    fn load_cubin(&mut self, module: ModuleId, cubin: &[u8]) -> Result<()>;
    /// Finds a kernel in its loaded module.
    fn prepare(&mut self, kernel: &warpbook_model::CompiledKernel) -> Result<Needs>;
    /// Runs `guest` on a copy of the memory. The device is idle.
    fn rehearse(
        &self,
        job: Job,
        guest: BoundProgram,
        budget: Option<u64>,
        monitor: &mut dyn Monitor,
    ) -> Rehearsal;
    /// A lazy copy of the memory, to count launches on.
    fn inspection(&self) -> Inspection {
        Inspection::default()
    }
    /// Runs `guest` on that copy. The device is idle.
    fn profile(
        &self,
        copy: &mut Inspection,
        job: Job,
        guest: BoundProgram,
        budget: u64,
        monitor: &mut dyn Monitor,
    ) -> Profiled;
    /// Puts the launch under way, and returns at once.
    fn queue(&mut self, job: Job, rehearsal: Option<&Rehearsal>) -> Result<()>;
    /// Follows `queue`, and lends this thread to a device that has no processors of its own.
    fn drive(&mut self, job: Job, checks: bool, monitor: &mut dyn Monitor) -> Outcome;

    /// Waits for a stream, or for all if it is the default one. Like every wait, it flushes `printf` output.
    fn synchronize(&mut self, stream: StreamId) -> Result<()>;
    fn is_idle(&mut self) -> Result<bool>;
    fn create_stream(&mut self, stream: StreamId) -> Result<()>;
    fn destroy_stream(&mut self, stream: StreamId);
    /// An event exists here from its first recording.
    fn record_event(&mut self, event: EventId, stream: StreamId) -> Result<()>;
    fn destroy_event(&mut self, event: EventId);
    fn await_event(&mut self, stream: StreamId, event: EventId) -> Result<()>;
    fn synchronize_event(&mut self, event: EventId) -> Result<()>;
    /// Both events have happened.
    fn elapsed(&mut self, start: EventId, end: EventId) -> Result<Elapsed>;

    /// Only a device whose events tell a GPU's time has one.
    fn pacer(&mut self) -> Result<Option<&mut dyn Pacer>> {
        Ok(None)
    }

    fn limit(&mut self, limit: Limit) -> Result<u64>;
    fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()>;
}

/// Work for the default stream that helps to time other work.
pub trait Pacer {
    /// Holds the stream up, while the host queues what follows.
    fn pause(&mut self, time: Duration) -> Result<()>;
    /// Launches an empty kernel.
    fn nothing(&mut self) -> Result<()>;
    /// The longest that the device turned away from a pause, since this was last asked.
    fn longest_stall(&mut self) -> Result<Duration>;
}

pub type Profiled = std::result::Result<Profile, Outcome>;

pub struct Elapsed {
    pub milliseconds: f32,
    /// What the learner must know before trusting it.
    pub caveat: Option<&'static str>,
}

pub fn timed_out(timeout: Duration) -> Failure {
    Failure::new(
        ErrorCode::LAUNCH_TIMEOUT,
        format!(
            "a launch ran for more than {} s, which is the cap that WARPBOOK_LAUNCH_TIMEOUT sets on this \
             machine. Look for a loop that never ends, or split the work into several launches",
            timeout.as_secs_f64()
        ),
    )
}

pub fn unknown_handle(what: &str) -> Failure {
    Failure::new(ErrorCode::INVALID_RESOURCE_HANDLE, format!("the {what} does not exist on this device"))
}

pub fn worded(error: warpbook_model::SimulatorError) -> Failure {
    warpbook_explain::simulator_failure(&error, warpbook_explain::Language::Rust)
}
