//! Runs decoded kernels.
//!
//! A [`LaunchState`] is one launch from the host, with the grids that it launches in turn. An [`Executor`] runs
//! blocks of one [`Grid`] on one host thread. Within a warp, the lanes that are at the same place form a
//! [`Path`], and [`Running`] is the path whose turn it is. It announces [events](event) to whatever observes the launch.

mod access;
mod addresses;
mod atomic;
mod barrier;
mod block;
mod bundle;
mod call;
mod collective;
mod event;
mod grid;
mod interpreter;
mod launch;
mod locate;
mod lockstep;
mod matrix;
mod printf;
mod regions;
mod regular;
mod runs;
mod runtime;
mod schedule;
mod special;
mod transfer;
mod warp;

pub(crate) use addresses::{Places, Regular};
pub(crate) use atomic::{modify, updated};
pub(crate) use block::{Block, BlockState};
pub(crate) use bundle::needs_own_block;
pub(crate) use event::{ArrayAccess, BlockEvent, GlobalAccess, WarpEvent};
pub(crate) use grid::Grid;
pub(crate) use interpreter::Running;
pub(crate) use launch::{LaunchState, PendingGrid};
pub(crate) use locate::{Backing, Located, Pattern};
pub(crate) use regions::{OpenRegion, OpenRegions};
pub(crate) use runs::{Accessed, LINE, LinePart, Run};
pub(crate) use schedule::Executor;
pub(crate) use warp::{Frame, Path, Wait, Warp};

use crate::code::{LineId, Source};
use crate::loaded::LoadedProgram;
use crate::{MemoryView, ObserverSet};
use std::sync::Arc;
use warpbook_model::SimulatorError;
use warpbook_model::device::Limit;
pub(crate) use warpbook_model::profile::Action;

/// Why execution cannot go on.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The running lanes made an error, which is among the findings. Others may go on, to be counted.
    Fault,
    /// The launch is over, with an error that is among the findings.
    Ended,
    /// The launch is over, for a reason that is no finding.
    Error(SimulatorError),
    OutOfBudget,
    /// An observer has asked for a pause before the next op.
    Paused,
    /// Blocks that are run out of order did something whose outcome depends on the order.
    Misspeculated,
}

pub(crate) type Step<T = ()> = Result<T, Box<Stop>>;

#[cold]
pub(crate) fn stop<T>(stop: Stop) -> Step<T> {
    Err(Box::new(stop))
}

#[cold]
pub(crate) fn fail<T>(error: SimulatorError) -> Step<T> {
    stop(Stop::Error(error))
}

/// One of the learner's lines in one of the device's modules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Line {
    pub module: u32,
    pub id: LineId,
}

impl Line {
    /// The line that an op of a module is blamed on. `caller` stands in for one that is not the learner's.
    #[inline(always)]
    pub fn of(source: Source, module: u32, caller: Self) -> Self {
        if source.line == LineId::NONE { caller } else { Self { module, id: source.line } }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits([u64; 4]);

impl Default for Limits {
    fn default() -> Self {
        let mut limits = Self([0; 4]);
        limits[Limit::StackSize] = 1024;
        limits[Limit::PrintfFifoSize] = 8_650_752;
        limits[Limit::MallocHeapSize] = 8 << 20;
        limits[Limit::DevRuntimePendingLaunchCount] = 2048;
        limits
    }
}

impl Limits {
    /// The stack is as large as can be, since the frames of a `-G` build are larger than the real ones.
    pub fn of(view: &dyn MemoryView) -> Self {
        let mut limits = Self::default();
        limits[Limit::StackSize] = crate::hardware::MAX_LOCAL_BYTES.into();
        for limit in [Limit::MallocHeapSize, Limit::DevRuntimePendingLaunchCount] {
            limits[limit] = view.limit(limit);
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

/// What stays the same for all the grids of a launch.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a> {
    pub modules: &'a [Arc<LoadedProgram>],
    pub limits: Limits,
    pub threads: usize,
    /// Whether to report errors that a GPU lets pass: an overrun into another allocation, and an unnoticed failed launch.
    pub is_strict: bool,
    /// Whether an observer keeps [`crate::Written`] up to date. If not, a region that is written counts as all written.
    pub tracks_writes: bool,
}

impl<'a> Environment<'a> {
    pub fn new(
        modules: &'a [Arc<LoadedProgram>],
        limits: Limits,
        threads: usize,
        observers: ObserverSet,
    ) -> Self {
        Self {
            modules,
            limits,
            threads,
            is_strict: observers.has_checks(),
            tracks_writes: observers.uninitialized,
        }
    }
}
