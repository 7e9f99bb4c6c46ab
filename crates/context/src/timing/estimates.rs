//! Profiles a launch on a copy of the memory, and estimates its time from the same run.

use crate::device::{DeviceView, Result};
use crate::{Context, LoadedKernel};
use warpbook_estimate::{Kernel, Recorder, SAMPLE};
use warpbook_model::DeviceError;
use warpbook_model::command::Launch;
use warpbook_model::estimate::Estimate;
use warpbook_model::profile::Profile;
use warpbook_model::validation::Resources;
use warpbook_simulator::{BoundProgram, Inspection, Outcome};

/// What the launches of one trial, one cell or one program may sample in all. Each may take half of what is left, so
/// that many different launches get quick and rougher estimates.
pub struct Samples(u64);

impl Default for Samples {
    fn default() -> Self {
        Self(8 * SAMPLE)
    }
}

impl Samples {
    /// Whether the next launch gets a full sample.
    pub fn is_ample(&self) -> bool {
        self.next() == SAMPLE
    }

    fn next(&self) -> u64 {
        (self.0 / 2).clamp(SAMPLE / 64, SAMPLE)
    }
}

pub struct Profiled {
    pub profile: Profile,
    pub estimate: Estimate,
}

/// How a launch is to be profiled.
pub struct Profiling<'a> {
    /// The memory as earlier launches have left it, if they did not run on the device.
    pub copy: &'a mut Option<Inspection>,
    pub samples: &'a mut Samples,
    /// The warp instructions up to which a launch runs whole, so that its counts are exact.
    pub budget: u64,
    pub is_interruptible: bool,
    pub reports_findings: bool,
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// What ptxas says of a kernel. It is asked once.
    pub fn resources(&mut self, kernel: &LoadedKernel) -> Option<Resources> {
        *kernel.resources.get_or_init(|| self.reporter.client.resources(&kernel.source))
    }

    /// The device must be idle.
    pub(crate) fn profile(
        &mut self,
        kernel: &LoadedKernel,
        launch: &Launch,
        how: Profiling,
    ) -> Result<Profiled> {
        let (program, code, bindings) =
            (kernel.module.program()?, kernel.module.code()?, kernel.module.addresses());
        let (entry, bound) = (&*kernel.source.entry, BoundProgram { program: &program, bindings: &bindings });
        let static_shared_bytes = program.kernel(entry).map_or(0, |info| info.needs.static_shared_bytes);
        let modelled = Kernel { code, entry, static_shared_bytes, resources: self.resources(kernel) };
        let mut recorder = Recorder::new(modelled, launch.shape, self.settings.card(), how.samples.next());

        let profile = self.with_memory(&kernel.source.name, how.is_interruptible, |memory, monitor| {
            let copy = how.copy.get_or_insert_with(|| memory.layout.unchanged());
            let run = kernel.simulate(entry, launch, |request| {
                copy.launch((memory.view, bound), request, how.budget, Some(&mut recorder), monitor)
            });
            run.map_err(|Outcome { findings, error }| {
                let findings = if how.reports_findings { findings } else { Vec::new() };
                monitor.end(Outcome { findings, error }).err().unwrap_or(DeviceError::Interrupted)
            })
        });
        how.samples.0 = how.samples.0.saturating_sub(recorder.work());
        profile.map(|profile| Profiled { profile, estimate: recorder.estimate() })
    }
}
