//! Mistakes in a call that only the program's own side can see: its types, and its allocations on the host.

use crate::channel::Frames;
use crate::program::Program;
use warpbook_model::device::Check;
use warpbook_model::host_bug::{HostLabel, Role};
use warpbook_model::{HostBug, Location};

/// Whether every byte of the `int` is its lowest, or the `int` is that byte.
fn is_byte_pattern(value: i32) -> bool {
    (-128..=255).contains(&value) || value.to_le_bytes() == [value as u8; 4]
}

/// Whether a fill with `value` was most likely meant to set each element to it.
fn is_meant_for_elements(value: f64, is_floating: bool) -> bool {
    // These bytes are chosen on purpose: to stand out, or to make large numbers.
    const PATTERNS: [u8; 3] = [0x3f, 0x55, 0x5a];
    match value as i64 {
        whole if whole as f64 != value => true,
        -1 => is_floating,
        -128 | 0 => false,
        byte @ -127..=126 => !PATTERNS.contains(&(byte as u8)),
        whole @ -0x8000_0000..=0xffff_ffff => !is_byte_pattern(whole as i32),
        _ => true,
    }
}

impl Program {
    fn report_if_checking(&self, bug: HostBug, others: Option<Location>) {
        if self.check != Check::Off {
            let mut finding = self.bug(bug);
            finding.locations.extend(others);
            self.report(finding);
        }
    }

    /// `names` are those of the destination's elements and of the source's, with a comma between them.
    pub fn mixed_types(&self, names: &str) {
        if let Some((to, from)) = names.split_once(',') {
            self.report_if_checking(HostBug::MixedTypes { to: to.into(), from: from.into() }, None);
        }
    }

    /// A fill of elements whose type is known.
    pub fn check_typed_fill(&self, value: f64, element: String, is_floating: bool) {
        if is_meant_for_elements(value, is_floating) {
            self.report_if_checking(
                HostBug::FillValue { value: value.to_bits(), element: Some(element) },
                None,
            );
        }
    }

    pub fn check_fill(&self, byte: Option<i32>) {
        if let Some(value) = byte.filter(|&value| !is_byte_pattern(value)) {
            self.report_if_checking(
                HostBug::FillValue { value: f64::from(value).to_bits(), element: None },
                None,
            );
        }
    }

    /// A copy of `bytes` has only `room` left in an allocation of `size`, which was made at `frame`. An array has none.
    pub fn past_host_allocation(&self, is_destination: bool, [bytes, room, size]: [u64; 3], frame: u64) {
        let role = if is_destination { Role::Destination } else { Role::Source };
        let allocated =
            Location::host(self.diagnostics.site(&Frames::from([frame])), HostLabel::Allocated(size));
        // A negative size has a finding of its own.
        if (bytes as i64) > 0 {
            let bug =
                HostBug::PastHostAllocation { is_array: frame == 0, role, bytes, offset: size - room, size };
            self.report_if_checking(bug, (frame != 0).then_some(allocated));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_patterns_are_told_from_values() {
        for pattern in [0.0, -1.0, 255.0, 127.0, 63.0, 205.0, f64::from(0x3f3f_3f3f), f64::from(u32::MAX)] {
            assert!(!is_meant_for_elements(pattern, false), "{pattern}");
        }
        for value in [1.0, 0.5, -5.0, 100.0, 1000.0, f64::from(i32::MAX), 1e30, f64::INFINITY] {
            assert!(is_meant_for_elements(value, false), "{value}");
        }
        assert!(is_meant_for_elements(-1.0, true));
    }
}
