//! The contents of simulated memory.
//!
//! Like a slice of `Cell`s, a [`Bytes`] is written through a shared reference and is not `Sync`. Other host threads
//! reach it only through a handle from [`Bytes::share`], which allows either reads alone or atomic words alone.
//! So no use of it is a data race, whatever the learner's kernel does.

use super::buffer::Buffer;
use crate::lanes::{Row, WARP};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;

pub struct Bytes {
    start: NonNull<u8>,
    len: usize,
    /// How much of it plain reads may reach: `len`, or 0 in a handle that allows none. Folding the permission into
    /// the bounds check makes it cost nothing.
    readable: usize,
    /// The same for plain writes.
    writable: usize,
    buffer: Option<Buffer>,
}

// SAFETY: a value is the only way to its memory, unless it is a handle. Handles cannot race with each other.
unsafe impl Send for Bytes {}

/// What the handles to a [`Bytes`] may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    ReadOnly,
    AtomicWords,
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new(NonNull::<u64>::dangling().cast(), 0, None)
    }
}

impl Bytes {
    fn new(start: NonNull<u8>, len: usize, buffer: Option<Buffer>) -> Self {
        Self { start, len, readable: len, writable: len, buffer }
    }

    /// `None` if the host refuses.
    pub fn zeroed(len: usize) -> Option<Self> {
        Buffer::zeroed(len).map(|buffer| Self::new(buffer.start(), len, Some(buffer)))
    }

    pub fn garbage(len: usize) -> Option<Self> {
        Buffer::garbage(len).map(|buffer| Self::new(buffer.start(), len, Some(buffer)))
    }

    /// # Safety
    /// The range must stay readable and writable for as long as the result lives, and no other thread of this
    /// process may use it while the result is in use.
    pub unsafe fn mapped(start: NonNull<u8>, len: usize) -> Self {
        Self::new(start, len, None)
    }

    /// A handle for another thread. `None` for mapped memory that is not made of whole, aligned words.
    ///
    /// # Safety
    /// While any handle lives, `self` must be neither used nor dropped, and all handles must have the same `sharing`.
    pub unsafe fn share(&self, sharing: Sharing) -> Option<Self> {
        let is_read_only = sharing == Sharing::ReadOnly;
        let has_words = self.buffer.is_some() || (self.start.addr().get() | self.len).is_multiple_of(4);
        let readable = if is_read_only { self.len } else { 0 };
        (is_read_only || has_words).then_some(Self { readable, writable: 0, buffer: None, ..*self })
    }

