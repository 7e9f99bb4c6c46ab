//! Words the two warnings: races, and uses of uninitialised values.

use super::Subject;
use super::names::Space;
use crate::check::{Kind, Origin, Use};
use crate::code::{Access, LineId};
use crate::execute::{Action, Line, Running, Step, Stop, stop};
use crate::memory::address::SHARED_SLOT_BITS;
use warpbook_model::{Finding, FindingKind, RacePair};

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
    ) -> &'static str {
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
                "All `extern __shared__` arrays start at the same address. Declare one, and point the others at different parts of it."
            }
            () if is_atomic && writes != race.earlier_wrote && !is_shared => {
                "A plain read can see the value before or after other threads' atomics. Use the value that the atomic \
                 returns, or read the total in a later launch."
            }
            () if !is_same_block && [race.kind, race.earlier_kind].contains(&Kind::BlockAtomic) => {
                "An atomic with block scope is atomic only within its own block. Use the plain form, such as `atomicAdd`."
            }
            () if is_one_line
                && !is_atomic
                && writes
                && race.earlier_wrote
                && race.earlier_line == self.line() =>
            {
                "Threads write different values to the same place, and any of them may be the last. \
                 Give each thread an element of its own, or combine the values with an atomic such as `atomicAdd`."
            }
            () if is_one_line && !is_atomic && is_one_address && (!is_shared || writes) => {
                "Reading, changing and writing back are separate steps, so threads overwrite each other's updates. \
                 Use an atomic such as `atomicAdd`."
            }
            () if !is_same_block
                && self.executor.checker.as_ref().is_some_and(|c| c.timeline.has_atomics)
                && !race.has_fence
                && !is_atomic =>
            {
                "Blocks run in any order, and an atomic alone does not order other memory. \
                 If a flag or a lock is meant to, call `__threadfence()` before setting or releasing it."
            }
            () if !is_same_block => {
                "Blocks run in any order, and `__syncthreads()` orders only the threads of one block. \
                 Read the results in a second launch, or write them to a separate array."
            }
            () if is_same_warp && (race.kind == Kind::Volatile || race.earlier_kind == Kind::Volatile) => {
                "The lanes of a warp need not run in step, and `volatile` does not make them. Put `__syncwarp()` between the steps."
            }
            () if !is_shared && grid.shape.grid.volume() > 1 => {
                "One thread's output is another's input. Write to a separate array, or use two launches: \
                 `__syncthreads()` helps only if both threads are always in the same block."
            }
            () if is_one_line => {
                "One thread's element is another's input on this line. Put `__syncthreads()` between the steps, \
                 and if a step reads what it also writes, read into a variable first and synchronise before writing."
            }
            () if race.has_barriers
                && writes != race.earlier_wrote
                && is_shared
                && (writes || read_line > write_line)
                && self.loops_back(race) =>
            {
                "A second barrier is missing: one thread moves on and overwrites the element while another still needs it. \
                 Add `__syncthreads()` after the reads as well."
            }
            () => {
                "Nothing makes one thread wait for the other. Put `__syncthreads()` between the two accesses."
            }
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
        let element = self
            .executor
            .object(subject)
            .map_or("the same memory".into(), |object| object.element(access.bytes.into()));
        let threads = [grid.thread(race.earlier_block, race.earlier_thread), self.thread(race.lane)];
        let earlier = match race.earlier_kind {
            _ if !race.earlier_wrote => Action::Read,
            Kind::Sum | Kind::Swap | Kind::BlockAtomic => Action::Update,
            _ => Action::Write,
        };
        let [first, second] = [(0, earlier), (1, race.action)]
            .map(|(index, action)| format!("{} {}", grid.who(threads[index]), action.verb()));
        let message = format!("{first} {element} and {second} it, and nothing decides which comes first.");
        let lines = places.map(|line| grid.source_line(line).map(|at| at.line));
        let cause = self.race_cause(access, &race, lines, matches!(subject, Subject::Shared(_)));
        let locations = [
            grid.location(places[0], format!("{first} {element}")),
            grid.location(places[1], format!("{second} {element}")),
        ];
        let finding = Finding {
            locations: locations.into_iter().flatten().collect(),
            count: race.count.into(),
            race: Some(RacePair {
                threads: threads.map(|thread| grid.who(thread)),
                writes: [race.earlier_wrote, race.action != Action::Read],
                element: element.replace('`', ""),
            }),
            ..grid.finding(FindingKind::Race, &message, Some(cause.into()), threads[1])
        };
        self.executor.session.findings.warn(places, finding);
        Ok(())
    }

    #[cold]
    pub fn report_uninitialized(&mut self, origin: Origin, used: Use, count: u32) {
        let (grid, here) = (self.executor.grid, self.line());
        let places = [origin.line; 2];
        if self.is_library_code([origin.line, here])
            || self.executor.session.findings.repeat(FindingKind::Uninitialized, places, count)
        {
            return;
        }
        let (thread, object) =
            (grid.thread(origin.block, origin.thread), self.executor.object(origin.subject));
        let size = object.as_ref().map_or(4, |object| object.data_type.element().size().clamp(1, 4));
        let what = match (origin.subject, &object) {
            (Subject::AbsentLane(lane), _) => format!("shuffles a value from lane {lane}"),
            (_, Some(object)) if used == Use::Accumulator => {
                format!("atomically updates {}", object.element(size))
            }
            (_, Some(object)) => format!("reads {}", object.element(size)),
            _ => "uses a variable".into(),
        };
        let cause = match (origin.subject, object.map(|object| object.space)) {
            (Subject::AbsentLane(_), _) => {
                "That lane has exited, does not exist or is not in the mask. Keep all 32 lanes in the shuffle, \
                 and give those with no data a neutral value such as 0."
            }
            (_, Some(Space::Shared | Space::DynamicShared)) => {
                "Shared memory starts with garbage, not zeros. Write every element that is read, also in threads \
                 that have no data, and then call `__syncthreads()`."
            }
            (_, Some(Space::Heap)) => "`malloc` and `new` do not clear memory. Set it before reading it.",
            (_, Some(Space::Global)) => {
                "New device memory holds garbage, not zeros. Zero it or copy data into it before the launch."
            }
            (_, Some(Space::Local)) => {
                "A local array or struct starts with garbage, and each thread has its own. Set it before reading it, \
                 or make it `__shared__` if other threads are meant to fill it."
            }
            _ => "A local variable starts with garbage, not zero. Give it a value where it is declared.",
        };
        let effect = match used {
            Use::Branch => "decides a branch",
            Use::Address => "is used as an index or a pointer",
            Use::Printed => "is printed",
            Use::Atomic => "goes into an atomic",
            Use::Accumulator => "is the starting point of the update",
            Use::Stored => "ends up in global memory",
        };
        let label = format!("{} {what}", grid.who(thread));
        let state = match origin.subject {
            Subject::AbsentLane(_) => ", which takes no part",
            Subject::Variable => " that has not been given a value",
            _ => ", which nothing has written",
        };
        let mut locations: Vec<_> = grid.location(origin.line, &label).into_iter().collect();
        if grid.source_line(here).map(|at| at.line) != grid.source_line(origin.line).map(|at| at.line) {
            locations.extend(grid.location(here, format!("the garbage {effect}")));
        }
        let message = format!("{label}{state}. The garbage {effect}.");
        let finding = grid.finding(FindingKind::Uninitialized, &message, Some(cause.into()), thread);
        self.executor.session.findings.warn(places, Finding { locations, count: count.into(), ..finding });
    }
}
