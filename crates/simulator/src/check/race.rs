//! Finds data races: two accesses to the same bytes, one of them a write, that nothing orders.
//!
//! Each access is compared with the cell's latest write and, if it writes, with two earlier reads. Whether two
//! accesses are ordered never depends on the order in which the simulator happened to run them, so one run is
//! enough, and lanes that run in step are not thereby ordered.
//!
//! It must not report: two atomics; an atomic and a volatile access; writes of the same value; or the plain read
//! that starts a compare-and-swap loop.

use super::shadow::{Kind, Plane, Record, Shadow};
use super::{BlockOrder, Signal, Timeline};
use crate::code::{Access, Order, Scope, Update};
use crate::diagnose::Race;
use crate::execute::{Action, Home, Line, Reach, Running, Step, Stop, fail, stop};
use crate::lanes::{LaneMask, Row, WARP, lanes};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warpbook_model::SimulatorError;

/// Numbers lines in the few bits that a record has for them. Any beyond those go unnamed.
#[derive(Default)]
pub struct LineTable {
    lines: Vec<Line>,
    numbers: FxHashMap<Line, u32>,
}

impl LineTable {
    fn number(&mut self, line: Line) -> u32 {
        *self.numbers.entry(line).or_insert_with(|| {
            self.lines.extend((self.lines.len() < Record::LINES - 1).then_some(line));
            if self.lines.last() == Some(&line) { self.lines.len() as u32 } else { 0 }
        })
    }

    fn line(&self, record: Record) -> Line {
        record.line().checked_sub(1).and_then(|index| self.lines.get(index)).copied().unwrap_or_default()
    }
}

struct Conflict {
    earlier: Record,
    wrote: bool,
}

struct Judge<'a> {
    timeline: &'a Timeline,
    order: &'a BlockOrder,
    shadow: &'a Shadow,
    /// Records below this need no second look: no access at all, or in shared memory any before the latest barrier.
    settled: u64,
}

impl Judge<'_> {
    #[inline(always)]
    fn is_ordered(&self, earlier: Record, now: Record) -> bool {
        earlier.0 < self.settled || self.timeline.is_ordered(self.order, now.thread(), earlier)
    }

    /// Whether `earlier` and `now` would be a race if they were unordered and one of them wrote.
    fn can_clash(&self, earlier: Record, now: Record, is_read: [bool; 2]) -> bool {
        let kinds = [earlier.kind(), now.kind()];
        if kinds.contains(&Kind::BlockAtomic) && !self.timeline.is_own_block(self.order, earlier.tick()) {
            return true;
        }
        let forgives = |index: usize| match kinds[1 - index] {
            Kind::Plain => is_read[1 - index] && matches!(kinds[index], Kind::Swap | Kind::BlockAtomic),
            Kind::Repeat => false,
            _ => kinds[index].is_strong(),
        };
        !forgives(0) && !forgives(1)
    }

    #[inline(always)]
    fn read(&self, cell: usize, now: Record) -> Option<Conflict> {
        let write = self.shadow.get(Plane::Write, cell);
        let conflict = if write.0 < self.settled { None } else { self.read_after(write, cell, now) };
        let reader = self.shadow.get(Plane::Read, cell);
        if self.is_ordered(reader, now) {
            self.shadow.set(Plane::Read, cell, now);
        } else if !self.timeline.races_with_all_to_come(self.order, reader) {
            self.shadow.set(Plane::Spare, cell, now);
        }
        conflict
    }

    /// Records a warp's reads of shared cells that nothing has written since the latest barrier, which is nearly
    /// every read of a correct kernel. Returns false on meeting any other.
    fn read_settled(&self, reach: &Reach, first: Record) -> bool {
        // Of three neighbours that read one cell, the outer two are all the readers that it can keep.
        let same = Row::select(|lane| reach.offsets[lane] == reach.offsets[(lane + 1) % WARP])
            & reach.mask
            & reach.mask >> 1;
        for lane in lanes(reach.mask & !(same & same << 1)) {
            let (cell, now) = (reach.offset(lane) >> self.shadow.shift, Record(first.0 + lane as u64));
            if self.shadow.get(Plane::Write, cell).0 >= self.settled {
                return false;
            }
            let reader = self.shadow.get(Plane::Read, cell);
            let is_stale = reader.0 < self.settled || reader.thread() == now.thread();
            self.shadow.set(if is_stale { Plane::Read } else { Plane::Spare }, cell, now);
        }
        true
    }

    #[inline(never)]
    fn read_after(&self, write: Record, cell: usize, now: Record) -> Option<Conflict> {
        // A warp whose lanes all write one value may read it back.
        let is_own_warp = || {
            write.thread() / 32 == now.thread() / 32 && self.timeline.is_own_block(self.order, write.tick())
        };
        if write.kind() == Kind::Repeat && is_own_warp() {
            return None;
        }
        let spare = write
            .kind()
            .is_strong()
            .then(|| self.shadow.get(Plane::Spare, cell))
            .filter(|spare| spare.kind() == Kind::Sum);
        let clashes =
            |&earlier: &Record| !self.is_ordered(earlier, now) && self.can_clash(earlier, now, [false, true]);
        [write].into_iter().chain(spare).find(clashes).map(|earlier| Conflict { earlier, wrote: true })
    }

    #[inline(always)]
    fn write(&self, cell: usize, now: Record, changes: bool) -> Option<Conflict> {
        let [write, read, spare] = self.shadow.get_all(cell);
        if write.0.max(read.0).max(spare.0) < self.settled {
            self.shadow.set(Plane::Write, cell, now);
            return None;
        }
        self.write_after([write, read, spare], cell, now, changes)
    }

    fn write_after(
        &self,
        [write, read, spare]: [Record; 3],
        cell: usize,
        now: Record,
        changes: bool,
    ) -> Option<Conflict> {
        let (is_rival, is_strong) = (!self.is_ordered(write, now), now.kind().is_strong());
        if is_rival && !changes && !is_strong && !write.kind().is_strong() {
            self.shadow.set(Plane::Write, cell, now.with_kind(Kind::Repeat));
            return None;
        }
        if now.kind() == Kind::Plain && self.shadow.is_packed() {
            // Whatever races with a read that came before this write races with the write too.
            let open = |earlier| if self.is_ordered(earlier, now) { Record(0) } else { earlier };
            self.shadow.set_all(cell, [now, open(read), open(spare)]);
        } else {
            self.shadow.set(Plane::Write, cell, now);
        }
        // The last block's own atomics would otherwise hide those of the blocks before it.
        if is_rival && write.kind() == Kind::Sum && !self.timeline.is_own_block(self.order, write.tick()) {
            self.shadow.set(Plane::Spare, cell, write);
        }
        if is_rival && self.can_clash(write, now, [false, false]) {
            return Some(Conflict { earlier: write, wrote: true });
        }
        let clashes = |&earlier: &Record| {
            earlier.0 >= self.settled
                && self.can_clash(earlier, now, [true, false])
                && !self.is_ordered(earlier, now)
        };
        [read, spare]
            .into_iter()
            .find(clashes)
            .map(|earlier| Conflict { earlier, wrote: earlier.kind() == Kind::Sum })
    }
}

