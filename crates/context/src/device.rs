//! What a GPU and the simulator both do. Addresses, ranges and handles are checked before they get here.

use crate::{Binding, LoadedKernel, LoadedModule, RunMonitor};
use std::any::Any;
use std::rc::Rc;
use std::time::Duration;
use warpbook_model::command::{EventId, Handle, Launch, StreamId, Wait};
use warpbook_model::device::{Limit, Properties};
use warpbook_model::routine::Routine;
use warpbook_model::texture::Texture;
use warpbook_model::validation::KernelNeeds;
use warpbook_model::{CompiledKernel, DataType, DeviceAddress, DeviceError};
use warpbook_simulator::Simulator;

pub type Result<T> = std::result::Result<T, DeviceError>;

/// What it takes to validate a launch and to rehearse it.
pub trait DeviceView {
    fn properties(&self) -> &Properties;
    fn limit(&self, limit: Limit) -> Result<u64>;
    /// Like every wait in CUDA, it flushes `printf` output. The simulator does its work here, under `monitor`.
    fn wait(&mut self, wait: Wait, monitor: &mut RunMonitor) -> Result<()>;
    /// Waits no longer than `patience` for all work to end, and returns whether it has.
    fn becomes_idle(&mut self, patience: Duration) -> Result<bool>;
    fn memory(&self) -> MemoryAccess<'_>;
}

/// How a rehearsal gets its copy of an idle device's memory.
pub enum MemoryAccess<'a> {
    Simulator(&'a Simulator),
    Gpu(&'a dyn ReadMemory),
}

pub trait ReadMemory {
    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<()>;
}

/// A command with its kernel looked up, or a piece of a copy with its data.
pub enum Work<'a> {
    /// Only the simulator has `checks` to make.
    Launch {
        kernel: &'a Rc<LoadedKernel>,
        launch: &'a Launch,
        checks: bool,
    },
    Write(DeviceAddress, &'a [u8]),
    Read(DeviceAddress, &'a mut [u8]),
    Copy {
        to: DeviceAddress,
        from: DeviceAddress,
        bytes: u64,
    },
    Fill {
        to: DeviceAddress,
        count: u64,
        pattern: &'a [u8],
    },
    Record(EventId),
    Await(EventId),
    Routine(&'a Routine),
}

/// A device that the context itself gives work to.
pub trait Device: DeviceView + Any {
    fn allocate(&mut self, bytes: u64, element: &DataType, name: Option<&str>) -> Result<DeviceAddress>;
    /// Host memory that copies can use while the host goes on. [`Self::free`] frees it.
    fn allocate_pinned(&mut self, bytes: u64, element: &DataType) -> Result<DeviceAddress>;
    /// Work that is under way may still use the memory.
    fn free(&mut self, address: DeviceAddress, bytes: u64) -> Result<()>;
    fn free_memory(&mut self) -> Result<u64>;
    fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()>;

    /// Loads the module with its variables at their addresses, and gives the `fresh` ones their first values.
    /// A `cubin` takes the place of the PTX.
    fn load(&mut self, module: &LoadedModule, cubin: Option<&[u8]>, fresh: &[Binding]) -> Result<()>;
    /// Finds a kernel in its loaded module, and says what it needs of the device's resources.
    fn prepare(&mut self, kernel: &CompiledKernel) -> Result<KernelNeeds>;

    /// Returns the texture's object.
    fn create_texture(&mut self, texture: &Texture) -> Result<u64>;
    fn destroy_texture(&mut self, object: u64) -> Result<()>;

    fn create(&mut self, handle: Handle) -> Result<()>;
    fn destroy(&mut self, handle: Handle);
    /// A `Write` or a `Read` has finished with its data when this returns. Other work may only have been queued.
    fn submit(&mut self, stream: StreamId, work: Work) -> Result<()>;
    /// The milliseconds between two events that have happened.
    fn elapsed(&mut self, start: EventId, end: EventId) -> Result<f32>;
}
