//! Finds moments of a launch by running it again from its start.

use super::breakpoints::Breakpoints;
use super::inspect::ThreadScope;
use crate::replay::{BUDGET, DebugLaunch, DeviceMemory};
use crate::stacks::{Stacks, Update};
use crate::{rank, rank_asked_for};
use std::ops::ControlFlow;
use warpbook_model::{Dim3, ThreadId};
use warpbook_simulator::follow::{ActiveLanes, BlockId, Event, Extent, Follower, Replayed, first_lane};
use warpbook_simulator::{Monitor, Unwatched};

/// How many warp instructions a search for another thread may run.
const FARTHEST: u64 = 2 * BUDGET;

/// The start of a statement, by how many have begun in the launch, and one of the lanes that run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub statements: u64,
    pub lane: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub block: BlockId,
    pub rank: u64,
}

impl Thread {
    pub fn of(lanes: &dyn ActiveLanes, lane: usize) -> Self {
        Self { block: lanes.block_id(), rank: u64::from(32 * lanes.warp_index()) + lane as u64 }
    }

    /// Its lane, if it is one of these.
    pub fn among(self, lanes: &dyn ActiveLanes, mask: u32) -> Option<usize> {
        let lane = self.rank as usize % 32;
        (mask >> lane & 1 == 1 && Self::of(lanes, lane) == self).then_some(lane)
    }
}

/// Follows the threads' stacks, and counts statements.
#[derive(Default)]
pub struct Position {
    pub stacks: Stacks,
    pub statements: u64,
}

impl Position {
    /// Gives something only at a statement.
    pub fn advance(&mut self, lanes: &dyn ActiveLanes, event: &Event) -> Option<Update> {
        let (update, is_statement) =
            (self.stacks.update(lanes, event), matches!(event, Event::Statement { .. }));
        self.statements += u64::from(is_statement);
        is_statement.then_some(update)
    }

    pub fn moment(&self, lane: usize) -> Moment {
        Moment { statements: self.statements, lane }
    }
}

struct Visitor<F>(Position, F);

impl<F: FnMut(&mut Position, &dyn ActiveLanes, Update) -> ControlFlow<()>> Follower for Visitor<F> {
    fn event(&mut self, lanes: &dyn ActiveLanes, event: Event) -> ControlFlow<()> {
        self.0
            .advance(lanes, &event)
            .map_or(ControlFlow::Continue(()), |update| self.1(&mut self.0, lanes, update))
    }
}

#[derive(Clone, Copy)]
pub struct Searcher<'a> {
    pub memory: DeviceMemory<'a>,
    pub launch: &'a DebugLaunch,
    /// Earlier blocks are left out, where a launch is too large to search whole.
    pub first_block: u64,
}

