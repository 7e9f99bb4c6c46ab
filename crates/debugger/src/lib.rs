//! Traces launches, says where a value came from, and stops at breakpoints.
//!
//! The simulator is deterministic, so nothing here keeps a history of a whole launch. A [`Recording`] holds the memory
//! that some launches began with, and answers each question by running them again, with a follower that keeps only what
//! was asked for. [`stepping`] goes back in time in the same way.

mod arrays;
mod assignments;
mod expression;
mod recorder;
mod recording;
mod replay;
mod request;
mod shadow;
mod snapshot;
mod stacks;
pub mod stepping;
mod value;
pub mod view;
pub mod why;

pub use expression::Expression;
pub use recording::{Ending, Recording};
pub use replay::{BUDGET, DebugLaunch, DeviceMemory};
pub use request::TraceRequest;

use warpbook_model::error::TrialError;
use warpbook_model::{DeviceError, Dim3};

pub type Result<T> = std::result::Result<T, DeviceError>;

/// A question that the trace has no answer to.
fn refuse<T>(reason: String) -> Result<T> {
    Err(DeviceError::Trial(TrialError::BadQuestion(reason)))
}

/// The number of a block in its grid, or of a thread in its block.
fn rank(index: Dim3, size: Dim3) -> Option<u64> {
    let [x, y, z] = [index.x, index.y, index.z].map(u64::from);
    (index.x < size.x && index.y < size.y && index.z < size.z)
        .then(|| (z * u64::from(size.y) + y) * u64::from(size.x) + x)
}

/// As [`rank`], where a single number may also count through all the dimensions.
fn rank_asked_for(what: &str, index: Dim3, size: Dim3) -> std::result::Result<u64, String> {
    let counted = ((index.y, index.z) == (0, 0)).then_some(index.x.into()).filter(|&it| it < size.volume());
    counted.or(rank(index, size)).ok_or_else(|| {
        let text = |it: Dim3| {
            if size.x as u64 == size.volume() && index.y + index.z == 0 {
                it.x.to_string()
            } else {
                it.to_string()
            }
        };
        format!("there is no {what} {}: the launch has {} {what}s, counted from 0", text(index), text(size))
    })
}
