//! An NVIDIA GPU as a device, through the driver API.

mod assertions;
mod driver;
mod lending;
mod memory;
mod modules;
mod pacer;
mod probe;
mod watchdog;

pub use probe::Obstacle;

use crate::Options;
use crate::allocations::may_hold_pointers;
use crate::device::{Device, Elapsed, Job, Pacer, Profiled, Result, unknown_handle};
use crate::fault::Fault;
use crate::library::{Binding, Module};
use crate::settings::Settings;
use crate::validation::Needs;
use assertions::Capture;
use driver::{Card, Event, Stream};
use lending::{Knowledge, Loan};
use memory::Allocator;
use modules::Modules;
use std::collections::hash_map::{Entry, HashMap};
use warpbook_model::device::{EventId, Limit, Properties, StreamId};
use warpbook_model::{CompiledKernel, DataType, DeviceAddress, ErrorCode, Failure};
use warpbook_simulator::{BoundProgram, Inspection, Monitor, Outcome, Rehearsal};
use watchdog::Watchdog;

/// Pinning the link takes milliseconds, which only a bulk copy earns back.
const WORTH_PINNING: usize = 256 << 10;

/// Finds the GPU, and proves that it will give this process a context.
pub fn try_out(toolkit_version: Option<(u32, u32)>) -> std::result::Result<Properties, Obstacle> {
    let (card, properties) = probe::find(toolkit_version)?;
    card.enter().and_then(|()| card.leave())?;
    Ok(properties)
}

pub struct Gpu {
    card: Card,
    properties: Properties,
    /// Present once the context exists.
    stderr: Option<Capture>,
    /// The link's memory, until it is pinned.
    unpinned: Option<(*mut u8, usize)>,
    allocator: Allocator,
    knowledge: Knowledge,
    modules: Modules,
    streams: HashMap<StreamId, Stream>,
    events: HashMap<EventId, Event>,
    watchdog: Option<Watchdog>,
    pacer: Option<pacer::Kernels>,
}

fn find<'a, K: Eq + std::hash::Hash, V>(handles: &'a HashMap<K, V>, id: K, what: &str) -> Result<&'a V> {
    handles.get(&id).ok_or_else(|| unknown_handle(what))
}

impl Gpu {
    /// Takes no memory on the card.
    pub fn open(
        options: &Options,
        settings: Settings,
        link: (*mut u8, usize),
    ) -> std::result::Result<Self, Obstacle> {
        let (card, mut properties) = probe::find(options.toolkit_version)?;
        properties.total_memory = properties.total_memory.min(settings.memory_limit.unwrap_or(u64::MAX));
        Ok(Self {
            card,
            properties,
            stderr: None,
            unpinned: Some(link),
            allocator: Allocator::default(),
            knowledge: Knowledge::default(),
            modules: Modules::new(options.device_runtime.clone()),
            streams: HashMap::from([(StreamId::default(), Stream::DEFAULT)]),
            events: HashMap::new(),
            watchdog: settings.launch_timeout.map(Watchdog::new),
            pacer: None,
        })
    }

    /// Creates the context, the first time.
    fn enter(&mut self) -> Result<()> {
        if self.stderr.is_none() {
            self.card.enter().map_err(Obstacle::from)?;
            let capture = Capture::start().map_err(|error| {
                Failure::new(
                    ErrorCode::OPERATING_SYSTEM,
                    format!("cannot capture the driver's messages: {error}"),
                )
            })?;
            self.stderr = Some(capture);
        }
        Ok(())
    }

    /// Precedes each call in which the driver could wait for a kernel, out of the watchdog's sight.
    fn enter_to_wait(&mut self) -> Result<()> {
        self.enter()?;
        self.watchdog.as_mut().map_or(Ok(()), |watchdog| watchdog.wait_until(|_| Ok(false)))
    }

