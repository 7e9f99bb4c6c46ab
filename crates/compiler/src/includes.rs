//! Makes the files that a source includes part of a cache's key.

use crate::syntax::lexer::{self, Item, text_at};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use warpbook_toolkit::cache::Key;

/// Adds the contents of every file that `source` may include, directly or not, from the including file's folder or
/// from `folders`. Leave the toolkit's folders out, and add its fingerprint instead.
pub fn key_with_includes(mut key: Key, source: &str, folders: &[PathBuf]) -> Key {
    let mut pending = included(source, None, folders);
    let mut seen = HashSet::new();
    while let Some(path) = pending.pop() {
        if seen.insert(path.clone()) {
            let bytes = std::fs::read(&path).unwrap_or_default();
            pending.extend(included(&String::from_utf8_lossy(&bytes), path.parent(), folders));
            key = key.with(path.as_os_str().as_encoded_bytes()).with(bytes);
        }
    }
    key
}

fn included(source: &str, beside: Option<&Path>, folders: &[PathBuf]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for item in lexer::items(source) {
        if let Item::Directive(tokens) = item
            && text_at(&tokens, 1) == "include"
        {
            let name = lexer::spell(&tokens[2..]);
            let name = name.trim_matches(['<', '>', '"']);
            let folders = beside.into_iter().chain(folders.iter().map(PathBuf::as_path));
            let paths =
                folders.map(|folder| folder.join(name)).chain(name.starts_with('/').then(|| name.into()));
            found.extend(paths.filter(|path| path.is_file()).filter_map(|path| path.canonicalize().ok()));
        }
    }
    found
}
