//! Free ranges of addresses, given out by best fit and merged when they come back.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FreeRanges {
    /// The size of the range at each start. No two touch.
    sizes: BTreeMap<u64, u64>,
    /// The same ranges, as sizes and starts.
    by_size: BTreeSet<(u64, u64)>,
}

impl FreeRanges {
    pub fn total(&self) -> u64 {
        self.sizes.values().sum()
    }

    fn insert(&mut self, start: u64, bytes: u64) {
        if bytes > 0 {
            self.sizes.insert(start, bytes);
            self.by_size.insert((bytes, start));
        }
    }

    /// Takes out the range that starts there, and returns its size, or 0 if there is none.
    pub fn remove(&mut self, start: u64) -> u64 {
        let bytes = self.sizes.remove(&start).unwrap_or(0);
        self.by_size.remove(&(bytes, start));
        bytes
    }

    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let &(size, start) = self.by_size.range((bytes, 0)..).next()?;
        self.remove(start);
        self.insert(start + bytes, size - bytes);
        Some(start)
    }

    /// Returns the start and size of the free range that it is now a part of.
    pub fn give(&mut self, start: u64, bytes: u64) -> (u64, u64) {
        let before = self.sizes.range(..start).next_back().filter(|&(first, size)| first + size == start);
        let first = before.map_or(start, |(&first, _)| first);
        let size = self.remove(first) + bytes + self.remove(start + bytes);
        self.insert(first, size);
        (first, size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn nothing_is_given_out_twice_and_all_comes_back(steps in prop::collection::vec((1..200u64, 0..12usize), 0..80)) {
            let (mut free, mut taken) = (FreeRanges::default(), Vec::<(u64, u64)>::new());
            free.give(100, 1000);
            for (bytes, index) in steps {
                if index < taken.len() {
                    let (start, bytes) = taken.swap_remove(index);
                    free.give(start, bytes);
                } else if let Some(start) = free.take(bytes) {
                    prop_assert!(start >= 100 && start + bytes <= 1100);
                    prop_assert!(taken.iter().all(|&(other, size)| other + size <= start || start + bytes <= other));
                    taken.push((start, bytes));
                }
            }
            taken.into_iter().for_each(|(start, bytes)| _ = free.give(start, bytes));
            prop_assert_eq!(free.take(1000), Some(100));
        }
    }
}