    fn enter_to_transfer(&mut self, bytes: usize) -> Result<()> {
        self.enter_to_wait()?;
        if let Some(mapping) = self.unpinned.take_if(|_| bytes >= WORTH_PINNING) {
            // Where pinning is refused, the driver stages the same copies through a buffer of its own.
            let _ = driver::pin(mapping);
        }
        Ok(())
    }

    fn release_freed(&mut self) -> Result<()> {
        self.synchronize(StreamId::default())?;
        self.allocator.release()
    }
}

impl Device for Gpu {
    fn properties(&self) -> Properties {
        self.properties.clone()
    }

    fn fault(&mut self) -> Option<Fault> {
        let stderr = self.stderr.as_mut()?;
        if let Some(failure) = self.watchdog.as_ref().and_then(Watchdog::expired) {
            return Some(Fault { failure, assertions: Vec::new() });
        }
        // A poisoned context answers every call with its fault, and prints what its kernels left on a wait.
        let failure = Stream::DEFAULT.is_idle().err()?;
        let failure = driver::synchronize().err().unwrap_or(failure);
        driver::flush_output();
        Some(Fault { failure, assertions: stderr.assertions().unwrap_or_default() })
    }

    fn allocate(&mut self, bytes: u64, _element: &DataType, _name: Option<&str>) -> Result<DeviceAddress> {
        self.enter()?;
        let address = match self.allocator.allocate(bytes) {
            Err(failure) if failure.code == ErrorCode::MEMORY_ALLOCATION => {
                self.release_freed().and_then(|()| self.allocator.allocate(bytes))
            }
            result => result,
        }?;
        self.knowledge.allocated(address, bytes);
        Ok(address)
    }

    fn free(&mut self, address: DeviceAddress, bytes: u64) -> Result<()> {
        self.knowledge.forget(address);
        if self.allocator.hold(address, bytes) { self.release_freed() } else { Ok(()) }
    }

    fn free_memory(&mut self) -> Result<u64> {
        self.enter()?;
        if self.is_idle()? {
            self.allocator.release()?;
        }
        driver::free_memory()
    }

    fn begin_write(&mut self, to: DeviceAddress, bytes: u64) {
        self.knowledge.wrote(to, bytes);
        self.modules.touch(to);
    }

    fn write(&mut self, to: DeviceAddress, piece: &[u8]) -> Result<()> {
        self.enter_to_transfer(piece.len())?;
        driver::write(to, piece)
    }

    fn read(&mut self, from: DeviceAddress, piece: &mut [u8]) -> Result<()> {
        self.enter_to_transfer(piece.len())?;
        driver::read(from, piece)
    }

    fn fill(&mut self, to: DeviceAddress, count: u64, pattern: &[u8]) -> Result<()> {
        self.enter_to_wait()?;
        self.begin_write(to, count * pattern.len() as u64);
        memory::fill(to, count, pattern)
    }

    fn copy(&mut self, to: DeviceAddress, from: DeviceAddress, bytes: u64) -> Result<()> {
        self.enter_to_wait()?;
        self.knowledge.copied(to, from, bytes);
        self.modules.touch(to);
        driver::copy(to, from, bytes)
    }

    fn load(&mut self, module: &Module, fresh: &[Binding]) -> Result<()> {
        self.enter_to_wait()?;
        self.modules.load(module, fresh)?;
        for Binding { variable, home } in fresh {
            self.knowledge.forget(home.address);
            if home.declaration.has_initializer
                && may_hold_pointers(&variable.data_type)
                && (module.has_memory_of_its_own() || module.outline.has_function_pointers)
            {
                self.knowledge.may_point_into_module();
            }
        }
        Ok(())
    }

    fn load_cubin(&mut self, module: warpbook_model::ModuleId, cubin: &[u8]) -> Result<()> {
        self.enter_to_wait()?;
        self.modules.load_cubin(module, cubin)
    }

    fn prepare(&mut self, kernel: &CompiledKernel) -> Result<Needs> {
        self.enter_to_wait()?;
        self.modules.prepare(kernel)
    }

