//! An NVIDIA GPU as a device, through the driver API.

mod assertions;
mod driver;
mod libraries;
mod memory;
mod modules;
mod probe;
mod watchdog;

pub use memory::SavedMemory;
pub use probe::{Restrictions, is_present, probe};

use assertions::CapturedStderr;
use driver::{Card, EventHandle, StreamHandle};
use memory::Allocator;
use modules::Modules;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use warpbook_context::{
    Binding, Device, DeviceView, LoadedModule, MemoryAccess, ReadMemory, Result, RunMonitor, Settings, Work,
};
use warpbook_model::command::{EventId, Handle, StreamId, Wait};
use warpbook_model::device::{Limit, Properties, Version};
use warpbook_model::texture::Texture;
use warpbook_model::validation::KernelNeeds;
use warpbook_model::{CompiledKernel, DataType, DeviceAddress, DeviceError, ErrorCode};
use watchdog::Watchdog;

/// Pinning takes milliseconds, which only a bulk copy earns back.
const WORTH_PINNING: usize = 256 << 10;

pub struct GpuOptions {
    pub settings: Settings,
    pub toolkit_version: Option<Version>,
    /// `libcudadevrt.a`, which relocatable modules are linked with.
    pub device_runtime: Option<PathBuf>,
    /// Holds cuBLAS and NVIDIA's other libraries, if they are installed.
    pub library_folder: Option<PathBuf>,
    /// The start and size of the host memory that bulk copies pass through.
    pub staging: (*mut u8, usize),
    /// Asked during every wait. A kernel that outlasts an interrupt costs the device its context.
    pub is_interrupted: Box<dyn Fn() -> bool>,
}

pub struct Gpu {
    card: Card,
    properties: Properties,
    /// Present once the driver's context exists.
    stderr: OnceCell<CapturedStderr>,
    /// The staging memory, until it is pinned.
    unpinned: Option<(*mut u8, usize)>,
    allocator: Allocator,
    /// Set until the first work, at which the allocator gets memory that can be saved.
    wants_lasting_memory: bool,
    modules: Modules,
    /// Whether any module that has been loaded may call `printf`.
    may_print: bool,
    libraries: libraries::Libraries,
    streams: FxHashMap<StreamId, StreamHandle>,
    events: FxHashMap<EventId, EventHandle>,
    watchdog: Watchdog,
}

impl Gpu {
    /// Takes no memory on the card.
    pub fn open(options: GpuOptions) -> Result<Self> {
        let GpuOptions { settings, toolkit_version, device_runtime, library_folder, staging, is_interrupted } =
            options;
        let (card, mut properties) = probe::find(toolkit_version)?;
        properties.total_memory = properties.total_memory.min(settings.memory_limit.unwrap_or(u64::MAX));
        Ok(Self {
            card,
            properties,
            stderr: OnceCell::new(),
            may_print: false,
            unpinned: Some(staging),
            allocator: Allocator::default(),
            wants_lasting_memory: !settings.plain_allocations,
            modules: Modules::new(device_runtime),
            libraries: libraries::Libraries::new(library_folder),
            streams: FxHashMap::from_iter([(StreamId::DEFAULT, StreamHandle::DEFAULT)]),
            events: FxHashMap::default(),
            watchdog: Watchdog::new(settings.launch_timeout, is_interrupted),
        })
    }

    /// Nothing, if the driver lacks the means to keep memory. It makes no call of the driver's.
    pub fn save_memory(&self) -> Option<SavedMemory> {
        self.allocator.save()
    }

    /// Takes over the memory of an earlier context, before any other work.
    ///
    /// # Safety
    /// Its descriptors must be open, and nothing else may own them.
    pub unsafe fn restore_memory(&mut self, memory: SavedMemory) -> Result<()> {
        self.enter()?;
        // SAFETY: promised by the caller.
        (self.allocator, self.wants_lasting_memory) =
            (unsafe { Allocator::restore(self.card, memory) }?, false);
        Ok(())
    }

    /// Creates the driver's context, the first time.
    fn enter(&self) -> Result<()> {
        if self.stderr.get().is_none() {
            self.card.enter().map_err(probe::refused)?;
            _ = self.stderr.set(CapturedStderr::start()?);
        }
        Ok(())
    }

