//! The bytes of global memory that a command reads and writes.

use crate::{DeviceAddress, SourceLine};
use std::ops::Range;

/// A set of addresses, as sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn of((start, bytes): (DeviceAddress, u64)) -> Self {
        std::iter::once(start.0..start.0.saturating_add(bytes)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Range<u64>> + ExactSizeIterator {
        self.0.iter().cloned()
    }

    /// The parts that lie in `window`.
    pub fn within(&self, window: Range<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> {
        let rest = &self.0[self.0.partition_point(|range| range.end <= window.start)..];
        let inside = &rest[..rest.partition_point(|range| range.start < window.end)];
        inside.iter().map(move |range| range.start.max(window.start)..range.end.min(window.end))
    }

    /// The lowest address that is in both.
    pub fn first_shared(&self, other: &Self) -> Option<DeviceAddress> {
        let (few, many) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        few.iter().find_map(|range| many.within(range).next()).map(|shared| DeviceAddress(shared.start))
    }

    pub fn insert(&mut self, new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let first = self.0.partition_point(|range| range.end < new.start);
        let end = self.0.partition_point(|range| range.start <= new.end);
        let joined =
            self.0[first..end].iter().fold(new, |all, it| all.start.min(it.start)..all.end.max(it.end));
        self.0.splice(first..end, [joined]);
    }
}

impl Extend<Range<u64>> for Ranges {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut all = Self::default();
        all.extend(ranges);
        all
    }
}

/// It may leave out bytes that were accessed, but has none that were not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub reads: Ranges,
    pub writes: Ranges,
    /// Atomics and volatile accesses, which kernels may share on purpose. They are in neither of the above.
    pub atomics: Ranges,
    /// The allocations in which a write changed a value.
    pub changed: Ranges,
    /// By the start of an allocation, the line of a kernel that first wrote it, or else read it.
    pub lines: Vec<(DeviceAddress, SourceLine)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_joined_and_compared() {
        let ranges: Ranges = [40..50, 0..8, 20..30, 8..12, 25..41, 70..70].into_iter().collect();
        assert_eq!(ranges.iter().collect::<Vec<_>>(), [0..12, 20..50]);
        assert_eq!(ranges.within(10..22).collect::<Vec<_>>(), [10..12, 20..22]);
        assert_eq!(ranges.first_shared(&Ranges::of((DeviceAddress(12), 8))), None);
        assert_eq!(ranges.first_shared(&Ranges::of((DeviceAddress(12), 9))), Some(DeviceAddress(20)));
    }
}
