//! Makes findings of the two warnings: races, and uses of uninitialised values.

use super::Subject;

use crate::check::{Kind, Origin};
use crate::code::{Access, LineId};
use crate::execute::{Action, Line, Running, Step, Stop, stop};
use crate::memory::address::SHARED_SLOT_BITS;
use warpbook_model::finding::{GarbageSource, GarbageUse, RaceCause};
use warpbook_model::{Bug, Finding, FindingKind, Label};

/// An access by the running warp, and an earlier one that nothing orders before it.
pub struct Race {
    pub lane: usize,
    pub action: Action,
    pub kind: Kind,
    /// How many lanes race.
    pub count: u32,
    pub earlier_block: u64,
    pub earlier_thread: u32,
    pub earlier_line: Line,
    pub earlier_kind: Kind,
    pub earlier_wrote: bool,
    /// Whether the block has passed a `__syncthreads()`, and a `__threadfence()`.
    pub has_barriers: bool,
    pub has_fence: bool,
}

impl Running<'_, '_, '_, '_> {
    fn race_cause(
        &self,
        access: &Access,
        race: &Race,
        lines: [Option<u32>; 2],
        is_shared: bool,
    ) -> RaceCause {
        let writes = race.action != Action::Read;
        let is_same_block = race.earlier_block == self.block.index;
        let is_same_warp = is_same_block && race.earlier_thread / 32 == self.warp.index;
        let (is_one_line, is_atomic) =
            (lines[0] == lines[1], race.kind.is_strong() || race.earlier_kind.is_strong());
        let (read_line, write_line) = if writes { (lines[0], lines[1]) } else { (lines[1], lines[0]) };
        let address = self.address(access, race.lane);
        let sharers =
            crate::lanes::lanes(self.path.mask).filter(|&lane| self.address(access, lane) == address).count();
        let is_one_address = self.path.mask.count_ones() == 1 || sharers > 1;
        let grid = self.executor.grid;
        let aliases = grid
            .shared
            .iter()
            .filter(|slot| slot.address >> SHARED_SLOT_BITS == address as u32 >> SHARED_SLOT_BITS);
        match () {
            () if is_shared && writes && race.earlier_wrote && !is_one_line && aliases.count() > 1 => {
                RaceCause::AliasedDynamicShared
            }
            () if is_atomic && writes != race.earlier_wrote && !is_shared => RaceCause::PlainReadOfAtomic,
            () if !is_same_block && [race.kind, race.earlier_kind].contains(&Kind::BlockAtomic) => {
                RaceCause::BlockScopeAtomic
            }
            () if is_one_line
                && !is_atomic
                && writes
                && race.earlier_wrote
                && race.earlier_line == self.line() =>
            {
                RaceCause::SamePlaceWritten
            }
            () if is_one_line && !is_atomic && is_one_address && (!is_shared || writes) => {
                RaceCause::LostUpdate
            }
            () if !is_same_block
                && self.executor.checker.as_ref().is_some_and(|c| c.timeline.has_atomics)
                && !race.has_fence
                && !is_atomic =>
            {
                RaceCause::MissingFence
            }
            () if !is_same_block => RaceCause::AcrossBlocks,
            () if is_same_warp && (race.kind == Kind::Volatile || race.earlier_kind == Kind::Volatile) => {
                RaceCause::VolatileWarp
            }
            () if !is_shared && grid.shape.grid.volume() > 1 => RaceCause::InPlaceInGlobalMemory,
            () if is_one_line => RaceCause::InPlaceOnOneLine,
            () if race.has_barriers
                && writes != race.earlier_wrote
                && is_shared
                && (writes || read_line > write_line)
                && self.loops_back(race) =>
            {
                RaceCause::MissingSecondBarrier
            }
            () => RaceCause::MissingBarrier,
        }
    }

    /// Whether the write belongs to a later step than the read, given that a barrier has been passed.
    fn loops_back(&self, race: &Race) -> bool {
        let sources = self.function.ops.iter().zip(&self.function.sources);
        let (read, write) = if race.action == Action::Read {
            (self.line(), race.earlier_line)
        } else {
            (race.earlier_line, self.line())
        };
        let place = |line: Line| {
            sources.clone().position(|(op, source)| source.line == line.id && op.access().is_some())
        };
        let is_barrier = |op: &crate::code::Op| matches!(op, crate::code::Op::Barrier(_));
        match (place(write), place(read)) {
            (Some(write), Some(read)) if write < read => {
                self.function.ops[write..read].iter().any(is_barrier)
            }
            _ => race.action != Action::Read,
        }
    }

    /// Libraries know what they are doing, and the learner could not change them anyway.
    fn is_library_code(&self, lines: [Line; 2]) -> bool {
        self.module.program.has_lines && lines.iter().all(|line| line.id == LineId::NONE)
    }

    #[cold]
    pub fn report_race(&mut self, access: &Access, race: Race) -> Step {
        let (grid, places) = (self.executor.grid, [race.earlier_line, self.line()]);
        if self.executor.notes.is_some() {
            return stop(Stop::Misspeculated);
        }
        if self.is_library_code(places)
            || self.executor.session.findings.repeat(FindingKind::Race, places, race.count)
        {
            return Ok(());
        }
        let subject = self.subject(access, self.address(access, race.lane));
        let element = self.executor.element(subject, access.bytes);
        let threads = [grid.thread(race.earlier_block, race.earlier_thread), self.thread(race.lane)];
        let earlier = match race.earlier_kind {
            _ if !race.earlier_wrote => Action::Read,
            Kind::Sum | Kind::Swap | Kind::BlockAtomic => Action::Atomic,
            _ => Action::Write,
        };
        let lines = places.map(|line| grid.source_line(line).map(|at| at.line));
        let cause = self.race_cause(access, &race, lines, matches!(subject, Subject::Shared(_)));
        let bug = Bug::Race { accesses: [(threads[0], earlier), (threads[1], race.action)], element, cause };
        let finding =
            grid.finding(bug, threads[1], places.into_iter().zip([Label::EarlierAccess, Label::Bug]));
        self.executor.session.findings.warn(places, Finding { count: race.count.into(), ..finding });
        Ok(())
    }

    #[cold]
    pub fn report_uninitialized(&mut self, origin: Origin, used: GarbageUse, count: u32) {
        let (grid, here) = (self.executor.grid, self.line());
        let places = [origin.line; 2];
        if self.is_library_code([origin.line, here])
            || self.executor.session.findings.repeat(FindingKind::Uninitialized, places, count)
        {
            return;
        }
        let source = match (origin.subject, self.executor.element(origin.subject, 4)) {
            (Subject::AbsentLane(lane), _) => GarbageSource::AbsentLane(lane),
            (Subject::Variable, _) => GarbageSource::Variable,
            (_, Some(mut element)) => {
                element.bytes = element.array_type.element().size().clamp(1, 4);
                GarbageSource::Memory(element)
            }
            _ => GarbageSource::UnknownMemory,
        };
        let number = |line| grid.source_line(line).map(|at| at.line);
        let later = (number(here) != number(origin.line)).then_some((here, Label::GarbageUsed));
        let lines = [(origin.line, Label::Bug)].into_iter().chain(later);
        let finding = grid.finding(
            Bug::Uninitialized { source, used },
            grid.thread(origin.block, origin.thread),
            lines,
        );
        self.executor.session.findings.warn(places, Finding { count: count.into(), ..finding });
    }
}