    /// Does work in the driver's context. If it fails, finds out whether the device is lost for good, and to what.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.enter()?;
        if std::mem::take(&mut self.wants_lasting_memory) {
            self.allocator = Allocator::lasting(self.card);
        }
        work(self).map_err(|error| {
            let cause = match (&error, StreamHandle::DEFAULT.is_idle()) {
                (DeviceError::TimedOut(_) | DeviceError::Interrupted, _) => error,
                (_, Ok(_)) => return error,
                // After a fault every call gives its error, and a wait prints what the kernels left.
                (_, Err(fault)) => driver::synchronize().err().unwrap_or(fault),
            };
            driver::flush_output();
            let assertions =
                self.stderr.get().and_then(|stderr| stderr.assertions().ok()).unwrap_or_default();
            DeviceError::Lost { cause: cause.into(), assertions, suspects: Vec::new() }
        })
    }

    /// As `attempt`, for work in which the driver could wait for a kernel out of the watchdog's sight.
    fn attempt_when_idle<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.attempt(|gpu| gpu.watchdog.wait_until_idle().and_then(|()| work(gpu)))
    }

    fn event(&self, event: EventId) -> Result<&EventHandle> {
        self.events.get(&event).ok_or(DeviceError::UnknownHandle(Handle::Event(event)))
    }

    fn release_freed(&mut self) -> Result<()> {
        self.watchdog.wait_until_idle()?;
        driver::synchronize().and_then(|()| self.allocator.release())
    }

    fn carry_out(&mut self, id: StreamId, work: Work) -> Result<()> {
        let stream = self.streams.get(&id).ok_or(DeviceError::UnknownHandle(Handle::Stream(id)))?;
        let (written, transferred) = match &work {
            Work::Write(to, piece) => (Some(*to), piece.len()),
            Work::Read(_, piece) => (None, piece.len()),
            Work::Copy { to, .. } | Work::Fill { to, .. } => (Some(*to), 0),
            _ => (None, 0),
        };
        match transferred {
            0 => self.watchdog.make_room(id, stream)?,
            _ => self.watchdog.wait_until(|| stream.is_idle())?,
        }
        written.inspect(|&to| self.modules.wrote(to));
        let is_due = |_: &mut _| transferred >= WORTH_PINNING && StreamHandle::DEFAULT.is_idle() == Ok(true);
        if let Some(staging) = self.unpinned.take_if(is_due) {
            // Where pinning is refused, the driver stages the same copies through a buffer of its own.
            let _ = driver::pin(staging);
        }
        match work {
            Work::Launch { kernel, launch, .. } => {
                let function = self.modules.refresh(&kernel.source)?;
                function.launch(launch.shape, kernel.is_cooperative(launch), stream, &launch.arguments)?;
                self.watchdog.watch(stream)
            }
            Work::Routine(routine) => {
                self.libraries.run(routine, stream).and_then(|()| self.watchdog.watch(stream))
            }
            Work::Write(to, piece) => stream.write(to, piece),
            Work::Read(from, piece) => stream.read(from, piece),
            Work::Copy { to, from, bytes } => stream.copy(to, from, bytes),
            Work::Fill { to, count, pattern } => {
                memory::fill(stream, to, count, pattern, || self.watchdog.wait_until(|| stream.is_idle()))
            }
            Work::Record(event) => self.event(event)?.record(stream),
            Work::Await(event) => stream.await_event(self.event(event)?),
        }
    }
}

impl ReadMemory for Gpu {
    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<()> {
        StreamHandle::DEFAULT.read(from, into)
    }
}

