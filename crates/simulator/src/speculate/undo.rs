//! Keeps each page of global memory as it was before the first speculative write to it.

use crate::execute::OpenRegion;
use crate::memory::Memory;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const PAGE: usize = 4096;
const UNSAVED: u8 = 0;
const SAVING: u8 = 1;
const SAVED: u8 = 2;

/// Which pages of a region some thread has saved.
pub struct Claims(Vec<AtomicU8>);

impl Claims {
    pub fn new(bytes: usize) -> Self {
        Self((0..bytes.div_ceil(PAGE)).map(|_| AtomicU8::new(UNSAVED)).collect())
    }
}

/// Most pages that are about to be written hold only garbage or only zeros.
enum Contents<T> {
    Filled(T, usize),
    Mixed(Box<[T]>),
}

impl<T: Copy + PartialEq> Contents<T> {
    /// The page that starts at word `start` of `all`, which has an element for each word.
    fn of<A>(all: &[A], start: usize, load: impl Fn(&A) -> T) -> Self {
        let page = &all[start..all.len().min(start + PAGE / 4)];
        let (first, (groups, rest)) = (load(&page[0]), page.as_chunks::<32>());
        let is_same = |group: &[A]| group.iter().all(|word| load(word) == first);
        if groups.iter().all(|group| is_same(group)) && is_same(rest) {
            Self::Filled(first, page.len())
        } else {
            Self::Mixed(page.iter().map(load).collect())
        }
    }

    fn to_vec(&self) -> Vec<T> {
        match self {
            Self::Filled(value, len) => vec![*value; *len],
            Self::Mixed(page) => page.to_vec(),
        }
    }
}

struct Page {
    /// That of the region.
    address: u64,
    start: usize,
    words: Contents<u32>,
    marks: Option<Contents<u8>>,
}

#[derive(Default)]
pub struct Undo(Vec<Page>);

impl Undo {
    /// Returns once the page that holds `offset` is saved, by this thread or another.
    #[inline(always)]
    pub fn save(&mut self, region: &OpenRegion, claims: &Claims, offset: usize) {
        let claim = &claims.0[offset / PAGE];
        if claim.load(Acquire) != SAVED {
            self.claim(region, claim, offset - offset % PAGE);
        }
    }

    #[inline(never)]
    fn claim(&mut self, region: &OpenRegion, claim: &AtomicU8, start: usize) {
        if claim.compare_exchange(UNSAVED, SAVING, Acquire, Acquire).is_ok() {
            let marks = region
                .storage
                .written
                .marks()
                .map(|marks| Contents::of(marks, start / 4, |mark| mark.load(Relaxed)));
            let words = region
                .storage
                .bytes
                .words()
                .map(|words| Contents::of(words, start / 4, |word| word.load(Relaxed)));
            self.0.extend(words.map(|words| Page { address: region.address, start, words, marks }));
            claim.store(SAVED, Release);
        }
        while claim.load(Acquire) != SAVED {
            std::thread::yield_now();
        }
    }

    pub fn restore(&self, memory: &Memory) {
        for page in &self.0 {
            let (Some(storage), words) = (memory.storage(page.address), page.words.to_vec()) else {
                continue;
            };
            let len = PAGE.min(storage.bytes.len() - page.start);
            storage.bytes.write(page.start, &bytemuck::cast_slice(&words)[..len]);
            if let Some((saved, marks)) = page.marks.as_ref().zip(storage.written.marks()) {
                marks[page.start / 4..]
                    .iter()
                    .zip(saved.to_vec())
                    .for_each(|(mark, saved)| mark.store(saved, Relaxed));
            }
        }
    }
}
