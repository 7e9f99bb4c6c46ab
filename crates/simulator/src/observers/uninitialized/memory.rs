//! Keeps the marks of written bytes, and carries what is uninitialised between memory and registers.

use super::{Mark, Uninitialized};
use crate::code::{Access, Update};
use crate::execute::{ArrayAccess, Backing, Located, Pattern, Running, Step, fail};
use crate::lanes::{LaneMask, Row, WARP, lanes};
use crate::memory::Atomics;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use warpbook_model::SimulatorError;
use warpbook_model::finding::GarbageUse;

/// A word of memory: a block and warp where it belongs to one, and an offset or address.
pub type Word = (u64, u32, u64);

/// The marks of shared or local memory: a byte for each word, as in [`crate::Written`].
#[derive(Default)]
pub struct Marks(Option<Atomics<AtomicU8>>);

impl Marks {
    /// The marks of some whole words, which are added if they are beyond those so far.
    fn of(&mut self, bytes: Range<usize>) -> Step<&mut [u8]> {
        let words = bytes.start / 4..bytes.end / 4;
        let marks = match self.0.take() {
            Some(marks) if marks.len() >= words.end => marks,
            old => {
                let Some(mut new) = Atomics::zeroed(words.end.next_power_of_two()) else {
                    return fail(SimulatorError::HostOutOfMemory);
                };
                old.into_iter().for_each(|mut old| new.get_mut()[..old.len()].copy_from_slice(old.get_mut()));
                new
            }
        };
        Ok(&mut self.0.insert(marks).get_mut()[words])
    }

    #[inline(always)]
    pub fn fill(&mut self, bytes: Range<usize>, is_written: bool) -> Step {
        if !bytes.is_empty() {
            self.of(bytes)?.fill(if is_written { 0xF } else { 0 });
        }
        Ok(())
    }

    /// Makes a new call's local memory unwritten for the lanes of `mask`. The layout is that of `Warp::local`.
    #[inline(always)]
    pub fn clear_frame(&mut self, start: u32, bytes: u32, mask: LaneMask) -> Step {
        let frame = start as usize * WARP..(start + bytes.next_multiple_of(4)) as usize * WARP;
        if mask == LaneMask::MAX || bytes == 0 {
            return self.fill(frame, false);
        }
        self.of(frame)?.chunks_mut(WARP).for_each(|row| lanes(mask).for_each(|lane| row[lane] = 0));
        Ok(())
    }
}

/// The marks of the bytes that an access of `size` bytes at `place` covers in one word.
#[inline(always)]
fn covered(size: u32, place: usize) -> u8 {
    if size >= 4 { 0xF } else { ((1 << size) - 1) << (place % 4) }
}

/// The lanes that find one word of their value partly unwritten.
#[inline(always)]
fn unwritten_lanes(marks: &[AtomicU8], located: &Located, size: u32, word: usize) -> LaneMask {
    let (origin, skew) = (located.origin + word * located.word_stride(), located.origin as u32 % 4);
    let (marks, words) =
        (&marks[origin / 4..], Row::from_fn(|lane| located.offsets[lane].wrapping_add(skew) / 4));
    let Some(last) = marks.len().checked_sub(1) else { return 0 };
    // The clamp changes no index, and spares a bounds check for each.
    let mark = |lane: usize| marks[last.min(words[lane] as usize)].load(Relaxed);
    if (0..WARP).fold(0xF, |common, lane| common & mark(lane)) == 0xF {
        return 0;
    }
    located.mask & Row::select(|lane| covered(size, located.offset(lane)) & !mark(lane) != 0)
}

fn word_key(at: &Running, located: &Located, place: usize) -> Word {
    match located.backing {
        Backing::Global(index) => (u64::MAX, 0, (at.executor.regions[index].address + place as u64) / 4),
        Backing::Local => (at.block.index, at.warp.index, place as u64 / 4),
        _ => (at.block.index, u32::MAX, place as u64 / 4),
    }
}

impl Uninitialized {
    /// `None` if all of it counts as initialised.
    #[inline(always)]
    fn marks<'a>(&'a self, at: &'a Running, backing: Backing) -> Option<&'a [AtomicU8]> {
        match backing {
            Backing::Global(index) => at.executor.regions[index].storage.written.marks(),
            Backing::Shared => self.blocks[at.block.slot].shared_memory.0.as_deref(),
            Backing::Local => {
                self.blocks[at.block.slot].warps[at.warp.index as usize].local_memory.0.as_deref()
            }
            Backing::Parameters => None,
        }
    }

    /// What is uninitialised in one word of what the lanes read.
    #[inline(always)]
    fn read_mark(&mut self, at: &Running, event: &ArrayAccess, word: usize) -> Option<Box<Mark>> {
        match unwritten_lanes(self.marks(at, event.located.backing)?, event.located, event.access.bytes, word)
        {
            0 => None,
            unwritten => self.trace_unwritten(at, event, word, unwritten),
        }
    }

