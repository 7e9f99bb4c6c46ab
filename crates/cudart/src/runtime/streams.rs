//! Streams and events. All work is done in the order that it is asked for, so they are little more than names.

use super::Runtime;
use super::graphs::{Mark, Work};
use super::hints::Hints;
use crate::host::{Call, Result};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use warpbook_model::device::Report;
use warpbook_model::{ErrorCode, Failure};

/// The null stream, `cudaStreamLegacy` and `cudaStreamPerThread`.
const BUILT_IN: std::ops::RangeInclusive<u64> = 0..=2;
/// Handles start here, so that a small number or a stray pointer is not taken for one.
const FIRST_HANDLE: u64 = 0x57A0_0000;
pub const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const PRIORITIES: std::ops::RangeInclusive<i32> = -5..=0;

#[derive(Clone, Copy, Default)]
struct Stream {
    flags: u32,
    priority: i32,
}

pub struct Event {
    is_timed: bool,
    pub recorded: Option<Duration>,
    /// Set if it was last recorded in a capture.
    pub mark: Option<Mark>,
}

pub struct Streams {
    streams: HashMap<u64, Stream>,
    events: HashMap<u64, Event>,
    /// By each stream's [`identity`].
    pub hints: HashMap<u64, Hints>,
    last_handle: u64,
    /// Moves on by the time that loading and rehearsing take, so that events leave those out.
    epoch: Instant,
    is_clock_explained: bool,
}

impl Default for Streams {
    fn default() -> Self {
        let (streams, events, hints) = Default::default();
        Self {
            streams,
            events,
            hints,
            last_handle: FIRST_HANDLE,
            epoch: Instant::now(),
            is_clock_explained: false,
        }
    }
}

fn unknown(what: &str) -> Failure {
    let message = format!("the {what} does not exist: it was never created, or has been destroyed");
    Failure::new(ErrorCode::INVALID_RESOURCE_HANDLE, message)
}

/// One number for each stream: the null stream is the legacy one, and each thread has a stream of its own.
pub fn identity(call: &Call, stream: u64) -> u64 {
    match stream {
        0 => LEGACY,
        PER_THREAD => call.thread,
        _ => stream,
    }
}

impl Streams {
    fn stream(&self, handle: u64) -> Result<Stream> {
        let built_in = BUILT_IN.contains(&handle).then(Stream::default);
        Ok(built_in.or(self.streams.get(&handle).copied()).ok_or_else(|| unknown("stream"))?)
    }

    pub fn check(&self, stream: u64) -> Result<()> {
        self.stream(stream).map(drop)
    }

    /// Whether it and the legacy stream wait for each other.
    pub fn is_blocking(&self, stream: u64) -> bool {
        self.streams.get(&stream).is_none_or(|stream| stream.flags & NON_BLOCKING == 0)
    }

    pub fn priority(&self, stream: u64) -> Result<i32> {
        Ok(self.stream(stream)?.priority)
    }

    pub fn set_priority(&mut self, stream: u64, priority: i32) {
        if let Some(stream) = self.streams.get_mut(&stream) {
            stream.priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
        }
    }

    pub fn record(&mut self, event: u64) -> Result<()> {
        let (now, event) = (self.epoch.elapsed(), self.event(event)?);
        (event.recorded, event.mark) = (Some(now), None);
        Ok(())
    }

    pub fn event(&mut self, handle: u64) -> Result<&mut Event> {
        Ok(self.events.get_mut(&handle).ok_or_else(|| unknown("event"))?)
    }

    fn time(&mut self, event: u64) -> Result<f64> {
        let problem = match self.event(event)? {
            Event { is_timed: true, recorded: Some(time), .. } => return Ok(time.as_secs_f64()),
            Event { is_timed: true, .. } => "an event has not been recorded, so it has no time",
            _ => "an event was created with `cudaEventDisableTiming`, so it has no time",
        };
        Err(Failure::new(ErrorCode::INVALID_RESOURCE_HANDLE, problem).into())
    }

    fn new_handle(&mut self) -> u64 {
        self.last_handle += 16;
        self.last_handle
    }

    pub fn discount(&mut self, time: Duration) {
        self.epoch += time;
    }

    pub fn clear(&mut self) {
        self.streams.clear();
        self.events.clear();
        self.hints.clear();
    }
}

impl Runtime {
    /// Returns whether the call is one of this file's. An argument that a shorter form lacks reads as 0.
    pub(super) fn stream_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, fourth, ..] = call.words;
        match call.name.as_str() {
            "cudaStreamCreate" | "cudaStreamCreateWithFlags" | "cudaStreamCreateWithPriority" => {
                let handle = self.streams.new_handle();
                self.streams.streams.insert(handle, Stream { flags: second as u32, priority: 0 });
                self.streams.set_priority(handle, third as i32);
                self.give_words(first, &[handle])?;
            }
            "cudaStreamDestroy" => {
                self.streams.streams.remove(&first).ok_or_else(|| unknown("stream"))?;
                self.streams.hints.remove(&first);
            }
            "cudaStreamSynchronize" | "cudaStreamQuery" | "cudaStreamAddCallback" => {
                self.streams.check(first)?;
                self.wait()?;
            }
            "cudaLaunchHostFunc" => {
                let work = Work::Host { function: second, data: third };
                self.check_work(call, &work)?;
                if !self.capture(call, first, work)? {
                    self.wait()?;
                    // An older stub gives only the stream, and always calls the function itself.
                    if fourth != 0 {
                        self.give_int(fourth, 1)?;
                    }
                }
            }
            "cudaStreamGetFlags" => self.give_int(second, self.streams.stream(first)?.flags)?,
            "cudaStreamGetPriority" => self.give_int(second, self.streams.priority(first)? as u32)?,
            "cudaStreamGetId" => {
                self.streams.check(first).and_then(|()| self.give_words(second, &[first]))?
            }
            "cudaStreamGetDevice" => {
                self.streams.check(first).and_then(|()| self.give_int(second, 0))?;
            }
            "cudaDeviceGetStreamPriorityRange" => {
                let ends = [(first, *PRIORITIES.end()), (second, *PRIORITIES.start())];
                ends.iter()
                    .filter(|(to, _)| *to != 0)
                    .try_for_each(|&(to, end)| self.give_int(to, end as u32))?;
            }
            "cudaEventCreate" | "cudaEventCreateWithFlags" => {
                let handle = self.streams.new_handle();
                self.streams.events.insert(
                    handle,
                    Event { is_timed: second as u32 & DISABLE_TIMING == 0, recorded: None, mark: None },
                );
                self.give_words(first, &[handle])?;
            }
            "cudaEventDestroy" => _ = self.streams.events.remove(&first).ok_or_else(|| unknown("event"))?,
            "cudaEventRecord" | "cudaEventRecordWithFlags" => self.streams.record(first)?,
            "cudaEventSynchronize" | "cudaEventQuery" => {
                if self.streams.event(first)?.recorded.is_some() {
                    self.wait()?;
                }
            }
            "cudaEventElapsedTime" => {
                let seconds = self.streams.time(third)? - self.streams.time(second)?;
                if !std::mem::replace(&mut self.streams.is_clock_explained, true) {
                    self.narrator.borrow_mut().report(Report::Note(warpbook_worker::SIMULATED_TIME.into()));
                }
                self.give(first, (seconds as f32 * 1000.0).to_ne_bytes())?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
