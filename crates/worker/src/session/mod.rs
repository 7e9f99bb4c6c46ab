//! Carries out requests, in the same way on either device.

mod launch;
mod memory;
mod trial;

use crate::budget::Budget;
use crate::device::{Device, Result, unknown_handle};
use crate::library::{Kernel, Library};
use crate::reporter::Reporter;
use crate::settings::Settings;
use memory::Memory;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use warpbook_model::device::{Check, EventId, Limit, Properties, StreamId};
use warpbook_model::{DeviceAddress, ErrorCode, Failure, Site, Symbol};

/// A launch that nothing has waited for.
struct Pending {
    kernel: Rc<Kernel>,
    site: Site,
    stream: StreamId,
}

pub struct Session {
    pub memory: Memory,
    pub reporter: Reporter,
    properties: Properties,
    settings: Settings,
    library: Library,
    budget: Budget,
    /// Whether an event has been recorded in this cell.
    is_timing: bool,
    /// Without repeats.
    pending: Vec<Pending>,
    streams: HashSet<StreamId>,
    /// Whether each has been recorded.
    events: HashMap<EventId, bool>,
    last_handle: u32,
    trial: Option<trial::Trial>,
}

impl Session {
    pub fn new(device: Box<dyn Device>, settings: Settings, reporter: Reporter) -> Self {
        Self {
            properties: device.properties(),
            memory: Memory::new(device, settings.memory_limit),
            reporter,
            settings,
            library: Library::default(),
            budget: Budget::new(Check::default()),
            is_timing: false,
            pending: Vec::new(),
            streams: HashSet::new(),
            events: HashMap::new(),
            last_handle: 0,
            trial: None,
        }
    }

    pub fn begin_cell(&mut self, check: Check) {
        self.budget = Budget::new(check);
        self.is_timing = false;
        self.reporter.begin_cell();
    }

    /// If the device is lost, reports what is known of the cause and returns the failure.
    pub fn post_mortem(&mut self) -> Option<Failure> {
        let fault = self.memory.device.fault()?;
        let suspects: Vec<_> =
            self.pending.iter().map(|one| (one.kernel.source.name.as_str(), one.site)).collect();
        let (findings, failure) = fault.explain(&suspects);
        self.reporter.hold(findings);
        self.reporter.release();
        Some(failure)
    }

    pub fn load(&mut self, kernel: warpbook_model::CompiledKernel) -> Result<()> {
        self.library.load_kernel(kernel, &mut self.memory).map(drop)
    }

    pub fn load_image(&mut self, image: &warpbook_model::image::Image) -> Result<()> {
        self.library.load_image(image, &mut self.memory)
    }

    pub fn kernel(&mut self, id: warpbook_model::KernelId) -> Result<Rc<Kernel>> {
        self.library.kernel(id, &mut self.memory)
    }

    pub fn locate(&mut self, symbol: &Symbol) -> Result<DeviceAddress> {
        self.library.locate(symbol, &mut self.memory)
    }

    pub fn begin_read(&mut self, from: DeviceAddress, bytes: u64) -> Result<()> {
        self.settle()?;
        self.memory.allocations.check("read", from, bytes)
    }

    pub fn begin_write(&mut self, to: DeviceAddress, bytes: u64) -> Result<()> {
        self.settle()?;
        self.memory.allocations.check("write", to, bytes)?;
        self.memory.device.begin_write(to, bytes);
        Ok(())
    }

    /// Waits for every launch.
    fn settle(&mut self) -> Result<()> {
        if self.pending.is_empty() { Ok(()) } else { self.synchronize(StreamId::default()) }
    }

    pub fn synchronize(&mut self, stream: StreamId) -> Result<()> {
        self.check_stream(stream)?;
        self.memory.device.synchronize(stream)?;
        self.pending.retain(|pending| stream != StreamId::default() && pending.stream != stream);
        Ok(())
    }

