//! `warpbook lab`.

use super::install;
use crate::{installation, lessons};
use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry};
use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where your copy of the lessons is kept [default: ~/warpbook-lessons]
    dir: Option<PathBuf>,
    /// Options for JupyterLab, such as --no-browser
    #[arg(last = true)]
    jupyter: Vec<OsString>,
}

/// Adds the files that it makes to `made`.
fn copy_new(files: &Dir, folder: &Path, made: &mut Vec<PathBuf>) -> std::io::Result<()> {
    std::fs::create_dir_all(folder.join(files.path()))?;
    files.entries().iter().try_for_each(|entry| match entry {
        DirEntry::Dir(files) => copy_new(files, folder, made),
        DirEntry::File(file) => match std::fs::File::create_new(folder.join(file.path())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            // Half a lesson must not stay, as it would pass for the learner's own from then on.
            created => created?
                .write_all(file.contents())
                .map(|()| made.push(folder.join(file.path())))
                .inspect_err(|_| _ = std::fs::remove_file(folder.join(file.path()))),
        },
    })
}

/// Jupyter hides the pictures of a notebook that its user has neither run nor signed.
fn trust(notebooks: &[PathBuf]) {
    let Some(program) = jupyter_program("jupyter-trust").filter(|_| !notebooks.is_empty()) else { return };
    if !Command::new(program).arg("--").args(notebooks).output().is_ok_and(|run| run.status.success()) {
        eprintln!(
            "warpbook: Jupyter could not sign the lessons, so a picture shows only once its cell has run"
        );
    }
}

pub fn copy_lessons(folder: &Path) -> Result<()> {
    let mut made = Vec::new();
    copy_new(&lessons::NOTEBOOKS, folder, &mut made)
        .with_context(|| format!("cannot copy the lessons to {}", folder.display()))?;
    made.retain(|file| file.extension().is_some_and(|extension| extension == "ipynb"));
    trust(&made);
    println!("Your lessons are in {}", folder.display());
    Ok(())
}

fn jupyter_program(name: &str) -> Option<PathBuf> {
    let own =
        installation::prefix().map(|prefix| prefix.join("bin").join(name)).filter(|path| path.is_file());
    own.or_else(|| installation::find_program(name))
}

pub fn jupyter_lab() -> Option<PathBuf> {
    jupyter_program("jupyter-lab")
}

pub fn run(arguments: Arguments) -> Result<()> {
    let folder = arguments.dir.or_else(|| Some(std::env::home_dir()?.join("warpbook-lessons")));
    let folder =
        std::path::absolute(folder.context("you have no home folder; name a folder for the lessons")?)?;
    copy_lessons(&folder)?;

    let mut lab =
        Command::new(jupyter_lab().context("JupyterLab was not found. `warpbook setup` fetches it")?);
    let own_data = installation::own_prefix().map(|prefix| prefix.join("share/jupyter"));
    let data = match own_data.filter(|data| install::spec_file(data).exists()) {
        Some(data) => data,
        None => {
            let data = installation::cache_folder().context("you have no cache folder")?.join("jupyter");
            install::register(&data)?;
            data
        }
    };
    // First on the path, so that the kernel is this program and not another installation.
    let inherited = std::env::var_os("JUPYTER_PATH")
        .into_iter()
        .flat_map(|path| std::env::split_paths(&path).collect::<Vec<_>>());
    lab.env("JUPYTER_PATH", std::env::join_paths([data].into_iter().chain(inherited))?).current_dir(&folder);
    lab.arg(format!("--LabApp.default_url=/lab/tree/{}", lessons::INDEX));
    // So that `warpbook` is found in JupyterLab's terminal.
    let own = installation::executable()?.parent().map(PathBuf::from);
    let path = std::env::var_os("PATH").unwrap_or_default();
    lab.env("PATH", std::env::join_paths(std::env::split_paths(&path).chain(own))?);
    if rustix::process::geteuid().is_root() {
        // In a container root is often the only user.
        lab.arg("--allow-root");
    }
    Err(lab.args(arguments.jupyter).exec()).context("JupyterLab cannot be started")
}
