//! The context's tables, for a new context over a device that has the old one's memory at the same addresses.
//!
//! Code is not in it: kernels are loaded again when they are next launched.

use crate::device::{Device, Result};
use crate::modules::VariableTable;
use crate::streams::Handles;
use crate::trial::{SuspendedTrial, Trial};
use crate::{AllocationKind, Context};
use serde::{Deserialize, Serialize};
use warpbook_model::device::{Check, Limit, RestartLosses};
use warpbook_model::{Allocation, DeviceError, Site};

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    check: Check,
    allocations: Vec<(Allocation, AllocationKind, Site)>,
    variables: VariableTable,
    handles: Handles,
    limits: Vec<(Limit, u64)>,
    trace_count: u64,
    trial: Option<SuspendedTrial>,
    losses: RestartLosses,
}

impl<D: Device + ?Sized> Context<D> {
    /// It makes no call of the device, which may be lost. This context is of no use afterwards.
    pub fn take_snapshot(&mut self) -> Snapshot {
        let (variables, losses) = std::mem::take(&mut self.modules).unload();
        Snapshot {
            check: self.check(),
            allocations: self
                .allocations
                .live()
                .map(|it| (it.allocation.clone(), it.kind, it.allocated))
                .collect(),
            variables,
            handles: self.streams.handles(),
            limits: self.limits.clone(),
            trace_count: self.debugging.trace_count,
            trial: self.trial.take().map(Trial::suspend),
            losses,
        }
    }

    /// Fills a new context. `cause` is what ended the old one.
    pub fn restore(&mut self, snapshot: Snapshot, cause: DeviceError) -> Result<RestartLosses> {
        self.begin_run(snapshot.check);
        for (allocation, kind, site) in snapshot.allocations {
            let address = allocation.address;
            self.track_allocation(allocation, kind, site);
            self.initialised.stop_following(address);
        }
        self.modules.variables = snapshot.variables;
        self.debugging.trace_count = snapshot.trace_count;
        self.create_again(snapshot.handles)?;
        snapshot.limits.into_iter().try_for_each(|(limit, value)| self.set_limit(limit, value))?;
        snapshot.trial.map_or(Ok(()), |trial| self.resume_trial(trial, cause))?;
        Ok(snapshot.losses)
    }
}
