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

/// JupyterLab loads it as it is, so nothing has to be built.
const EXTENSION: &str = include_str!("../jupyterlab/extension.js");

/// Browsers keep such a file for ever, so its name changes with its text.
fn extension_script() -> String {
    format!("static/extension.{}.js", &crate::digest::of(&[EXTENSION.as_bytes()])[..16])
}

fn extension_package() -> serde_json::Value {
    json!({
        "name": "warpbook",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Highlights CUDA in warpbook's cells",
        "jupyterlab": {"extension": true, "_build": {"load": extension_script(), "extension": "./extension"}},
    })
}

pub fn register(jupyter_data: &Path) -> Result<PathBuf> {
    let spec = json!({
        "argv": [installation::executable()?, "kernel", "{connection_file}"],
        "display_name": kernelspec()["display_name"],
        "language": kernelspec()["language"],
        "interrupt_mode": "message",
        "metadata": {"debugger": true},
    });
    let files = [
        (spec_file(jupyter_data), format!("{spec:#}\n")),
        (jupyter_data.join("labextensions/warpbook/package.json"), format!("{:#}\n", extension_package())),
        (jupyter_data.join("labextensions/warpbook").join(extension_script()), EXTENSION.into()),
    ];
    for (path, text) in &files {
        std::fs::create_dir_all(path.parent().unwrap_or(jupyter_data))
            .and_then(|()| std::fs::write(path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(spec_file(jupyter_data))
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
