//! Waking the thread that waits on descriptors, from any other.

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

/// A signal's handler wakes nobody, so a wait ends by itself after this long.
const LONGEST_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };

#[derive(Clone)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into()))
    }

    pub fn wake(&self) {
        // A full counter will wake the thread anyway.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Returns once woken, once one of `others` can be read, or after a moment.
    pub fn wait(&self, others: &[BorrowedFd<'_>]) {
        let descriptors = others.iter().copied().chain([self.0.as_fd()]);
        let mut watched: Vec<_> = descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        let _ = poll(&mut watched, Some(&LONGEST_WAIT));
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}
