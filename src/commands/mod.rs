//! The command line.

mod batch;
mod check;
mod doctor;
mod exec;
mod install;
mod kernel;
mod lab;
mod lesson;
mod run;
mod runner;
mod setup;
mod worker;

use crate::rust::cell_process;
use crate::session::Workspace;
use anyhow::Result;
use clap::Parser;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use warpbook_toolkit::Toolkit;

/// A Jupyter kernel for learning CUDA, on a GPU or without one.
///
/// WARPBOOK_DEVICE=gpu or WARPBOOK_DEVICE=sim picks the device. Unset, it is the GPU if one works.
#[derive(Parser)]
#[command(name = "warpbook", version)]
pub enum Command {
    /// Copies the lessons to a folder, never over your edits, and opens JupyterLab there
    Lab(lab::Arguments),
    /// Runs a notebook (.ipynb or .md) or a program (.cu) with no browser and no Python
    Run(run::Arguments),
    /// Runs a command, such as `make` or `cargo run`, with warpbook's nvcc. With no GPU, the simulator is its driver
    Exec(exec::Arguments),
    /// Grades the exercises in notebooks. The exit status is 0 only if all pass
    Check(check::Arguments),
    /// Proves lessons, and builds them into notebooks to hand out
    #[command(subcommand)]
    Lesson(lesson::Command),
    /// Says what was found, what does not fit and how to fix it
    Doctor,
    /// Registers the kernel with Jupyter
    Install(install::Arguments),
    /// Is the kernel: what Jupyter starts
    Kernel {
        connection_file: PathBuf,
        /// `jupyter run` passes its own arguments on to the kernel.
        #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
        ignored: Vec<OsString>,
    },
    /// Fetches the tools that are missing: Rust, NVIDIA's compilers and JupyterLab
    Setup(setup::Setup),
    /// Removes the tools, the caches and the kernelspec, and none of your notebooks
    Uninstall(setup::Uninstall),
    #[command(hide = true)]
    Prepare,
    #[command(hide = true)]
    Worker(worker::Arguments),
    #[command(hide = true)]
    Cells(cell_process::Channels),
    #[command(hide = true)]
    Nvrtc { toolkit: PathBuf },
    #[command(hide = true)]
    Runner,
    #[command(hide = true)]
    Runtime(crate::programs::server::Arguments),
    #[command(hide = true)]
    Cleanup { folder: PathBuf },
}

impl Command {
    /// # Safety
    ///
    /// No other thread may exist, as most commands change the environment.
    pub unsafe fn run(self) -> Result<ExitCode> {
        // SAFETY: promised by the caller, for every call.
        unsafe {
            crate::installation::use_own_tools()?;
            match self {
                Self::Lab(arguments) => lab::run(arguments)?,
                Self::Run(arguments) => return run::run(arguments, Workspace::enter()?),
                Self::Check(arguments) => return check::run(arguments),
                Self::Lesson(command) => return lesson::run(command),
                Self::Runner => runner::run(Workspace::enter())?,
                Self::Runtime(arguments) => crate::programs::server::run(arguments)?,
                Self::Doctor => return Ok(doctor::run()),
                Self::Install(arguments) => install::run(arguments)?,
                Self::Kernel { connection_file, .. } => kernel::run(&connection_file, Workspace::enter()?)?,
                Self::Exec(arguments) => exec::run(arguments)?,
                Self::Setup(arguments) => return setup::run(arguments),
                Self::Uninstall(arguments) => setup::uninstall(arguments)?,
                Self::Prepare => return setup::prepare(),
                Self::Worker(arguments) => worker::run(arguments)?,
                Self::Nvrtc { toolkit } => {
                    Toolkit::open(&toolkit).map_err(anyhow::Error::msg)?.serve_nvrtc()?
                }
                Self::Cells(channels) => return cell_process::run(channels),
                Self::Cleanup { folder } => crate::scratch::clear_after_kernel(&folder)?,
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
