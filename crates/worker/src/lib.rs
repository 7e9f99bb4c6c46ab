//! The process that owns the device for a notebook's cells: the prelude's front end to the context.
//!
//! A worker lives as long as its device does. It has no reset: it is ended, and another is started. A GPU that has
//! faulted, or whose kernel must be stopped, makes it [start again](restart) in place.

mod client;
mod restart;
mod server;
mod traces;

pub use client::Assembler;
pub use warpbook_gpu::Restrictions;

use client::KernelProcess;
use restart::Handover;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use warpbook_context::{Context, Device, Settings, SimulatedDevice};
use warpbook_explain::{Language, failure};
use warpbook_gpu::{Gpu, GpuOptions};
use warpbook_ipc::link::{Link, Side};
use warpbook_ipc::wire;
use warpbook_model::device::{Choice, Properties, Report, Version};
use warpbook_model::{DeviceError, Failure};

pub struct Options {
    pub choice: Choice,
    /// Where to open the link to the cell process.
    pub link: PathBuf,
    /// Takes [`Report`]s to the kernel process.
    pub reports: UnixStream,
    /// `libcudadevrt.a`, which relocatable modules are linked with on a GPU.
    pub device_runtime: Option<PathBuf>,
    pub toolkit_version: Option<Version>,
    pub assembler: Assembler,
}

/// Serves requests until the link is closed or the device is lost.
///
/// It takes over the process: `printf` output goes to standard output, and a GPU redirects standard error.
pub fn serve(options: Options) -> io::Result<()> {
    let (link, mut reports) = (Link::open(&options.link, Side::Worker)?, options.reports.try_clone()?);
    let handover = Handover::take()?;
    let choice = if handover.is_some() { Choice::Gpu } else { options.choice };
    let opened = Settings::from_environment()
        .and_then(|settings| Ok((open(&options, choice, settings, &link)?, settings)));
    let ((device, no_gpu), settings) = match opened {
        Ok(opened) => opened,
        Err(error) => {
            let report = if handover.is_some() { Report::Poisoned } else { Report::Unavailable };
            return wire::send(&mut reports, &report(failure(&error, Language::Rust)));
        }
    };
    wire::send(&mut reports, &Report::Ready { properties: device.properties().clone(), no_gpu })?;
    let client = KernelProcess {
        link: Link::open(&options.link, Side::Worker)?,
        reports: options.reports,
        assembler: options.assembler,
    };
    server::run(link, reports, Context::new(device, settings, Box::new(client)), handover)
}

/// The device, and why an automatic choice fell to the simulator.
fn open(
    options: &Options,
    choice: Choice,
    settings: Settings,
    link: &Link,
) -> Result<(Box<dyn Device>, Option<String>), DeviceError> {
    let (toolkit_version, device_runtime) = (options.toolkit_version, options.device_runtime.clone());
    // A toolkit keeps its libraries together.
    let folder = device_runtime.as_deref().and_then(|path| path.parent()).map(PathBuf::from);
    let no_gpu = match choice {
        Choice::Simulator => None,
        _ => {
            let (flags, staging) = (Link::open(&options.link, Side::Worker)?, link.mapping());
            let is_interrupted = Box::new(move || flags.is_hurried());
            let library_folder = folder.clone();
            match Gpu::open(GpuOptions {
                settings,
                toolkit_version,
                device_runtime,
                library_folder,
                staging,
                is_interrupted,
            }) {
                Ok(gpu) => return Ok((Box::new(gpu), None)),
                Err(DeviceError::NoGpu(reason)) if choice == Choice::Automatic => {
                    Some(warpbook_explain::no_gpu(&reason))
                }
                Err(error) => return Err(error),
            }
        }
    };
    Ok((Box::new(SimulatedDevice::new(settings, folder)), no_gpu))
}

/// Describes the GPU that a worker would use, or says why none can be used.
pub fn probe_gpu(toolkit_version: Option<Version>) -> Result<(Properties, Restrictions), Failure> {
    warpbook_gpu::probe(toolkit_version).map_err(|error| failure(&error, Language::Rust))
}

/// Whether a worker that may choose takes the GPU. It does so even if the GPU is busy.
pub fn has_gpu(toolkit_version: Option<Version>) -> bool {
    warpbook_gpu::is_present(toolkit_version)
}

/// The caps that a worker would have, or what is wrong with one.
pub fn settings() -> Result<Settings, Failure> {
    Settings::from_environment().map_err(|error| failure(&error, Language::Rust))
}
