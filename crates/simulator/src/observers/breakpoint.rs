//! Pauses the machine at a count of instructions, or on a line.

use super::Observer;
use crate::execute::{BlockEvent, BlockState, Executor, Running, Step, WarpEvent, fail};
use crate::lanes::first_lane;
use warpbook_model::{SimulatorError, SourceLine, ThreadId};

/// How far a [`Machine`](crate::Machine) is to run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Until {
    #[default]
    End,
    /// Until this many warp instructions have run since the launch began.
    Instruction(u64),
    /// Until a warp comes to this line.
    Line { file: String, line: u32 },
}

/// Where a machine has paused. The simulator is deterministic, so the count names the same moment in every run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moment {
    /// The warp instructions that have run.
    pub instructions: u64,
    /// The line of the next one, and the first of the threads that will run it.
    pub line: Option<SourceLine>,
    pub thread: ThreadId,
}

#[derive(Default)]
pub struct Breakpoint {
    pub until: Until,
    pub paused_at: Option<Moment>,
    /// Ends the launch at its next instruction.
    pub is_cancelled: bool,
    instructions: u64,
    /// The block, the warp and the line of the latest instruction, while a line is waited for.
    previous: Option<(u64, u32, SourceLine)>,
}

impl Observer for Breakpoint {
    const IS_CHECK: bool = false;

    fn start_grid(&mut self) {}

    fn fork(&self, _threads: usize) -> Option<Vec<Self>> {
        None
    }

    #[inline(always)]
    fn warp_event(&mut self, _: &Running, event: WarpEvent) -> Step {
        match event {
            WarpEvent::Op(_) if self.is_cancelled => return fail(SimulatorError::Cancelled),
            WarpEvent::Op(_) => self.instructions += 1,
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, _: &Executor, _: &BlockState, event: BlockEvent) -> Step {
        if let BlockEvent::Started(block) = event {
            block.warps.iter().for_each(|warp| warp.watch_ops());
        }
        Ok(())
    }

    #[inline(never)]
    fn wants_pause(&mut self, at: &Running) -> bool {
        let source_line = || at.executor.grid.source_line(at.line());
        let has_arrived = match &self.until {
            Until::End => false,
            Until::Instruction(count) => self.instructions >= *count,
            Until::Line { file, line } => source_line().is_some_and(|here| {
                let is_wanted = (&here.file, here.line) == (file, *line);
                let place = Some((at.block.index, at.warp.index, SourceLine { column: 0, ..here }));
                let previous = std::mem::replace(&mut self.previous, place);
                is_wanted && previous != self.previous
            }),
        };
        if has_arrived {
            let thread = at.thread(first_lane(at.path.mask));
            self.paused_at = Some(Moment { instructions: self.instructions, line: source_line(), thread });
        }
        has_arrived
    }
}
