//! `inspect`: what launches do, as the simulator counts it.

use super::trial::{self, Launched};
use crate::CudaError;
use crate::show::{Shown, offer, show};
use std::fmt;
use warpbook_model::trial::{Labelled, Purpose};

/// The estimated time and the counts of some launches. It shows what limits them, a verdict on each problem, the cost
/// of each line, and access maps.
///
/// A request is one warp's execution of one load or store.
#[derive(Clone)]
pub struct Inspection {
    /// How long the work would take on an H100 with warm caches, by a model of that card.
    pub estimated_microseconds: f64,
    /// What limits the kernel that takes longest, by the same model.
    pub bottleneck: String,
    pub shared_load_requests: u64,
    pub shared_store_requests: u64,
    /// In all the launches.
    pub threads: u64,
    /// The most PTX instructions that any one thread runs.
    pub busiest_thread_instructions: u64,
    pub global_load_requests: u64,
    /// The 32-byte pieces of memory that those requests moved.
    pub global_load_sectors: u64,
    pub global_store_requests: u64,
    pub global_store_sectors: u64,
    /// The extra passes that loads took because lanes wanted different words of one bank.
    pub shared_load_conflicts: u64,
    pub shared_store_conflicts: u64,
    /// PTX instructions, each counted once for a warp.
    pub instructions: u64,
    /// How often a warp's lanes went different ways at a branch.
    pub divergent_branches: u64,
    /// Each counted once for a block.
    pub barriers: u64,
    /// Each counted once for a thread.
    pub atomics: u64,
    /// Whether a launch was too large to simulate whole, so that the counts are estimates.
    pub sampled: bool,
    pub(super) result: Labelled,
}

/// Runs the closure's launches on the simulator, whichever device is in use, and leaves memory as it was.
#[track_caller]
pub fn inspect<R: Launched>(launches: impl FnOnce() -> R) -> Result<Inspection, CudaError> {
    trial::run(Purpose::Inspect, launches).map(Inspection::new)
}

impl Inspection {
    fn new(result: Labelled) -> Self {
        let (measurement, counts) = (&result.measurement, result.measurement.counts());
        Self {
            estimated_microseconds: measurement.estimated_microseconds.unwrap_or(f64::NAN),
            bottleneck: measurement.bottleneck.clone(),
            shared_load_requests: counts.shared_load_requests,
            shared_store_requests: counts.shared_store_requests,
            threads: measurement.threads(),
            busiest_thread_instructions: measurement.busiest_thread_instructions(),
            global_load_requests: counts.global_load_requests,
            global_load_sectors: counts.global_load_sectors,
            global_store_requests: counts.global_store_requests,
            global_store_sectors: counts.global_store_sectors,
            shared_load_conflicts: counts.shared_load_conflicts,
            shared_store_conflicts: counts.shared_store_conflicts,
            instructions: counts.instructions,
            divergent_branches: counts.divergent_branches,
            barriers: counts.barriers,
            atomics: counts.atomics,
            sampled: result.measurement.is_sampled(),
            result,
        }
    }

    /// Names it, for when it is shown or compared.
    pub fn label(mut self, label: impl fmt::Display) -> Self {
        self.result.label = Some(label.to_string());
        self
    }

    /// Shows it now. A cell's last expression needs no such call.
    pub fn show(&self) {
        show(Shown::Inspection(self.result.clone()));
    }
}

impl fmt::Debug for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        offer(|| Shown::Inspection(self.result.clone()));
        macro_rules! fields {
            ($($field:ident)*) => { f.debug_struct("Inspection")$(.field(stringify!($field), &self.$field))*.finish() };
        }
        fields!(
            estimated_microseconds bottleneck shared_load_requests shared_store_requests threads
            busiest_thread_instructions
            global_load_requests global_load_sectors global_store_requests global_store_sectors shared_load_conflicts
            shared_store_conflicts instructions divergent_branches barriers atomics sampled
        )
    }
}