    /// The contents, if this is a handle with [`Sharing::AtomicWords`].
    #[inline(always)]
    pub fn words(&self) -> Option<&[AtomicU32]> {
        // SAFETY: `share` saw that the words are aligned and in bounds, and every access to them is now atomic.
        (self.readable != self.len)
            .then(|| unsafe { std::slice::from_raw_parts(self.start.as_ptr().cast(), self.len.div_ceil(4)) })
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Reads a `T` at `origin` plus each offset.
    #[inline(always)]
    pub fn gather<T: bytemuck::Pod + Into<u32>>(&self, origin: usize, offsets: &[u32], into: &mut [u32]) {
        let farthest = offsets.iter().fold(0, |farthest, &offset| offset.max(farthest));
        let start = self.at(origin, farthest as usize + size_of::<T>(), self.readable);
        for (word, &offset) in into.iter_mut().zip(offsets) {
            // SAFETY: `at` checked the farthest, and any bytes are a valid `T`.
            *word = unsafe { start.add(offset as usize).cast::<T>().read_unaligned() }.into();
        }
    }

    /// Reads `N` words, each `stride` bytes after the one before.
    #[inline(always)]
    pub fn read_strided<const N: usize>(&self, offset: usize, stride: u32, into: &mut [u32; N]) {
        let start = self.at(offset, (N - 1) * stride as usize + 4, self.readable);
        for (index, word) in into.iter_mut().enumerate() {
            // SAFETY: `at` checked the last, and any bytes are a valid word.
            *word = unsafe { start.add(index * stride as usize).cast::<u32>().read_unaligned() };
        }
    }

    /// A hint to the host, for which any offset will do.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn prefetch(&self, offset: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has the instruction, and it reads nothing.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(self.start.as_ptr().wrapping_add(offset).cast());
        }
    }

    /// Reads a word for each lane. Runs of lanes mostly read adjacent words, or all the same one.
    #[inline(always)]
    pub fn gather_words(&self, origin: usize, offsets: &Row) -> Row {
        const RUN: usize = 8;
        let mut row = Row::ZERO;
        for run in 0..WARP / RUN {
            let (offsets, into) = (&offsets[RUN * run..][..RUN], &mut row[RUN * run..][..RUN]);
            let first = offsets[0];
            if offsets == std::array::from_fn::<u32, RUN, _>(|lane| first.wrapping_add(4 * lane as u32)) {
                into.copy_from_slice(&self.get::<[u32; RUN]>(origin + first as usize));
            } else if offsets == [first; RUN] {
                into.fill(self.get(origin + first as usize));
            } else {
                self.gather::<u32>(origin, offsets, into);
            }
        }
        row
    }

    #[inline(always)]
    fn at(&self, offset: usize, len: usize, limit: usize) -> *mut u8 {
        assert!(len <= limit && offset <= limit - len);
        // SAFETY: the offset was just checked.
        unsafe { self.start.as_ptr().add(offset) }
    }

    #[inline(always)]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        // SAFETY: `at` checks the range, and `into` cannot be a part of this buffer.
        unsafe {
            self.at(offset, into.len(), self.readable).copy_to_nonoverlapping(into.as_mut_ptr(), into.len())
        }
    }

    #[inline(always)]
    pub fn write(&self, offset: usize, from: &[u8]) {
        // SAFETY: as in `read`.
        unsafe {
            self.at(offset, from.len(), self.writable).copy_from_nonoverlapping(from.as_ptr(), from.len())
        }
    }

    #[inline(always)]
    pub fn get<T: bytemuck::Pod>(&self, offset: usize) -> T {
        // SAFETY: `at` checks the range, and any bytes are a valid `T`.
        unsafe { self.at(offset, size_of::<T>(), self.readable).cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    pub fn set<T: bytemuck::Pod>(&self, offset: usize, value: T) {
        // SAFETY: `at` checks the range.
        unsafe { self.at(offset, size_of::<T>(), self.writable).cast::<T>().write_unaligned(value) }
    }

    /// Replaces a value, with one bounds check, and returns the old one.
    #[inline(always)]
    pub fn update<T: bytemuck::Pod>(&self, offset: usize, change: impl FnOnce(T) -> T) -> T {
        let place = self.at(offset, size_of::<T>(), self.writable).cast::<T>();
        // SAFETY: `at` checked the range, what is writable is also readable, and any bytes are a valid `T`.
        let old = unsafe { place.read_unaligned() };
        let new = change(old);
        // SAFETY: as above.
        unsafe { place.write_unaligned(new) };
        old
    }

    pub fn fill(&self, offset: usize, len: usize, byte: u8) {
        // SAFETY: `at` checks the range.
        unsafe { self.at(offset, len, self.writable).write_bytes(byte, len) }
    }

    /// The ranges may overlap.
    pub fn copy_from(&self, offset: usize, source: &Self, from: usize, len: usize) {
        // SAFETY: `at` checks both ranges.
        unsafe { self.at(offset, len, self.writable).copy_from(source.at(from, len, source.readable), len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::atomic::Ordering::Relaxed;

    #[test]
    fn a_handle_allows_only_what_cannot_race() {
        let is_refused = |access: &dyn Fn()| catch_unwind(AssertUnwindSafe(access)).is_err();
        let bytes = Bytes::zeroed(6).unwrap();
        assert!(bytes.words().is_none());
        {
            // SAFETY: `bytes` is not used in this block.
            let handle = unsafe { bytes.share(Sharing::AtomicWords) }.unwrap();
            handle.words().unwrap()[1].store(7, Relaxed);
            assert!(is_refused(&|| handle.set(0, 1u8)) && is_refused(&|| handle.read(0, &mut [0])));
        }
        // SAFETY: `bytes` is not used again.
        let handle = unsafe { bytes.share(Sharing::ReadOnly) }.unwrap();
        assert_eq!(handle.get::<u16>(4), 7);
        assert!(handle.words().is_none() && is_refused(&|| handle.fill(0, 1, 0)));
    }
}
