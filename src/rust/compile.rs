//! Compiling one cell with rustc, and answering evcxr as `cargo build` would.
//!
//! rustc is always called with the same crate identity, whatever `:dep` has added, so a type that the learner
//! defined stays the same type and its variables live on.

use super::shim::{Folders, RECORDER, Settings, update};
use super::variables::{self, Stored};
use super::{build_lock, link, patch};
use crate::syntax::{MARKER, Rewritten};
use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

/// Set for the compilers, so that an interrupt can find them.
pub const COMPILING: &str = "WARPBOOK_COMPILING";

/// For each kernel, and again for the builds that all kernels start with.
const BUILDS_KEPT: usize = 128;
/// The memory that rustc may take for one cell.
const MOST_GIB: u64 = 2;

fn link_arguments_file(folders: &Folders) -> PathBuf {
    folders.0.join("dependencies/link-arguments.json")
}

/// Notes how cargo would link the cell to its dependencies, then lets it compile the empty stand-in.
pub fn record(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (_, folders) = Settings::load()?;
    let (rustc, arguments) = arguments.split_first().context("no compiler was named")?;
    if arguments.windows(2).any(|pair| pair[0] == "--crate-name" && pair[1] == "ctx") {
        let linking = arguments.windows(2).filter(|pair| pair[0] == "--extern" || pair[0] == "-L");
        fs::write(
            link_arguments_file(&folders),
            serde_json::to_vec(&linking.flatten().collect::<Vec<_>>())?,
        )?;
    }
    Err(Command::new(rustc).args(arguments).exec().into())
}

/// Builds what `:dep` named. Returns `None` if that failed, in which case cargo has said why.
fn build_dependencies(
    settings: &Settings,
    folders: &Folders,
    manifest: &str,
) -> Result<Option<Vec<OsString>>> {
    let package = folders.0.join("dependencies");
    update(&package.join("Cargo.toml"), format!("{manifest}\n[workspace]\n").as_bytes())?;
    update(&package.join(".cargo/config.toml"), &fs::read(folders.project().join(".cargo/config.toml"))?)?;
    // A changed source makes cargo call the recorder, even for dependencies that it has seen before.
    update(
        &package.join("src/lib.rs"),
        format!("// {}\n", crate::digest::of(&[manifest.as_bytes()])).as_bytes(),
    )?;
    let status = settings
        .cargo()
        .args(["build", "--message-format=short"])
        .current_dir(&package)
        .env("RUSTC_WORKSPACE_WRAPPER", folders.programs().join(RECORDER))
        .env_remove("RUSTFLAGS")
        .env(COMPILING, &folders.0)
        .status()?;
    if !status.success() {
        return Ok(None);
    }
    Ok(Some(serde_json::from_slice(&fs::read(link_arguments_file(folders))?)?))
}

/// Adds to every span in the learner's code the place that it came from. evcxr passes the addition on.
fn annotate(value: &mut Value, code: &str) {
    // evcxr would take advice on this error for an error of the learner's, and not go on to try `Debug`.
    if value["message"].as_str().is_some_and(|message| message.contains("`evcxr_display`")) {
        value["children"] = json!([]);
    }
    if let (Some("src/lib.rs"), Some(start), Some(end)) =
        (value["file_name"].as_str(), value["byte_start"].as_u64(), value["byte_end"].as_u64())
        // The last expression is shown by reference, and a span may start at that `&(`.
        && let start = start + if code.get(start as usize..).is_some_and(|rest| rest.starts_with("&(\n")) { 3 } else { 0 }
        && let Some((id, offset, reads)) = Rewritten::locate(code, start as usize)
    {
        value["warpbook"] =
            json!({"id": id, "offset": offset, "length": end.saturating_sub(start), "reads": reads});
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| annotate(item, code)),
        Value::Object(fields) => fields.values_mut().for_each(|field| annotate(field, code)),
        _ => {}
    }
}

