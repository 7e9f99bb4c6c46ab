//! These folders travel inside the program, and cargo would not notice a file that is added to them.

fn main() {
    for folder in
        ["lessons", "notebooks", "setup", "crates/prelude", "crates/derive", "crates/model", "crates/ipc"]
    {
        println!("cargo::rerun-if-changed={folder}");
    }
}
