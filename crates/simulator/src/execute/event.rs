//! What the executor announces to its observers. An event is about a whole warp or block, never a single lane.

use super::{
    Action, Block, BlockState, Executor, Frame, Line, Located, OpenRegion, Running, Step, Stop, stop,
};
use crate::code::{Access, Barrier, Function, Op, Update};
use crate::lanes::{LaneMask, Reg, Row, Value};

/// What the running lanes do. The observer also gets the [`Running`] path, with its line, registers and mask.
#[derive(Clone, Copy)]
pub enum WarpEvent<'a> {
    /// An op is about to run. Arithmetic, loads, stores, branches and barriers are announced in this way only for
    /// a warp that is [watched](super::Warp::watch_ops), and the rarer ops always.
    Op(&'a Op),
    /// A load is announced before it happens, and a store or an atomic once memory has changed.
    Access(&'a ArrayAccess<'a>),
    /// `printf` or `assert` reads a value.
    Printing(&'a ArrayAccess<'a>),
    /// The runtime has put a value of its own in these registers.
    Overwritten(Value),
    /// A shuffle has given each lane the value of its lane in `sources`. Those of `stray` read one that took no part.
    Shuffled {
        to: Reg,
        sources: &'a Row,
        stray: LaneMask,
    },
    Calling {
        arguments: &'a [Value],
        callee: &'a Function,
        frame: &'a Frame,
    },
    Returning {
        to: &'a [Value],
        caller: &'a Frame,
    },
    /// The lanes have been counted at barrier `id`, which waits for `threads`, or for the whole block if that is 0.
    Arrived {
        barrier: &'a Barrier,
        id: usize,
        threads: u32,
    },
    /// A lane launches a child that could run beside this grid, and that will have this number.
    Launching {
        number: u64,
        lane: usize,
    },
    /// The lanes return from the kernel.
    Exiting,
}

#[derive(Clone, Copy)]
pub enum BlockEvent<'a> {
    Started(&'a Block),
    /// It gets a turn: its first, or one after it has waited.
    Scheduled,
    /// It gives up its turn, to wait for another block.
    Waiting,
    /// None of its threads can run. Unless an observer says why, that is a deadlock.
    Stalled(&'a Block),
    /// A barrier of the whole block opens.
    BarrierPassed,
    /// A warp leaves a barrier that waits for a stated number of threads.
    LeftCountedBarrier {
        warp: u32,
        id: usize,
    },
    /// The lanes of `mask`, of the `live` ones, have met at `__syncwarp`.
    LanesSynced {
        warp: u32,
        mask: LaneMask,
        live: LaneMask,
    },
}

/// The part of a load, a store or an atomic that lies in one array.
pub struct ArrayAccess<'a> {
    pub access: &'a Access,
    /// The lanes and their offsets, with their [pattern](Located::pattern) and [span](Located::span).
    pub located: &'a Located,
    pub action: Action,
    /// What an atomic does.
    pub update: Option<Update>,
    /// The lanes whose write changed memory.
    pub changed: LaneMask,
}

/// A warp's access to one region of global memory, with the `places` of its lanes in any form.
pub struct GlobalAccess<'a, P> {
    pub access: &'a Access,
    /// That of the open region.
    pub index: u32,
    pub region: &'a OpenRegion,
    pub places: &'a P,
    pub action: Action,
    pub has_changed: bool,
    pub line: Line,
}

impl<'a> ArrayAccess<'a> {
    #[inline(always)]
    pub fn read(access: &'a Access, located: &'a Located) -> Self {
        Self { access, located, action: Action::Read, update: None, changed: 0 }
    }
}

impl Running<'_, '_, '_, '_> {
    #[inline(always)]
    pub(super) fn announce(&self, event: WarpEvent) -> Step {
        if !self.executor.is_observed {
            return Ok(());
        }
        self.executor.launch.observers.borrow_mut().warp_event(self, event)
    }

    /// Announces the next op of a watched warp, unless an observer wants a pause before it.
    #[inline(never)]
    pub(super) fn announce_op(&mut self, op: &Op) -> Step {
        let is_resuming = std::mem::take(&mut self.executor.is_resuming);
        let mut observers = self.executor.launch.observers.borrow_mut();
        if !is_resuming && observers.wants_pause(self) {
            return stop(Stop::Paused);
        }
        observers.warp_event(self, WarpEvent::Op(op))
    }
}

impl Executor<'_, '_, '_> {
    #[inline(always)]
    pub(super) fn announce(&self, block: &BlockState, event: BlockEvent) -> Step {
        if !self.is_observed {
            return Ok(());
        }
        self.launch.observers.borrow_mut().block_event(self, block, event)
    }
}