/// A shadow to use in place of `shadow`, if that cannot take an access of `size` bytes.
#[inline(always)]
fn fitted(
    shadow: Option<&Shadow>,
    bytes: usize,
    size: u32,
    make: fn(usize, u32) -> Option<Shadow>,
) -> Step<Option<Shadow>> {
    let new = match shadow {
        Some(shadow) if shadow.can_take(size) => return Ok(None),
        Some(shadow) => shadow.remade(size, make),
        None => make(bytes, size),
    };
    new.map_or_else(|| fail(SimulatorError::HostOutOfMemory), |new| Ok(Some(new)))
}

impl Running<'_, '_, '_, '_> {
    fn kind_of(&self, access: &Access, action: Action, update: Option<Update>) -> Kind {
        match (access.order, update) {
            (Order::Weak, _) => Kind::Plain,
            (Order::Volatile, _)
                if action == Action::Write && self.block.order.is_fenced(self.warp.index) =>
            {
                Kind::Flag
            }
            (Order::Volatile, _) => Kind::Volatile,
            (_, Some(_)) if access.scope == Scope::Block => Kind::BlockAtomic,
            (_, Some(Update::Add | Update::Increment | Update::Decrement | Update::Xor)) => Kind::Sum,
            (_, Some(_)) => Kind::Swap,
            (_, None) => Kind::Flag,
        }
    }

