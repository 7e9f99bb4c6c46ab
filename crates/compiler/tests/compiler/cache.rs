//! Builds that are kept on disk.

use crate::notebook::Notebook;
use std::fs;

#[test]
fn a_damaged_entry_is_compiled_again() {
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        let mut notebook = Notebook::with_cache(Some(folder.path().into()));
        notebook.run("int on_host() { return 0; }\n__global__ void k(int* x) { *x = sizeof(on_host()); }");
        notebook.stored_by("k")
    };
    assert_eq!(start(), 4);
    let entries: Vec<_> = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(entries.len(), 2);
    for entry in entries {
        let changed =
            fs::read(&entry).unwrap().into_iter().map(|byte| if byte == b'4' { b'5' } else { byte });
        fs::write(entry, changed.collect::<Vec<_>>()).unwrap();
    }
    assert_eq!(start(), 4);
}

#[test]
fn a_header_that_is_included_indirectly_is_part_of_the_key() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("outer.h"), "#include \"inner.h\"").unwrap();
    let mut notebook = Notebook::of(&[]);
    for value in [1, 2] {
        fs::write(folder.path().join("inner.h"), format!("constexpr int N = {value};")).unwrap();
        let block = warpbook_compiler::Block {
            file: "cell".into(),
            line: 1,
            column: 1,
            text: "#include <outer.h>\n__global__ void k(int* x) { *x = N; }".into(),
            flags: vec![format!("-I{}", folder.path().display())],
        };
        notebook.compiler.define(block).unwrap();
        assert_eq!(notebook.stored_by("k"), value);
    }
}
