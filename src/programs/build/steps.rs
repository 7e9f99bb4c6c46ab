//! Runs the steps of a build side by side, and remembers on disk what they made.

use std::fs;
use std::path::Path;
use warpbook_toolkit::cache::{Cache, Key};
use warpbook_toolkit::{ToolError, log};

/// What the tools said, when they succeeded.
#[derive(Default)]
pub struct BuildLog {
    pub text: String,
    /// Whether an old `-std` had to be raised.
    pub has_newer_dialect: bool,
}

impl BuildLog {
    /// What the flags asked the tools to print, and what was made of an old `-std`.
    pub fn remarks(&self) -> String {
        self.dialect_note().to_owned() + &log::remarks(&self.text)
    }

    pub fn dialect_note(&self) -> &'static str {
        if self.has_newer_dialect { log::DIALECT_NOTE } else { "" }
    }
}

impl From<String> for BuildLog {
    fn from(text: String) -> Self {
        Self { text, has_newer_dialect: false }
    }
}

impl FromIterator<BuildLog> for BuildLog {
    fn from_iter<I: IntoIterator<Item = Self>>(logs: I) -> Self {
        logs.into_iter().fold(Self::default(), |all, log| Self {
            text: all.text + &log.text,
            has_newer_dialect: all.has_newer_dialect || log.has_newer_dialect,
        })
    }
}

pub type Outcome = Result<BuildLog, ToolError>;

/// Has `make` write `output`, unless the cache has it and its log.
pub fn cached(cache: Option<&Cache>, key: Key, output: &Path, make: impl FnOnce() -> Outcome) -> Outcome {
    if let Some(entry) = cache.and_then(|cache| cache.get(key))
        && let [has_newer_dialect, rest @ ..] = &entry[..]
        && let Some(end) = rest.iter().position(|&byte| byte == 0)
    {
        fs::write(output, &rest[end + 1..])?;
        let text = String::from_utf8_lossy(&rest[..end]).into_owned();
        return Ok(BuildLog { text, has_newer_dialect: *has_newer_dialect != 0 });
    }
    let log = make()?;
    if let Some(cache) = cache {
        let text = log.text.replace('\0', "");
        // The cache only ever saves time.
        let _ = cache.put(
            key,
            &[&[u8::from(log.has_newer_dialect)][..], text.as_bytes(), &[0], &fs::read(output)?].concat(),
        );
    }
    Ok(log)
}

/// Does both at once.
pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
