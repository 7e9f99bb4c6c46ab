//! `CudaError`, and the record of errors that no code has looked at.

use crate::prebuilt::Sealed;
use crate::{interrupt, runtime};
use std::cell::{Cell, RefCell};
use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use warpbook_ipc::cell::Unread;
use warpbook_model::{Failure, Site};

struct Record {
    failure: Failure,
    site: Option<Site>,
    read: AtomicBool,
}

/// The first unread error from each call site in this cell.
static RAISED: Mutex<Vec<Arc<Record>>> = Mutex::new(Vec::new());

thread_local! {
    /// The learner's line that made the latest call.
    static CALLER: Cell<&'static Location<'static>> = const { Cell::new(Location::caller()) };
    static LAST_FORMATTED: RefCell<Option<CudaError>> = const { RefCell::new(None) };
}

/// Why a call failed, with the CUDA runtime's name and number for it.
#[derive(Clone)]
pub struct CudaError(Sealed<Arc<Record>>);

impl CudaError {
    #[track_caller]
    pub(crate) fn new(failure: Failure) -> Self {
        let site = runtime::site(Location::caller());
        let record = Arc::new(Record { failure, site, read: AtomicBool::new(false) });
        let mut raised = RAISED.lock().unwrap_or_else(PoisonError::into_inner);
        raised.retain(|earlier| !earlier.read.load(Relaxed));
        if raised.iter().all(|earlier| earlier.site != site) {
            raised.push(record.clone());
        }
        Self(Sealed::new(record))
    }

    pub(crate) fn failure(&self) -> &Failure {
        self.0.read.store(true, Relaxed);
        &self.0.failure
    }

    pub(crate) fn site(&self) -> Option<Site> {
        self.0.site
    }

    /// The runtime's name for the error, such as `cudaErrorIllegalAddress`.
    pub fn name(&self) -> &'static str {
        self.failure().code.name()
    }

    /// The runtime's number for the error, such as 700.
    pub fn code(&self) -> i32 {
        self.failure().code.0 as i32
    }

    /// What went wrong, in words.
    pub fn message(&self) -> &str {
        &self.failure().message
    }
}

impl fmt::Display for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        LAST_FORMATTED.set(Some(self.clone()));
        self.failure().fmt(f)
    }
}

impl fmt::Debug for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for CudaError {
    fn eq(&self, other: &Self) -> bool {
        self.failure() == other.failure()
    }
}

impl std::error::Error for CudaError {}

/// Runs one of the prelude's fallible calls on behalf of the learner's line.
#[track_caller]
pub(crate) fn attempt<T>(call: impl FnOnce() -> Result<T, Failure>) -> Result<T, CudaError> {
    interrupt::obey();
    CALLER.set(Location::caller());
    match call() {
        Ok(value) => Ok(value),
        Err(failure) => {
            interrupt::obey();
            Err(CudaError::new(failure))
        }
    }
}

/// The site of the call that this thread is in.
pub(crate) fn call_site() -> Site {
    runtime::site(CALLER.get()).unwrap_or_default()
}

/// The error that a panic's message was made from, if it was made from one.
pub(crate) fn quoted_in(message: &str) -> Option<Failure> {
    LAST_FORMATTED
        .take()
        .map(|error| error.failure().clone())
        .filter(|failure| message.contains(&failure.message))
}

/// Formats something, and finds the `CudaError` in it however it is wrapped.
pub(crate) fn find_in(format: impl FnOnce() -> String) -> (String, Option<CudaError>) {
    LAST_FORMATTED.take();
    (format(), LAST_FORMATTED.take())
}

pub(crate) fn take_unread() -> Vec<Unread> {
    let raised = std::mem::take(&mut *RAISED.lock().unwrap_or_else(PoisonError::into_inner));
    raised
        .iter()
        .filter(|record| !record.read.load(Relaxed))
        .map(|record| Unread {
            failure: record.failure.clone(),
            site: record.site,
            dropped: Arc::strong_count(record) == 1,
        })
        .collect()
}
