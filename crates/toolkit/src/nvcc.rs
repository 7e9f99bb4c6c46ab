//! Has nvcc compile a text to PTX, for code that NVRTC cannot take.

use crate::runner::in_folder_with;
use crate::{Compiled, ToolError, Toolkit, flags, log, run};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

impl Toolkit {
    /// nvcc hands `arguments` to a shell, so they must hold nothing that one would act on.
    pub fn nvcc_to_ptx(
        &self,
        source: &str,
        file_name: &str,
        arguments: &[String],
        include_folders: &[PathBuf],
        cancel: &AtomicBool,
    ) -> Result<Compiled, ToolError> {
        let mut nvcc = self.command("nvcc")?;
        let folder = in_folder_with(&mut nvcc, file_name, source.as_bytes())?;
        nvcc.args(["-ccbin=g++", "-ptx", "-o", "out.ptx", file_name]).args(flags::EXTENSIONS).args(arguments);
        // A folder's name may hold anything, so it goes by a name of ours.
        for (index, target) in include_folders.iter().enumerate() {
            std::os::unix::fs::symlink(target, folder.path().join(format!("include{index}")))?;
            nvcc.arg(format!("-Iinclude{index}"));
        }
        let warnings = run(&mut nvcc, Some(cancel)).map_err(|error| match error {
            ToolError::Rejected(log) if !log::has_errors(&log) && log::tool_errors(&log).is_empty() => {
                ToolError::Machine(format!("nvcc, which needs `g++` on the PATH, failed: {}", log.trim()))
            }
            other => other,
        })?;
        let ptx = std::fs::read(folder.path().join("out.ptx"))?;
        Ok(Compiled { ptx: String::from_utf8_lossy(&ptx).into_owned(), warnings })
    }
}