    fn check_stream(&self, stream: StreamId) -> Result<()> {
        let exists = stream == StreamId::default() || self.streams.contains(&stream);
        if exists { Ok(()) } else { Err(unknown_handle("stream")) }
    }

    fn new_handle(&mut self) -> u32 {
        self.last_handle = self.last_handle.checked_add(1).unwrap_or(1);
        self.last_handle
    }

    pub fn create_stream(&mut self) -> Result<StreamId> {
        let stream = StreamId(self.new_handle());
        self.memory.device.create_stream(stream)?;
        self.streams.insert(stream);
        Ok(stream)
    }

    pub fn destroy_stream(&mut self, stream: StreamId) -> Result<()> {
        self.streams.take(&stream).ok_or_else(|| unknown_handle("stream"))?;
        self.memory.device.destroy_stream(stream);
        Ok(())
    }

    pub fn create_event(&mut self) -> EventId {
        let event = EventId(self.new_handle());
        self.events.insert(event, false);
        event
    }

    pub fn destroy_event(&mut self, event: EventId) -> Result<()> {
        self.events.remove(&event).ok_or_else(|| unknown_handle("event"))?;
        self.memory.device.destroy_event(event);
        Ok(())
    }

    fn is_recorded(&self, event: EventId) -> Result<bool> {
        self.events.get(&event).copied().ok_or_else(|| unknown_handle("event"))
    }

    pub fn record_event(&mut self, event: EventId, stream: StreamId) -> Result<()> {
        self.is_recorded(event)?;
        self.check_stream(stream)?;
        self.memory.device.record_event(event, stream)?;
        self.events.insert(event, true);
        self.is_timing = true;
        Ok(())
    }

    /// As in CUDA, an event that was never recorded holds nothing up.
    pub fn await_event(&mut self, stream: StreamId, event: EventId) -> Result<()> {
        self.check_stream(stream)?;
        if self.is_recorded(event)? { self.memory.device.await_event(stream, event) } else { Ok(()) }
    }

    pub fn synchronize_event(&mut self, event: EventId) -> Result<()> {
        if self.is_recorded(event)? { self.memory.device.synchronize_event(event) } else { Ok(()) }
    }

    pub fn elapsed(&mut self, start: EventId, end: EventId) -> Result<f32> {
        for (event, role) in [(start, "start"), (end, "end")] {
            if !self.is_recorded(event)? {
                let message = format!("the {role} event has not been recorded, so it has no time");
                return Err(Failure::new(ErrorCode::INVALID_RESOURCE_HANDLE, message));
            }
            self.memory.device.synchronize_event(event)?;
        }
        let elapsed = self.memory.device.elapsed(start, end)?;
        if let Some(caveat) = elapsed.caveat {
            self.reporter.note(caveat.into());
        }
        Ok(elapsed.milliseconds)
    }

    pub fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()> {
        self.settle()?;
        let is_heap = limit == Limit::MallocHeapSize;
        if is_heap && value > self.memory.unclaimed() + self.memory.heap {
            return Err(self.memory.out_of_memory(value));
        }
        self.memory.device.set_limit(limit, value).map_err(|failure| explain_limit(limit, value, failure))?;
        if is_heap {
            self.memory.heap = value;
        }
        Ok(())
    }
}

fn explain_limit(limit: Limit, value: u64, failure: Failure) -> Failure {
    let too_late = |what: &str, function: &str| {
        format!(
            "the size of {what} cannot be set once a kernel that uses `{function}` has been launched. Call \
             `device_reset()` first, which keeps your definitions but frees every buffer"
        )
    };
    let message = match (limit, failure.code) {
        (Limit::MallocHeapSize, ErrorCode::INVALID_VALUE) => too_late("the heap", "malloc"),
        (Limit::PrintfFifoSize, ErrorCode::INVALID_VALUE) => too_late("the `printf` buffer", "printf"),
        _ => format!("cannot set `Limit::{limit:?}` to {value}: {}", failure.message),
    };
    Failure::new(failure.code, message)
}
