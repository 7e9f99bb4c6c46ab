//! Waits for the GPU in a way that an interrupt, or the cap on a launch's time, can end.
//!
//! A call of the driver's that waits cannot be left, so the worker polls before any call that could block. Under a
//! cap, an event follows each launch. A launch's time starts when it is queued or when the one before it ends, so
//! waiting in the queue does not count.

use crate::driver::{EventHandle, StreamHandle};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use warpbook_context::Result;
use warpbook_model::DeviceError;
use warpbook_model::command::StreamId;

/// Well under the length at which the driver's own queue makes a call block.
const MOST_QUEUED: usize = 400;
/// After this long a wait sleeps between polls, which adds little to it by then.
const SPIN: Duration = Duration::from_millis(20);
const SLEEP: Duration = Duration::from_micros(100);
/// How long interrupted work gets to finish by itself, which spares a restart.
const PATIENCE: Duration = Duration::from_millis(150);

pub struct Watchdog {
    cap: Option<Duration>,
    is_interrupted: Box<dyn Fn() -> bool>,
    /// Under a cap, the ends of the launches that may be running.
    launches: VecDeque<EventHandle>,
    oldest_started: Instant,
    /// The commands that each stream has been given since it was last seen idle.
    queued: FxHashMap<StreamId, usize>,
}

impl Watchdog {
    pub fn new(cap: Option<Duration>, is_interrupted: Box<dyn Fn() -> bool>) -> Self {
        let (launches, queued) = Default::default();
        Self { cap, is_interrupted, launches, oldest_started: Instant::now(), queued }
    }

    /// Called before each command, so that the driver never has to wait for room.
    pub fn make_room(&mut self, id: StreamId, stream: &StreamHandle) -> Result<()> {
        let queued = self.queued.entry(id).or_default();
        *queued += if self.cap.is_some() { 2 } else { 1 };
        if *queued > MOST_QUEUED {
            self.wait_until(|| stream.is_idle())?;
            self.queued.remove(&id);
        }
        Ok(())
    }

    /// Called after each launch.
    pub fn watch(&mut self, stream: &StreamHandle) -> Result<()> {
        if self.cap.is_some() {
            let end = EventHandle::create()?;
            end.record(stream)?;
            self.enforce_cap()?;
            if self.launches.is_empty() {
                self.oldest_started = Instant::now();
            }
            self.launches.push_back(end);
        }
        Ok(())
    }

    pub fn wait_until_idle(&mut self) -> Result<()> {
        self.wait_until(|| Ok(false))
    }

    /// Returns when `done` says so, or when the whole device is idle.
    pub fn wait_until(&mut self, done: impl Fn() -> Result<bool>) -> Result<()> {
        let (started, mut interrupted) = (Instant::now(), None);
        loop {
            if StreamHandle::DEFAULT.is_idle()? {
                self.queued.clear();
                self.launches.clear();
                return Ok(());
            }
            self.enforce_cap()?;
            if done()? {
                return Ok(());
            }
            if (self.is_interrupted)() && interrupted.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return Err(DeviceError::Interrupted);
            }
            if started.elapsed() > SPIN {
                std::thread::sleep(SLEEP);
            }
        }
    }

    fn enforce_cap(&mut self) -> Result<()> {
        while let (Some(oldest), Some(cap)) = (self.launches.front(), self.cap) {
            if !oldest.has_happened()? {
                return if self.oldest_started.elapsed() > cap {
                    Err(DeviceError::TimedOut(cap))
                } else {
                    Ok(())
                };
            }
            self.launches.pop_front();
            self.oldest_started = Instant::now();
        }
        Ok(())
    }
}
