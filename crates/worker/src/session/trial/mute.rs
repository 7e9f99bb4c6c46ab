//! Silences `printf`. The driver writes it straight to standard output, so that is what has to change.

use crate::device::Result;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use warpbook_model::{ErrorCode, Failure};

/// Holds the real standard output, and puts it back when dropped.
pub struct Mute(OwnedFd);

fn redirect(to: &impl AsRawFd) -> io::Result<()> {
    // SAFETY: both descriptors are open, and standard output stays so.
    if unsafe { libc::dup2(to.as_raw_fd(), libc::STDOUT_FILENO) } < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

impl Mute {
    pub fn new() -> Result<Self> {
        let mute = || {
            let real = io::stdout().as_fd().try_clone_to_owned()?;
            redirect(&File::options().write(true).open("/dev/null")?).map(|()| Self(real))
        };
        mute().map_err(|error| {
            Failure::new(ErrorCode::OPERATING_SYSTEM, format!("cannot silence `printf`: {error}"))
        })
    }
}

impl Drop for Mute {
    fn drop(&mut self) {
        // It cannot fail, since both descriptors are open.
        let _ = redirect(&self.0);
    }
}