/// Compiles into `folder`, as `libctx.so` or else `errors`. Returns false if a tool itself failed.
fn rustc(
    settings: &Settings,
    folders: &Folders,
    code: &str,
    flags: &[OsString],
    folder: &Path,
) -> Result<bool> {
    let work = folders.0.join("build");
    update(&work.join("src/lib.rs"), code.as_bytes())?;
    let concatenated = |flag: &str, path: PathBuf| OsString::from_iter([flag.as_ref(), path.as_os_str()]);
    let mut rustc = Command::new(&settings.toolchain.rustc);
    let limit = getrlimit(Resource::Data);
    let limit = Rlimit { current: Some(limit.current.unwrap_or(u64::MAX).min(MOST_GIB << 30)), ..limit };
    // SAFETY: `setrlimit` may be called between fork and exec.
    unsafe { rustc.pre_exec(move || Ok(setrlimit(Resource::Data, limit)?)) };
    let output = rustc
        .args([
            "src/lib.rs",
            "--crate-name=ctx",
            "--crate-type=cdylib",
            "--edition=2024",
            "--error-format=json",
        ])
        .args(["-Cprefer-dynamic", "-Cdebug-assertions", "-Coverflow-checks", "-Cstrip=debuginfo"])
        .arg(concatenated("--extern=warpbook=", settings.prelude.library()))
        .arg(concatenated("-Ldependency=", settings.prelude.libraries()))
        .arg(concatenated("--out-dir=", folder.into()))
        .arg("-Ccodegen-units=1")
        .args(flags)
        .current_dir(&work)
        .env("TMPDIR", &work)
        .env(COMPILING, &folders.0)
        .stdin(Stdio::null())
        .output()
        .context("rustc cannot be run")?;
    let log = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        let object = folder.join("ctx.o");
        if !object.exists() {
            return Ok(true);
        }
        let mut linker = link::command(&settings.toolchain, &object, &folder.join("libctx.so"))?;
        let linked = linker
            .env("TMPDIR", &work)
            .env(COMPILING, &folders.0)
            .status()
            .context("the linker cannot be run")?;
        return Ok(fs::remove_file(object).is_ok() && linked.success());
    }
    if output.status.code().is_none()
        && ["memory allocation of", "out of memory"].iter().any(|it| log.contains(it))
    {
        eprintln!(
            "rustc needs more than {MOST_GIB} GiB of memory for this cell, which is the limit. Look for a macro that \
             grows without end, or a very large constant."
        );
        return Ok(false);
    }
    let mut errors = String::new();
    for mut message in log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        annotate(&mut message, code);
        errors += &format!("{message}\n");
    }
    // An error with no place in the code, such as a full disk, may not happen next time.
    if output.status.code() == Some(1) && errors.contains("\"file_name\":\"src/lib.rs\"") {
        fs::write(folder.join("errors"), errors)?;
        return Ok(true);
    }
    eprint!("{log}");
    Ok(false)
}

/// Whether the build depends on nothing but its text.
fn is_self_contained(code: &str) -> bool {
    !["include", "env!", "#[path", "#[link"].iter().any(|word| code.contains(word))
}

fn deliver(folders: &Folders, built: &Path, code: &str) -> Result<ExitCode> {
    if !build_lock::wait(folders)? {
        return Ok(ExitCode::FAILURE);
    }
    if let Ok(errors) = fs::read_to_string(built.join("errors")) {
        print!("{errors}");
        return Ok(ExitCode::FAILURE);
    }
    let (library, delivered) = (built.join("libctx.so"), folders.project().join("libctx.so"));
    // A link is the same file, which the loader does not load twice. Statics must start afresh, though.
    let has_statics = code.contains("thread_local") || code.replace("'static", "").contains("static");
    if library.exists() && (has_statics || fs::hard_link(&library, &delivered).is_err()) {
        let _ = fs::remove_file(&delivered);
        fs::copy(&library, &delivered)?;
    }
    println!(
        "{}",
        json!({"reason": "compiler-artifact", "target": {"name": "ctx"}, "filenames": [delivered]})
    );
    Ok(ExitCode::SUCCESS)
}