    /// `changed` has the lanes whose write changed memory.
    pub fn check_races(
        &mut self,
        access: &Access,
        reach: &Reach,
        action: Action,
        update: Option<Update>,
        changed: LaneMask,
    ) -> Step {
        match reach.home {
            Home::Shared => {
                if let Some(new) = fitted(
                    self.block.shared_shadow.as_ref(),
                    self.block.shared.len(),
                    access.bytes,
                    Shadow::whole,
                )? {
                    self.block.shared_shadow = Some(new);
                }
            }
            Home::Global(index) if !self.executor.visits[index].is_read_only => {
                let visit = &mut self.executor.visits[index];
                let (low, high) =
                    reach.offsets.iter().fold((u32::MAX, 0), |(low, high), &at| (low.min(at), high.max(at)));
                let end = reach.origin + (high + access.bytes) as usize;
                visit.touched =
                    visit.touched.start.min(reach.origin + low as usize)..visit.touched.end.max(end);
                if let Some(new) =
                    fitted(visit.shadow.as_deref(), visit.bytes as usize, access.bytes, Shadow::new)?
                {
                    if self.executor.notes.is_some() {
                        return stop(Stop::Misspeculated);
                    }
                    visit.shadow = Some(Arc::new(new));
                }
            }
            _ => return Ok(()),
        }
        let (kind, line) = (self.kind_of(access, action, update), self.line());
        if kind == Kind::Plain && action == Action::Write {
            self.block.order.note_plain_store(self.warp.index);
        }
        // A lane that reads a flag is ordered after whoever set it, the access to the flag included.
        if kind != Kind::Plain && action != Action::Write {
            self.synchronise(reach, reach.mask, Timeline::has_logs, |timeline, order, thread, signal| {
                timeline.acquire(order, thread / 32, signal)
            });
        }
        let race = self.record(access, reach, action, (kind, line), changed);
        if kind.is_strong() && action != Action::Read {
            if let Some(checker) = self.executor.checker.as_mut().filter(|_| access.order == Order::Release) {
                checker.timeline.fence(&mut self.block.order, self.warp.index, access.scope);
            }
            self.synchronise(
                reach,
                changed,
                |_| true,
                |timeline, order, thread, signal| timeline.release(order, thread, signal),
            );
            // A lane's atomic also sees those of the lanes before it.
            if action == Action::Atomic && reach.mask.count_ones() > 1 {
                self.synchronise(reach, reach.mask, Timeline::has_logs, |timeline, order, thread, signal| {
                    timeline.acquire(order, thread / 32, signal)
                });
            }
        }
        race.map_or(Ok(()), |race| self.report_race(access, race))
    }

    #[inline(always)]
    fn synchronise(
        &mut self,
        reach: &Reach,
        mask: LaneMask,
        is_needed: impl Fn(&Timeline) -> bool,
        step: impl Fn(&mut Timeline, &mut BlockOrder, u32, Signal),
    ) {
        let Some(checker) = self.executor.checker.as_mut().filter(|checker| is_needed(&checker.timeline))
        else {
            return;
        };
        for lane in lanes(mask) {
            let signal = match reach.home {
                Home::Global(index) => {
                    Signal::global(self.executor.visits[index].address + reach.offset(lane) as u64)
                }
                _ => Signal::shared(self.block.index, reach.offset(lane)),
            };
            step(&mut checker.timeline, &mut self.block.order, 32 * self.warp.index + lane as u32, signal);
        }
    }

    /// Compares each lane's access with the earlier ones, and adds it to them.
    fn record(
        &mut self,
        access: &Access,
        reach: &Reach,
        action: Action,
        (kind, line): (Kind, Line),
        changed: LaneMask,
    ) -> Option<Race> {
        let checker = self.executor.checker.as_mut()?;
        let (shadow, settled) = match reach.home {
            Home::Global(index) => (self.executor.visits[index].shadow.as_deref()?, 1),
            _ => (
                self.block.shared_shadow.as_ref()?,
                Record::new(self.block.order.barrier, Kind::Plain, 0, 0).0,
            ),
        };
        let first = Record::new(checker.timeline.now, kind, checker.lines.number(line), 32 * self.warp.index);
        let judge = Judge { timeline: &checker.timeline, order: &self.block.order, shadow, settled };
        let is_simple =
            reach.home == Home::Shared && action == Action::Read && access.bytes == 1 << shadow.shift;
        if is_simple
            && self.block.order.has_only_barriers(self.warp.index)
            && judge.read_settled(reach, first)
        {
            return None;
        }
        let (mut found, mut racing) = (None, 0u32);
        for part in 0..access.bytes as usize >> shadow.shift {
            for lane in lanes(reach.mask) {
                let (cell, now) =
                    ((reach.offset(lane) >> shadow.shift) + part, Record(first.0 + lane as u64));
                let conflict = match action {
                    Action::Read => judge.read(cell, now),
                    _ => judge.write(cell, now, changed >> lane & 1 == 1),
                };
                if let Some(conflict) = conflict {
                    found.get_or_insert((lane, conflict));
                    racing |= 1 << lane;
                }
            }
        }
        let (lane, Conflict { earlier, wrote }) = found?;
        Some(Race {
            lane,
            action,
            kind,
            count: racing.count_ones(),
            earlier_block: if reach.home == Home::Shared {
                self.block.index
            } else {
                checker.timeline.block_at(earlier.tick())
            },
            earlier_thread: earlier.thread(),
            earlier_line: checker.lines.line(earlier),
            earlier_kind: earlier.kind(),
            earlier_wrote: wrote,
            has_barriers: self.block.barriers.passes(0) > 0,
            has_fence: self.block.order.has_device_fence(),
        })
    }
}
