//! Runs a sequence of launches and of the host's writes, as often as it is asked to.

use crate::Result;
use std::ops::Range;
use std::sync::Arc;
use warpbook_model::{DeviceAddress, DeviceError, Finding, Shape, SimulatorError};
use warpbook_simulator::follow::{Extent, Follower, Replayed};
use warpbook_simulator::{BoundProgram, Inspection, LaunchRequest, MemoryView, Monitor, Program};

/// The warp instructions of a launch that is run whole. That takes about a second.
pub const BUDGET: u64 = 10_000_000;

/// A launch of an annotated program.
pub struct DebugLaunch {
    pub program: Arc<Program>,
    pub bindings: Vec<(String, DeviceAddress)>,
    pub entry: String,
    pub name: String,
    pub shape: Shape,
    pub arguments: Vec<Vec<u8>>,
    pub cooperative: bool,
}

/// A device's memory, which stands still.
#[derive(Clone, Copy)]
pub struct DeviceMemory<'a> {
    pub view: &'a dyn MemoryView,
    /// An unchanged copy of it, which knows what the view cannot tell: the simulator's heap and functions.
    pub layout: &'a Inspection,
}

/// A copy of the memory, which launches change.
pub struct Run<'a> {
    pub view: &'a dyn MemoryView,
    pub copy: Inspection,
}

impl<'a> DeviceMemory<'a> {
    pub(crate) fn start(self) -> Run<'a> {
        Run { view: self.view, copy: self.layout.unchanged() }
    }
}

pub struct Launched {
    pub launch: DebugLaunch,
    /// Whether all its blocks ran within the budget, or up to a fault.
    pub is_whole: bool,
    pub instructions: u64,
    pub findings: Vec<Finding>,
    pub has_faulted: bool,
}

pub enum Step {
    Launch(Launched),
    /// `by` names a launch that was too large to follow, if these are its results and not the host's data.
    Write {
        to: DeviceAddress,
        contents: Vec<u8>,
        gaps: Vec<Range<u64>>,
        by: Option<String>,
    },
    Copy {
        to: DeviceAddress,
        from: DeviceAddress,
        bytes: u64,
    },
}

impl Step {
    pub fn launched(&self) -> Option<&Launched> {
        if let Self::Launch(launched) = self { Some(launched) } else { None }
    }
}

impl DebugLaunch {
    /// Where the launch is too large to run whole, its last block is the likeliest to fault. It must be able to run alone.
    pub(crate) fn last_block(&self) -> Option<u64> {
        Some(self.shape.grid.volume() - 1).filter(|&last| last > 0 && !self.cooperative)
    }

    pub(crate) fn all_blocks(&self, budget: u64) -> Extent {
        Extent { blocks: 0..self.shape.grid.volume(), budget }
    }
}

impl Launched {
    /// What must run for one block to be seen as it is. A launch that is too large has only that block run.
    pub fn extent_for(&self, block: u64) -> Extent {
        match self.is_whole || self.launch.cooperative {
            true => self.launch.all_blocks(BUDGET),
            false => Extent { blocks: block..block + 1, budget: BUDGET },
        }
    }
}

/// A fault is part of a trace. Any other error ends it.
pub fn unless_failed(replayed: Replayed) -> Result<Replayed> {
    match replayed.outcome.error {
        None | Some(SimulatorError::Fault(..)) => Ok(replayed),
        Some(SimulatorError::Cancelled) => Err(DeviceError::Interrupted),
        Some(error) => Err(error.into()),
    }
}

impl Run<'_> {
    pub fn launch(
        &mut self,
        launch: &DebugLaunch,
        extent: Extent,
        follower: Option<&mut dyn Follower>,
        monitor: &mut dyn Monitor,
    ) -> Replayed {
        let DebugLaunch { ref program, ref entry, ref name, shape, cooperative, .. } = *launch;
        let bindings: Vec<_> =
            launch.bindings.iter().map(|(symbol, address)| (&**symbol, *address)).collect();
        let arguments: Vec<_> = launch.arguments.iter().map(Vec::as_slice).collect();
        let request = LaunchRequest { entry, name, shape, arguments: &arguments, cooperative };
        self.copy.follow(
            (self.view, BoundProgram { program, bindings: &bindings }),
            &request,
            extent,
            follower,
            monitor,
        )
    }

    /// Runs a launch for the first time, to see how it ends.
    pub fn try_out(
        &mut self,
        launch: DebugLaunch,
        budget: u64,
        monitor: &mut dyn Monitor,
    ) -> Result<Launched> {
        let Replayed { mut outcome, instructions, ran_out_of_budget } =
            unless_failed(self.launch(&launch, launch.all_blocks(budget), None, monitor))?;
        let is_whole = outcome.error.is_some() || !ran_out_of_budget;
        if let Some(last) = launch.last_block().filter(|_| !is_whole) {
            let extent = Extent { blocks: last..last + 1, budget: BUDGET };
            let alone = unless_failed(self.launch(&launch, extent, None, monitor))?.outcome;
            outcome = if alone.error.is_some() { alone } else { outcome };
        }
        Ok(Launched {
            launch,
            is_whole,
            instructions,
            has_faulted: outcome.error.is_some(),
            findings: outcome.findings,
        })
    }

    /// Takes a step with no follower. A launch that is too large is left out, since a write of its results follows.
    pub fn take(&mut self, step: &Step, monitor: &mut dyn Monitor) -> Result<()> {
        match *step {
            Step::Launch(Launched { ref launch, is_whole: true, .. }) => {
                unless_failed(self.launch(launch, launch.all_blocks(BUDGET), None, monitor))?;
            }
            Step::Launch(_) => {}
            Step::Write { to, ref contents, ref gaps, .. } => {
                self.copy.write(self.view, to, contents, gaps)?
            }
            Step::Copy { to, from, bytes } => {
                let (contents, gaps) = self.copy.read(self.view, from, bytes)?;
                self.copy.write(self.view, to, &contents, &gaps)?;
            }
        }
        Ok(())
    }
}
