//! `timeline`: when each launch and each copy runs.

use super::trial::Launched;
use crate::error::attempt;
use crate::show::{Shown, offer, show};
use crate::{CudaError, connection, notebook};
use std::fmt;
use warpbook_ipc::cell::Epoch;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::timeline;

/// Each stream's launches and copies against time: measured on a GPU, and estimated on the simulator.
#[derive(Clone)]
pub struct Timeline(timeline::Timeline);

/// Closes the worker's timeline, however the closure ends.
struct Open(Epoch);

impl Drop for Open {
    fn drop(&mut self) {
        connection::release(self.0, &Request::CloseTimeline);
    }
}

/// Does the closure's work, waits for it, and gives its timeline. Unlike `inspect`, it keeps the results.
#[track_caller]
pub fn timeline<R: Launched>(work: impl FnOnce() -> R) -> Result<Timeline, CudaError> {
    let open = attempt(|| {
        connection::with(|device| device.ask(&Request::OpenTimeline).map(|_| Open(device.epoch)))
    })?;
    work().into_result()?;
    attempt(|| {
        connection::with(|device| {
            device.owns(open.0, "what `timeline` had seen")?;
            match device.ask(&Request::ReadTimeline)? {
                Reply::Timeline(timeline) => Ok(Timeline(timeline)),
                other => Err(notebook::unexpected(&other)),
            }
        })
    })
}

impl Timeline {
    /// From the start of the first command to the end of the last.
    pub fn microseconds(&self) -> f64 {
        self.0.microseconds()
    }

    /// How much longer the device would be busy if it ran one command at a time. It is 0 if nothing overlaps.
    pub fn overlap_microseconds(&self) -> f64 {
        self.0.overlap()
    }

    /// Whether its times are estimates, as they are on the simulator.
    pub fn is_estimate(&self) -> bool {
        self.0.estimated_for.is_some()
    }

    /// Shows it now. A cell's last expression needs no such call.
    pub fn show(&self) {
        show(Shown::Timeline(self.0.clone()));
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        offer(|| Shown::Timeline(self.0.clone()));
        let mut fields = f.debug_struct("Timeline");
        fields.field("microseconds", &self.microseconds()).field("is_estimate", &self.is_estimate()).finish()
    }
}
