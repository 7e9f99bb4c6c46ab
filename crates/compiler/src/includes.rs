//! Finds the learner's files that a source includes.

use crate::syntax::lexer::{self, Item, text_at};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use warpbook_toolkit::cache::Key;

/// Adds the contents of every file that `source` may include, directly or not, from the including file's folder or
/// from `folders`. Leave the toolkit's folders out, and add its fingerprint instead.
pub fn key_with_includes(key: Key, source: &str, folders: &[PathBuf]) -> Key {
    let files = included_files(source, folders).into_iter();
    files.fold(key, |key, (path, bytes)| key.with(path.as_os_str().as_encoded_bytes()).with(bytes))
}

/// Each of those files, with its contents.
pub(crate) fn included_files(source: &str, folders: &[PathBuf]) -> Vec<(PathBuf, Vec<u8>)> {
    let (mut pending, mut seen, mut files) = (included(source, None, folders), HashSet::new(), Vec::new());
    while let Some(path) = pending.pop() {
        if seen.insert(path.clone()) {
            let bytes = std::fs::read(&path).unwrap_or_default();
            pending.extend(included(&String::from_utf8_lossy(&bytes), path.parent(), folders));
            files.push((path, bytes));
        }
    }
    files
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
