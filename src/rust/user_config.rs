//! Keeps the `tmpdir` of a user's `evcxr.toml` from evcxr, which would take it over the kernel's own folder.
//!
//! evcxr reads that file from the current folder, or else from its folder of settings, and nothing turns that off.
//! So while evcxr starts, the current folder is one that holds a copy of the file without `tmpdir`.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

const NAME: &str = "evcxr.toml";

/// Goes back to the learner's folder when it is dropped.
pub struct InOtherFolder(PathBuf);

impl Drop for InOtherFolder {
    fn drop(&mut self) {
        // If that folder is gone, there is no better one.
        let _ = std::env::set_current_dir(&self.0);
    }
}

/// Moves this process to `scratch`, but only if the user's file has a `tmpdir`.
pub fn hide_tmpdir(scratch: &Path) -> Result<Option<InOtherFolder>> {
    let folders = [std::env::current_dir().ok(), evcxr::config_dir()];
    let Some(file) = folders.into_iter().flatten().map(|folder| folder.join(NAME)).find(|file| file.exists())
    else {
        return Ok(None);
    };
    let read = || anyhow::Ok(std::fs::read_to_string(&file)?.parse::<toml::Table>()?);
    let mut settings =
        read().with_context(|| format!("evcxr's settings in {} cannot be read", file.display()))?;
    if settings.get_mut("evcxr").and_then(|table| table.as_table_mut()?.remove("tmpdir")).is_none() {
        return Ok(None);
    }
    std::fs::write(scratch.join(NAME), settings.to_string())?;
    let moved = InOtherFolder(std::env::current_dir()?);
    std::env::set_current_dir(scratch)?;
    Ok(Some(moved))
}
