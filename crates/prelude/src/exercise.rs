//! What the check of an exercise is written with. The kernel process gives the verdict.

use crate::error::attempt;
use crate::number::Integer;
use crate::{CudaError, notebook};
use std::fmt::Display;
use warpbook_ipc::cell::{Exercise, Reply, Request};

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

/// Fails the check if a count is above its bar.
#[track_caller]
pub fn at_most(what: impl Display, got: impl Integer, bar: impl Integer) {
    let (got, bar) = (got.to_i128(), bar.to_i128());
    require(got <= bar, format_args!("Too many {what}: {got}, where the most allowed is {bar}."));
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
