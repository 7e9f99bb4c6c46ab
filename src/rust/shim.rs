//! This program as the `cargo` and `rustup` that evcxr finds.
//!
//! That lets a cell link to the prebuilt prelude, skip cargo when it has no `:dep`, and never reach for a
//! network by itself: rust-analyzer would ask a registry about std's dependencies, and rustup for components.

use super::RustToolchain;
use super::compile;
use super::prelude::Prelude;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// Under this name, cargo calls this program in place of rustc, and so tells how to link to dependencies.
pub const RECORDER: &str = "warpbook-record";
pub const NAMES: [&str; 3] = ["cargo", "rustup", RECORDER];

/// The folders of one kernel.
#[derive(Clone)]
pub struct Folders(pub PathBuf);

impl Folders {
    /// Stands in for `CARGO_HOME`, whose `bin` rust-analyzer prefers to `PATH`.
    pub fn home(&self) -> PathBuf {
        self.0.join("tools")
    }

    pub fn programs(&self) -> PathBuf {
        self.home().join("bin")
    }

    /// The package that evcxr writes.
    pub fn project(&self) -> PathBuf {
        self.0.join("evcxr")
    }

    pub fn generated(&self) -> PathBuf {
        self.project().join("src/lib.rs")
    }

    /// A link to the standard library's source, as rust-analyzer is to see it.
    pub fn library(&self) -> PathBuf {
        self.0.join("library")
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join("settings.json")
    }

    pub fn build_lock(&self) -> PathBuf {
        self.0.join("build-lock")
    }

    /// Holds a [`Stored`](super::variables::Stored).
    pub fn stored(&self) -> PathBuf {
        self.0.join("variables.json")
    }

    /// Exists once `:fmt` or `:types` has been used.
    pub fn plain_values(&self) -> PathBuf {
        self.0.join("plain-values")
    }
}

/// What the kernel process found, for the programs that it starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub toolchain: RustToolchain,
    pub prelude: Prelude,
    pub cargo_home: Option<OsString>,
}

impl Settings {
    pub fn load() -> Result<(Self, Folders)> {
        let scratch = std::env::var_os(crate::scratch::VARIABLE).context("this is for warpbook's own use")?;
        let folders = Folders(scratch.into());
        Ok((serde_json::from_slice(&fs::read(folders.settings())?)?, folders))
    }

    pub fn cargo(&self) -> Command {
        let mut cargo = Command::new(&self.toolchain.cargo);
        match &self.cargo_home {
            Some(home) => cargo.env("CARGO_HOME", home),
            None => cargo.env_remove("CARGO_HOME"),
        };
        // After `:cache`, evcxr names this program as its wrapper, which it is not.
        let wrapper = std::env::var_os("RUSTC_WRAPPER").map(PathBuf::from);
        if wrapper == crate::installation::executable().ok() {
            cargo.env_remove("RUSTC_WRAPPER");
        }
        cargo.env("RUSTC", &self.toolchain.rustc).env_remove("RUSTUP_TOOLCHAIN");
        cargo
    }
}

/// Writes the file only if that changes it, since cargo goes by modification times.
pub fn update(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, contents)
}

/// evcxr's manifest with the prelude added, so that rust-analyzer knows the prelude's types.
fn analysis_manifest(settings: &Settings, folders: &Folders, manifest: &str) -> Result<PathBuf> {
    let quoted = |path: PathBuf| toml::Value::from(path.to_string_lossy().as_ref()).to_string();
    let manifest = manifest.replace("\"src/lib.rs\"", &quoted(folders.generated()));
    let prelude = quoted(settings.prelude.analysis_package());
    let path = folders.0.join("analysis/Cargo.toml");
    update(&path, format!("{manifest}\nwarpbook.path = {prelude}\n[workspace]\n").as_bytes())?;
    Ok(path)
}

fn metadata(settings: &Settings, folders: &Folders, mut arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let own = folders.project().join("Cargo.toml");
    let asked = match arguments.iter().position(|argument| argument == "--manifest-path") {
        Some(flag) if flag + 1 < arguments.len() => {
            arguments.drain(flag..flag + 2).next_back().unwrap_or_default().into()
        }
        _ => own.clone(),
    };
    if asked != own {
        bail!("only the cells' own package is described");
    }
    let manifest = fs::read_to_string(&own)?;
    // evcxr tries each `:dep` in a package of another name.
    let path = if manifest.contains("name = \"ctx\"") {
        analysis_manifest(settings, folders, &manifest)?
    } else {
        own
    };
    arguments.extend(["--manifest-path".into(), path.into()]);
    Ok(arguments)
}

fn cargo(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let (settings, folders) = Settings::load()?;
    match arguments
        .iter()
        .filter_map(|argument| argument.to_str())
        .find(|argument| !argument.starts_with('-'))
    {
        Some(verb @ ("build" | "check")) => return compile::run(&settings, &folders, verb == "check"),
        Some("metadata") => arguments = metadata(&settings, &folders, arguments)?,
        _ => {}
    }
    Err(settings.cargo().env(compile::COMPILING, &folders.0).args(arguments).exec().into())
}

fn rustup(arguments: &[OsString]) -> Result<ExitCode> {
    let (_, folders) = Settings::load()?;
    let [verb, program] = arguments else { bail!("warpbook does not use rustup") };
    anyhow::ensure!(verb == "which", "warpbook does not use rustup");
    println!("{}", folders.programs().join(program).display());
    Ok(ExitCode::SUCCESS)
}

/// Acts as the tool that this program was started as, if it was started as one.
pub fn run_if_called() -> Option<Result<ExitCode>> {
    let mut arguments = std::env::args_os();
    let program = PathBuf::from(arguments.next()?);
    match program.file_name()?.to_str()? {
        "cargo" => Some(cargo(arguments.collect())),
        "rustup" => Some(rustup(&arguments.collect::<Vec<_>>())),
        RECORDER => Some(compile::record(arguments.collect())),
        _ => None,
    }
}
