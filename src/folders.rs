//! Copying folders, making links, and keeping a cache of folders within bounds.

use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

/// Copies a tree. `file` is given each file's source and destination.
pub fn copy_with(from: &Path, to: &Path, file: &dyn Fn(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_with(&from, &to, file) } else { file(&from, &to) }
    })
}

pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    copy_with(from, to, &|from, to| fs::copy(from, to).map(drop))
}

/// Makes a symbolic link and its folder, unless the link is there.
pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    if link.is_symlink() {
        return Ok(());
    }
    fs::create_dir_all(link.parent().unwrap_or(link))?;
    std::os::unix::fs::symlink(target, link)
}

/// Puts the folder last in line for [`keep_latest`]. One that cannot be written to is never removed anyway.
pub fn mark_used(folder: &Path) {
    let _ = fs::File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
}

/// Of the folders in `home` whose names start with `prefix`, removes all but the `count` that were used last.
pub fn keep_latest(home: &Path, prefix: &str, count: usize) {
    let entries = fs::read_dir(home).into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    folders.sort();
    for (_, folder) in folders.iter().rev().skip(count) {
        // Another kernel may have been first.
        let _ = fs::remove_dir_all(folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn the_folders_longest_unused_go() {
        let home = tempfile::tempdir().unwrap();
        let names = ["other", "kept-1", "kept-2", "kept-3", "kept-4"];
        for (age, name) in names.iter().enumerate() {
            fs::create_dir(home.path().join(name)).unwrap();
            let made = SystemTime::UNIX_EPOCH + Duration::from_secs(age as u64);
            fs::File::open(home.path().join(name)).unwrap().set_modified(made).unwrap();
        }
        mark_used(&home.path().join("kept-1"));
        keep_latest(home.path(), "kept-", 2);
        assert_eq!(names.map(|name| home.path().join(name).exists()), [true, true, false, false, true]);
    }
}
