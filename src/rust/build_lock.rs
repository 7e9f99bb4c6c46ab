//! Lets a cell's Rust be built while its CUDA is, and run only if that compiles.
//!
//! The kernel process locks a file while it compiles CUDA, and the stand-in for cargo waits for that lock before
//! it hands a build to evcxr. A refused build looks to evcxr like one that failed, so no variable or item changes.
//! A refusal is the file's length, which can be set even on a full disk.

use super::shim::Folders;
use std::fs::File;
use std::io;

pub struct BuildLock(File);

impl BuildLock {
    pub fn acquire(folders: &Folders) -> io::Result<Self> {
        let file = File::create(folders.build_lock())?;
        file.lock()?;
        Ok(Self(file))
    }

    /// Fails every build until the lock is dropped.
    pub fn refuse(&self) -> io::Result<()> {
        self.0.set_len(1)?;
        self.0.unlock()
    }
}

impl Drop for BuildLock {
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
        // A child that is between fork and exec shares the lock, so closing the file may not release it.
        let _ = self.0.unlock();
    }
}

/// Waits while the lock is held, and returns whether builds may pass.
pub fn wait(folders: &Folders) -> io::Result<bool> {
    match File::open(folders.build_lock()) {
        Ok(file) => file.lock_shared().and_then(|()| Ok(file.metadata()?.len() == 0)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        Err(error) => Err(error),
    }
}

pub fn is_refused(folders: &Folders) -> bool {
    folders.build_lock().metadata().is_ok_and(|file| file.len() > 0)
}
