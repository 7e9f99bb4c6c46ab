//! Leaving a cell when the learner interrupts it.
//!
//! Killing the cell process would lose every variable. Instead the kernel process sends a signal that sets a
//! flag, and the next call into the prelude unwinds, as a panic would.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

static REQUESTED: AtomicBool = AtomicBool::new(false);
static NOTICED: Mutex<Option<Instant>> = Mutex::new(None);

extern "C" fn on_signal(_: libc::c_int) {
    REQUESTED.store(true, Relaxed);
}

pub(crate) fn listen() {
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::signal(libc::SIGUSR1, on_signal as *const () as libc::sighandler_t) };
}

pub(crate) fn clear() {
    REQUESTED.store(false, Relaxed);
    *NOTICED.lock().unwrap_or_else(PoisonError::into_inner) = None;
}

pub(crate) fn is_requested() -> bool {
    REQUESTED.load(Relaxed)
}

/// The time since this first saw the interrupt, if there is one.
pub(crate) fn age() -> Option<Duration> {
    is_requested().then(|| {
        NOTICED.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(Instant::now).elapsed()
    })
}

/// Unwinds if an interrupt is waiting, unless that would be a second panic and abort the process.
pub(crate) fn obey() {
    if is_requested() && !std::thread::panicking() {
        std::panic::resume_unwind(Box::new("interrupted"));
    }
}
