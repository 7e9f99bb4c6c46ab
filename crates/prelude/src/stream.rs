//! Streams and events.

use crate::error::attempt;
use crate::{CudaError, connection, notebook};
use warpbook_ipc::cell::Epoch;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::command::{Command, EventId, Handle, StreamId, Wait};

/// A queue of launches. Name it as the fourth item of a launch: `k<<<grid, block, 0, &stream>>>(…)`.
#[derive(Debug)]
pub struct Stream {
    id: StreamId,
    epoch: Epoch,
}

impl Stream {
    /// A new stream. As with `cudaStreamCreate`, it waits for the default stream, and copies wait for it.
    #[track_caller]
    pub fn new() -> Result<Stream, CudaError> {
        attempt(|| {
            connection::with(|device| match device.ask(&Request::CreateStream)? {
                Reply::Stream(id) => Ok(Self { id, epoch: device.epoch }),
                other => Err(notebook::unexpected(&other)),
            })
        })
    }

    /// Waits for everything in the stream.
    #[track_caller]
    pub fn synchronize(&self) -> Result<(), CudaError> {
        attempt(|| {
            connection::with(|device| {
                device.owns(self.epoch, "this stream")?;
                device.wait(Wait::Stream(self.id))
            })
        })
    }

    /// Makes later launches in this stream wait for `event`. The host does not wait.
    #[track_caller]
    pub fn wait(&self, event: &Event) -> Result<(), CudaError> {
        attempt(|| {
            connection::with(|device| {
                device.owns(self.epoch, "this stream")?;
                device.owns(event.epoch, "the event")?;
                device.submit(self.id, Command::Await(event.id))
            })
        })
    }

    pub(crate) fn identity(&self) -> (StreamId, Epoch) {
        (self.id, self.epoch)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        connection::release(self.epoch, &Request::Destroy(Handle::Stream(self.id)));
    }
}

/// A mark in a stream, for timing and for waiting.
#[derive(Debug)]
pub struct Event {
    id: EventId,
    epoch: Epoch,
}

impl Event {
    /// A new event, not yet recorded.
    #[track_caller]
    pub fn new() -> Result<Event, CudaError> {
        attempt(|| {
            connection::with(|device| match device.ask(&Request::CreateEvent)? {
                Reply::Event(id) => Ok(Self { id, epoch: device.epoch }),
                other => Err(notebook::unexpected(&other)),
            })
        })
    }

    /// Puts the event in the default stream, after the launches made so far.
    #[track_caller]
    pub fn record(&self) -> Result<(), CudaError> {
        self.record_in((StreamId::DEFAULT, self.epoch))
    }

    /// Puts the event in `stream`, after the launches made so far.
    #[track_caller]
    pub fn record_on(&self, stream: &Stream) -> Result<(), CudaError> {
        self.record_in(stream.identity())
    }

    #[track_caller]
    fn record_in(&self, (stream, epoch): (StreamId, Epoch)) -> Result<(), CudaError> {
        attempt(|| {
            connection::with(|device| {
                device.owns(self.epoch, "this event")?;
                device.owns(epoch, "the stream")?;
                device.post(&Request::Post(connection::submission(stream, Command::Record(self.id))))
            })
        })
    }

    /// Waits until the device has reached the event.
    #[track_caller]
    pub fn synchronize(&self) -> Result<(), CudaError> {
        attempt(|| {
            connection::with(|device| {
                device.owns(self.epoch, "this event")?;
                device.wait(Wait::Event(self.id))
            })
        })
    }

    /// Waits for both events, and gives the milliseconds from this one to `end`.
    #[track_caller]
    pub fn elapsed_ms(&self, end: &Event) -> Result<f32, CudaError> {
        attempt(|| {
            connection::with(|device| {
                device.owns(self.epoch, "this event")?;
                device.owns(end.epoch, "the end event")?;
                match device.ask(&Request::Elapsed { start: self.id, end: end.id })? {
                    Reply::Milliseconds(time) => Ok(time),
                    other => Err(notebook::unexpected(&other)),
                }
            })
        })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        connection::release(self.epoch, &Request::Destroy(Handle::Event(self.id)));
    }
}
