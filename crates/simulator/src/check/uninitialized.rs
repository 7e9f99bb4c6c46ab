//! Tracks which bytes of memory have been written, and reports a value from the others when it matters.
//!
//! It matters when it decides a branch or an address, is printed, goes into an atomic, or is stored in global
//! memory as a result. The finding blames the read that first met it.

use super::Mark;
use crate::code::{Access, Atomic, Update};
use crate::diagnose::Subject;
use crate::execute::{Home, Line, Reach, Running};
use crate::lanes::{LaneMask, Reg, Row, Value, first_lane, lanes};
use crate::memory::Bytes;
use rustc_hash::FxHashMap;
use warpbook_model::finding::GarbageUse;

/// Beyond this many, a line's first origin stands for its later ones.
const MAX_ORIGINS: usize = 1 << 17;

/// Where an uninitialised value was first met.
#[derive(Clone, Copy)]
pub struct Origin {
    pub line: Line,
    pub block: u64,
    pub thread: u32,
    pub subject: Subject,
}

/// A word of memory: a block and warp where it belongs to one, and an offset or address.
type Word = (u64, u32, u64);

#[derive(Default)]
pub struct Origins {
    list: Vec<Origin>,
    first: FxHashMap<Line, u32>,
    /// The origins of values that have been stored.
    stored: FxHashMap<Word, u32>,
}

impl Origins {
    fn add(&mut self, origin: Origin) -> u32 {
        let next = self.list.len() as u32;
        let first = *self.first.entry(origin.line).or_insert(next);
        if first != next && self.list.len() >= MAX_ORIGINS {
            return first;
        }
        self.list.push(origin);
        next
    }
}

/// The marks of the bytes that an access of `size` bytes at `place` covers in one word.
#[inline(always)]
fn covered(size: u32, place: usize) -> u8 {
    if size >= 4 { 0xF } else { ((1 << size) - 1) << (place % 4) }
}

/// The lanes that find one word of their value partly unwritten.
#[inline(always)]
fn unwritten_lanes(marks: &Bytes, reach: &Reach, size: u32, word: usize) -> LaneMask {
    let (origin, skew) = (reach.origin + word * reach.word_stride(), reach.origin as u32 % 4);
    let mut found = Row::ZERO;
    marks.gather::<u8>(
        origin / 4,
        &*Row::from_fn(|lane| reach.offsets[lane].wrapping_add(skew) / 4),
        &mut *found,
    );
    if found.iter().fold(0xF, |common, mark| common & mark) == 0xF {
        return 0;
    }
    reach.mask & Row::select(|lane| covered(size, reach.offset(lane)) & !found[lane] as u8 != 0)
}

impl Running<'_, '_, '_, '_> {
    fn word_key(&self, reach: &Reach, place: usize) -> Word {
        match reach.home {
            Home::Global(index) => (u64::MAX, 0, (self.executor.visits[index].address + place as u64) / 4),
            Home::Local => (self.block.index, self.warp.index, place as u64 / 4),
            _ => (self.block.index, u32::MAX, place as u64 / 4),
        }
    }

    fn new_origin(&mut self, lane: usize, subject: Subject) -> u32 {
        let origin = Origin { line: self.line(), block: self.block.index, thread: self.rank(lane), subject };
        self.executor.checker.as_mut().map_or(0, |checker| checker.origins.add(origin))
    }

    /// What is uninitialised in one word of what the lanes of `reach` read.
    #[inline(always)]
    fn read_mark(&mut self, access: &Access, reach: &Reach, word: usize) -> Option<Box<Mark>> {
        let marks = reach.home.open(self.executor, self.block, self.warp).1?;
        match unwritten_lanes(marks, reach, access.bytes, word) {
            0 => None,
            unwritten => self.trace_unwritten(access, reach, word, unwritten),
        }
    }

    #[cold]
    fn trace_unwritten(
        &mut self,
        access: &Access,
        reach: &Reach,
        word: usize,
        unwritten: LaneMask,
    ) -> Option<Box<Mark>> {
        let mut mark = Box::<Mark>::default();
        for lane in lanes(unwritten) {
            let place = reach.offset(lane) + word * reach.word_stride();
            let marks = reach.home.open(self.executor, self.block, self.warp).1?;
            let missing = (covered(access.bytes, place) & !marks.get::<u8>(place / 4)) >> (place % 4);
            mark.bits[lane] =
                u32::from_le_bytes([1, 2, 4, 8].map(|bit| if missing & bit == 0 { 0 } else { 0xFF }));
            mark.origins[lane] =
                match self.executor.checker.as_ref()?.origins.stored.get(&self.word_key(reach, place)) {
                    Some(&origin) => origin,
                    None => self
                        .new_origin(lane, self.subject(access, self.address(access, lane) + 4 * word as u64)),
                };
        }
        Some(mark)
    }

    #[inline(always)]
    pub fn taint_loaded(&mut self, access: &Access, reach: &Reach) {
        for word in 0..access.words() {
            let mark = self.read_mark(access, reach, word);
            if mark.is_some() || self.warp.taint.is_some() {
                self.set_mark(access.data[word], mark.as_deref(), reach.mask);
            }
        }
    }

    pub fn check_printed_is_initialised(&mut self, access: &Access, reach: &Reach) {
        if let Some(mark) = (0..access.words()).find_map(|word| self.read_mark(access, reach, word)) {
            self.report_mark(&mark, mark.lanes(), GarbageUse::Printed);
        }
    }

