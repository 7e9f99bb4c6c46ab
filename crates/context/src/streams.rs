//! Streams and events: which exist, what is under way in them, and the time between two events.

use crate::device::{Device, DeviceView, Result};
use crate::trial::Release;
use crate::{Context, RunMonitor};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use warpbook_model::command::{EventId, Handle, StreamId, Wait};
use warpbook_model::error::Remark;
use warpbook_model::{DeviceError, Site};

/// Handles start here, so that a small number or a stray pointer is not taken for one.
const FIRST_HANDLE: u64 = 0x57A0_0000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct StreamOptions {
    /// Set if it and the default stream do not wait for each other.
    pub is_non_blocking: bool,
    pub priority: i32,
}

struct Event {
    is_timed: bool,
    is_recorded: bool,
    /// Whether a time that starts at it may yet be asked for.
    may_start_timing: bool,
    /// Whether the time up to it has been asked for since it was recorded.
    has_ended_timing: bool,
}

/// A launch that nothing has waited for.
#[derive(PartialEq)]
pub(crate) struct PendingLaunch {
    pub kernel: String,
    pub site: Site,
    pub stream: StreamId,
}

/// The streams and events that exist, for another context to create again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handles {
    streams: Vec<(StreamId, StreamOptions)>,
    /// Each with whether it is timed.
    events: Vec<(EventId, bool)>,
    last: u64,
}

pub struct Streams {
    streams: FxHashMap<StreamId, StreamOptions>,
    events: FxHashMap<EventId, Event>,
    /// Without repeats.
    pub(crate) pending: Vec<PendingLaunch>,
    last_handle: u64,
}

impl Default for Streams {
    fn default() -> Self {
        let (events, pending) = Default::default();
        let streams = FxHashMap::from_iter([(StreamId::DEFAULT, StreamOptions::default())]);
        Self { streams, events, pending, last_handle: FIRST_HANDLE }
    }
}

impl Streams {
    pub fn options(&self, stream: StreamId) -> Result<StreamOptions> {
        self.streams.get(&stream).copied().ok_or(DeviceError::UnknownHandle(Handle::Stream(stream)))
    }

    /// With the default stream.
    pub(crate) fn count(&self) -> usize {
        self.streams.len()
    }

    fn event(&self, event: EventId) -> Result<&Event> {
        self.events.get(&event).ok_or(DeviceError::UnknownHandle(Handle::Event(event)))
    }

    pub fn is_recorded(&self, event: EventId) -> Result<bool> {
        Ok(self.event(event)?.is_recorded)
    }

    pub(crate) fn is_timed(&self, event: EventId) -> bool {
        self.event(event).is_ok_and(|event| event.is_timed)
    }

    /// No handle is given out again.
    pub(crate) fn clear(&mut self) {
        *self = Self { last_handle: self.last_handle, ..Self::default() };
    }

    pub(crate) fn handles(&self) -> Handles {
        let created = self.streams.iter().filter(|(id, _)| **id != StreamId::DEFAULT);
        Handles {
            streams: created.map(|(&id, &options)| (id, options)).collect(),
            events: self.events.iter().map(|(&id, event)| (id, event.is_timed)).collect(),
            last: self.last_handle,
        }
    }

    fn new_handle(&mut self) -> u64 {
        self.last_handle += 16;
        self.last_handle
    }

    pub(crate) fn recorded(&mut self, event: EventId) {
        if let Some(event) = self.events.get_mut(&event) {
            (event.is_recorded, event.may_start_timing, event.has_ended_timing) =
                (true, event.is_timed, false);
        }
    }

    pub(crate) fn launched(&mut self, kernel: &str, site: Site, stream: StreamId) {
        if !self.pending.iter().rev().any(|it| (it.site, it.stream, &*it.kernel) == (site, stream, kernel)) {
            self.pending.push(PendingLaunch { kernel: kernel.into(), site, stream });
        }
    }

    /// No time is taken from one cell to the next.
    pub(crate) fn end_timings(&mut self) {
        self.events.values_mut().for_each(|event| event.may_start_timing = false);
    }

