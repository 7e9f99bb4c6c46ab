//! Screens a block's shared memory.
//!
//! Between two barriers a kernel mostly only reads it, or only writes it. So reads are put in a list until there
//! is a write to compare them with, and the list is dropped at the barrier.

use super::tags::Visit;
use crate::execute::{Accessed, Action, LINE, Located, Regular};
use crate::lanes::Row;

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

impl SharedTags {
    pub fn reserve(&mut self, bytes: usize) {
        self.lines.resize(bytes.div_ceil(LINE), Row::ZERO);
    }

    /// Returns whether the read of whole words has been put off. The caller must see that they were initialised.
    #[inline(always)]
    pub fn defer<T: Deferrable>(&mut self, visit: Visit, accessed: &T, size: u32) -> bool {
        if self.deferred_interval != visit.interval {
            self.deferred_interval = visit.interval;
            self.regular.clear();
            self.others.clear();
        }
        let can_wait = self.eager_interval != visit.interval && self.shift == Some(2) && size >= 4;
        let list = T::list(self);
        let is_deferred = can_wait && list.len() < MOST_DEFERRED;
        if is_deferred {
            list.push((*accessed, visit.first_thread, size));
        }
        is_deferred
    }

    /// Returns whether there is a doubt.
    #[inline(always)]
    pub fn enter(&mut self, visit: Visit, accessed: &impl Accessed, size: u32) -> bool {
        let shift = *self.shift.get_or_insert(size.min(4).ilog2());
        let (visit, mut has_doubt) = (Visit { shift, ..visit }, false);
        if size < 1 << shift {
            return true;
        }
        if visit.action != Action::Read
            && std::mem::replace(&mut self.eager_interval, visit.interval) != visit.interval
            && self.deferred_interval == visit.interval
        {
            has_doubt = self.enter_deferred::<Regular>(visit) | self.enter_deferred::<Located>(visit);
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
            for part in run.lines(visit.shift) {
                has_doubt |= visit.enter(&mut lines[part.line], run, part);
            }
        },
    );
    has_doubt
}
