//! Enforces the cap on a launch's time, for which the driver has no setting.
//!
//! An event follows each launch, and the worker polls those before any call that could block. A launch's time
//! starts when it is queued or when the one before it ends, so waiting in the queue does not count.

use super::driver::{Event, Stream};
use crate::device::timed_out;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use warpbook_model::Failure;

/// Well under the length at which the driver's own queue makes a launch block.
const MOST_QUEUED: usize = 128;
const SPIN: Duration = Duration::from_millis(1);

pub struct Watchdog {
    timeout: Duration,
    queued: VecDeque<Event>,
    oldest_started: Instant,
    expired: bool,
}

impl Watchdog {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, queued: VecDeque::new(), oldest_started: Instant::now(), expired: false }
    }

    /// The failure, once a launch has outlasted the cap.
    pub fn expired(&self) -> Option<Failure> {
        self.expired.then(|| timed_out(self.timeout))
    }

    pub fn watch(&mut self, stream: &Stream) -> Result<(), Failure> {
        let end = Event::create()?;
        end.record(stream)?;
        if self.queued.is_empty() {
            self.oldest_started = Instant::now();
        }
        self.queued.push_back(end);
        self.wait_until(|watchdog| Ok(watchdog.queued.len() < MOST_QUEUED))
    }

    /// Returns when `done` says so, or when no launch is left to wait for.
    pub fn wait_until(&mut self, done: impl Fn(&Self) -> Result<bool, Failure>) -> Result<(), Failure> {
        while let Some(oldest) = self.queued.front() {
            if oldest.has_happened()? {
                self.queued.pop_front();
                self.oldest_started = Instant::now();
                continue;
            }
            match self.oldest_started.elapsed() {
                running if running > self.timeout => {
                    self.expired = true;
                    return Err(timed_out(self.timeout));
                }
                _ if done(self)? => break,
                running if running < SPIN => std::hint::spin_loop(),
                _ => std::thread::sleep(SPIN / 10),
            }
        }
        Ok(())
    }
}
