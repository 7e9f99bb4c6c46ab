//! `warpbook install`.

use crate::installation;
use crate::notebook::kernelspec;
use anyhow::{Context, Result};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Arguments {
    /// For you, in every Jupyter (the default)
    #[arg(long)]
    user: bool,
    /// For the active Python environment
    #[arg(long)]
    sys_prefix: bool,
    /// In DIR/share/jupyter/kernels
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

pub fn user_folder() -> Option<PathBuf> {
    let set = std::env::var_os("JUPYTER_DATA_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    set.or_else(|| Some(installation::user_data_folder()?.join("jupyter")))
}

pub fn spec_file(jupyter_data: &Path) -> PathBuf {
    jupyter_data.join("kernels/warpbook/kernel.json")
}

pub fn register(jupyter_data: &Path) -> Result<PathBuf> {
    let spec = json!({
        "argv": [installation::executable()?, "kernel", "{connection_file}"],
        "display_name": kernelspec()["display_name"],
        "language": kernelspec()["language"],
        "interrupt_mode": "message",
        "metadata": {"debugger": true},
    });
    let path = spec_file(jupyter_data);
    std::fs::create_dir_all(path.parent().unwrap_or(jupyter_data))
        .and_then(|()| std::fs::write(&path, format!("{spec:#}\n")))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

fn active_environment() -> Option<PathBuf> {
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().find_map(std::env::var_os).map(PathBuf::from);
    named.or_else(|| installation::prefix().filter(|prefix| prefix.join("bin/python").exists()))
}

pub fn run(arguments: Arguments) -> Result<()> {
    let folder = match arguments {
        Arguments { prefix: Some(prefix), .. } => prefix.join("share/jupyter"),
        Arguments { sys_prefix: true, .. } => active_environment()
            .context("no Python environment is active; name one with --prefix")?
            .join("share/jupyter"),
        _ => user_folder().context("you have no home folder; name a folder with --prefix")?,
    };
    println!("Registered the kernel in {}", register(&folder)?.display());
    Ok(())
}
