//! Keeps each page of global memory as it was before the first speculative write to it.

use super::log::{Log, PAGE, WORDS};
use crate::execute::OpenRegion;
use crate::lanes::Vectors;
use crate::memory::{Memory, relaxed};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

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

/// Many pages that are about to be written hold only garbage or only zeros.
enum Contents<T, Mixed> {
    Filled(T),
    Mixed(Mixed),
}

impl<T: Copy + PartialEq, Mixed> Contents<T, Mixed> {
    /// The page that starts at word `start` of `all`, which has an element for each word.
    #[inline(always)]
    fn of<A>(
        all: &[A],
        start: usize,
        (load, load_group): (impl Fn(&A) -> T, impl Fn(&[A]) -> [T; relaxed::COUNT]),
        keep: impl FnOnce(&[A]) -> Mixed,
    ) -> Self {
        let page = &all[start..all.len().min(start + WORDS)];
        let (first, (groups, rest)) = (load(&page[0]), page.as_chunks::<{ relaxed::COUNT }>());
        if groups.iter().all(|group| load_group(group) == [first; relaxed::COUNT])
            && rest.iter().all(|word| load(word) == first)
        {
            Self::Filled(first)
        } else {
            Self::Mixed(keep(page))
        }
    }
}

struct Page {
    /// That of the region.
    address: u64,
    start: usize,
    /// If they are mixed, their number in the log.
    words: Contents<u32, usize>,
    marks: Option<Contents<u8, Box<[u8]>>>,
}

pub struct Undo {
    pages: Vec<Page>,
    log: Log,
}

impl Undo {
    /// For one of so many threads.
    pub fn new(threads: usize) -> Self {
        Self { pages: Vec::new(), log: Log::new(threads) }
    }

    /// Returns once the page that holds `offset` is saved, by this thread or another.
    #[inline(always)]
    pub fn save(&mut self, region: &OpenRegion, claims: &Claims, offset: usize) {
        let claim = &claims.0[offset / PAGE];
        if claim.load(Acquire) != SAVED {
            Vectors::of_host().run(
                #[inline(always)]
                || self.claim(region, claim, offset - offset % PAGE),
            );
        }
    }

    #[inline(always)]
    fn claim(&mut self, region: &OpenRegion, claim: &AtomicU8, start: usize) {
        if claim.compare_exchange(UNSAVED, SAVING, Acquire, Acquire).is_ok() {
            let (storage, load) = (&region.storage, |mark: &AtomicU8| mark.load(Relaxed));
            let marks = storage.written.marks().map(|marks| {
                let keep = |page: &[AtomicU8]| page.iter().map(load).collect();
                Contents::of(marks, start / 4, (load, relaxed::load_bytes), keep)
            });
            if let Some(words) = storage.bytes.words() {
                let loads = (|word: &AtomicU32| word.load(Relaxed), relaxed::load_words);
                let words = Contents::of(
                    words,
                    start / 4,
                    loads,
                    #[inline(always)]
                    |page| self.log.push(page),
                );
                self.pages.push(Page { address: region.address, start, words, marks });
            }
            claim.store(SAVED, Release);
        }
        while claim.load(Acquire) != SAVED {
            std::thread::yield_now();
        }
    }

    pub fn restore(&self, memory: &Memory) -> std::io::Result<()> {
        let mut words = [0; WORDS];
        for page in &self.pages {
            let Some(storage) = memory.storage(page.address) else { continue };
            match page.words {
                Contents::Filled(word) => words.fill(word),
                Contents::Mixed(number) => self.log.read(number, &mut words)?,
            }
            let len = PAGE.min(storage.bytes.len() - page.start);
            storage.bytes.write(page.start, &bytemuck::cast_slice(&words)[..len]);
            let Some((saved, marks)) = page.marks.as_ref().zip(storage.written.marks()) else { continue };
            for (word, mark) in marks[page.start / 4..].iter().take(WORDS).enumerate() {
                let saved = match saved {
                    Contents::Filled(mark) => *mark,
                    Contents::Mixed(marks) => marks[word],
                };
                mark.store(saved, Relaxed);
            }
        }
        Ok(())
    }
}