pub fn run(settings: &Settings, folders: &Folders, check_only: bool) -> Result<ExitCode> {
    if build_lock::is_refused(folders) {
        return Ok(ExitCode::FAILURE);
    }
    crate::folders::mark_used(settings.prelude.folder());
    let manifest = fs::read_to_string(folders.project().join("Cargo.toml"))?;
    let table: toml::Table = manifest.parse()?;
    let level = table.get("profile").and_then(|profile| profile.get("dev")?.get("opt-level"));
    let mut flags: Vec<OsString> =
        vec![format!("-Copt-level={}", level.map_or("2".into(), |it| it.to_string())).into()];
    flags.extend(std::env::var("RUSTFLAGS").unwrap_or_default().split_whitespace().map(OsString::from));
    let has_dependencies =
        table.get("dependencies").and_then(toml::Value::as_table).is_some_and(|it| !it.is_empty());
    if has_dependencies {
        let Some(linking) = build_dependencies(settings, folders, &manifest)? else {
            return Ok(ExitCode::FAILURE);
        };
        flags.extend(linking);
    }

    let generated = fs::read_to_string(folders.generated())?;
    let generated = variables::drop_unusable(&generated, &manifest, &Stored::read(folders)?);
    let mut code = patch::apply(&generated, check_only, folders.plain_values().exists())?;
    if check_only {
        flags.push("--emit=metadata".into());
    } else if !has_dependencies && !code.contains("#[link") {
        flags.push("--emit=obj".into());
    }
    let reusable = !has_dependencies && is_self_contained(&code);
    loop {
        let Some(built) = build(settings, folders, &code, &flags, reusable)? else {
            return Ok(ExitCode::FAILURE);
        };
        let errors = fs::read_to_string(built.folder().join("errors")).unwrap_or_default();
        let Some(repaired) = variables::without_moved(&code, &errors) else {
            return deliver(folders, built.folder(), &code);
        };
        code = repaired;
    }
}

/// A folder that holds `libctx.so`, or else `errors`.
enum Built {
    Kept(PathBuf),
    Temporary(tempfile::TempDir),
}

impl Built {
    fn folder(&self) -> &Path {
        match self {
            Self::Kept(folder) => folder,
            Self::Temporary(folder) => folder.path(),
        }
    }
}

/// Finds an earlier build of the code, or makes one. `None` if a tool itself failed.
fn build(
    settings: &Settings,
    folders: &Folders,
    code: &str,
    flags: &[OsString],
    reusable: bool,
) -> Result<Option<Built>> {
    let identity = format!("{flags:?} {:?}", settings.prelude);
    let key = crate::digest::of(&[code.as_bytes(), identity.as_bytes()]);
    // What has none of the learner's code is the same at every start.
    let lasting = crate::installation::cache_folder().filter(|_| reusable && !code.contains(MARKER));
    let lasting = lasting.map(|cache| cache.join("start")).filter(|home| fs::create_dir_all(home).is_ok());
    let home = lasting.unwrap_or_else(|| folders.0.join("builds"));
    let kept = home.join(key);
    let is_whole = || fs::read(kept.join("digest")).is_ok_and(|digest| digest == digest_of(&kept).as_bytes());
    if reusable && is_whole() {
        crate::folders::mark_used(&kept);
        return Ok(Some(Built::Kept(kept)));
    }
    let fresh = fs::create_dir_all(&home).and_then(|()| tempfile::tempdir_in(&home));
    let fresh = fresh.or_else(|_| tempfile::tempdir_in(&folders.0))?;
    if !rustc(settings, folders, code, flags, fresh.path())? {
        return Ok(None);
    }
    // Another kernel may have made the same build meanwhile, and be using it.
    if reusable && !is_whole() && fs::write(fresh.path().join("digest"), digest_of(fresh.path())).is_ok() {
        let _ = fs::remove_dir_all(&kept);
        if fs::rename(fresh.path(), &kept).is_ok() {
            crate::folders::keep_latest(&home, "", BUILDS_KEPT);
            return Ok(Some(Built::Kept(kept)));
        }
    }
    Ok(Some(Built::Temporary(fresh)))
}

/// Tells a damaged build from a good one.
fn digest_of(folder: &Path) -> String {
    let [library, errors] =
        ["libctx.so", "errors"].map(|name| fs::read(folder.join(name)).unwrap_or_default());
    crate::digest::of(&[&library, &errors])
}