    /// Whether a rehearsal would now fall between two events.
    ///
    /// `restarted` will be recorded again after the rehearsal. That begins a new timing, so an event that only
    /// ended an earlier one is waiting to be used in the same way again.
    pub fn is_timing(&self, restarted: Option<EventId>) -> bool {
        let is_spent = |id, event: &Event| restarted.is_some_and(|it| it == id || event.has_ended_timing);
        self.events.iter().any(|(&id, event)| event.may_start_timing && !is_spent(id, event))
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// Enters a stream that has been created, or its new options.
    pub fn track_stream(&mut self, stream: StreamId, options: StreamOptions) {
        self.streams.streams.insert(stream, options);
        self.order.enter_stream(stream, options.is_non_blocking);
    }

    pub fn track_event(&mut self, event: EventId, is_timed: bool) {
        self.streams.events.insert(
            event,
            Event { is_timed, is_recorded: false, may_start_timing: false, has_ended_timing: false },
        );
    }

    pub fn track_destroyed(&mut self, handle: Handle) -> Result<()> {
        let existed = match handle {
            Handle::Stream(stream) => {
                stream != StreamId::DEFAULT && self.streams.streams.remove(&stream).is_some()
            }
            Handle::Event(event) => {
                self.timing.forget_event(event);
                self.streams.events.remove(&event).is_some()
            }
        };
        match handle {
            Handle::Stream(stream) if existed => self.order.remove_stream(stream),
            Handle::Event(event) => self.order.remove_event(event),
            Handle::Stream(_) => {}
        }
        if existed { Ok(()) } else { Err(DeviceError::UnknownHandle(handle)) }
    }

    /// Enters that the host has waited.
    pub fn track_wait(&mut self, wait: Wait) {
        self.timing.wait(wait);
        self.order.waited(wait);
        match wait {
            Wait::Device => self.streams.pending.clear(),
            Wait::Stream(stream) => self.streams.pending.retain(|pending| pending.stream != stream),
            Wait::Event(_) => {}
        }
    }

    /// Enters a wait that is a part of another call. The launches stay suspects, as it may yet meet their fault.
    pub fn track_implied_wait(&mut self, wait: Wait) {
        self.order.waited(wait);
    }

    /// Enters that the time up to this event has been read.
    pub fn track_timing(&mut self, end: EventId) {
        self.streams.events.entry(end).and_modify(|event| event.has_ended_timing = true);
    }

    /// Lets the device finish work, without the host's code having waited for it.
    pub(crate) fn let_device_finish(&mut self, wait: Wait) -> Result<()> {
        self.device.wait(wait, &mut RunMonitor::new(&mut self.reporter, self.settings, false))
    }

    pub fn wait(&mut self, wait: Wait) -> Result<()> {
        match wait {
            Wait::Stream(stream) => drop(self.streams.options(stream)?),
            // As in CUDA, an event that was never recorded holds nothing up.
            Wait::Event(event) if !self.streams.is_recorded(event)? => return Ok(()),
            _ => {}
        }
        self.let_device_finish(wait)?;
        self.track_wait(wait);
        Ok(())
    }

    /// Waits until no kernel can change the memory.
    pub(crate) fn wait_for_launches(&mut self) -> Result<()> {
        if !self.streams.pending.is_empty() {
            self.let_device_finish(Wait::Device)?;
            self.streams.pending.clear();
        }
        Ok(())
    }
}

impl<D: Device + ?Sized> Context<D> {
    pub fn create_stream(&mut self, options: StreamOptions) -> Result<StreamId> {
        let stream = StreamId(self.streams.new_handle());
        self.device.create(Handle::Stream(stream))?;
        self.track_stream(stream, options);
        Ok(stream)
    }

    pub fn create_event(&mut self, is_timed: bool) -> Result<EventId> {
        let event = EventId(self.streams.new_handle());
        self.device.create(Handle::Event(event))?;
        self.track_event(event, is_timed);
        Ok(event)
    }

    pub(crate) fn create_again(&mut self, Handles { streams, events, last }: Handles) -> Result<()> {
        self.streams.last_handle = last;
        for (stream, options) in streams {
            self.device.create(Handle::Stream(stream))?;
            self.track_stream(stream, options);
        }
        for (event, is_timed) in events {
            self.device.create(Handle::Event(event))?;
            self.track_event(event, is_timed);
        }
        Ok(())
    }

    pub fn destroy(&mut self, handle: Handle) -> Result<()> {
        if !self.put_off(Release::Handle(handle)) {
            self.track_destroyed(handle)?;
            self.device.destroy(handle);
        }
        Ok(())
    }

    /// Waits for both events, and gives the milliseconds from one to the other.
    pub fn elapsed(&mut self, start: EventId, end: EventId) -> Result<f32> {
        for event in [end, start] {
            if let Event { is_timed: is_timed @ false, .. } | Event { is_timed, is_recorded: false, .. } =
                *self.streams.event(event)?
            {
                return Err(DeviceError::NoTime { is_timed });
            }
        }
        self.wait(Wait::Event(start)).and_then(|()| self.wait(Wait::Event(end)))?;
        self.track_timing(end);
        if !self.properties().is_simulator {
            return self.device.elapsed(start, end);
        }
        self.reporter.remark(Remark::EstimatedTime(self.settings.card().name.clone()));
        Ok(self.timing.elapsed(start, end))
    }
}
