//! Compiled results on disk, for any number of processes at once.
//!
//! An entry is one file, named by its key, that starts with the checksum of the rest. It appears by a rename, so
//! it is whole or absent. Any trouble with the disk is a miss: the cache only ever saves time.

use sha2::{Digest, Sha256};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::SystemTime;

const CHECKSUM: usize = 32;
const DEFAULT_LIMIT: u64 = 512 << 20;
const UNFINISHED: &str = ".unfinished";

/// Everything that a result depends on, hashed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key([u8; CHECKSUM]);

impl Key {
    #[must_use]
    pub fn with(self, part: impl AsRef<[u8]>) -> Self {
        Self(Sha256::new().chain_update(self.0).chain_update(part).finalize().into())
    }

    /// Its first 64 bits.
    pub fn number(self) -> u64 {
        self.0[..8].iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }
}

#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
}

impl Cache {
    /// A cache of 512 MiB. The folder is made when the first entry is.
    pub fn new(folder: PathBuf) -> Self {
        Self::with_limit(folder, DEFAULT_LIMIT)
    }

    /// Past `limit` bytes, the entries that have gone longest unused are removed.
    pub fn with_limit(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit }
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let path = self.folder.join(hex::encode(key.0));
        let mut entry = fs::read(&path).ok()?;
        let value = entry.split_off(CHECKSUM.min(entry.len()));
        // A cache that cannot be written to is still good to read.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        (entry == key.with(&value).0).then_some(value)
    }

    pub fn put(&self, key: Key, value: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&self.folder)?;
        file.write_all(&key.with(value).0)?;
        file.write_all(value)?;
        file.persist(self.folder.join(hex::encode(key.0)))?;
        self.trim()
    }

    fn trim(&self) -> io::Result<()> {
        let is_ours = |name: &str| {
            name.starts_with(UNFINISHED) || hex::decode(name).is_ok_and(|key| key.len() == CHECKSUM)
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter(|entry| entry.file_name().to_str().is_some_and(is_ours))
            .filter_map(|entry| {
                let file = entry.metadata().ok()?;
                Some((file.modified().ok()?, file.len(), entry.path()))
            })
            .collect();
        entries.sort();
        let mut total = 0;
        for (_, length, path) in entries.iter().rev() {
            total += length;
            if total > self.limit {
                // Another process may have been first.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
