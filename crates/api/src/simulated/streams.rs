//! Streams, events and host functions.

use super::{NodeWork, Runtime};
use crate::calls::{Event, HostFunction, Pointer, Stream};
use crate::channel::Result;
use bytemuck::Zeroable;
use warpbook_context::StreamOptions;
use warpbook_model::command::{Handle, StreamId, Wait};
use warpbook_model::host_bug::{CaptureMistake, Uncapturable};

/// From the greatest to the least.
const PRIORITIES: std::ops::RangeInclusive<i32> = -5..=0;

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
        Ok(self.context.elapsed(start.id(), end.id())?)
    }

    pub fn launch_host_function(&mut self, stream: Stream, function: HostFunction) -> Result<()> {
        self.run_or_capture(stream, NodeWork::Host(function))
    }

    /// The stub calls the callback itself, once this has succeeded.
    pub fn add_callback(&mut self, stream: Stream) -> Result<()> {
        let stream = self.stream(stream)?;
        self.forbid_in_capture(stream, Uncapturable::Callback)?;
        self.wait(Wait::Stream(stream))
    }

    /// Only the program can run a host function, and not while it is in a call, so the stub asks for it afterwards.
    pub fn due_host_function(&mut self) -> HostFunction {
        self.due.remove(&self.program.caller.thread).unwrap_or(Zeroable::zeroed())
    }
}
