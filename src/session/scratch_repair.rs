//! Makes again what a cleaner of temporary files has removed from the kernel's folder.

use super::Session;
use super::program::Programs;
use crate::output::CellError;
use crate::programs::tools::Tools;
use anyhow::{Context, Result};

impl Session {
    fn repair_programs(&mut self) -> Result<()> {
        let folder = &self.programs.folder;
        let has_channels = ["input", "socket"].iter().all(|name| folder.join(name).exists());
        if !has_channels || !Tools(folder.clone()).is_whole() {
            let _ = std::fs::remove_dir_all(folder);
            let fresh = Programs::new(self.scratch.path())?;
            (self.programs.open_folder, self.programs.listener) = (fresh.open_folder, fresh.listener);
        }
        Ok(())
    }

    pub(super) fn repair_scratch(&mut self) -> Result<(), CellError> {
        let repaired = self
            .scratch
            .repair()
            .and_then(|()| self.environment.lay_out())
            .and_then(|()| self.repair_programs());
        Ok(repaired.context("the kernel's temporary folder cannot be made again")?)
    }
}
