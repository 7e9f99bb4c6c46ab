//! How long a launch would take on a card, and why, as a model estimates it.

use crate::SourceLine;
use serde::{Deserialize, Serialize};

/// A part of a GPU that does work at a limited rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// The warp schedulers, each of which issues one instruction in a cycle.
    Issue,
    Single,
    Double,
    /// Comparisons, shifts and logic.
    Integer,
    IntegerProduct,
    /// Reciprocals, roots, sines and conversions.
    Special,
    Tensor,
    Barriers,
    /// The L1 cache and shared memory are one unit, which also does shuffles.
    L1,
    Constant,
    /// A multiprocessor's connection to the L2 cache.
    Link,
    L2,
    Dram,
    /// The part of the L2 cache that gets the most atomics.
    Atomics,
    /// What `malloc` and `free` share.
    Heap,
    BlockStarts,
}

/// What a warp spends most of its waiting on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stall {
    GlobalMemory,
    SharedMemory,
    Arithmetic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bottleneck {
    /// The kernel is over in less time than it takes to start one.
    Launch,
    IdleMultiprocessors,
    /// The slowest block runs long after the others have ended.
    UnevenBlocks,
    /// The last wave of blocks leaves much of the card idle.
    LastWave,
    /// No unit is busy, since too few warps are there to run while others wait.
    Latency(Stall),
    /// A unit is busy with work that shows none of the following faults.
    Busy(Unit),
    /// The busy unit spends its time on sectors or passes that coalesced requests would not need.
    Uncoalesced(Unit),
    BankConflicts,
    SharedMemory,
    SharedAtomics,
    LocalMemory,
    Spills,
    /// Lanes read different addresses of constant memory.
    ScatteredConstants,
    Division,
    IdleLanes,
}

/// Something that an estimate does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gap {
    /// A block was too long to run to its end, and the rest was scaled up from how far its loop had counted.
    Extrapolated,
    /// A block was too long to run to its end, and nothing told how much was left.
    Unfinished,
    Registers,
    ChildKernels,
    Printing,
}

/// How a launch fills the card.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub blocks: u64,
    pub multiprocessors: u32,
    /// How many of its blocks fit on one multiprocessor, and what keeps more from fitting.
    pub fitting_blocks: u32,
    pub limit: String,
    /// On the fullest multiprocessor.
    pub resident_warps: u32,
    pub most_warps: u32,
    pub registers: Option<u32>,
}

impl Placement {
    /// How many times over the blocks fill the card.
    pub fn waves(&self) -> f64 {
        self.blocks as f64 / f64::from(self.fitting_blocks * self.multiprocessors)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// Such as "H100".
    pub card: String,
    pub microseconds: f64,
    pub bottleneck: Bottleneck,
    pub placement: Placement,
    /// The share of the time for which each unit works, over the whole card. The busiest is first.
    pub busy: Vec<(Unit, f64)>,
    /// Each line's share of what limits the launch. The largest is first.
    pub lines: Vec<(SourceLine, f64)>,
    /// In the average instruction, of 32.
    pub active_lanes: f64,
    pub gaps: Vec<Gap>,
}
