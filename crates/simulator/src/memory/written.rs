//! Which bytes of an allocation have been initialised.

use super::Atomics;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub struct Written {
    len: u64,
    /// A byte for each word, whose low four bits stand for the word's bytes. `None` once all are written.
    marks: Option<Arc<Atomics<AtomicU8>>>,
}

/// The marks of the bytes of `range` that lie in `word`.
fn bits(word: u64, range: &Range<u64>) -> u8 {
    let below = |end: u64| (1u8 << end.saturating_sub(word * 4).min(4)) - 1;
    below(range.end) & !below(range.start)
}

impl Written {
    /// An allocation of `len` bytes that nothing has written.
    pub fn none(len: u64) -> Self {
        Self { len, marks: Atomics::zeroed(len.div_ceil(4) as usize).map(Arc::new) }
    }

    pub fn all(len: u64) -> Self {
        Self { len, marks: None }
    }

    /// True only if it is known, with no search, that every byte is initialised.
    pub fn is_whole(&self) -> bool {
        self.marks.is_none()
    }

    pub fn mark_all(&mut self) {
        self.marks = None;
    }

    /// `range` is in bytes from the start of the allocation.
    pub fn mark(&mut self, range: Range<u64>) {
        if range.start == 0 && range.end >= self.len {
            self.mark_all();
        }
        let whole_words = range.start.div_ceil(4)..range.end.min(self.len) / 4;
        match self.marks.as_mut().and_then(Arc::get_mut).filter(|_| !whole_words.is_empty()) {
            Some(marks) => {
                marks.get_mut()[whole_words.start as usize..whole_words.end as usize].fill(0xF);
                self.set(range.start..4 * whole_words.start, true);
                self.set(4 * whole_words.end..range.end, true);
            }
            None => self.set(range, true),
        }
    }

    /// The ranges within `range` that are not initialised. With [`Self::unmark`], they follow a copy.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut gaps: Vec<Range<u64>> = Vec::new();
        let Some(marks) = &self.marks else { return gaps };
        let (mut at, end) = (range.start, range.end.min(self.len));
        while at < end {
            let mark = marks[at as usize / 4].load(Relaxed);
            let next = if matches!(mark, 0 | 0xF) { end.min((at | 3) + 1) } else { at + 1 };
            if mark >> (at % 4) & 1 == 0 {
                match gaps.last_mut() {
                    Some(gap) if gap.end == at => gap.end = next,
                    _ => gaps.push(at..next),
                }
            }
            at = next;
        }
        gaps
    }

    /// Makes `range` uninitialised again.
    pub fn unmark(&mut self, range: Range<u64>) {
        if self.marks.is_none() {
            *self = Self::none(self.len);
            self.set(0..self.len, true);
        }
        self.set(range, false);
    }

    pub(crate) fn marks(&self) -> Option<&[AtomicU8]> {
        self.marks.as_ref().map(|marks| &marks[..])
    }

    /// The same marks, for another host thread to keep up.
    pub(crate) fn share(&self) -> Self {
        Self { len: self.len, marks: self.marks.clone() }
    }

    /// Takes over the state of `range`, which starts on a word.
    pub(crate) fn copy_marks(&self, from: &Self, range: Range<usize>) {
        match (&self.marks, &from.marks) {
            (Some(ours), Some(theirs)) if range.end.div_ceil(4) <= ours.len().min(theirs.len()) => {
                (range.start / 4..range.end.div_ceil(4))
                    .for_each(|word| ours[word].store(theirs[word].load(Relaxed), Relaxed));
            }
            _ => self.set(range.start as u64..range.end as u64, true),
        }
    }

    pub(crate) fn set(&self, range: Range<u64>, written: bool) {
        let range = range.start..range.end.min(self.len);
        let Some(marks) = self.marks.as_ref().filter(|_| !range.is_empty()) else { return };
        for word in range.start / 4..range.end.div_ceil(4) {
            let (mark, bits) = (&marks[word as usize], bits(word, &range));
            let old = mark.load(Relaxed);
            mark.store(if written { old | bits } else { old & !bits }, Relaxed);
        }
    }
}
