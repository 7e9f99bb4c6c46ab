//! Moves values between registers and the [places](Places) of a regular access.

use super::addresses::Places;
use crate::code::Access;
use crate::lanes::{HALF, Reg, Registers, Row, WARP, lanes};
use crate::memory::{Bytes, relaxed};
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

/// Memory as one host thread has it to itself, or as several share it. A place is in bytes.
trait Words {
    fn word(&self, place: usize) -> u32;
    fn half_row(&self, place: usize) -> [u32; HALF];
    fn set_half_row(&self, place: usize, words: [u32; HALF]);
    fn strided_half_row(&self, place: usize, stride: u32, into: &mut [u32; HALF]);
}

impl Words for Bytes {
    #[inline(always)]
    fn word(&self, place: usize) -> u32 {
        self.get(place)
    }

    #[inline(always)]
    fn half_row(&self, place: usize) -> [u32; HALF] {
        self.get(place)
    }

    #[inline(always)]
    fn set_half_row(&self, place: usize, words: [u32; HALF]) {
        self.set(place, words)
    }

    #[inline(always)]
    fn strided_half_row(&self, place: usize, stride: u32, into: &mut [u32; HALF]) {
        self.read_strided(place, stride, into)
    }
}

impl Words for [AtomicU32] {
    #[inline(always)]
    fn word(&self, place: usize) -> u32 {
        self[place / 4].load(Relaxed)
    }

    #[inline(always)]
    fn half_row(&self, place: usize) -> [u32; HALF] {
        relaxed::load_words(&self[place / 4..])
    }

    #[inline(always)]
    fn set_half_row(&self, place: usize, words: [u32; HALF]) {
        relaxed::store_words(&self[place / 4..], words)
    }

    #[inline(always)]
    fn strided_half_row(&self, place: usize, stride: u32, into: &mut [u32; HALF]) {
        *into = std::array::from_fn(|lane| self.word(place + lane * stride as usize))
    }
}

