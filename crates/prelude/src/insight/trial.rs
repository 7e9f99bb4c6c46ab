//! Runs a closure's launches as a trial, which the worker undoes however the closure ends.

use crate::error::attempt;
use crate::{CudaError, connection, notebook};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use warpbook_ipc::cell::Epoch;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::trial::{Labelled, Purpose};

/// What the closure given to `inspect`, `bench` or `trace` may return.
#[diagnostic::on_unimplemented(
    message = "the closure must return `()` or a `Result<_, CudaError>`, not `{Self}`",
    note = "end it with a launch, with `Ok(())` or with a `;`"
)]
pub trait Launched {
    fn into_result(self) -> Result<(), CudaError>;
}

impl Launched for () {
    fn into_result(self) -> Result<(), CudaError> {
        Ok(())
    }
}

impl<T> Launched for Result<T, CudaError> {
    fn into_result(self) -> Result<(), CudaError> {
        self.map(drop)
    }
}

static IS_OPEN: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_open() -> bool {
    IS_OPEN.load(Relaxed)
}

/// A trial that is open on that life of the device.
struct Open(Epoch);

impl Drop for Open {
    fn drop(&mut self) {
        IS_OPEN.store(false, Relaxed);
        connection::release(self.0, &Request::EndTrial);
    }
}

/// Gives the worker's reply to `request`, which is made after the launches and before they are undone.
#[track_caller]
pub(super) fn run_and_ask<R: Launched>(
    purpose: Purpose,
    launches: impl FnOnce() -> R,
    request: &Request,
) -> Result<(Reply, Epoch), CudaError> {
    let open = attempt(|| {
        connection::with(|device| device.ask(&Request::BeginTrial(purpose)).map(|_| device.epoch)).map(Open)
    })?;
    IS_OPEN.store(true, Relaxed);
    launches().into_result()?;
    attempt(|| {
        connection::with(|device| {
            device.owns(open.0, &format!("what `{}` had seen", purpose.name()))?;
            Ok((device.ask(request)?, open.0))
        })
    })
}

#[track_caller]
pub(super) fn run<R: Launched>(
    purpose: Purpose,
    launches: impl FnOnce() -> R,
) -> Result<Labelled, CudaError> {
    match run_and_ask(purpose, launches, &Request::Measure)? {
        (Reply::Measured(measurement), _) => {
            Ok(Labelled { label: None, bytes: None, operations: None, measurement })
        }
        (other, _) => attempt(|| Err(notebook::unexpected(&other))),
    }
}
