//! The start of the process that runs cells: it sorts out its descriptors, then hands over to the prelude.

use super::shim::Settings;
use anyhow::{Context, Result};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use rustix::stdio;
use std::ffi::c_int;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::process::ExitCode;

/// Descriptors inherited from the kernel process.
#[derive(Clone, Copy, clap::Args)]
pub struct Channels {
    pub socket: RawFd,
    pub stdout: RawFd,
    pub stderr: RawFd,
}

pub fn run(channels: Channels) -> Result<ExitCode> {
    let (settings, _) = Settings::load()?;
    // SAFETY: the kernel process passed these on for this process to own.
    let [socket, stdout, stderr] =
        [channels.socket, channels.stdout, channels.stderr].map(|it| unsafe { OwnedFd::from_raw_fd(it) });
    // Unlike the originals, the copies are not inherited by the programs that a cell starts.
    let private = |descriptor: OwnedFd| descriptor.try_clone().map(IntoRawFd::into_raw_fd);
    let from_evcxr = stdio::stdin().try_clone_to_owned()?.into_raw_fd();
    let (to_evcxr, socket) = (stdio::stdout().try_clone_to_owned()?.into_raw_fd(), private(socket)?);
    stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    stdio::dup2_stdout(stdout)?;
    stdio::dup2_stderr(stderr)?;
    // SAFETY: no other thread exists. The libraries are Rust's and our own, and the function's type is as the
    // prelude declares it.
    unsafe {
        std::env::remove_var("EVCXR_IS_RUNTIME");
        // Loaded first and by path, so that the loader never has to search for either.
        let load = |path: &std::path::Path| {
            Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL)
                .with_context(|| format!("cannot load {}", path.display()))
        };
        let (_std, prelude) = (load(&settings.toolchain.std_library)?, load(&settings.prelude.library())?);
        let serve =
            prelude.get::<unsafe extern "C" fn(c_int, c_int, c_int) -> c_int>(b"warpbook_serve_cells")?;
        std::process::exit(serve(from_evcxr, to_evcxr, socket))
    }
}
