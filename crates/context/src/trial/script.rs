//! What a closure asked of the device, kept so that it can be done again and again.
//!
//! Every run must do the same work as the first. So an array that is both read and written is put back before
//! each run: else a sort would get sorted input, and a counter would run past the end of its list. That costs
//! room in the card's cache, so it is left out where no value can change the work.

use super::backups::Backups;
use crate::allocations::Allocations;
use crate::device::{Device, Result};
use crate::{Context, LoadedKernel};
use std::collections::{BTreeSet, HashSet};
use warpbook_model::command::{Command, Submission};
use warpbook_model::error::{Remark, TrialError};
use warpbook_model::profile::{Profile, Space};
use warpbook_model::{DeviceAddress, DeviceError, KernelId};
use warpbook_ptx::is_steered_by_data;

/// A counter or a list head is no larger.
const COUNTER_BYTES: u64 = 64;

/// Commands that are timed together, after copies that are not.
#[derive(Default)]
pub struct Leg {
    pub setup: Vec<Submission>,
    pub steps: Vec<Submission>,
}

#[derive(Default)]
pub struct Script {
    finished: Vec<Leg>,
    current: Leg,
    /// A write from the host, whose bytes have yet to be kept.
    upload: Option<(DeviceAddress, u64)>,
    involves_host: bool,
    read: BTreeSet<DeviceAddress>,
    written: BTreeSet<DeviceAddress>,
    /// Those that the closure overwrites whole before anything reads them.
    renewed: BTreeSet<DeviceAddress>,
    kernels: HashSet<KernelId>,
    /// Whether the values in memory can change how much work one of those kernels does.
    is_steered: bool,
    calls_malloc: bool,
    calls_free: bool,
}

impl Script {
    /// Takes a command, other than a launch, that has been accepted.
    pub fn add(&mut self, submission: &Submission, allocations: &Allocations) {
        let command = &submission.command;
        match *command {
            Command::Download { .. } => return self.involves_host = true,
            Command::Upload { to, bytes } => (self.upload, self.involves_host) = (Some((to, bytes)), true),
            _ => self.current.steps.push(submission.clone()),
        }
        if let Command::Routine(routine) = command {
            for operand in routine.used() {
                let holder = allocations.around(operand.starts[0]).map(|allocation| allocation.address);
                self.read.extend(holder.filter(|_| operand.is_read));
                self.written.extend(holder.filter(|_| operand.is_written));
            }
        }
        self.read.extend(command.source().and_then(|(from, _)| Some(allocations.around(from)?.address)));
        let Some((target, bytes)) =
            command.target().and_then(|(to, bytes)| Some((allocations.around(to)?, bytes)))
        else {
            return;
        };
        self.written.insert(target.address);
        if bytes == target.bytes && !self.read.contains(&target.address) {
            self.renewed.insert(target.address);
        }
    }

    /// `writes` are the allocations that the launch may write.
    pub fn add_launch(
        &mut self,
        kernel: &LoadedKernel,
        submission: &Submission,
        profile: Option<&Profile>,
        writes: &[DeviceAddress],
        allocations: &Allocations,
    ) {
        let outline = &kernel.module.outline;
        self.calls_malloc |= outline.calls_malloc;
        self.calls_free |= outline.calls_free;
        self.is_steered |= self.kernels.insert(kernel.source.id)
            && is_steered_by_data(&kernel.module.source.ptx, &kernel.source.entry);
        self.written.extend(writes);
        match profile.filter(|profile| !profile.cut_short) {
            Some(profile) => {
                let global = profile.arrays.iter().filter(|array| array.space == Space::Global);
                self.read.extend(
                    global
                        .filter(|array| array.readers.iter().any(Option::is_some))
                        .map(|array| array.address),
                );
                // Only the blocks that were left out may have had something to count.
                if profile.blocks_run < profile.shape.grid.volume() && outline.has_atomics {
                    let is_small = |at: &&DeviceAddress| {
                        allocations.around(**at).is_some_and(|it| it.bytes <= COUNTER_BYTES)
                    };
                    self.read.extend(writes.iter().filter(is_small));
                }
            }
            None => self.read.extend(allocations.live().map(|allocation| allocation.address)),
        }
        self.current.steps.push(submission.clone());
    }

    /// Follows a write from the host, which later runs repeat from a copy and leave out of the time.
    pub fn keep_upload<D: Device + ?Sized>(
        &mut self,
        context: &mut Context<D>,
        backups: &mut Backups,
    ) -> Result<()> {
        let Some((address, bytes)) = self.upload.take() else { return Ok(()) };
        if !self.current.steps.is_empty() {
            self.finished.push(std::mem::take(&mut self.current));
        }
        self.current.setup.push(backups.keep(context, address, bytes)?);
        Ok(())
    }

    /// The heap cannot be put back, so a run has to clear up after itself.
    pub fn check_heap(&self) -> Result<()> {
        if self.calls_malloc == self.calls_free {
            Ok(())
        } else {
            Err(DeviceError::Trial(TrialError::UnbalancedHeap))
        }
    }

    pub fn caveat(&self) -> Option<Remark> {
        self.involves_host.then_some(Remark::CopiesNotTimed)
    }

    pub fn into_legs(mut self, backups: &Backups) -> Vec<Leg> {
        self.finished.push(self.current);
        let changing = (self.written.intersection(&self.read))
            .filter(|address| self.is_steered && !self.renewed.contains(address));
        self.finished[0].setup.splice(..0, changing.filter_map(|&address| backups.of(address)));
        self.finished
    }
}
