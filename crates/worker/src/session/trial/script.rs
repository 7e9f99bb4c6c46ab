//! What a closure asked of the device, kept so that it can be done again and again.
//!
//! Every run must do the same work as the first. So an array that is both read and written is put back before
//! each run: else a sort would get sorted input, and a counter would run past the end of its list. That costs
//! room in the card's cache, so it is left out where no value can change the work.

use super::backups::{Backups, Transfer};
use crate::allocations::Allocations;
use crate::device::Result;
use crate::library::Kernel;
use crate::session::memory::Memory;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use warpbook_ipc::device::Request;
use warpbook_model::device::{EventId, Launch, StreamId};
use warpbook_model::profile::{Profile, Space};
use warpbook_model::{DeviceAddress, ErrorCode, Failure};
use warpbook_ptx::is_steered_by_data;

/// A counter or a list head is no larger.
const COUNTER_BYTES: u64 = 64;

pub enum Step {
    Launch(Rc<Kernel>, Launch),
    Fill { to: DeviceAddress, count: u64, pattern: Vec<u8> },
    Copy(Transfer),
    Record(EventId, StreamId),
    Await(StreamId, EventId),
}

/// Steps that are timed together, after transfers that are not.
#[derive(Default)]
pub struct Leg {
    pub setup: Vec<Transfer>,
    pub steps: Vec<Step>,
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
    calls_malloc: bool,
    calls_free: bool,
}

impl Script {
    /// Takes a request that is about to be carried out.
    pub fn add(&mut self, request: &Request, allocations: &Allocations) {
        let (step, to, bytes) = match *request {
            Request::Write { to, bytes } => (None, to, bytes),
            Request::Fill { to, count, ref pattern } => (
                Some(Step::Fill { to, count, pattern: pattern.to_vec() }),
                to,
                count.saturating_mul(pattern.len() as u64),
            ),
            Request::Copy { to, from, bytes } => {
                self.read.extend(allocations.around(from).map(|allocation| allocation.address));
                (Some(Step::Copy(Transfer { to, from, bytes })), to, bytes)
            }
            Request::RecordEvent(event, stream) => {
                return self.current.steps.push(Step::Record(event, stream));
            }
            Request::AwaitEvent(stream, event) => return self.current.steps.push(Step::Await(stream, event)),
            _ => return self.involves_host = true,
        };
        let Some(target) =
            allocations.around(to).filter(|_| bytes > 0 && allocations.check("", to, bytes).is_ok())
        else {
            return;
        };
        self.written.insert(target.address);
        if bytes == target.bytes && !self.read.contains(&target.address) {
            self.renewed.insert(target.address);
        }
        match step {
            Some(step) => self.current.steps.push(step),
            None => (self.upload, self.involves_host) = (Some((to, bytes)), true),
        }
    }

    /// `writes` are the allocations that the launch may write.
    pub fn add_launch(
        &mut self,
        kernel: &Rc<Kernel>,
        launch: &Launch,
        profile: Option<&Profile>,
        writes: &[DeviceAddress],
        allocations: &Allocations,
    ) {
        let outline = &kernel.module.outline;
        self.calls_malloc |= outline.calls_malloc;
        self.calls_free |= outline.calls_free;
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
                if profile.blocks_run < launch.shape.grid.volume() && outline.has_atomics {
                    let is_small = |at: &&DeviceAddress| {
                        allocations.around(**at).is_some_and(|it| it.bytes <= COUNTER_BYTES)
                    };
                    self.read.extend(writes.iter().filter(is_small));
                }
            }
            None => self.read.extend(allocations.live().map(|allocation| allocation.address)),
        }
        self.current.steps.push(Step::Launch(kernel.clone(), launch.clone()));
    }

    /// Follows a write from the host, which later runs repeat from a copy and leave out of the time.
    pub fn keep_upload(&mut self, memory: &mut Memory, backups: &mut Backups) -> Result<()> {
        let Some((address, bytes)) = self.upload.take() else { return Ok(()) };
        if !self.current.steps.is_empty() {
            self.finished.push(std::mem::take(&mut self.current));
        }
        self.current.setup.push(backups.keep(memory, address, bytes)?);
        Ok(())
    }

    /// The heap cannot be put back, so a run has to clear up after itself.
    pub fn check_heap(&self) -> Result<()> {
        if self.calls_malloc == self.calls_free {
            return Ok(());
        }
        let message = "`bench` repeats its launches, so they must `free` what they `malloc`, and nothing else. Put the \
            launch that allocates and the launch that frees in one closure";
        Err(Failure::new(ErrorCode::NOT_SUPPORTED, message))
    }

    pub fn caveat(&self) -> Option<String> {
        self.involves_host.then(|| "The closure's copies to and from the host are not in the time.".into())
    }

    pub fn into_legs(mut self, backups: &Backups) -> Vec<Leg> {
        self.finished.push(self.current);
        let mut seen = HashSet::new();
        let is_steered = self.finished.iter().flat_map(|leg| &leg.steps).any(|step| {
            matches!(step, Step::Launch(kernel, launch)
                if seen.insert(launch.kernel) && is_steered_by_data(&kernel.module.source.ptx, &kernel.source.entry))
        });
        let changing = (self.written.intersection(&self.read))
            .filter(|address| is_steered && !self.renewed.contains(address));
        self.finished[0].setup.splice(..0, changing.filter_map(|&address| backups.of(address)));
        self.finished
    }
}