impl DeviceView for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn limit(&self, limit: Limit) -> Result<u64> {
        self.enter().and_then(|()| driver::limit(limit))
    }

    fn wait(&mut self, wait: Wait, _monitor: &mut RunMonitor) -> Result<()> {
        if self.stderr.get().is_none() {
            return Ok(());
        }
        self.attempt(|gpu| {
            let (stream, event) = match wait {
                Wait::Device => (None, None),
                Wait::Stream(stream) => (gpu.streams.get(&stream), None),
                Wait::Event(event) => (None, gpu.events.get(&event)),
            };
            let has_ended = || {
                Ok(stream.map_or(Ok(false), StreamHandle::is_idle)?
                    || event.map_or(Ok(false), EventHandle::has_happened)?)
            };
            gpu.watchdog.wait_until(has_ended)?;
            // The work has ended, and the driver's own wait is left only to hand over what it printed.
            if !gpu.may_print {
                return Ok(());
            }
            (stream.map(StreamHandle::synchronize).or(event.map(EventHandle::synchronize)))
                .unwrap_or_else(driver::synchronize)
        })?;
        driver::flush_output();
        Ok(())
    }

    fn becomes_idle(&mut self, patience: Duration) -> Result<bool> {
        let started = Instant::now();
        self.attempt(|gpu| {
            gpu.watchdog.wait_until(|| Ok(started.elapsed() > patience))?;
            StreamHandle::DEFAULT.is_idle()
        })
    }

    fn memory(&self) -> MemoryAccess<'_> {
        MemoryAccess::Gpu(self)
    }
}

impl Device for Gpu {
    fn allocate(&mut self, bytes: u64, _element: &DataType, _name: Option<&str>) -> Result<DeviceAddress> {
        self.attempt(|gpu| match gpu.allocator.allocate(bytes) {
            Err(error) if error.code() == ErrorCode::MEMORY_ALLOCATION => {
                gpu.release_freed().and_then(|()| gpu.allocator.allocate(bytes))
            }
            result => result,
        })
    }

    fn allocate_pinned(&mut self, bytes: u64, _element: &DataType) -> Result<DeviceAddress> {
        self.attempt_when_idle(|gpu| gpu.allocator.pinned.allocate(bytes))
    }

    fn free(&mut self, address: DeviceAddress, bytes: u64) -> Result<()> {
        if self.allocator.pinned.has(address) {
            return self.attempt_when_idle(|gpu| {
                driver::synchronize().and_then(|()| gpu.allocator.pinned.free(address))
            });
        }
        if self.allocator.hold(address, bytes) { self.attempt(Self::release_freed) } else { Ok(()) }
    }

    fn free_memory(&mut self) -> Result<u64> {
        self.attempt(|gpu| {
            if StreamHandle::DEFAULT.is_idle()? {
                gpu.allocator.release()?;
            }
            gpu.allocator.free_memory()
        })
    }

    fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()> {
        self.attempt_when_idle(|_| driver::set_limit(limit, value))
    }

    fn load(&mut self, module: &LoadedModule, cubin: Option<&[u8]>, fresh: &[Binding]) -> Result<()> {
        self.may_print |= cubin.is_some() || module.outline.functions.contains("vprintf");
        self.attempt_when_idle(|gpu| gpu.modules.load(module, cubin, fresh))
    }

    fn prepare(&mut self, kernel: &CompiledKernel) -> Result<KernelNeeds> {
        self.attempt_when_idle(|gpu| gpu.modules.prepare(kernel))
    }

    fn create_texture(&mut self, texture: &Texture) -> Result<u64> {
        self.attempt(|_| driver::textures::create(texture))
    }

    fn destroy_texture(&mut self, object: u64) -> Result<()> {
        self.attempt_when_idle(|_| driver::textures::destroy(object))
    }

    fn create(&mut self, handle: Handle) -> Result<()> {
        self.attempt(|gpu| match handle {
            Handle::Stream(id) => StreamHandle::create().map(|stream| _ = gpu.streams.insert(id, stream)),
            Handle::Event(id) => EventHandle::create().map(|event| _ = gpu.events.insert(id, event)),
        })
    }

    fn destroy(&mut self, handle: Handle) {
        match handle {
            Handle::Stream(stream) => drop(self.streams.remove(&stream)),
            Handle::Event(event) => drop(self.events.remove(&event)),
        }
    }

    fn submit(&mut self, stream: StreamId, work: Work) -> Result<()> {
        if stream == StreamId::HOST {
            self.allocator.pinned.access(work)
        } else {
            self.attempt(|gpu| gpu.carry_out(stream, work))
        }
    }

    fn elapsed(&mut self, start: EventId, end: EventId) -> Result<f32> {
        self.attempt(|gpu| gpu.event(start)?.milliseconds_until(gpu.event(end)?))
    }
}
