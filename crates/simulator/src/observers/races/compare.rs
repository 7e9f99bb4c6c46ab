//! Compares an access with the earlier ones to the same cell, and adds it to them.

use super::shadow::{Kind, Plane, Record, Shadow};
use super::timeline::{BlockOrder, Timeline};
use crate::execute::Located;
use crate::lanes::{Row, WARP, lanes};
use std::sync::atomic::Ordering::Relaxed;

pub struct Conflict {
    pub earlier: Record,
    pub wrote: bool,
}

pub struct Comparison<'a> {
    pub timeline: &'a Timeline,
    pub order: &'a BlockOrder,
    pub shadow: &'a Shadow,
    /// Records below this need no second look: no access at all, or in shared memory any before the latest barrier.
    pub settled: u64,
}

impl Comparison<'_> {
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
            Kind::Repeat | Kind::Initial => false,
            _ => kinds[index].is_strong(),
        };
        !forgives(0) && !forgives(1)
    }

    #[inline(always)]
    pub fn read(&self, cell: usize, now: Record) -> Option<Conflict> {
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
    pub fn read_settled(&self, located: &Located, first: Record) -> bool {
        // Of three neighbours that read one cell, the outer two are all the readers that it can keep.
        let same = Row::select(|lane| located.offsets[lane] == located.offsets[(lane + 1) % WARP])
            & located.mask
            & located.mask >> 1;
        let Some([writes, reads, spares]) = self.shadow.planes() else { return false };
        let (origin, shift, settled) = (located.origin, self.shadow.shift, self.settled);
        for lane in lanes(located.mask & !(same & same << 1)) {
            let (cell, now) =
                ((origin + located.offsets[lane] as usize) >> shift, Record(first.0 + lane as u64));
            if writes[cell].load(Relaxed) >= settled {
                return false;
            }
            let reader = Record(reads[cell].load(Relaxed));
            let is_stale = reader.0 < settled || reader.thread() == now.thread();
            (if is_stale { reads } else { spares })[cell].store(now.0, Relaxed);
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
    pub fn write(&self, cell: usize, now: Record, changes: bool) -> Option<Conflict> {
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
        // A thread's own atomic would otherwise hide its write from the atomics of other threads.
        if !is_rival && write.0 >= self.settled && write.kind() == Kind::Plain && now.kind() == Kind::Sum {
            self.shadow.set(Plane::Spare, cell, write.with_kind(Kind::Initial));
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
            .map(|earlier| Conflict { earlier, wrote: matches!(earlier.kind(), Kind::Sum | Kind::Initial) })
    }
}
