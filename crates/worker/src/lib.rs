//! The process that owns the device, a GPU or the simulator.
//!
//! A worker lives as long as its device does. It has no reset and no way to cancel: it is ended, and another is
//! started. `server` reads requests, `session` carries them out on a `device::Device`, and this file chooses
//! which device that is.

mod allocations;
mod budget;
mod device;
mod embedded;
mod fault;
mod gpu;
mod library;
mod reporter;
mod server;
mod session;
mod settings;
mod simulated;
mod validation;
mod watch;
mod wording;

pub use embedded::{Embedded, Footprint};
pub use library::Manner;
pub use reporter::Audience;
pub use settings::Settings;
pub use simulated::SIMULATED_TIME;

use device::Device;
use gpu::{Gpu, Obstacle};
use reporter::Reporter;
use session::Session;
use simulated::Simulated;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use warpbook_ipc::link::{Link, Side};
use warpbook_model::Failure;
use warpbook_model::device::{Choice, Properties, Report};

pub struct Options {
    pub choice: Choice,
    /// Where to open the link to the cell process.
    pub link: PathBuf,
    /// Takes [`Report`]s to the kernel process.
    pub reports: UnixStream,
    /// `libcudadevrt.a`, which relocatable modules are linked with on a GPU.
    pub device_runtime: Option<PathBuf>,
    pub toolkit_version: Option<(u32, u32)>,
}

/// Serves requests until the link is closed or the device is poisoned.
///
/// It takes over the process: `printf` output goes to standard output, and a GPU redirects standard error.
pub fn serve(options: Options) -> io::Result<()> {
    let link = Link::open(&options.link, Side::Worker)?;
    let opened =
        Settings::from_environment().and_then(|settings| Ok((open(&options, settings, &link)?, settings)));
    let mut reporter = Reporter::new(Box::new(options.reports));
    match opened {
        Ok(((device, no_gpu), settings)) => {
            reporter.send(&Report::Ready { properties: device.properties(), no_gpu });
            server::run(link, Session::new(device, settings, reporter))
        }
        Err(failure) => {
            reporter.send(&Report::Unavailable(failure));
            Ok(())
        }
    }
}

/// The device, and why an automatic choice fell to the simulator.
fn open(
    options: &Options,
    settings: Settings,
    link: &Link,
) -> Result<(Box<dyn Device>, Option<String>), Failure> {
    let no_gpu = match options.choice {
        Choice::Simulator => None,
        choice => match Gpu::open(options, settings, link.mapping()) {
            Ok(gpu) => return Ok((Box::new(gpu), None)),
            Err(obstacle) if choice == Choice::Gpu => return Err(obstacle.into()),
            Err(Obstacle { cause, .. }) => Some(cause),
        },
    };
    Ok((Box::new(Simulated::new(settings)), no_gpu))
}

/// Describes the GPU that a worker would use, or says why none can be used.
///
/// Only a context shows whether the card is busy, so this creates one and destroys it.
pub fn probe_gpu(toolkit_version: Option<(u32, u32)>) -> Result<Properties, Failure> {
    Ok(gpu::try_out(toolkit_version)?)
}