impl<const N: usize> Places<'_, N> {
    #[inline(always)]
    pub fn load(&self, bytes: &Bytes, warps: &mut [Registers], access: &Access) {
        match bytes.words() {
            None => self.load_from(bytes, warps, access),
            Some(words) => self.load_from(words, warps, access),
        }
    }

    /// Asks the host's cache for what the adjacent warps would reach `step` bytes further on.
    #[inline(always)]
    pub fn prefetch(&self, bytes: &Bytes, step: usize) {
        for index in lanes(self.adjacent) {
            self.of(index).into_iter().for_each(|place| bytes.prefetch(place.wrapping_add(step)));
        }
    }

    #[inline(always)]
    fn load_from(&self, memory: &(impl Words + ?Sized), warps: &mut [Registers], access: &Access) {
        for (word, &to) in access.data[..access.words()].iter().enumerate() {
            for index in lanes(self.uniform) {
                let [low, high] = self.of(index);
                let values = [memory.word(low + 4 * word), memory.word(high + 4 * word)];
                warps[index].set(to, &Row::of_halves(values));
            }
            for index in lanes(self.strided) {
                let (mask, row) = (warps[index].mask, warps[index].get_mut(to));
                for (half, (into, start)) in row.as_chunks_mut().0.iter_mut().zip(self.of(index)).enumerate()
                {
                    let (active, start) = (mask >> (HALF * half) & 0xFFFF, start.wrapping_add(4 * word));
                    if active == 0xFFFF {
                        memory.strided_half_row(start, self.stride, into);
                        continue;
                    }
                    for lane in lanes(active) {
                        into[lane % HALF] = memory.word(start.wrapping_add(lane * self.stride as usize));
                    }
                }
            }
        }
        match access.data[..access.words()] {
            [to] => {
                for index in lanes(self.adjacent) {
                    let [low, high] = self.of(index);
                    warps[index].set(to, &bytemuck::cast([memory.half_row(low), memory.half_row(high)]));
                }
            }
            [a, b] => self.load_wide(memory, warps, [a, b]),
            _ => self.load_wide::<4>(memory, warps, std::array::from_fn(|word| access.data[word])),
        }
    }

    #[inline(always)]
    fn load_wide<const WORDS: usize>(
        &self,
        memory: &(impl Words + ?Sized),
        warps: &mut [Registers],
        to: [Reg; WORDS],
    ) {
        for index in lanes(self.adjacent) {
            let mut values = [[[0; HALF]; WORDS]; 2];
            for (half, place) in values.iter_mut().zip(self.of(index)) {
                for (number, part) in half.iter_mut().enumerate() {
                    *part = memory.half_row(place + 4 * HALF * number);
                }
            }
            let values = values.as_flattened().as_flattened();
            for (word, &to) in to.iter().enumerate() {
                warps[index].set(to, &Row::from_fn(|lane| values[WORDS * lane + word]));
            }
        }
    }

    /// The places must be those [for storing](Self::for_storing).
    #[inline(always)]
    pub fn store(&self, bytes: &Bytes, warps: &[Registers], access: &Access) {
        for index in lanes(self.strided) {
            for (word, &from) in access.data[..access.words()].iter().enumerate() {
                let (row, mask) = (warps[index].get(from), warps[index].mask);
                lanes(mask).for_each(|lane| bytes.set(self.of_lane(index, lane) + 4 * word, row[lane]));
            }
        }
        match bytes.words() {
            None => self.for_each_part(warps, access, |place, part| bytes.set_half_row(place, part)),
            Some(words) => self.for_each_part(
                warps,
                access,
                #[inline(always)]
                |place, part| words.set_half_row(place, part),
            ),
        }
    }

    /// Whether [`Self::store`] would change memory.
    #[inline(never)]
    pub fn would_change(&self, bytes: &Bytes, warps: &[Registers], access: &Access) -> bool {
        let mut differs = false;
        self.for_each_part(warps, access, |place, part| {
            differs = differs
                || part != bytes.words().map_or_else(|| bytes.half_row(place), |it| it.half_row(place))
        });
        differs
    }

    /// Visits what the adjacent warps store, sixteen words at a time.
    #[inline(always)]
    fn for_each_part(&self, warps: &[Registers], access: &Access, mut visit: impl FnMut(usize, [u32; HALF])) {
        for index in lanes(self.adjacent) {
            let (registers, places) = (&warps[index], self.of(index));
            let row = |word: usize| *registers.get(access.data[word]);
            match access.words() {
                1 => visit_parts(places, [row(0)], &mut visit),
                2 => visit_parts(places, [row(0), row(1)], &mut visit),
                _ => visit_parts(places, [row(0), row(1), row(2), row(3)], &mut visit),
            }
        }
    }

    /// Leaves out the warps that would read a byte which `marks`, those of [`crate::Written`], have as unwritten.
    #[inline(always)]
    pub fn keep_written(&mut self, marks: &[AtomicU8], words: usize) {
        self.strided = 0;
        for word in 0..words {
            for index in lanes(self.uniform) {
                let [low, high] = self.of(index);
                let mark = marks[low / 4 + word].load(Relaxed) & marks[high / 4 + word].load(Relaxed);
                self.uniform &= !(u32::from(mark != 0xF) << index);
            }
            for index in lanes(self.adjacent) {
                let [low, high] = self.of(index);
                let part = |place: usize| &marks[place / 4 + HALF * word..];
                let found = [relaxed::load_bytes(part(low)), relaxed::load_bytes(part(high))];
                self.adjacent &= !(u32::from(found != [[0xF; HALF]; 2]) << index);
            }
        }
    }

    #[inline(always)]
    pub fn mark_written(&self, marks: &[AtomicU8], words: usize) {
        for word in 0..words {
            for index in lanes(self.adjacent) {
                for place in self.of(index) {
                    relaxed::store_bytes(&marks[place / 4 + HALF * word..], [0xF; HALF]);
                }
            }
        }
    }
}

/// Lays out a value of so many rows as it lies in memory.
#[inline(always)]
fn visit_parts<const WORDS: usize>(
    places: [usize; 2],
    rows: [Row; WORDS],
    visit: &mut impl FnMut(usize, [u32; HALF]),
) {
    let mut values = [[[0; HALF]; WORDS]; 2];
    for (word, row) in rows.iter().enumerate() {
        for lane in 0..WARP {
            values.as_flattened_mut().as_flattened_mut()[WORDS * lane + word] = row[lane];
        }
    }
    for (half, place) in values.iter().zip(places) {
        for (number, &part) in half.iter().enumerate() {
            visit(place + 4 * HALF * number, part);
        }
    }
}
