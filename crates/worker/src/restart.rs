//! Starts the worker again, with the GPU's memory.
//!
//! Only the end of its process stops a spinning kernel or cures a fault, as far as the driver knows. The worker
//! therefore replaces itself with `exec`, which closes the driver's files. It keeps open those that hold the memory,
//! and one with its tables. Its process id, its socket and its place in the link's rings stay as they were.

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use warpbook_context::Snapshot;
use warpbook_gpu::SavedMemory;
use warpbook_ipc::device::Request;
use warpbook_ipc::wire;
use warpbook_model::DeviceError;

/// Holds the number of the descriptor that has the [`Handover`].
const VARIABLE: &str = "WARPBOOK_HANDOVER";

#[derive(Serialize, Deserialize)]
pub struct Handover {
    pub memory: SavedMemory,
    pub snapshot: Snapshot,
    pub cause: DeviceError,
    /// Requests that are never skipped, and that came while the device was lost.
    pub put_off: Vec<Request>,
}

impl Handover {
    /// Returns only if it fails.
    pub fn exec(&self) -> io::Result<Infallible> {
        let mut file = File::from(memfd_create("warpbook-handover", MemfdFlags::empty())?);
        wire::send(&mut file, self).and_then(|()| file.rewind())?;
        let kept: HashSet<RawFd> = self.memory.descriptors().chain([file.as_raw_fd()]).collect();
        for entry in std::fs::read_dir("/proc/self/fd")? {
            let Ok(number @ 3..) = entry?.file_name().to_string_lossy().parse::<RawFd>() else { continue };
            // SAFETY: only its flags are set. If one of the driver's threads has just closed it, that fails.
            let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
            let _ = fcntl_setfd(
                descriptor,
                if kept.contains(&number) { FdFlags::empty() } else { FdFlags::CLOEXEC },
            );
        }
        let mut arguments = std::env::args_os();
        // This is the same program even after an upgrade has replaced its file.
        Err(Command::new("/proc/self/exe")
            .arg0(arguments.next().unwrap_or_default())
            .args(arguments)
            .env(VARIABLE, file.as_raw_fd().to_string())
            .exec())
    }

    /// What the worker's last life left, if it had one. It must be called only once.
    pub fn take() -> io::Result<Option<Self>> {
        let Some(number) = std::env::var(VARIABLE).ok().and_then(|number| number.parse().ok()) else {
            return Ok(None);
        };
        // SAFETY: `exec` left this descriptor open, for this function alone.
        wire::receive(&mut unsafe { File::from_raw_fd(number) }).map(Some)
    }
}
