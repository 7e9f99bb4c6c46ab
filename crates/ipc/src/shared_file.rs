//! Bytes that one process writes and another reads, with no copy between them. The file has no name.

use memmap2::Mmap;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use warpbook_model::plot::Contents;

/// Where another process of the same user opens a file that this one has open.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

struct Mapped {
    bytes: Mmap,
    _file: File,
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn map(file: File) -> io::Result<Contents> {
    // SAFETY: the file has been sealed, so it cannot change.
    Ok(Arc::new(Mapped { bytes: unsafe { Mmap::map(&file) }?, _file: file }))
}

pub fn create() -> io::Result<File> {
    Ok(memfd_create("warpbook-values", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

/// Ends the writing. The path is good for as long as the contents are kept.
pub fn finish(file: File) -> io::Result<(PathBuf, Contents)> {
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?;
    Ok((path_of(&file), map(file)?))
}

pub fn open(path: &Path) -> io::Result<Contents> {
    map(File::open(path)?)
}
