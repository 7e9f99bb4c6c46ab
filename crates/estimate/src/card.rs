//! The constants of one card, as `benchmarks/card` measures them.
//!
//! Times are in cycles unless they say otherwise. A latency is the time until a result can be used. An interval is
//! the time for which a unit is kept from other work.

use serde::Deserialize;
use std::sync::LazyLock;
use warpbook_model::occupancy::Multiprocessor;

static CARDS: LazyLock<Vec<Card>> = LazyLock::new(|| {
    let read = |text| toml::from_str(text).expect("the cards' files are tested");
    // The libraries were recorded on an H200, which has the same multiprocessors as an H100.
    let files = [
        concat!(include_str!("../cards/h100.toml"), include_str!("../cards/h200-libraries.toml")),
        concat!(include_str!("../cards/h200.toml"), include_str!("../cards/h200-libraries.toml")),
    ];
    files.map(read).into()
});

#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Card {
    pub name: String,
    /// Such as 90 for `sm_90`.
    architecture: u32,
    pub multiprocessors: u32,
    pub megahertz: f64,
    /// What DRAM's clock and width would allow.
    pub peak_gb_per_s: f64,
    pub(crate) operations: Operations,
    pub(crate) control: Control,
    pub(crate) l1: L1,
    pub(crate) constant: ConstantCache,
    pub(crate) link: Link,
    pub(crate) l2: L2,
    pub(crate) atomics: Atomics,
    pub(crate) dram: Dram,
    pub(crate) copies: Copies,
    pub(crate) libraries: crate::libraries::Libraries,
}

/// One warp's instruction, on one of a multiprocessor's four schedulers.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub struct Timing {
    pub interval: f64,
    pub latency: f64,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Operations {
    pub single: Timing,
    pub double_precision: Timing,
    pub half_precision: Timing,
    pub integer: Timing,
    pub integer_product: Timing,
    pub special: Timing,
    pub single_division: Timing,
    pub single_root: Timing,
    pub double_division: Timing,
    pub double_root: Timing,
    pub integer_division: Timing,
    pub long_division: Timing,
    pub vote: Timing,
    pub warp_sum: Timing,
    /// A product of 16 by 16 by 16 halves.
    pub tensor: Timing,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Control {
    /// An empty kernel, in a graph of many.
    pub launch: f64,
    /// Between the starts of two blocks on one multiprocessor.
    pub block_interval: f64,
    /// From the end of a block to the start of the one that takes its place, and what each warp adds to that.
    pub block_turnaround: f64,
    pub warp_turnaround: f64,
    /// From the start of a comparison to the instruction after its branch.
    pub branch: f64,
    pub barrier_latency: f64,
    /// For each warp.
    pub barrier_interval: f64,
    pub fence: f64,
    /// One thread's `malloc` or `free`.
    pub heap_latency: f64,
    pub heap_interval: f64,
}

/// A pass over its banks takes one cycle.
#[derive(Debug, Deserialize, PartialEq)]
pub struct L1 {
    /// With shared memory.
    pub bytes: f64,
    pub latency: f64,
    /// To look up a line of 128 bytes.
    pub line_interval: f64,
    pub shared_latency: f64,
    /// One round of the compare-and-swap loop behind a float's atomic in shared memory.
    pub swap_interval: f64,
    pub swap_latency: f64,
    /// How much each warp that competes for the same address adds to those rounds.
    pub retries_per_warp: f64,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct ConstantCache {
    pub bytes: f64,
    pub latency: f64,
    /// For each address.
    pub interval: f64,
    pub miss_interval: f64,
}

/// Between one multiprocessor and the L2 cache. Reads and writes are by the sector.
#[derive(Debug, Deserialize, PartialEq)]
pub struct Link {
    pub line_interval: f64,
    pub read_interval: f64,
    pub write_interval: f64,
}

/// Its intervals are of the whole card.
#[derive(Debug, Deserialize, PartialEq)]
pub struct L2 {
    /// Up to this much data stays in it from one launch to the next, and of `useless_bytes` or more none does.
    pub whole_bytes: f64,
    pub useless_bytes: f64,
    /// What it holds of data that every multiprocessor reads, of which each of its halves keeps a copy.
    pub shared_bytes: f64,
    pub latency: f64,
    pub line_interval: f64,
    pub read_interval: f64,
    pub write_interval: f64,
    pub write_line_interval: f64,
}

/// In one slice of the L2 cache.
#[derive(Debug, Deserialize, PartialEq)]
pub struct Atomics {
    pub latency: f64,
    /// For an update within one sector.
    pub sector_interval: f64,
    /// A wider update takes this for each sector, and once more.
    pub packet_interval: f64,
    /// Between two updates of the same float.
    pub float_interval: f64,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Dram {
    pub latency: f64,
    /// Until the last of 32 lines has arrived.
    pub slowest_latency: f64,
    /// In a long run.
    pub sector_interval: f64,
    /// The least for a line that is wanted alone.
    pub line_interval: f64,
    /// To change a part of such a line, which reads it and writes it.
    pub update_interval: f64,
}

impl Dram {
    /// How much later than a single line the last of several arrives.
    pub fn lateness(&self, lines: u32) -> f64 {
        (self.slowest_latency - self.latency) * f64::from(lines.clamp(1, 32).ilog2()) / 5.0
    }
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Copies {
    /// For a small copy between the host and the device.
    pub microseconds: f64,
    pub pinned_gb_per_s: f64,
    pub pageable_upload_gb_per_s: f64,
    pub pageable_download_gb_per_s: f64,
    /// For a small copy or fill within the device.
    pub device_microseconds: f64,
}

impl Card {
    /// The H100 is first.
    pub fn all() -> &'static [Self] {
        &CARDS
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|card| card.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn multiprocessor(&self) -> Multiprocessor {
        Multiprocessor::numbered(self.architecture).expect("the cards' files are tested")
    }

    /// The share of this much data that a launch finds gone from the L2 cache when it is repeated.
    pub(crate) fn evicted_share(&self, bytes: f64) -> f64 {
        ((bytes - self.l2.whole_bytes) / (self.l2.useless_bytes - self.l2.whole_bytes)).clamp(0.0, 1.0)
    }
}
