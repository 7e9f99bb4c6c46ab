//! Makes again what a cleaner of temporary files has removed from the kernel's folder.

use super::Session;
use super::program::Programs;
use crate::output::CellError;
use crate::programs::nvcc::LAUNCHERS;
use anyhow::{Context, Result};

impl Session {
    fn mend_programs(&mut self) -> Result<()> {
        let folder = &self.programs.folder;
        let launchers = LAUNCHERS.iter().map(|(name, _)| folder.join("launchers").join(name));
        let mut files = launchers.chain(["bin/nvcc", "input", "socket"].map(|name| folder.join(name)));
        if !files.all(|file| file.symlink_metadata().is_ok()) {
            let _ = std::fs::remove_dir_all(folder);
            let fresh = Programs::new(self.scratch.path())?;
            (self.programs.open_folder, self.programs.listener) = (fresh.open_folder, fresh.listener);
        }
        Ok(())
    }

    pub(super) fn mend_scratch(&mut self) -> Result<(), CellError> {
        let mended =
            self.scratch.mend().and_then(|()| self.environment.lay_out()).and_then(|()| self.mend_programs());
        Ok(mended.context("the kernel's temporary folder cannot be made again")?)
    }
}
