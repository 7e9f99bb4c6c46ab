//! Which pages of pinned and managed memory a program on a GPU finds closed between two of its calls.
//!
//! Besides those that unfinished work uses, they are those of the managed allocations that the host has never touched.
//! A rehearsal can then count them as uninitialised. Closing costs a wait for the device, so there is a budget.

use super::Follower;
use super::device::ProgramGpu;
use crate::calls::Address;
use crate::channel::Result;
use crate::guards::{Closed, Guards, pages, used_pages};
use crate::program::Program;
use std::time::Duration;
use warpbook_context::{Context, DeviceView};
use warpbook_model::DeviceAddress;
use warpbook_model::device::Check;
use warpbook_model::footprint::Ranges;

/// The budget of a program under `:check auto`, counted in bytes that are closed.
const BUDGET: u64 = 1 << 30;
const COST_OF_ASKING: u64 = BUDGET / 1024;
const COST_OF_WAITING: u64 = BUDGET / 256;
/// A kernel may be waiting for the host, which must then go on.
const PATIENCE: Duration = Duration::from_millis(200);
const COST_OF_WAITING_IN_VAIN: u64 = BUDGET / 2;

/// After which calls the stub is to ask again, as in its own `Guarding`.
pub enum AskAfter {
    None,
    Allocations,
    All,
}

#[derive(Default)]
pub struct GpuGuards {
    pages: Guards,
    /// The managed allocation that the present call has made.
    pub fresh: Option<DeviceAddress>,
    /// The managed allocations that have been closed to the host since they were made.
    untouched: Vec<(DeviceAddress, u64)>,
    /// Allocations that no followed call has made. They may be the GPU's own memory, or a part of the program's stack.
    pub unseen: Ranges,
    spent: u64,
    /// Set if several threads call CUDA, or if the driver closes managed memory by itself, as on Windows.
    pub is_impossible: bool,
}

impl Follower {
    fn pages_to_close(&self) -> Closed {
        let unseen = pages(&self.guards.unseen);
        let [unwritable, mut untouchable] = used_pages(&self.context).map(|used| used.without(&unseen));
        for &allocation in &self.guards.untouched {
            untouchable.extend(pages(&Ranges::of(allocation)).iter());
        }
        [unwritable, untouchable]
    }

    /// Counts as initialised each untouched allocation that has a page which is not among these.
    fn keep_untouched_within(&mut self, closed: &Ranges) {
        let is_open = |it: &mut (DeviceAddress, u64)| !pages(&Ranges::of(*it)).without(closed).is_empty();
        for (start, _) in self.guards.untouched.extract_if(.., is_open) {
            self.context.stop_following(start);
        }
    }

    /// The stub has opened all pages, and goes on without closing any.
    pub fn leave_pages_open(&mut self, is_for_good: bool) {
        self.keep_untouched_within(&Ranges::default());
        (self.guards.fresh, self.guards.pages.closed) = Default::default();
        self.guards.is_impossible |= is_for_good;
    }

    /// The stub has opened all pages for a call, which has now been made.
    pub fn close_pages(&mut self, scratch: Address) -> Result<AskAfter> {
        let is_unwanted = self.context.check() == Check::Off || self.context.is_profiling();
        if !is_unwanted && !self.context.allocations().host_can_reach_any() {
            self.leave_pages_open(false);
            return Ok(AskAfter::Allocations);
        }
        if is_unwanted
            || self.connect(scratch).is_err()
            || self.guards.is_impossible
            || self.uses_several_gpus
        {
            self.leave_pages_open(true);
            return Ok(AskAfter::None);
        }
        if let Some(start) = self.guards.fresh.take() {
            self.guards.untouched.extend(self.context.follow(start).map(|bytes| (start, bytes)));
        }
        self.guards.untouched.retain(|&(start, _)| self.context.is_following(start));
        let closed = self.pages_to_close();
        let bytes: u64 = closed.iter().map(Ranges::bytes).sum();
        self.guards.spent += COST_OF_ASKING + bytes;
        if self.guards.spent > BUDGET && self.context.check() != Check::On {
            self.leave_pages_open(true);
            return Ok(AskAfter::None);
        }
        // A kernel that is still running could fault on a closed page. If it has faulted, the program's next wait says so.
        if bytes > 0 && self.context.device().becomes_idle(PATIENCE) == Ok(true) {
            self.guards.spent += COST_OF_WAITING;
            self.guards.pages.closed = Closed::default();
            self.guards.pages.close(&self.program.channel, closed)?;
        } else {
            self.guards.spent += if bytes > 0 { COST_OF_WAITING_IN_VAIN } else { 0 };
            self.leave_pages_open(false);
        }
        Ok(AskAfter::All)
    }

    /// The host is about to use the range, which may set any allocation on its pages. `check` looks for a race.
    pub(super) fn host_uses<T>(
        &mut self,
        range: (DeviceAddress, u64),
        check: impl FnOnce(&mut Guards, &Program, &mut Context<ProgramGpu>) -> Result<T>,
    ) -> Result<T> {
        let before = self.guards.untouched.len();
        let others = self.guards.pages.closed[1].clone().without(&pages(&Ranges::of(range)));
        self.keep_untouched_within(&others);
        if self.guards.untouched.len() < before {
            let closed = self.pages_to_close();
            self.guards.pages.close(&self.program.channel, closed)?;
        }
        let result = check(&mut self.guards.pages, &self.program, &mut self.context);
        self.keep_untouched_within(&self.guards.pages.closed[1].clone());
        result
    }
}
