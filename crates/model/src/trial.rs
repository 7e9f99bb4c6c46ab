//! A trial: the launches of an `inspect`, a `bench` or a `trace`, which leave the device's memory as they found it.

use crate::device::Properties;
use crate::error::Remark;
use crate::estimate::Estimate;
use crate::profile::{Counts, Profile};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Inspect,
    Bench,
    Trace,
    /// It is no trial, since its work is kept, but it cannot be inside one or hold one either.
    Timeline,
}

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Inspect => "inspect",
            Self::Bench => "bench",
            Self::Timeline => "timeline",
            Self::Trace => "trace",
        }
    }
}

/// Names the recording of a `trace`, which the worker keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TraceId(pub u64);

/// All of a trial's launches of one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launches {
    pub count: u64,
    /// Its counts are of every launch, each scaled up to its whole grid. All else is of the first launch.
    pub profile: Profile,
    pub blocks: u64,
    pub blocks_run: u64,
    pub warps: u64,
    pub threads: u64,
    pub cut_short: bool,
    /// Of the launch that takes longest.
    pub estimate: Estimate,
    /// Of all the launches, one after another.
    pub estimated_microseconds: f64,
}

/// Milliseconds for one run of all the launches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub median: f64,
    /// The first and third quartiles of the samples.
    pub spread: (f64, f64),
    pub samples: u64,
    pub runs_in_sample: u64,
    /// Whether another process was given turns on the card.
    pub was_shared: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub device: Properties,
    /// The names of the kernels launched, without repeats.
    pub names: Vec<String>,
    /// With a timing, it lacks those that the simulator cannot run.
    pub kernels: Vec<Launches>,
    /// The estimated time of its calls of NVIDIA's libraries, one after another.
    pub library_microseconds: f64,
    /// The card that the estimates are for.
    pub card: String,
    /// Of all the work, as its streams let it overlap. There is none if the simulator cannot run one of the kernels.
    pub estimated_microseconds: Option<f64>,
    /// What limits the kernel that takes longest, as a sentence.
    pub bottleneck: String,
    pub timing: Option<Timing>,
    /// What the learner must know before trusting it.
    pub caveats: Vec<Remark>,
}

impl Measurement {
    pub fn counts(&self) -> Counts {
        let lines = self.kernels.iter().flat_map(|launches| &launches.profile.lines);
        lines.fold(Counts::default(), |total, line| total.zip(line.counts, u64::saturating_add))
    }

    /// The kernel whose launches are estimated to take longest.
    pub fn slowest(&self) -> Option<&Launches> {
        let slowest =
            self.kernels.iter().max_by(|a, b| a.estimated_microseconds.total_cmp(&b.estimated_microseconds));
        slowest.filter(|_| self.estimated_microseconds.is_some())
    }

    /// Whether a library takes longer than any of the learner's kernels.
    pub fn is_led_by_library(&self) -> bool {
        self.library_microseconds > self.slowest().map_or(0.0, |slowest| slowest.estimated_microseconds)
    }

    pub fn threads(&self) -> u64 {
        self.kernels.iter().fold(0, |all, launches| all.saturating_add(launches.threads))
    }

    pub fn busiest_thread_instructions(&self) -> u64 {
        self.kernels.iter().map(|launches| launches.profile.busiest_thread_instructions).max().unwrap_or(0)
    }

    pub fn is_sampled(&self) -> bool {
        self.kernels.iter().any(|launches| launches.blocks_run < launches.blocks || launches.cut_short)
    }
}

/// A measurement, with what the learner says of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Labelled {
    pub label: Option<String>,
    pub bytes: Option<f64>,
    pub operations: Option<f64>,
    pub measurement: Arc<Measurement>,
}

impl Labelled {
    pub fn name(&self) -> String {
        self.label.clone().unwrap_or_else(|| self.measurement.names.join(", "))
    }

    pub fn median_ms(&self) -> Option<f64> {
        self.measurement.timing.as_ref().map(|timing| timing.median)
    }

    pub fn gb_per_s(&self) -> Option<f64> {
        Some(self.bytes? / self.median_ms()? / 1e6)
    }

    pub fn gflop_per_s(&self) -> Option<f64> {
        Some(self.operations? / self.median_ms()? / 1e6)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub title: Option<String>,
    pub as_roofline: bool,
    pub results: Vec<Labelled>,
}
