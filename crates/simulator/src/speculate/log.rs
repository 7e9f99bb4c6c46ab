//! Copies of pages, in memory up to a limit and in a temporary file beyond it.

use crate::memory::relaxed;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const PAGE: usize = 4096;
pub const WORDS: usize = PAGE / 4;
/// Pages in a chunk.
const CHUNK: usize = 64;
/// The chunks that all threads together keep in memory, which make 64 MiB.
const MOST_CHUNKS: usize = 256;

/// Chunks that earlier launches used. New memory from the host costs more than the copy into it.
fn spare_chunks() -> MutexGuard<'static, Vec<Box<[u32]>>> {
    static SPARE: Mutex<Vec<Box<[u32]>>> = Mutex::new(Vec::new());
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Log {
    chunks: Vec<Box<[u32]>>,
    most_chunks: usize,
    pages: usize,
    /// Holds the first `filed` pages.
    file: Option<File>,
    filed: usize,
}

impl Log {
    /// For one of so many threads.
    pub fn new(threads: usize) -> Self {
        Self {
            chunks: Vec::new(),
            most_chunks: (MOST_CHUNKS / threads).max(1),
            pages: 0,
            file: None,
            filed: 0,
        }
    }

    fn move_to_file(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        for (chunk, page) in self.chunks.iter().zip((self.filed..).step_by(CHUNK)) {
            file.write_all_at(bytemuck::cast_slice(chunk), (page * PAGE) as u64)?;
        }
        self.filed = self.pages;
        Ok(())
    }

    /// Returns the copy's number.
    #[inline(always)]
    pub fn push(&mut self, page: &[AtomicU32]) -> usize {
        // With no room on the disk, the pages stay in memory.
        if self.pages - self.filed == self.most_chunks.saturating_mul(CHUNK) && self.move_to_file().is_err() {
            self.most_chunks = usize::MAX;
        }
        let place = self.pages - self.filed;
        if place / CHUNK == self.chunks.len() {
            self.chunks.push(spare_chunks().pop().unwrap_or_else(|| vec![0; CHUNK * WORDS].into()));
        }
        let copy = &mut self.chunks[place / CHUNK][place % CHUNK * WORDS..];
        let (groups, rest) = page.as_chunks::<{ relaxed::COUNT }>();
        for (copy, group) in copy.as_chunks_mut().0.iter_mut().zip(groups) {
            *copy = relaxed::load_words(group);
        }
        for (copy, word) in copy[page.len() - rest.len()..].iter_mut().zip(rest) {
            *copy = word.load(Relaxed);
        }
        self.pages += 1;
        self.pages - 1
    }

    pub fn read(&self, page: usize, into: &mut [u32; WORDS]) -> io::Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| page < self.filed) {
            return file.read_exact_at(bytemuck::cast_slice_mut(into), (page * PAGE) as u64);
        }
        let place = page - self.filed;
        into.copy_from_slice(&self.chunks[place / CHUNK][place % CHUNK * WORDS..][..WORDS]);
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let mut spare = spare_chunks();
        spare.append(&mut self.chunks);
        spare.truncate(MOST_CHUNKS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gives_back_its_pages_from_memory_and_from_its_file() {
        let (mut log, mut read) = (Log::new(MOST_CHUNKS), [0; WORDS]);
        let words = |page: usize| std::array::from_fn::<_, WORDS, _>(|word| (page * WORDS + word) as u32);
        (0..3 * CHUNK - 5).for_each(|page| assert_eq!(log.push(&words(page).map(AtomicU32::new)), page));
        assert_eq!((log.filed, log.chunks.len()), (2 * CHUNK, 1));
        for page in 0..log.pages {
            log.read(page, &mut read).unwrap();
            assert_eq!(read, words(page));
        }
    }
}
