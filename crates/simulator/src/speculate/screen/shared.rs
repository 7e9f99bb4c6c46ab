//! Screens a block's shared memory.
//!
//! Between two barriers a kernel mostly only reads it, or only writes it. So reads are put in a list until there
//! is a write to compare them with, and the list is dropped at the barrier.

use super::tags::Visit;
use crate::code::Access;
use crate::execute::{Accessed, Action, LINE, Located, Places, Regular, Step, Stop, stop};
use crate::lanes::{HALF, LaneMask, Registers, Row, Vectors, all, lanes};
use crate::memory::GARBAGE;

/// What a word holds that nothing has written.
const GARBAGE_WORD: u32 = u32::from_ne_bytes([GARBAGE; 4]);
/// Of each list.
const MOST_DEFERRED: usize = 1 << 12;

/// Reads, each with the first thread of its warp and its size.
type Deferred<T> = Vec<(T, u32, u32)>;

#[derive(Default)]
pub struct SharedTags {
    lines: Vec<Row>,
    /// A cell has `1 << shift` bytes. The first access decides.
    shift: Option<u32>,
    /// The latest interval whose accesses are entered as they come.
    eager_interval: u32,
    deferred_interval: u32,
    regular: Deferred<Regular>,
    others: Deferred<Located>,
}

pub trait Deferrable: Accessed + Copy {
    fn list(tags: &mut SharedTags) -> &mut Deferred<Self>;
}

impl Deferrable for Regular {
    #[inline(always)]
    fn list(tags: &mut SharedTags) -> &mut Deferred<Self> {
        &mut tags.regular
    }
}

impl Deferrable for Located {
    #[inline(always)]
    fn list(tags: &mut SharedTags) -> &mut Deferred<Self> {
        &mut tags.others
    }
}

/// Screens accesses of one kind, between the same two barriers.
pub struct SharedScreen<'a> {
    pub(super) tags: &'a mut SharedTags,
    pub(super) visit: Visit,
}

impl SharedScreen<'_> {
    #[inline(always)]
    pub fn enter(&mut self, accessed: &impl Accessed, size: u32, warp: u32) -> Step {
        if self.tags.enter(self.visit.by(warp), accessed, size) { stop(Stop::Misspeculated) } else { Ok(()) }
    }

    /// Drops the latest read that was put off, if the same threads are about to write just those words. Whatever
    /// would race with the read races with that write too.
    #[inline(always)]
    pub fn forget_read(&mut self, written: Regular, size: u32, warp: u32) {
        if self.tags.regular.last() == Some(&(written, 32 * warp, size)) {
            self.tags.regular.pop();
        }
    }

    /// As [`Self::loaded`], for several warps at once.
    #[inline(always)]
    pub fn loaded_by_warps<const N: usize>(
        &mut self,
        warps: &[Registers],
        access: &Access,
        places: &Places<N>,
    ) -> Step {
        let mut garbage = Row::ZERO;
        for &reg in &access.data[..access.words()] {
            for index in lanes(places.warps()) {
                let row = *warps[index].get(reg);
                garbage = Row::from_fn(|lane| garbage[lane] | all(row[lane] == GARBAGE_WORD));
            }
        }
        if garbage.signs() == 0
            && let Some(list) = self.tags.deferred(self.visit, access.bytes)
        {
            for index in lanes(places.warps()) {
                list.push((places.regular(index, warps[index].mask), 32 * warps[index].warp, access.bytes));
            }
            return Ok(());
        }
        for index in lanes(places.warps()) {
            let registers = &warps[index];
            self.loaded(registers, access, &places.regular(index, registers.mask), registers.mask)?;
        }
        Ok(())
    }

    /// Called once the lanes of `mask` have their values.
    #[inline(always)]
    pub fn loaded(
        &mut self,
        registers: &Registers,
        access: &Access,
        accessed: &impl Deferrable,
        mask: LaneMask,
    ) -> Step {
        let mut garbage = 0;
        for &reg in &access.data[..access.words()] {
            let row = registers.get(reg);
            garbage |= Row::select(|lane| row[lane] == GARBAGE_WORD);
        }
        if garbage & mask == 0
            && let Some(list) = self.tags.deferred(self.visit, access.bytes)
        {
            list.push((*accessed, 32 * registers.warp, access.bytes));
            return Ok(());
        }
        // Copying it here lets the common case above keep it out of memory.
        let accessed = *accessed;
        Vectors::of_host().run(
            #[inline(always)]
            move || self.enter(&accessed, access.bytes, registers.warp),
        )
    }
}

impl SharedTags {
    pub fn reserve(&mut self, bytes: usize) {
        self.lines.resize(bytes.div_ceil(LINE), Row::ZERO);
    }

    /// The list for a read, if it can be put off. The caller must see that its words were initialised.
    #[inline(always)]
    fn deferred<T: Deferrable>(&mut self, visit: Visit, size: u32) -> Option<&mut Deferred<T>> {
        if self.deferred_interval != visit.interval {
            self.deferred_interval = visit.interval;
            self.regular.clear();
            self.others.clear();
        }
        let can_wait = self.eager_interval != visit.interval && self.shift == Some(2) && size >= 4;
        Some(T::list(self)).filter(|list| can_wait && list.len() < MOST_DEFERRED)
    }

    /// Returns whether there is a doubt.
    #[inline(always)]
    fn enter(&mut self, visit: Visit, accessed: &impl Accessed, size: u32) -> bool {
        let shift = *self.shift.get_or_insert(size.min(4).ilog2());
        let (visit, mut has_doubt) = (Visit { shift, ..visit }, false);
        if size < 1 << shift {
            return true;
        }
        if visit.action != Action::Read
            && std::mem::replace(&mut self.eager_interval, visit.interval) != visit.interval
            && self.deferred_interval == visit.interval
        {
            has_doubt = Vectors::of_host().run(
                #[inline(always)]
                || self.enter_deferred::<Regular>(visit) | self.enter_deferred::<Located>(visit),
            );
        }
        has_doubt | enter(&mut self.lines, visit, accessed, size)
    }

    #[inline(always)]
    fn enter_deferred<T: Deferrable>(&mut self, visit: Visit) -> bool {
        let (mut list, mut has_doubt) = (std::mem::take(T::list(self)), false);
        for &(ref accessed, first_thread, size) in &list {
            has_doubt |=
                enter(&mut self.lines, Visit { action: Action::Read, first_thread, ..visit }, accessed, size);
        }
        list.clear();
        *T::list(self) = list;
        has_doubt
    }
}

#[inline(always)]
fn enter(lines: &mut [Row], visit: Visit, accessed: &impl Accessed, size: u32) -> bool {
    let mut has_doubt = false;
    accessed.for_each_run(
        size,
        #[inline(always)]
        |run| {
            if run.size == 1 << visit.shift && run.lanes.is_multiple_of(HALF as u32) {
                let cells = &mut bytemuck::cast_slice_mut(lines)[run.offset >> visit.shift..];
                for (index, half) in cells[..run.lanes as usize].as_chunks_mut().0.iter_mut().enumerate() {
                    has_doubt |= visit.enter_half(half, run.first_lane + (HALF * index) as u32);
                }
                return;
            }
            for part in run.lines(visit.shift) {
                has_doubt |= visit.enter(&mut lines[part.line], run, part);
            }
        },
    );
    has_doubt
}
