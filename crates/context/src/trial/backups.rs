//! Copies, on the device, of the allocations that a trial may change.

use crate::allocations::{Allocations, may_hold_pointers};
use crate::device::{Device, Result};
use crate::{Context, LoadedKernel};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use warpbook_model::command::{Command, Launch, StreamId, Submission, addresses_in};
use warpbook_model::error::TrialError;
use warpbook_model::profile::{Profile, Space};
use warpbook_model::{DataType, DeviceAddress, DeviceError, Site};

/// A copy within the device, in the default stream.
fn copy(to: DeviceAddress, from: DeviceAddress, bytes: u64) -> Submission {
    Submission {
        stream: StreamId::DEFAULT,
        site: Site::default(),
        command: Command::Copy { to, from, bytes },
    }
}

#[derive(Serialize, Deserialize)]
pub struct Backups {
    /// What the closure allocates has no earlier state to go back to.
    existing: BTreeSet<DeviceAddress>,
    /// By allocation, the copy that puts it back.
    saved: BTreeMap<DeviceAddress, Submission>,
    copies: Vec<DeviceAddress>,
}

impl Backups {
    pub fn new(allocations: &Allocations) -> Self {
        let existing = allocations.live().map(|allocation| allocation.address).collect();
        Self { existing, saved: BTreeMap::new(), copies: Vec::new() }
    }

    /// Copies a range, and returns the copy that puts it back.
    pub fn keep<D: Device + ?Sized>(
        &mut self,
        context: &mut Context<D>,
        address: DeviceAddress,
        bytes: u64,
    ) -> Result<Submission> {
        let kept = context.allocate(bytes, DataType::Void, Site::default()).map_err(|error| match error {
            DeviceError::OutOfMemory { .. } => DeviceError::Trial(TrialError::NoRoomForBackup(error.into())),
            other => other,
        })?;
        self.copies.push(kept);
        context.start_now(&copy(kept, address, bytes))?;
        Ok(copy(address, kept, bytes))
    }

    /// Backs up the allocation around an address, the first time. A bad address is its command's to report.
    pub fn save<D: Device + ?Sized>(
        &mut self,
        context: &mut Context<D>,
        within: DeviceAddress,
    ) -> Result<()> {
        let Some((address, bytes)) = context.allocations.around(within).map(|it| (it.address, it.bytes))
        else {
            return Ok(());
        };
        if !self.saved.contains_key(&address) && !self.copies.contains(&address) {
            let restoring = self.keep(context, address, bytes)?;
            self.saved.insert(address, restoring);
        }
        Ok(())
    }

    pub fn of(&self, allocation: DeviceAddress) -> Option<Submission> {
        self.saved.get(&allocation).cloned()
    }

    pub fn restore<D: Device + ?Sized>(&self, context: &mut Context<D>) -> Result<()> {
        for (address, restoring) in &self.saved {
            // A variable gets its storage when it is first used, and loses it when it is defined again.
            let allocation = context
                .allocations
                .around(*address)
                .filter(|it| Some((it.address, it.bytes)) == restoring.command.target());
            if allocation
                .is_some_and(|allocation| allocation.name.is_some() || self.existing.contains(address))
            {
                context.start_now(restoring)?;
            }
        }
        self.copies.iter().try_for_each(|&copy| context.release(copy, Site::default()))
    }
}

/// The allocations that a launch may write. A `const` parameter is believed, unless the profile shows otherwise.
pub fn writable(
    kernel: &LoadedKernel,
    launch: &Launch,
    profile: Option<&Profile>,
    allocations: &Allocations,
) -> Vec<DeviceAddress> {
    let mut reached = Vec::new();
    for (argument, parameter) in launch.arguments.iter().zip(&kernel.source.parameters) {
        let is_constant = matches!(parameter.data_type, DataType::Pointer { constant: true, .. });
        reached
            .extend(addresses_in(argument).filter_map(|word| Some((allocations.around(word)?, is_constant))));
    }
    let variables = kernel.module.bindings.iter();
    reached.extend(
        variables.filter_map(|bound| Some((allocations.around(bound.address)?, bound.declared.constant))),
    );
    if reached.iter().any(|(allocation, _)| may_hold_pointers(&allocation.element)) {
        return allocations.live().map(|allocation| allocation.address).collect();
    }
    let seen = profile.iter().flat_map(|profile| &profile.arrays);
    let seen = seen.filter(|array| array.space == Space::Global && array.writers.iter().any(Option::is_some));
    let declared = reached.iter().filter(|(_, is_constant)| !is_constant).map(|(allocation, _)| *allocation);
    declared.chain(seen.filter_map(|array| allocations.around(array.address))).map(|it| it.address).collect()
}