    pub fn check_atomic_reads_initialised(&mut self, op: &Atomic, reach: &Reach) {
        for word in 0..op.access.words() {
            if let Some(mark) = self.read_mark(&op.access, reach, word) {
                if word == 0 && op.update != Update::Exchange {
                    self.report_mark(&mark, mark.lanes(), GarbageUse::Accumulator);
                }
                self.mark_written(reach, op.access.bytes, word);
            }
        }
    }

    #[inline(always)]
    fn mark_written(&self, reach: &Reach, size: u32, word: usize) {
        let Some(marks) = reach.home.open(self.executor, self.block, self.warp).1 else { return };
        if size == 4 && reach.is_dense(4) {
            return marks.fill(reach.offset(0) / 4, 32, 0xF);
        }
        for place in lanes(reach.mask).map(|lane| reach.offset(lane) + word * reach.word_stride()) {
            marks.set(place / 4, marks.get::<u8>(place / 4) | covered(size, place));
        }
    }

    #[inline(always)]
    pub fn mark_stored(&mut self, access: &Access, reach: &Reach) {
        for word in 0..access.words() {
            self.mark_written(reach, access.bytes, word);
            if let Some(&mark) = self.mark(access.data[word]) {
                self.store_mark(access, reach, word, &mark);
            }
        }
    }

    #[cold]
    fn store_mark(&mut self, access: &Access, reach: &Reach, word: usize, mark: &Mark) {
        let (stored_bits, mut results) = (u32::MAX >> 32u32.saturating_sub(8 * access.bytes), 0);
        for lane in lanes(reach.mask).filter(|&lane| mark.bits[lane] & stored_bits != 0) {
            let (bits, origin) = (mark.bits[lane] & stored_bits, mark.origins[lane]);
            if matches!(reach.home, Home::Global(_))
                && (origin & Mark::COMPUTED != 0
                    || bits == stored_bits && self.copies_a_number(access, lane, origin))
            {
                results |= 1 << lane;
                continue;
            }
            // A byte with any bit that is known counts as written, as one that holds a bit field does.
            let place = reach.offset(lane) + word * reach.word_stride();
            let missing = (0..4)
                .fold(0u8, |missing, byte| missing | u8::from((bits >> (8 * byte)) as u8 == 0xFF) << byte);
            if let Some(marks) = reach.home.open(self.executor, self.block, self.warp).1 {
                marks.set(place / 4, marks.get::<u8>(place / 4) & !(missing << (place % 4)));
            }
            let key = self.word_key(reach, place);
            if let Some(checker) =
                self.executor.checker.as_mut().filter(|checker| checker.origins.stored.len() < 1 << 20)
            {
                checker.origins.stored.insert(key, origin);
            }
        }
        self.report_mark(mark, results, GarbageUse::Stored);
    }

    /// Whether a plain copy to global memory is of a number, and so cannot be padding or an unused field.
    fn copies_a_number(&mut self, access: &Access, lane: usize, origin: u32) -> bool {
        let Some(from) = self.origin(origin) else { return false };
        let to = self.subject(access, self.address(access, lane));
        self.executor.is_number_copy(from.subject, to, access.bytes)
    }

    fn origin(&self, index: u32) -> Option<Origin> {
        self.executor.checker.as_ref()?.origins.list.get((index & !Mark::COMPUTED) as usize).copied()
    }

    fn report_mark(&mut self, mark: &Mark, mask: LaneMask, used: GarbageUse) {
        if let Some(origin) = self.origin(mark.origins[first_lane(mask)]).filter(|_| mask != 0) {
            self.report_uninitialized(origin, used, mask.count_ones());
        }
    }

    pub(super) fn require(&mut self, value: Value, used: GarbageUse) {
        value.regs().take(1).for_each(|reg| self.require_bits(reg, !0, used));
    }

    pub(super) fn require_bits(&mut self, reg: Reg, bits: u32, used: GarbageUse) {
        if let Some(&mark) = self.mark(reg) {
            self.report_mark(&mark, self.path.mask & Row::select(|lane| mark.bits[lane] & bits != 0), used);
        }
    }

    pub fn taint_unset_variable(&mut self, to: Value) {
        if self.executor.checker.is_some() {
            let mut mark = Mark { bits: Row::splat(!0), origins: Row::ZERO };
            lanes(self.path.mask)
                .for_each(|lane| mark.origins[lane] = self.new_origin(lane, Subject::Variable));
            to.regs().for_each(|reg| self.set_mark(reg, Some(&mark), self.path.mask));
        }
    }

    /// `offered` is the mark of the shuffled values. The lanes of `stray` read a lane that took no part.
    pub fn taint_shuffle(&mut self, to: Reg, offered: Option<&Mark>, sources: &Row, stray: LaneMask) {
        if self.executor.checker.is_none() || offered.is_none() && stray == 0 {
            return self.set_mark(to, None, self.path.mask);
        }
        let moved = |row: &Row| Row::from_fn(|lane| row[sources[lane] as usize]);
        let mut mark = offered.map_or(Mark::default(), |offered| Mark {
            bits: moved(&offered.bits),
            origins: moved(&offered.origins),
        });
        for lane in lanes(stray) {
            (mark.bits[lane], mark.origins[lane]) =
                (!0, self.new_origin(lane, Subject::AbsentLane(sources[lane])));
        }
        self.set_mark(to, Some(&mark), self.path.mask);
    }
}
