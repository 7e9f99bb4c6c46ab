//! `bench`: how long launches take.

use super::trial::{self, Launched};
use crate::CudaError;
use crate::number::Number;
use crate::show::{Shown, offer, show};
use std::fmt;
use warpbook_model::trial::{Labelled, Purpose};

/// The time that some launches take on a GPU or, on the simulator, their counts.
#[derive(Clone)]
pub struct Bench(pub(super) Labelled);

/// Times the closure's launches, and leaves memory as it was. The closure is called once: the device repeats
/// its launches.
#[track_caller]
pub fn bench<R: Launched>(launches: impl FnOnce() -> R) -> Result<Bench, CudaError> {
    trial::run(Purpose::Bench, launches).map(Bench)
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
    /// Names it, for when it is shown or compared.
    pub fn label(self, label: impl fmt::Display) -> Self {
        Self(Labelled { label: Some(label.to_string()), ..self.0 })
    }

    /// Says how many bytes one run has to read and write, which gives GB/s.
    #[track_caller]
    pub fn bytes(self, count: impl Number) -> Self {
        Self(Labelled { bytes: amount(count, "bytes"), ..self.0 })
    }

    /// Says how many operations one run does, which gives GFLOP/s. A multiply-add is two.
    #[track_caller]
    pub fn operations(self, count: impl Number) -> Self {
        Self(Labelled { operations: amount(count, "operations"), ..self.0 })
    }

    /// The median time of one run. The simulator has none.
    pub fn median_ms(&self) -> Option<f64> {
        self.0.median_ms()
    }

    /// It needs [`Self::bytes`] and a GPU.
    pub fn gb_per_s(&self) -> Option<f64> {
        self.0.gb_per_s()
    }

    /// It needs [`Self::operations`] and a GPU.
    pub fn gflop_per_s(&self) -> Option<f64> {
        self.0.gflop_per_s()
    }

    /// Shows it now. A cell's last expression needs no such call.
    pub fn show(&self) {
        show(Shown::Bench(self.0.clone()));
    }
}

impl fmt::Debug for Bench {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        offer(|| Shown::Bench(self.0.clone()));
        f.debug_struct("Bench").field("label", &self.0.name()).field("median_ms", &self.median_ms()).finish()
    }
}
