//! The cache on disk.

use std::fs;
use std::time::{Duration, SystemTime};
use warpbook_toolkit::cache::{Cache, Key};

fn key(name: &str) -> Key {
    Key::default().with(name)
}

#[test]
fn the_longest_unused_entries_go_first() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::with_limit(folder.path().into(), 2500);
    fs::write(folder.path().join("not-an-entry"), [0; 5000]).unwrap();
    ["a", "b"].iter().for_each(|name| cache.put(key(name), &[7; 1000]).unwrap());
    for entry in folder.path().read_dir().unwrap() {
        fs::File::open(entry.unwrap().path())
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(60))
            .unwrap();
    }
    assert_eq!(cache.get(key("a")), Some(vec![7; 1000]));
    cache.put(key("c"), &[7; 1000]).unwrap();
    assert_eq!(["a", "b", "c"].map(|name| cache.get(key(name)).is_some()), [true, false, true]);
    assert!(folder.path().join("not-an-entry").exists());
}

#[test]
fn readers_never_see_part_of_an_entry() {
    let folder = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let cache = Cache::new(folder.path().join("new"));
            scope.spawn(move || {
                for _ in 0..20 {
                    cache.put(key("shared"), &vec![writer; 100_000]).unwrap();
                    let value = cache.get(key("shared")).unwrap();
                    assert_eq!(value, vec![value[0]; 100_000]);
                }
            });
        }
    });
}
