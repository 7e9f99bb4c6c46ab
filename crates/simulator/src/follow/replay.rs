//! Runs launches for a follower on a copy of a device's memory, and makes the host's changes between them.

use super::Follower;
use crate::execute::Stop;
use crate::memory::Storage;
use crate::{BoundProgram, Inspection, LaunchRequest, MemoryView, Monitor, ObserverSet, Outcome};
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use warpbook_model::{DeviceAddress, SimulatorError};

/// How much of a launch is to run.
#[derive(Clone, Debug)]
pub struct Extent {
    /// They run in order.
    pub blocks: Range<u64>,
    /// Warp instructions.
    pub budget: u64,
}

pub struct Replayed {
    pub outcome: Outcome,
    pub instructions: u64,
    pub ran_out_of_budget: bool,
}

impl Inspection {
    /// Another copy of the same device, without what has been written to this one.
    pub fn unchanged(&self) -> Self {
        let mut copy = Self::default();
        (copy.memory, copy.modules) = (self.memory.lazy_copy(), self.modules.clone());
        copy
    }

    /// Runs a launch with every check, and tells `follower` what it does.
    pub fn follow(
        &mut self,
        (view, bound): (&dyn MemoryView, BoundProgram),
        launch: &LaunchRequest,
        extent: Extent,
        follower: Option<&mut dyn Follower>,
        monitor: &mut dyn Monitor,
    ) -> Replayed {
        let observers = ObserverSet { follower: follower.is_some(), ..ObserverSet::checks(true) };
        let replayed = self.with_copy(view, bound, |copy, module| {
            let mut state = copy.new_launch(monitor, observers, extent.budget);
            state.follower = follower.map(|follower| RefCell::new(follower as &mut dyn Follower));
            state.chosen_blocks = Some(extent.blocks);
            let stop = copy.run(&mut state, module, launch, observers).err();
            let ran_out_of_budget = matches!(stop.as_deref(), Some(Stop::OutOfBudget));
            Replayed {
                instructions: state.instructions.get(),
                outcome: state.outcome(stop),
                ran_out_of_budget,
            }
        });
        replayed.unwrap_or_else(|error| Replayed {
            outcome: error.into(),
            instructions: 0,
            ran_out_of_budget: false,
        })
    }

    /// The copy's contents for a range, with the range's offsets in them.
    fn open(
        &mut self,
        view: &dyn MemoryView,
        address: DeviceAddress,
        bytes: u64,
    ) -> Result<(Rc<Storage>, Range<u64>), SimulatorError> {
        self.add_allocations(view);
        let opened = self.memory.region_mut(address.0).and_then(|region| {
            let (start, len) = (region.allocation.address, region.allocation.bytes);
            if region.storage.is_none() {
                region.storage = Storage::lazy_copy(view, start, len).map(Rc::new);
            }
            let offset = address.0 - start.0;
            let storage = region.storage.clone().filter(|_| bytes <= len - offset)?;
            storage.fetch_range(view, start, offset..offset + bytes).ok()?;
            Some((storage, offset..offset + bytes))
        });
        opened.ok_or(SimulatorError::InvalidRange { address, bytes })
    }

    /// The bytes, and the parts of them that nothing has written.
    pub fn read(
        &mut self,
        view: &dyn MemoryView,
        from: DeviceAddress,
        bytes: u64,
    ) -> Result<(Vec<u8>, Vec<Range<u64>>), SimulatorError> {
        let (storage, range) = self.open(view, from, bytes)?;
        let mut contents = vec![0; bytes as usize];
        storage.bytes.read(range.start as usize, &mut contents);
        let gaps = storage.written.gaps(range.clone());
        Ok((contents, gaps.into_iter().map(|gap| gap.start - range.start..gap.end - range.start).collect()))
    }

    /// Writes what [`Self::read`] gives. Gaps are kept only in an allocation that is not yet all written.
    pub fn write(
        &mut self,
        view: &dyn MemoryView,
        to: DeviceAddress,
        contents: &[u8],
        gaps: &[Range<u64>],
    ) -> Result<(), SimulatorError> {
        let (storage, range) = self.open(view, to, contents.len() as u64)?;
        storage.bytes.write(range.start as usize, contents);
        storage.written.set(range.clone(), true);
        gaps.iter()
            .for_each(|gap| storage.written.set(range.start + gap.start..range.start + gap.end, false));
        Ok(())
    }
}
