//! Lets a debugger follow a launch in the terms of its source.
//!
//! A [program made for it](crate::Program::annotated) has [annotations](Annotation) between its ops. An observer
//! turns those, and the executor's events, into [`Event`]s for a [`Follower`], which belongs to the caller.

mod lanes;
mod observer;
mod replay;

pub use crate::lanes::{LaneMask, first_lane, lanes as lanes_in};
pub use lanes::{ActiveLanes, NamedArray};
pub(crate) use observer::Forwarder;
pub use replay::{Extent, Replayed};

use crate::lanes::Value;
use std::ops::{ControlFlow, Range};
use warpbook_model::profile::Action;
use warpbook_model::{DataType, SourceLine};

/// An op that changes nothing.
#[derive(Clone, Copy)]
pub enum Annotation {
    Entered,
    Statement { scope: u32, begins_loop: bool },
    Assigned { variable: u32, value: Value },
}

/// One of the learner's functions.
#[derive(Debug)]
pub struct SourceFunction {
    pub name: String,
    /// Where its definition begins.
    pub start: SourceLine,
    /// The lines that have code, inlined callees' included, in order.
    pub lines: Vec<SourceLine>,
    pub scopes: Vec<SourceScope>,
    pub variables: Vec<SourceVariable>,
}

#[derive(Debug)]
pub struct SourceScope {
    pub parent: Option<usize>,
    /// For the body of an inlined function, its name and the line that calls it.
    pub inlined: Option<(String, Option<SourceLine>)>,
}

#[derive(Debug)]
pub struct SourceVariable {
    pub name: String,
    pub data_type: DataType,
    pub scope: usize,
    pub is_parameter: bool,
    pub home: Home,
}

/// Where a variable's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// Only [`Event::Assigned`] tells it.
    Registers,
    /// At this offset in the call's local memory.
    Local(u32),
    /// At this address, where it never changes.
    Fixed(u64),
    Constant(u64),
    Unknown,
}

/// What an address points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    Global,
    Shared,
    /// The local memory of the call at this depth of the thread's stack.
    Local {
        depth: usize,
        offset: i64,
    },
    Other,
}

/// Names a block in every run of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId {
    /// 0 for the grid that the host launched. Those that kernels launch are numbered as they run.
    pub grid: u32,
    pub index: u64,
}

/// The words of a register, numbered within their warp. A constant has none.
pub type Register = Range<u32>;

/// The part of a load, a store or an atomic that lies in one array.
pub struct MemoryAccess<'a> {
    pub action: Action,
    pub lanes: LaneMask,
    pub addresses: &'a [u64; 32],
    pub bytes: u32,
    /// A word for each four bytes that are loaded or stored, or that an atomic takes.
    pub data: &'a [Register],
    /// Where an atomic puts the old value.
    pub result: Register,
    /// Whether what it leaves in memory depends on what was there.
    pub is_update: bool,
}

/// What the active lanes do.
pub enum Event<'a> {
    /// They start one of the learner's functions.
    Entered,
    /// They begin a statement, or go on with one after a call or a branch.
    Statement { scope: usize, begins_loop: bool },
    /// A variable of the running function, whose home is in registers, has a new value in each lane.
    Assigned { variable: usize, values: &'a [u64; 32], register: Register },
    /// A load is about to happen, or a store or an atomic has happened.
    Access(&'a MemoryAccess<'a>),
    /// Each lane computes `to` from its own `from`.
    Computing { to: Register, from: &'a [Register] },
    /// Each lane computes `to` from every active lane's `from`.
    Combining { to: Register, from: &'a [Register] },
    /// Each lane has received `to` from the `from` of its lane in `sources`.
    Shuffled { to: Register, from: Register, sources: &'a [u32; 32] },
}

pub trait Follower {
    /// A block starts. Returns whether to be told of its every [`Event::Computing`], which is slow.
    fn block_started(&mut self, _block: BlockId) -> bool {
        false
    }

    fn barrier_passed(&mut self, _block: BlockId) {}

    /// Breaking ends the launch.
    fn event(&mut self, lanes: &dyn ActiveLanes, event: Event) -> ControlFlow<()>;
}
