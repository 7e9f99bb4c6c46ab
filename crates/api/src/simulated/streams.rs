//! Streams, events and host functions.

use super::{NodeWork, Runtime};
use crate::calls::{Address, Event, HostFunction, Pointer, Stream};
use crate::channel::{Result, check_flags, fail, invalid};
use bytemuck::Zeroable;
use warpbook_context::StreamOptions;
use warpbook_model::ErrorCode;
use warpbook_model::command::{Handle, StreamId, Wait};
use warpbook_model::host_bug::{CaptureMistake, Uncapturable};

/// From the greatest to the least.
const PRIORITIES: std::ops::RangeInclusive<i32> = -5..=0;
/// `cudaEventInterprocess`, and all the flags of an event.
const INTERPROCESS: u32 = 4;
const EVENT_FLAGS: u32 = 7;

impl Runtime {
    /// Fails if the stream does not exist.
    pub fn stream(&mut self, stream: Stream) -> Result<StreamId> {
        let stream = self.program.stream(&mut self.context, stream);
        Ok(self.context.streams().options(stream).map(|_| stream)?)
    }

    pub fn stream_options(&mut self, stream: Stream) -> Result<StreamOptions> {
        let stream = self.stream(stream)?;
        Ok(self.context.streams().options(stream)?)
    }

    pub(super) fn create_stream(&mut self, result: Pointer<Stream>, flags: u32, priority: i32) -> Result<()> {
        check_flags(flags, 1)?;
        let stream = Stream { handle: self.context.create_stream(Stream::options(flags))?.0 };
        self.set_priority(stream, priority)?;
        self.channel().give(result, stream)
    }

    pub(super) fn set_priority(&mut self, stream: Stream, priority: i32) -> Result<()> {
        let (id, options) = (self.stream(stream)?, self.stream_options(stream)?);
        // The default streams keep theirs.
        if id.0 == stream.handle && id != StreamId::DEFAULT {
            self.context.track_stream(
                id,
                StreamOptions { priority: priority.clamp(*PRIORITIES.start(), *PRIORITIES.end()), ..options },
            );
        }
        Ok(())
    }

    pub fn give_priority_range(&self, least: Pointer<i32>, greatest: Pointer<i32>) -> Result<()> {
        self.channel().give_if_wanted(least, *PRIORITIES.end())?;
        self.channel().give_if_wanted(greatest, *PRIORITIES.start())
    }

    pub(super) fn destroy_stream(&mut self, Stream { handle }: Stream) -> Result<()> {
        self.context.destroy(Handle::Stream(StreamId(handle)))?;
        self.captures.drop_those_begun_in(StreamId(handle));
        self.hints.remove(&StreamId(handle));
        Ok(())
    }

    pub(super) fn create_event(&mut self, result: Pointer<Event>, flags: u32) -> Result<()> {
        check_flags(flags, EVENT_FLAGS)?;
        if flags & INTERPROCESS != 0 && Event::is_timed(flags) {
            return invalid("`cudaEventInterprocess` needs `cudaEventDisableTiming` too");
        }
        self.channel().give(result, Event { handle: self.context.create_event(Event::is_timed(flags))?.0 })
    }

    pub(super) fn wait_for_stream(&mut self, stream: Stream) -> Result<()> {
        let stream = self.stream(stream)?;
        self.forbid_in_capture(stream, Uncapturable::Wait)?;
        self.forbid_beside_capture(CaptureMistake::Waits)?;
        self.wait(Wait::Stream(stream))
    }

    pub(super) fn wait_for_event(&mut self, event: Event) -> Result<()> {
        self.forbid_captured(event)?;
        self.forbid_beside_capture(CaptureMistake::Waits)?;
        if self.context.streams().is_recorded(event.id())? {
            self.wait(Wait::Event(event.id()))
        } else {
            Ok(())
        }
    }

    pub(super) fn elapsed(&mut self, start: Event, end: Event) -> Result<f32> {
        self.forbid_captured(start).and_then(|()| self.forbid_captured(end))?;
        let is_early = !self.program.has_fault()
            && self.context.check_time_is_due(end.id(), self.program.caller.site, None);
        // This waits, so that a program which asks again is given its time.
        let time = self.context.elapsed(start.id(), end.id())?;
        if is_early { fail(ErrorCode::NOT_READY, "the end event has not happened yet") } else { Ok(time) }
    }

    pub fn launch_host_function(&mut self, stream: Stream, function: HostFunction) -> Result<()> {
        self.run_or_capture(stream, NodeWork::Host(function))
    }

    /// The stub calls the callback itself, once this has succeeded.
    pub fn add_callback(&mut self, stream: Stream, callback: Address) -> Result<()> {
        if callback == 0 {
            return invalid("the callback is null");
        }
        let stream = self.stream(stream)?;
        self.forbid_in_capture(stream, Uncapturable::Callback)?;
        self.wait(Wait::Stream(stream))
    }

    /// Only the program can run a host function, and not while it is in a call, so the stub asks for it afterwards.
    pub fn due_host_function(&mut self) -> HostFunction {
        self.due.remove(&self.program.caller.thread).unwrap_or(Zeroable::zeroed())
    }
}
