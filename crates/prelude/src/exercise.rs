//! What the check of an exercise is written with. The kernel process gives the verdict.

use crate::error::attempt;
use crate::number::Integer;
use crate::{CudaError, DeviceBuffer, DeviceCopy, notebook, runtime};
use std::fmt::Display;
use warpbook_ipc::cell::{Exercise, Reply, Request, Requirement};

#[track_caller]
fn ask(request: Exercise) -> Reply {
    crate::interrupt::obey();
    match notebook::ask(&Request::Exercise(request)) {
        Ok(reply) => reply,
        Err(failure) => panic!("{}", failure.message),
    }
}

/// Names what the check tries next, so that the verdict can say which case failed.
#[track_caller]
pub fn case(name: impl Display) {
    ask(Exercise::Case(name.to_string()));
}

/// A case that has points of its own. If it fails, the check goes on, and only these points are lost.
#[track_caller]
pub fn part(name: impl Display, points: u32, try_it: impl FnOnce() -> Result<(), CudaError>) {
    ask(Exercise::BeginPart { name: name.to_string(), points });
    // A bug counts against every part that has it.
    let forget = || {
        attempt(|| {
            crate::connection::with(|device| device.post(&warpbook_ipc::device::Request::ForgetFindings))
        })
    };
    let mut error = None;
    let tried = runtime::catch_unwind(|| {
        error = forget().and_then(|()| try_it()).and_then(|()| crate::synchronize()).err()
    });
    let failure = tried.err().map(|_| runtime::take_panic_message());
    ask(Exercise::EndPart(failure.or(error.map(|error| error.message().into()))));
}

#[track_caller]
fn demand(requirement: Requirement) {
    if let Reply::Objection(Some(objection)) = ask(Exercise::Require(requirement)) {
        require(false, objection);
    }
}

/// Fails the check unless, in this case, kernels or libraries have written all of the buffer.
#[track_caller]
pub fn require_device_result<T: DeviceCopy>(buffer: &DeviceBuffer<T>) -> Result<(), CudaError> {
    crate::synchronize()?;
    let start = attempt(|| buffer.live_address())?.0;
    demand(Requirement::DeviceResult(start..start + (buffer.len() * T::SIZE) as u64));
    Ok(())
}

/// Fails the check unless, in this case, kernels or libraries have written at least so many bytes.
#[track_caller]
pub fn require_device_writes(bytes: impl Integer) -> Result<(), CudaError> {
    crate::synchronize()?;
    demand(Requirement::DeviceWrites(bytes.to_i128().max(0) as u64));
    Ok(())
}

/// Fails the check if, in this case, one thread has accessed global and shared memory more often than this. The
/// busiest threads of several launches are added up.
#[track_caller]
pub fn require_parallel(most_accesses: impl Integer) -> Result<(), CudaError> {
    crate::synchronize()?;
    demand(Requirement::Parallel(most_accesses.to_i128().max(0) as u64));
    Ok(())
}

/// Fails the check unless the answer's code names this function, type or header. A final `*` stands for any ending.
#[track_caller]
pub fn require_use(name: &str) {
    demand(Requirement::Mention { name: name.into(), is_wanted: true });
}

/// The opposite of [`require_use`].
#[track_caller]
pub fn forbid_use(name: &str) {
    demand(Requirement::Mention { name: name.into(), is_wanted: false });
}

/// A seed for `random`: another at each call, and the same ones in each run of the check.
#[track_caller]
pub fn seed() -> u64 {
    match ask(Exercise::Seed) {
        Reply::Seed(seed) => seed,
        other => panic!("{}", notebook::unexpected(&other)),
    }
}

/// Fails the check with the message, unless the condition holds.
#[track_caller]
pub fn require(condition: bool, message: impl Display) {
    if !condition {
        ask(Exercise::Object(message.to_string()));
        panic!("{message}");
    }
}

/// Makes a note fail the check, as a warning does.
#[track_caller]
pub fn forbid_notes() {
    ask(Exercise::ForbidNotes);
}

/// Fails the check if a count is above its limit.
#[track_caller]
pub fn at_most(what: impl Display, got: impl Integer, limit: impl Integer) {
    let (got, limit) = (got.to_i128(), limit.to_i128());
    require(got <= limit, format_args!("Too many {what}: {got}, where the most allowed is {limit}."));
}

/// Runs the answer, which is a whole program, with that standard input. Returns what it printed.
#[track_caller]
pub fn program(input: impl Display) -> Result<String, CudaError> {
    attempt(|| match notebook::ask(&Request::Exercise(Exercise::Program { input: input.to_string() }))? {
        Reply::Printed(text) => Ok(text),
        other => Err(notebook::unexpected(&other)),
    })
}

/// The numbers in a text, as `printf` writes them. Digits inside a name, such as `x2`, are not numbers.
pub fn numbers(text: &str) -> Vec<f64> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"+-._".contains(c));
    words.filter_map(|word| word.trim_end_matches('.').parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_picked_out_of_prose() {
        assert_eq!(numbers("x2[3]=-1.5e+02, sum: 7.\n(4;+.5) - a_1"), [3.0, -150.0, 7.0, 4.0, 0.5]);
        assert!(numbers("got -nan")[0].is_nan());
    }
}
