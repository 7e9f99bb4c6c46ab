//! A value for each byte of an address space, of which only the parts that are set take room.

use rustc_hash::FxHashMap;
use std::ops::Range;

const PAGE: u64 = 256;

#[derive(Default)]
pub struct Shadow<T>(FxHashMap<u64, Box<[T; PAGE as usize]>>);

impl<T: Copy + Default + PartialEq> Shadow<T> {
    pub fn get(&self, address: u64) -> T {
        self.0.get(&(address / PAGE)).map_or_else(T::default, |page| page[(address % PAGE) as usize])
    }

    pub fn fill(&mut self, Range { mut start, end }: Range<u64>, value: T) {
        while start < end {
            let (offset, bytes) = (start % PAGE, (PAGE - start % PAGE).min(end - start));
            if value != T::default() || self.0.contains_key(&(start / PAGE)) {
                let page = self.0.entry(start / PAGE).or_insert_with(|| Box::new([T::default(); _]));
                page[offset as usize..][..bytes as usize].fill(value);
            }
            start += bytes;
        }
    }

    /// The ranges must not overlap.
    pub fn copy(&mut self, to: u64, from: Range<u64>) {
        self.fill(to..to + (from.end - from.start), T::default());
        let pages: Vec<u64> = self
            .0
            .keys()
            .copied()
            .filter(|page| page * PAGE < from.end && from.start < (page + 1) * PAGE)
            .collect();
        for address in pages.into_iter().flat_map(|page| page * PAGE..(page + 1) * PAGE) {
            if from.contains(&address) {
                let target = to + (address - from.start);
                self.fill(target..target + 1, self.get(address));
            }
        }
    }
}
