//! `warpbook exec`.

use crate::installation;
use crate::programs::server::{self, Surroundings};
use crate::programs::tools::Tools;
use crate::programs::{ProgramBuilder, Target};
use anyhow::{Context, Result, anyhow, bail};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use warpbook_toolkit::Toolkit;

#[derive(clap::Args)]
pub struct Arguments {
    /// The device to run on. Otherwise it is the notebook's, or else chosen as for a notebook
    #[arg(long, value_parser = ["gpu", "sim"])]
    device: Option<String>,
    /// The command, with its own arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

fn choose_target(toolkit: &Toolkit, device: Option<String>) -> Result<Target> {
    let version = Some(toolkit.version());
    match &*device.or_else(|| std::env::var("WARPBOOK_DEVICE").ok()).unwrap_or_default() {
        "sim" => Ok(Target::SIMULATOR),
        "" if !warpbook_worker::has_gpu(version) => Ok(Target::SIMULATOR),
        "" | "gpu" => {
            Ok(Target::of(&warpbook_worker::probe_gpu(version).map_err(|it| anyhow!(it.message))?.0))
        }
        other => bail!("WARPBOOK_DEVICE is `{other}`. Set it to `gpu` or `sim`, or unset it"),
    }
}

/// The value of a list of folders, with these in front.
fn in_front(variable: &'static str, first: &[PathBuf]) -> Result<(&'static str, OsString)> {
    let inherited = std::env::var_os(variable).filter(|value| !value.is_empty());
    let folders = first.iter().cloned().chain(inherited.iter().flat_map(std::env::split_paths));
    Ok((variable, std::env::join_paths(folders)?))
}

pub fn run(Arguments { device, command: words }: Arguments) -> Result<()> {
    let toolkit = Toolkit::find(installation::prefix().as_deref())?;
    // Inside a notebook, the device is the notebook's, and findings go to the cell.
    let mut surroundings = Surroundings::inherited().unwrap_or_default();
    let inherited = surroundings.target.filter(|_| device.is_none());
    let target = inherited.map_or_else(|| choose_target(&toolkit, device), Ok)?;
    surroundings.target = Some(target);

    // A build keeps the paths of its compilers, so these stay the same from one run to the next.
    let installed = crate::digest::of(&[installation::executable()?.as_os_str().as_encoded_bytes()]);
    let home =
        installation::cache_folder().context("you have no cache folder")?.join("exec").join(&installed[..8]);
    let (tools, builder) = (
        Tools::create(&home)?,
        ProgramBuilder { toolkit: &toolkit, target, cancel: None, fills_in_flags: false },
    );
    builder.supply_headers(&home.join("include"))?;
    let libraries = match target.is_simulator {
        true => builder.simulated_libraries(&home)?,
        false => toolkit.library_folder(),
    };

    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .env("PATH", tools.path(&std::env::var_os("PATH").unwrap_or_default(), Some(target))?);
    for variable in ["LD_LIBRARY_PATH", "LIBRARY_PATH", "CMAKE_LIBRARY_PATH"] {
        command.envs([in_front(variable, std::slice::from_ref(&libraries))?]);
    }
    command
        .envs([in_front("CPATH", &[home.join("include")])?])
        .envs([
            ("CUDACXX", tools.command("nvcc")),
            ("CXX", tools.command("g++")),
            ("CUDAHOSTCXX", tools.command("g++")),
            ("WARPBOOK_CUDA", toolkit.root().into()),
        ])
        .env("WARPBOOK_DEVICE", if target.is_simulator { "sim" } else { "gpu" })
        .env(server::VARIABLE, serde_json::to_string(&surroundings)?);
    Err(command.exec()).with_context(|| format!("{} cannot be run", words[0].display()))
}