    fn rehearse(
        &self,
        job: Job,
        guest: BoundProgram,
        budget: Option<u64>,
        monitor: &mut dyn Monitor,
    ) -> Rehearsal {
        let loan = Loan { allocations: job.allocations, knowledge: &self.knowledge };
        job.simulate(&job.kernel.source.debug_entry, |launch| {
            warpbook_simulator::rehearse(&loan, guest, launch, budget, monitor)
        })
    }

    fn profile(
        &self,
        copy: &mut Inspection,
        job: Job,
        guest: BoundProgram,
        budget: u64,
        monitor: &mut dyn Monitor,
    ) -> Profiled {
        let loan = Loan { allocations: job.allocations, knowledge: &self.knowledge };
        job.simulate(&job.kernel.source.entry, |launch| copy.launch(&loan, guest, launch, budget, monitor))
    }

    fn queue(&mut self, job: Job, rehearsal: Option<&Rehearsal>) -> Result<()> {
        let stream = find(&self.streams, job.launch.stream, "stream")?;
        self.modules.refresh(&job.kernel.source)?.launch(
            job.launch.shape,
            job.kernel.manner.get().is_cooperative,
            stream,
            &job.launch.arguments,
        )?;
        self.knowledge.launched(job, rehearsal);
        self.watchdog.as_mut().map_or(Ok(()), |watchdog| watchdog.watch(stream))
    }

    fn drive(&mut self, _job: Job, _checks: bool, _monitor: &mut dyn Monitor) -> Outcome {
        Outcome::default()
    }

    fn synchronize(&mut self, id: StreamId) -> Result<()> {
        if self.stderr.is_none() {
            return Ok(());
        }
        let stream = find(&self.streams, id, "stream")?;
        let is_default = id == StreamId::default();
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.wait_until(|_| Ok(!is_default && stream.is_idle()?))?;
        }
        if is_default { driver::synchronize() } else { stream.synchronize() }?;
        driver::flush_output();
        Ok(())
    }

    fn is_idle(&mut self) -> Result<bool> {
        self.enter()?;
        Stream::DEFAULT.is_idle()
    }

    fn create_stream(&mut self, stream: StreamId) -> Result<()> {
        self.enter()?;
        self.streams.insert(stream, Stream::create()?);
        Ok(())
    }

    fn destroy_stream(&mut self, stream: StreamId) {
        self.streams.remove(&stream);
    }

    fn record_event(&mut self, event: EventId, stream: StreamId) -> Result<()> {
        self.enter()?;
        let event = match self.events.entry(event) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Event::create()?),
        };
        event.record(find(&self.streams, stream, "stream")?)
    }

    fn destroy_event(&mut self, event: EventId) {
        self.events.remove(&event);
    }

    fn await_event(&mut self, stream: StreamId, event: EventId) -> Result<()> {
        find(&self.streams, stream, "stream")?.await_event(find(&self.events, event, "event")?)
    }

    fn synchronize_event(&mut self, event: EventId) -> Result<()> {
        let event = find(&self.events, event, "event")?;
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.wait_until(|_| event.has_happened())?;
        }
        event.synchronize()?;
        driver::flush_output();
        Ok(())
    }

    fn elapsed(&mut self, start: EventId, end: EventId) -> Result<Elapsed> {
        let milliseconds =
            find(&self.events, start, "event")?.milliseconds_until(find(&self.events, end, "event")?)?;
        Ok(Elapsed { milliseconds, caveat: None })
    }

    fn pacer(&mut self) -> Result<Option<&mut dyn Pacer>> {
        if self.pacer.is_none() {
            self.enter_to_wait()?;
            self.pacer = Some(pacer::Kernels::load()?);
        }
        Ok(self.pacer.as_mut().map(|kernels| kernels as _))
    }

    fn limit(&mut self, limit: Limit) -> Result<u64> {
        self.enter()?;
        driver::limit(limit)
    }

    fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()> {
        self.enter_to_wait()?;
        driver::set_limit(limit, value)
    }
}
