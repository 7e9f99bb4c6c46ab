//! A private folder for one kernel, and the process that cleans up after it however it ends.
//!
//! Every process that the kernel starts inherits a variable that names the folder. The cleanup process waits for
//! the kernel's end of a pipe to close, which even `kill -9` causes. It then ends those processes and removes the
//! folder.

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub const VARIABLE: &str = warpbook_ipc::SCRATCH_VARIABLE;

pub fn private_folder(prefix: &str) -> Result<tempfile::TempDir> {
    let only_owner = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix(prefix).permissions(only_owner).tempdir();
    folder.context("warpbook cannot make a temporary folder; set TMPDIR to one that you can write to")
}

pub struct Scratch {
    path: PathBuf,
    owner: u32,
    cleanup: Child,
}

impl Scratch {
    /// # Safety
    ///
    /// No other thread may exist, as this changes the environment.
    pub unsafe fn create() -> Result<Self> {
        let folder = private_folder("warpbook-")?;
        let path = folder.path().canonicalize()?;
        let cleanup = Command::new(crate::installation::executable()?)
            .arg("cleanup")
            .arg(&path)
            .env_remove(VARIABLE)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("warpbook cannot start a process")?;
        let _ = folder.keep();
        // So that every other temporary folder is as private, and is cleared up with this one.
        let _ = tempfile::env::override_temp_dir(&path);
        // SAFETY: promised by the caller.
        unsafe { std::env::set_var(VARIABLE, &path) };
        Ok(Self { owner: path.metadata()?.uid(), path, cleanup })
    }

    /// Makes the folder again if it is gone. One that somebody else has put in its place is refused.
    pub fn repair(&self) -> Result<()> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        let is_ours = self.path.symlink_metadata()?.uid() == self.owner;
        anyhow::ensure!(is_ours, "{} now belongs to another user", self.path.display());
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes the pipe first.
        let _ = self.cleanup.wait();
    }
}

/// A variable of a process, as it was when that started.
pub fn variable_of(process: Pid, variable: &str) -> Option<Vec<u8>> {
    let environment = std::fs::read(format!("/proc/{}/environ", process.as_raw_pid())).ok()?;
    let mut settings = environment.split(|&byte| byte == 0);
    settings.find_map(|setting| Some(setting.strip_prefix(variable.as_bytes())?.strip_prefix(b"=")?.to_vec()))
}

/// Every process that was started with `variable` set to `value`.
pub fn marked(variable: &str, value: &Path) -> Vec<Pid> {
    let processes = std::fs::read_dir("/proc").into_iter().flatten();
    processes
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok().and_then(Pid::from_raw))
        .filter(|&pid| variable_of(pid, variable).is_some_and(|found| found == value.as_os_str().as_bytes()))
        .collect()
}

/// Kills the [marked] processes, and returns how many there were.
pub fn kill_marked(variable: &str, value: &Path) -> usize {
    marked(variable, value).into_iter().filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count()
}

/// Ends the kernel's processes and removes its folder.
pub fn clear(folder: &Path) {
    // A process may start another, or write a file, while it is being looked for.
    for _ in 0..200 {
        if kill_marked(VARIABLE, folder) == 0 && (std::fs::remove_dir_all(folder).is_ok() || !folder.exists())
        {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// All that the cleanup process does.
pub fn clear_after_kernel(folder: &Path) -> Result<()> {
    let is_scratch = folder.file_name().is_some_and(|name| name.as_bytes().starts_with(b"warpbook-"));
    anyhow::ensure!(is_scratch, "{} is not a kernel's temporary folder", folder.display());
    // The signals that end the kernel must not end this process too.
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, std::sync::Arc::default())?;
    }
    let _ = std::io::stdin().read_to_end(&mut Vec::new());
    clear(folder);
    Ok(())
}
