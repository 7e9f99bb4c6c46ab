//! `warpbook setup` and `warpbook uninstall`.

use super::{doctor, install};
use crate::installation::{self, PREFIX_MARK};
use crate::rust::RustToolchain;
use crate::rust::prelude::Prelude;
use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

static SCRIPTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/setup");

/// The last steps of any installation, once the tools are there.
pub fn prepare() -> Result<ExitCode> {
    println!("==> The prelude, which is built unless it came in a wheel");
    Prelude::install(&RustToolchain::find()?)?;
    if let Some(prefix) = installation::own_prefix() {
        install::register(&prefix.join("share/jupyter"))?;
        let is_default = installation::default_prefix()
            .is_some_and(|default| default.canonicalize().ok() == prefix.canonicalize().ok());
        if let Some(folder) = install::user_folder().filter(|_| is_default) {
            install::register(&folder)?;
        }
    }
    println!();
    let health = doctor::run();
    if health == ExitCode::SUCCESS {
        println!("\nDone. Open the lessons with: {:?} lab", installation::executable()?);
    }
    Ok(health)
}

/// A Python environment that holds this program takes the tools too. Otherwise they get the default folder.
fn tools_folder() -> Result<PathBuf> {
    let is_environment = |prefix: &PathBuf| {
        ["pyvenv.cfg", "conda-meta", PREFIX_MARK].iter().any(|name| prefix.join(name).exists())
    };
    let around = installation::program_prefix().filter(is_environment);
    around.or_else(installation::default_prefix).context("you have no home folder to put the tools in")
}

#[derive(clap::Args)]
pub struct Setup {
    /// Also fetches NVIDIA's cuBLAS and cuFFT, which only a GPU needs. They take about 1 GB
    #[arg(long)]
    libraries: bool,
}

pub fn run(Setup { libraries }: Setup) -> Result<ExitCode> {
    let scripts = tempfile::tempdir()?;
    SCRIPTS.extract(&scripts)?;
    let mut script = Command::new("sh");
    script.arg(scripts.path().join("tools.sh")).arg(tools_folder()?).args(libraries.then_some("--libraries"));
    let fetched = script.status();
    ensure!(fetched.context("`sh` cannot be run")?.success(), "the set-up did not finish");
    // A new process, which finds the tools that were just fetched.
    let prepared = Command::new(installation::executable()?).arg("prepare").status()?;
    Ok(if prepared.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(clap::Args)]
pub struct Uninstall {
    /// Removes the folders. Without this, they are only listed
    #[arg(long)]
    yes: bool,
}

/// The folder of the kernelspec there, if that starts this program.
fn own_kernelspec(jupyter_data: &Path) -> Option<PathBuf> {
    let file = install::spec_file(jupyter_data);
    let spec: serde_json::Value = serde_json::from_slice(&std::fs::read(&file).ok()?).ok()?;
    (Path::new(spec["argv"][0].as_str()?) == installation::executable().ok()?)
        .then_some(file.parent()?.into())
}

/// Only what warpbook put there, since a learner may have saved work anywhere.
fn installed_paths(prefix: &Path) -> Vec<PathBuf> {
    let is_own = std::fs::read_to_string(prefix.join(PREFIX_MARK)).is_ok_and(|mark| mark.trim() == "own");
    let names: &[&str] = match is_own {
        true => &["toolchain", "bin", "etc", "include", "lib", "lib64", "share", "pyvenv.cfg"],
        false => &["toolchain", "lib/warpbook", "share/warpbook", "share/jupyter/kernels/warpbook"],
    };
    let cuda_12 = Some(prefix.join("cuda")).filter(|folder| folder.join("conda-meta").is_dir());
    names.iter().map(|name| prefix.join(name)).chain(cuda_12).collect()
}

pub fn uninstall(Uninstall { yes }: Uninstall) -> Result<()> {
    let (program, prefix) = (installation::executable()?, installation::own_prefix());
    let mut paths: Vec<PathBuf> =
        install::user_folder().and_then(|folder| own_kernelspec(&folder)).into_iter().collect();
    paths.extend(installation::cache_folder());
    paths.extend(prefix.iter().flat_map(|prefix| installed_paths(prefix)));
    paths.retain(|path| path.symlink_metadata().is_ok());
    for path in &paths {
        println!("{} {}", if yes { "Removing" } else { "Would remove" }, path.display());
        if yes {
            let removed =
                if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
            removed.with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    if let Some(prefix) = prefix.filter(|_| yes) {
        // This fails, as it should, if anything else is there.
        let _ = std::fs::remove_dir(prefix);
    }
    if !paths.iter().any(|path| program.starts_with(path)) {
        println!(
            "{} stays: remove it as it came, with `pip uninstall warpbook` or `cargo uninstall warpbook`.",
            program.display()
        );
    }
    println!(
        "{}",
        if yes { "Your notebooks were not touched." } else { "Nothing was removed. Add --yes to go ahead." }
    );
    Ok(())
}
