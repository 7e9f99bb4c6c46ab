//! The folder of commands that warpbook stands in for. A notebook's shell commands and `warpbook exec` have it on their path.

use super::{Target, host_compiler, nvcc};
use anyhow::Result;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub struct Tools(pub PathBuf);

impl Tools {
    fn files() -> impl Iterator<Item = String> {
        let launchers = nvcc::LAUNCHERS.iter().map(|(name, _)| format!("launchers/{name}"));
        let commands =
            ["nvcc", "warpbook"].iter().chain(&host_compiler::NAMES).map(|name| format!("bin/{name}"));
        launchers.chain(commands)
    }

    pub fn is_whole(&self) -> bool {
        Self::files().all(|file| self.0.join(file).is_symlink())
    }

    pub fn create(folder: &Path) -> Result<Self> {
        for tool in Self::files() {
            crate::folders::link(&crate::installation::executable()?, &folder.join(tool))?;
        }
        Ok(Self(folder.into()))
    }

    pub fn command(&self, name: &str) -> PathBuf {
        self.0.join("bin").join(name)
    }

    pub fn path(&self, inherited: &OsStr, target: Option<Target>) -> Result<OsString> {
        let mut path: Vec<_> = std::env::split_paths(inherited).collect();
        // NVIDIA's own tools serve on a GPU, and would find none to watch on the simulator.
        path.insert(
            if target.is_some_and(|it| it.is_simulator) { 0 } else { path.len() },
            self.0.join("launchers"),
        );
        path.insert(0, self.0.join("bin"));
        Ok(std::env::join_paths(path)?)
    }
}

/// Takes such folders off the path, so that a build finds the real compilers.
///
/// # Safety
///
/// No other thread may exist.
unsafe fn use_real_compilers() -> Result<()> {
    let (own, path) = (crate::installation::executable()?, std::env::var_os("PATH").unwrap_or_default());
    let is_ours = |folder: &PathBuf| folder.join("g++").canonicalize().is_ok_and(|program| program == own);
    let others = std::env::join_paths(std::env::split_paths(&path).filter(|folder| !is_ours(folder)))?;
    // SAFETY: promised by the caller.
    unsafe {
        std::env::set_var("PATH", others);
        crate::installation::use_own_tools()
    }
}

/// Plays the tool that this program was called as, if it was called as one.
///
/// # Safety
///
/// No other thread may exist.
pub unsafe fn run_if_called() -> Option<Result<ExitCode>> {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let (called, words) = (words.next()?, words.collect::<Vec<_>>());
    // SAFETY: promised by the caller.
    let prepare = || unsafe { use_real_compilers() };
    match Path::new(&called).file_name()?.to_str()? {
        "nvcc" => Some(prepare().and_then(|()| nvcc::run(&words))),
        name if host_compiler::NAMES.contains(&name) => {
            Some(prepare().and_then(|()| host_compiler::run(&words)))
        }
        name => nvcc::LAUNCHERS
            .iter()
            .find(|(it, _)| *it == name)
            .map(|(_, note)| nvcc::launch(name, note, &words)),
    }
}
