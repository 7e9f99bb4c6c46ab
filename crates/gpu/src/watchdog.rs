//! Enforces the cap on a launch's time, for which the driver has no setting.
//!
//! An event follows each launch, and the worker polls those before any call that could block. A launch's time
//! starts when it is queued or when the one before it ends, so waiting in the queue does not count.

use crate::driver::{EventHandle, StreamHandle};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use warpbook_context::Result;
use warpbook_model::DeviceError;

/// Well under the length at which the driver's own queue makes a launch block.
const MOST_QUEUED: usize = 128;
const SPIN: Duration = Duration::from_millis(1);

pub struct Watchdog {
    /// With no cap, nothing is watched.
    cap: Option<Duration>,
    queued: VecDeque<EventHandle>,
    oldest_started: Instant,
}

impl Watchdog {
    pub fn new(cap: Option<Duration>) -> Self {
        Self { cap, queued: VecDeque::new(), oldest_started: Instant::now() }
    }

    pub fn watch(&mut self, stream: &StreamHandle) -> Result<()> {
        if self.cap.is_none() {
            return Ok(());
        }
        let end = EventHandle::create()?;
        end.record(stream)?;
        if self.queued.is_empty() {
            self.oldest_started = Instant::now();
        }
        self.queued.push_back(end);
        self.wait(|queued| Ok(queued < MOST_QUEUED))
    }

    /// Returns when `done` says so, or when no launch is left to wait for.
    pub fn wait_until(&mut self, done: impl Fn() -> Result<bool>) -> Result<()> {
        self.wait(|_| done())
    }

    fn wait(&mut self, done: impl Fn(usize) -> Result<bool>) -> Result<()> {
        while let (Some(oldest), Some(cap)) = (self.queued.front(), self.cap) {
            if oldest.has_happened()? {
                self.queued.pop_front();
                self.oldest_started = Instant::now();
                continue;
            }
            match self.oldest_started.elapsed() {
                running if running > cap => return Err(DeviceError::TimedOut(cap)),
                _ if done(self.queued.len())? => break,
                running if running < SPIN => std::hint::spin_loop(),
                _ => std::thread::sleep(SPIN / 10),
            }
        }
        Ok(())
    }
}
