//! The bytes of global memory that a command reads and writes.

use crate::profile::Action;
use crate::{DeviceAddress, SourceLine};
use std::ops::Range;

/// A set of addresses, as sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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

    /// From the lowest address in `window` to the highest.
    pub fn span(&self, window: Range<u64>) -> Option<Range<u64>> {
        Some(self.within(window.clone()).next()?.start..self.within(window).next_back()?.end)
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub fn contains(&self, address: u64) -> bool {
        self.within(address..address.saturating_add(1)).next().is_some()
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

    pub fn without(mut self, other: &Self) -> Self {
        other.iter().for_each(|range| self.remove(range));
        self
    }

    pub fn remove(&mut self, window: Range<u64>) {
        if self.within(window.clone()).next().is_some() {
            self.0 = self
                .within(0..window.start)
                .chain(self.within(window.end..u64::MAX))
                .filter(|it| !it.is_empty())
                .collect();
        }
    }
}

impl Extend<Range<u64>> for Ranges {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_by_key(|range| range.start);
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
    /// Updates that do not race with each other. They are in neither of the above.
    pub atomics: Ranges,
    /// Flags through which a kernel may be working with others on purpose: what it accesses as `volatile`, and its
    /// atomics if it has a fence. They are in none of the above.
    pub signals: Ranges,
    /// The allocations in which a write changed a value.
    pub changed: Ranges,
    /// By the start of an allocation, the line of a kernel that first wrote it, or else read it.
    pub lines: Vec<(DeviceAddress, SourceLine)>,
}

impl Footprint {
    /// All but the signals.
    pub fn by_action(&self) -> [(Action, &Ranges); 3] {
        [(Action::Write, &self.writes), (Action::Atomic, &self.atomics), (Action::Read, &self.reads)]
    }

    /// Whether it reads, writes or updates any of these bytes.
    pub fn touches(&self, window: Range<u64>) -> bool {
        self.by_action().iter().any(|(_, ranges)| ranges.within(window.clone()).next().is_some())
    }

    pub fn remove(&mut self, window: Range<u64>) {
        for ranges in [&mut self.reads, &mut self.writes, &mut self.atomics, &mut self.signals] {
            ranges.remove(window.clone());
        }
    }

    pub fn count_atomics_as_signals(&mut self) {
        self.signals.extend(std::mem::take(&mut self.atomics).iter());
    }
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
