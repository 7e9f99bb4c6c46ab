//! A launch that can pause, and go on later with the same results and findings.
//!
//! The functions that schedule grids and blocks are `async`, so the compiler keeps their state during a pause. There
//! is no runtime: [`Machine::run`] polls the launch on the caller's thread.

use crate::observers::Observers;
use crate::{Moment, Outcome, Until};
use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use warpbook_model::profile::Profile;

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Paused(Moment),
    /// With the counts, if they were asked for.
    Ended(Outcome, Option<Box<Profile>>),
}

/// Made by [`Simulator::start`](crate::Simulator::start). Dropping one that has not ended cancels its launch.
pub struct Machine<'a> {
    launch: Pin<Box<dyn Future<Output = Status> + 'a>>,
    observers: Rc<RefCell<Observers>>,
    ended: Option<Status>,
}

fn poll<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Runs a part of a launch to its end, straight through any pauses.
pub(crate) fn complete<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(result) = poll(future.as_mut()) {
            return result;
        }
    }
}

/// Returns to the caller of [`Machine::run`], and goes on at the next call.
pub(crate) async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}

impl<'a> Machine<'a> {
    pub(crate) fn new(launch: impl Future<Output = Status> + 'a, observers: Rc<RefCell<Observers>>) -> Self {
        Self { launch: Box::pin(launch), observers, ended: None }
    }

    /// After a pause it runs at least one instruction. After the end it returns the same status again.
    pub fn run(&mut self, until: Until) -> Status {
        self.observers.borrow_mut().breakpoint.get_or_insert_default().until = until;
        loop {
            if let Some(status) = &self.ended {
                return status.clone();
            }
            match poll(self.launch.as_mut()) {
                Poll::Ready(status) => self.ended = Some(status),
                Poll::Pending => {
                    if let Some(moment) =
                        self.observers.borrow_mut().breakpoint.as_mut().and_then(|it| it.paused_at.take())
                    {
                        return Status::Paused(moment);
                    }
                }
            }
        }
    }
}

impl Drop for Machine<'_> {
    /// A running grid holds the device's memory, and gives it back as it ends.
    fn drop(&mut self) {
        self.observers.borrow_mut().breakpoint.get_or_insert_default().is_cancelled = true;
        self.run(Until::End);
    }
}