    #[cold]
    fn trace_unwritten(
        &mut self,
        at: &Running,
        event: &ArrayAccess,
        word: usize,
        unwritten: LaneMask,
    ) -> Option<Box<Mark>> {
        let (&ArrayAccess { access, located, .. }, mut mark) = (event, Box::<Mark>::default());
        for lane in lanes(unwritten) {
            let place = located.offset(lane) + word * located.word_stride();
            let written = self.marks(at, located.backing)?[place / 4].load(Relaxed);
            let missing = (covered(access.bytes, place) & !written) >> (place % 4);
            mark.bits[lane] =
                u32::from_le_bytes([1, 2, 4, 8].map(|bit| if missing & bit == 0 { 0 } else { 0xFF }));
            mark.origins[lane] = match self.stored.get(&word_key(at, located, place)) {
                Some(&origin) => origin,
                None => {
                    self.new_origin(at, lane, at.subject(access, at.address(access, lane) + 4 * word as u64))
                }
            };
        }
        Some(mark)
    }

    #[inline(always)]
    pub(super) fn loading(&mut self, at: &Running, event: &ArrayAccess) {
        for word in 0..event.access.words() {
            let mark = self.read_mark(at, event, word);
            if mark.is_some() || self.taint(at).is_some() {
                self.set_mark(at, event.access.data[word], mark.as_deref(), event.located.mask);
            }
        }
    }

    pub(super) fn printing(&mut self, at: &Running, event: &ArrayAccess) {
        if let Some(mark) = (0..event.access.words()).find_map(|word| self.read_mark(at, event, word)) {
            self.report(at, &mark, mark.lanes(), GarbageUse::Printed);
        }
    }

    pub(super) fn updated(&mut self, at: &Running, event: &ArrayAccess) {
        for word in 0..event.access.words() {
            if let Some(mark) = self.read_mark(at, event, word) {
                if word == 0 && event.update != Some(Update::Exchange) {
                    self.report(at, &mark, mark.lanes(), GarbageUse::Accumulator);
                }
                self.mark_written(at, event, word);
            }
        }
    }

    #[inline(always)]
    fn mark_written(&self, at: &Running, &ArrayAccess { access, located, .. }: &ArrayAccess, word: usize) {
        let Some(marks) = self.marks(at, located.backing) else { return };
        if access.bytes == 4 && located.mask == LaneMask::MAX && located.pattern(4) == Pattern::Dense {
            return marks[located.offset(0) / 4..][..WARP].iter().for_each(|mark| mark.store(0xF, Relaxed));
        }
        for place in lanes(located.mask).map(|lane| located.offset(lane) + word * located.word_stride()) {
            marks[place / 4].store(marks[place / 4].load(Relaxed) | covered(access.bytes, place), Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn stored(&mut self, at: &Running, event: &ArrayAccess) {
        for word in 0..event.access.words() {
            self.mark_written(at, event, word);
            if let Some(&mark) = self.mark(at, event.access.data[word]) {
                self.store_mark(at, event, word, &mark);
            }
        }
    }

    #[cold]
    fn store_mark(
        &mut self,
        at: &Running,
        &ArrayAccess { access, located, .. }: &ArrayAccess,
        word: usize,
        mark: &Mark,
    ) {
        let (stored_bits, mut results) = (u32::MAX >> 32u32.saturating_sub(8 * access.bytes), 0);
        for lane in lanes(located.mask).filter(|&lane| mark.bits[lane] & stored_bits != 0) {
            let (bits, origin) = (mark.bits[lane] & stored_bits, mark.origins[lane]);
            if matches!(located.backing, Backing::Global(_))
                && (origin & Mark::COMPUTED != 0
                    || bits == stored_bits && self.copies_a_number(at, access, lane, origin))
            {
                results |= 1 << lane;
                continue;
            }
            // A byte with any bit that is known counts as written, as one that holds a bit field does.
            let place = located.offset(lane) + word * located.word_stride();
            let missing = (0..4)
                .fold(0u8, |missing, byte| missing | u8::from((bits >> (8 * byte)) as u8 == 0xFF) << byte);
            if let Some(marks) = self.marks(at, located.backing) {
                marks[place / 4].store(marks[place / 4].load(Relaxed) & !(missing << (place % 4)), Relaxed);
            }
            if self.stored.len() < 1 << 20 {
                self.stored.insert(word_key(at, located, place), origin);
            }
        }
        self.report(at, mark, results, GarbageUse::Stored);
    }

    /// Whether a plain copy to global memory is of a number, and so cannot be padding or an unused field.
    fn copies_a_number(&self, at: &Running, access: &Access, lane: usize, origin: u32) -> bool {
        let to = at.subject(access, at.address(access, lane));
        self.origin(origin).is_some_and(|from| at.executor.is_number_copy(from.subject, to, access.bytes))
    }
}
