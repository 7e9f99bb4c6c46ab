//! Runs decoded kernels.
//!
//! A [`Session`] is one launch from the host, with the grids that it launches in turn. An [`Executor`] runs
//! blocks of one [`Grid`] on one host thread. Within a warp, the lanes that are at the same place form a
//! [`Path`], and [`Running`] is the path whose turn it is.

mod access;
mod atomic;
mod barrier;
mod block;
mod call;
mod collective;
mod grid;
mod interpreter;
mod locate;
mod matrix;
mod printf;
mod runtime;
mod schedule;
mod session;
mod warp;

pub(crate) use atomic::{modify, updated};
pub(crate) use block::{Block, BlockState};
pub(crate) use grid::Grid;
pub(crate) use interpreter::Running;
pub(crate) use locate::{Home, Reach, Visits};
pub(crate) use schedule::Executor;
pub(crate) use session::Session;
pub(crate) use warp::{Frame, Path, Wait, Warp};

use crate::Lender;
use crate::code::LineId;
use crate::module::Module;
use std::sync::Arc;
use warpbook_model::Failure;
use warpbook_model::device::Limit;

/// Why execution cannot go on.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The running lanes made an error, which is among the findings. Others may go on, to be counted.
    Fault,
    /// The launch is over, with an error that is among the findings.
    Ended,
    /// The launch is not a valid one.
    Refused(Failure),
    /// Names the feature.
    Unsupported(String),
    /// A run on borrowed memory reached something that only the lender knows.
    Unknowable(String),
    OutOfBudget,
    Cancelled,
    /// Blocks that are run out of order did something whose outcome depends on the order.
    Misspeculated,
}

pub(crate) type Step<T = ()> = Result<T, Box<Stop>>;

#[cold]
pub(crate) fn stop<T>(stop: Stop) -> Step<T> {
    Err(Box::new(stop))
}

/// One of the learner's lines in one of the device's modules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Line {
    pub module: u32,
    pub id: LineId,
}

/// Whether memory is read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Read,
    Write,
    Update,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits([u64; 4]);

impl Default for Limits {
    fn default() -> Self {
        let mut limits = Self([0; 4]);
        limits[Limit::StackSize] = 1024;
        limits[Limit::PrintfFifoSize] = 1 << 20;
        limits[Limit::MallocHeapSize] = 8 << 20;
        limits[Limit::DevRuntimePendingLaunchCount] = 2048;
        limits
    }
}

impl Limits {
    /// The stack is as large as can be, since the frames of a `-G` build are larger than the real ones.
    pub fn of(lender: &dyn Lender) -> Self {
        let mut limits = Self::default();
        limits[Limit::StackSize] = crate::hardware::MAX_LOCAL_BYTES.into();
        for limit in [Limit::MallocHeapSize, Limit::DevRuntimePendingLaunchCount] {
            limits[limit] = lender.limit(limit);
        }
        limits
    }
}

impl std::ops::Index<Limit> for Limits {
    type Output = u64;

    fn index(&self, limit: Limit) -> &u64 {
        &self.0[limit as usize]
    }
}

impl std::ops::IndexMut<Limit> for Limits {
    fn index_mut(&mut self, limit: Limit) -> &mut u64 {
        &mut self.0[limit as usize]
    }
}

/// What stays the same for all the grids of a session.
#[derive(Clone, Copy)]
pub(crate) struct Device<'a> {
    pub modules: &'a [Arc<Module>],
    pub limits: Limits,
    pub threads: usize,
    pub checks: bool,
}
