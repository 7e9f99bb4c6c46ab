//! `bench`: how long launches take.

use super::trial::{self, Launched};
use crate::CudaError;
use crate::number::Number;
use crate::show::{Shown, offer, show};
use std::fmt;
use warpbook_model::trial::{Labelled, Purpose};

/// The time that some launches take on a GPU, and on either device their estimated time.
#[derive(Clone)]
pub struct Bench {
    /// How long the work would take on an H100 with warm caches, by a model of that card.
    /// It is NaN if only a GPU can run one of the kernels.
    pub estimated_microseconds: f64,
    /// What limits the kernel that takes longest, by the same model.
    pub bottleneck: String,
    pub shared_load_requests: u64,
    pub shared_store_requests: u64,
    /// In all the launches.
    pub threads: u64,
    /// The most PTX instructions that any one thread runs.
    pub busiest_thread_instructions: u64,
    pub(super) result: Labelled,
}

/// Times the closure's launches, and leaves memory as it was. The closure is called once: the device repeats
/// its launches.
#[track_caller]
pub fn bench<R: Launched>(launches: impl FnOnce() -> R) -> Result<Bench, CudaError> {
    trial::run(Purpose::Bench, launches).map(Bench::new)
}

#[track_caller]
fn amount(count: impl Number, what: &str) -> Option<f64> {
    let amount = count.to_f64();
    assert!(
        amount.is_finite() && amount >= 0.0,
        "a run cannot have {count:?} {what}. Has an `i32` overflowed?"
    );
    Some(amount)
}

impl Bench {
    fn new(result: Labelled) -> Self {
        let (measurement, counts) = (&result.measurement, result.measurement.counts());
        Self {
            estimated_microseconds: measurement.estimated_microseconds.unwrap_or(f64::NAN),
            bottleneck: measurement.bottleneck.clone(),
            shared_load_requests: counts.shared_load_requests,
            shared_store_requests: counts.shared_store_requests,
            threads: measurement.threads(),
            busiest_thread_instructions: measurement.busiest_thread_instructions(),
            result,
        }
    }

    /// Names it, for when it is shown or compared.
    pub fn label(self, label: impl fmt::Display) -> Self {
        Self { result: Labelled { label: Some(label.to_string()), ..self.result }, ..self }
    }

    /// Says how many bytes one run has to read and write, which gives GB/s.
    #[track_caller]
    pub fn bytes(self, count: impl Number) -> Self {
        Self { result: Labelled { bytes: amount(count, "bytes"), ..self.result }, ..self }
    }

    /// Says how many operations one run does, which gives GFLOP/s. A multiply-add is two.
    #[track_caller]
    pub fn operations(self, count: impl Number) -> Self {
        Self { result: Labelled { operations: amount(count, "operations"), ..self.result }, ..self }
    }

    /// The median time of one run. The simulator has none.
    pub fn median_ms(&self) -> Option<f64> {
        self.result.median_ms()
    }

    /// It needs [`Self::bytes`] and a GPU.
    pub fn gb_per_s(&self) -> Option<f64> {
        self.result.gb_per_s()
    }

    /// It needs [`Self::operations`] and a GPU.
    pub fn gflop_per_s(&self) -> Option<f64> {
        self.result.gflop_per_s()
    }

    /// Shows it now. A cell's last expression needs no such call.
    pub fn show(&self) {
        show(Shown::Bench(self.result.clone()));
    }
}

impl fmt::Debug for Bench {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        offer(|| Shown::Bench(self.result.clone()));
        f.debug_struct("Bench")
            .field("label", &self.result.name())
            .field("median_ms", &self.median_ms())
            .field("estimated_microseconds", &self.estimated_microseconds)
            .finish()
    }
}