impl Searcher<'_> {
    /// Runs the launch from its start, on a new copy of the memory.
    pub fn launch(
        self,
        budget: u64,
        follower: Option<&mut dyn Follower>,
        monitor: &mut dyn Monitor,
    ) -> Replayed {
        let extent = Extent { blocks: self.first_block..self.launch.shape.grid.volume(), budget };
        self.memory.start().launch(self.launch, extent, follower, monitor)
    }

    /// Calls `visit` at each statement. Returns whether the budget was enough.
    fn run(
        self,
        budget: u64,
        visit: impl FnMut(&mut Position, &dyn ActiveLanes, Update) -> ControlFlow<()>,
    ) -> bool {
        !self.launch(budget, Some(&mut Visitor(Position::default(), visit)), &mut Unwatched).ran_out_of_budget
    }

    /// The last moment within this many warp instructions.
    pub fn last_within(self, budget: u64) -> Option<Moment> {
        let mut last = None;
        self.run(budget, |position, lanes, _| {
            last = Some(position.moment(first_lane(lanes.mask())));
            ControlFlow::Continue(())
        });
        last
    }

    /// The last moment before statement `end` for which `choose` gives a lane.
    fn last_before(
        self,
        end: u64,
        mut choose: impl FnMut(&mut Position, &dyn ActiveLanes, Update) -> Option<usize>,
    ) -> Option<Moment> {
        let mut found = None;
        self.run(u64::MAX, |position, lanes, update| {
            if position.statements >= end {
                return ControlFlow::Break(());
            }
            found = choose(position, lanes, update).map(|lane| position.moment(lane)).or(found);
            ControlFlow::Continue(())
        });
        found
    }

    /// Where the thread came to its previous line, outside any call that has returned since.
    pub fn previous_line(self, now: Moment, thread: Thread, level: usize) -> Option<Moment> {
        self.last_before(now.statements, |position, lanes, update| {
            thread
                .among(lanes, update.arrived)
                .filter(|&lane| position.stacks.thread(lanes, lane).level() <= level)
        })
    }

    pub fn previous_hit(self, now: Moment, breakpoints: &Breakpoints) -> Option<Moment> {
        self.last_before(now.statements, |position, lanes, update| {
            breakpoints.hit(&mut position.stacks, lanes, update.arrived).map(|(lane, _)| lane)
        })
    }

    /// The last statement of a thread of the kernel that faults.
    pub fn fault(self, kernel: &str, thread: ThreadId) -> Option<Moment> {
        let mut has_faulted = false;
        self.last_before(u64::MAX, |_, lanes, _| {
            let lane = rank(thread.thread, lanes.shape().block)? as usize % 32;
            let is_it =
                lanes.mask() >> lane & 1 == 1 && lanes.thread_id(lane) == thread && lanes.kernel() == kernel;
            // A later grid may have a thread of the same name.
            has_faulted |= is_it
                && lanes.findings_since(0).iter().any(|it| it.severity() == warpbook_model::Severity::Error);
            (is_it && !has_faulted).then_some(lane)
        })
    }

    /// Where another thread is on the present line for the same time, or else for its last.
    pub fn same_place(
        self,
        at: ThreadScope,
        now: Moment,
        block: Option<Dim3>,
        thread: Option<Dim3>,
    ) -> Result<(Moment, ThreadId), String> {
        let (shape, own) = (at.lanes.shape(), Thread::of(at.lanes, at.lane));
        let index = block.map_or(Ok(own.block.index), |block| rank_asked_for("block", block, shape.grid))?;
        let rank = thread.map_or(Ok(own.rank), |thread| rank_asked_for("thread", thread, shape.block))?;
        let other = Thread { block: BlockId { index, ..own.block }, rank };
        if let Some(lane) = other.among(at.lanes, at.lanes.mask()) {
            return Ok((Moment { lane, ..now }, at.lanes.thread_id(lane)));
        }
        let line = at.lanes.source_line().map(|line| (line.file, line.line));
        let (mut own_visits, mut visits) = (0, Vec::new());
        let has_searched_all = self.run(FARTHEST, |position, lanes, update| {
            let is_here = || lanes.source_line().map(|line| (line.file, line.line)) == line;
            if position.statements <= now.statements
                && own.among(lanes, update.arrived).is_some()
                && is_here()
            {
                own_visits += 1;
            }
            if let Some(lane) = other.among(lanes, update.arrived).filter(|_| is_here()) {
                visits.push((position.moment(lane), lanes.thread_id(lane)));
            }
            // A block that takes its slot shows that the other's block has ended.
            let is_past = lanes.slot() == 0 && lanes.block_id() > other.block && !self.launch.cooperative;
            let has_enough = position.statements >= now.statements && (visits.len() >= own_visits || is_past);
            if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let found = visits.get(own_visits.saturating_sub(1)).or(visits.last()).copied();
        found.ok_or_else(|| match has_searched_all {
            true => "that thread never runs this line".into(),
            false => {
                "that thread is too far into the launch. A breakpoint with a condition reaches it".into()
            }
        })
    }
}
