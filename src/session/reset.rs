//! Making a session as good as new, which is many times quicker than starting another.

use super::Session;
use super::device::DeviceSupervisor;
use super::exercise::Exercises;
use crate::explain::Sources;
use crate::output::{CellError, Frontend, MACHINE_FAULT, Output};
use warpbook_model::Failure;
use warpbook_model::device::{Check, Properties};

struct NoFrontend;

impl Frontend for NoFrontend {
    fn emit(&mut self, _: Output) {}
}

impl Session {
    /// Forgets every variable, definition, setting and answer, and moves to this process's current folder.
    pub fn reset(&mut self, seed: u64) -> Result<Properties, CellError> {
        let failed = |failure: Failure| CellError::plain(failure.code.name(), failure.message);
        // If there is no device, that is said without waiting for evcxr.
        self.open_device().map_err(failed)?;
        self.engine.forget_settings();
        self.execute(":clear", 0, Box::new(NoFrontend))?;
        let compiler = self.compiler.as_mut().map_err(|why| CellError::plain(MACHINE_FAULT, why))?;
        compiler.clear();
        let stdout = self.output.writers()[0].try_clone().map_err(anyhow::Error::from)?;
        self.device = DeviceSupervisor::new(Some(compiler.toolkit()), stdout.into());
        (self.check, self.sources, self.exercises) =
            (Check::default(), Sources::default(), Exercises::default());
        (self.programs.flags, self.programs.groups) = Default::default();
        (self.exercises.seed, self.shows_notes) = (seed, true);
        self.open_device().map_err(failed)
    }
}
