//! Building the prelude, whose source travels inside this program, once for each version and toolchain.

use super::RustToolchain;
use crate::folders;
use crate::installation;
use anyhow::{Context, Result, bail};
use include_dir::{Dir, DirEntry, include_dir};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const CRATES: [(&str, Dir); 4] = [
    ("prelude", include_dir!("$CARGO_MANIFEST_DIR/crates/prelude")),
    ("derive", include_dir!("$CARGO_MANIFEST_DIR/crates/derive")),
    ("model", include_dir!("$CARGO_MANIFEST_DIR/crates/model")),
    ("ipc", include_dir!("$CARGO_MANIFEST_DIR/crates/ipc")),
];
const WORKSPACE: &str = include_str!("../../Cargo.toml");
const LOCK: &str = include_str!("../../Cargo.lock");

const HOME: &str = "lib/warpbook";
const NAME: &str = "prelude-";
const INVENTORY: &str = "inventory";
/// Several versions of warpbook may share one user's cache.
const VERSIONS_KEPT: usize = 4;

/// A built prelude. Its folder can be moved, and is only read.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Prelude {
    folder: PathBuf,
}

fn contents<'d>(folder: &'d Dir, parts: &mut Vec<&'d [u8]>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(folder) => contents(folder, parts),
            DirEntry::File(file) => parts.push(file.contents()),
        }
    }
}

/// Whether the prelude has a function called `name`.
pub fn has_function(name: &str) -> bool {
    let source = CRATES[0].1.get_file("src/lib.rs").and_then(|file| file.contents_utf8()).unwrap_or_default();
    let exports =
        source.split("\npub use ").skip(1).filter_map(|rest| rest.split(';').next()?.rsplit("::").next());
    exports.flat_map(|names| names.split(['{', ',', '}'])).any(|export| export.trim() == name)
}

impl Prelude {
    fn name(toolchain: &RustToolchain) -> String {
        // The sources that say how it is built count too.
        let mut parts =
            vec![toolchain.version.as_bytes(), include_bytes!("prelude.rs"), include_bytes!("library.rs")];
        CRATES.iter().for_each(|(_, folder)| contents(folder, &mut parts));
        format!("{NAME}{}", crate::digest::of(&parts))
    }

    /// Where it is, or would be built: in the installation, else in the user's cache.
    fn candidates(toolchain: &RustToolchain) -> Vec<PathBuf> {
        let name = Self::name(toolchain);
        let homes =
            [installation::own_prefix().map(|prefix| prefix.join(HOME)), installation::cache_folder()];
        homes.into_iter().flatten().map(|home| home.join(&name)).collect()
    }

    pub fn find(toolchain: &RustToolchain) -> Option<Self> {
        let built =
            || Self::candidates(toolchain).into_iter().map(|folder| Self { folder }).find(Self::is_whole);
        Self::from_wheel(toolchain).or_else(built)
    }

    /// A wheel puts it beside the program, wherever the tools are.
    fn from_wheel(toolchain: &RustToolchain) -> Option<Self> {
        let folder = installation::program_prefix()?.join(HOME).join(Self::name(toolchain));
        Some(Self { folder }).filter(Self::is_whole)
    }

    /// `prepare` gives cargo its environment.
    pub fn find_or_build(toolchain: &RustToolchain, prepare: &dyn Fn(&mut Command)) -> Result<Self> {
        Self::find(toolchain).map_or_else(|| Self::build(toolchain, prepare), Ok)
    }

    /// Makes sure that the installation has it, since one in this user's cache would serve nobody else.
    pub fn install(toolchain: &RustToolchain) -> Result<Self> {
        let first = Self::candidates(toolchain).into_iter().next().map(|folder| Self { folder });
        Self::from_wheel(toolchain)
            .or(first.filter(Self::is_whole))
            .map_or_else(|| Self::build(toolchain, &|_| {}), Ok)
    }

    fn build(toolchain: &RustToolchain, prepare: &dyn Fn(&mut Command)) -> Result<Self> {
        let (folder, stage) = Self::candidates(toolchain)
            .into_iter()
            .find_map(|folder| {
                let home = folder.parent()?;
                let stage = fs::create_dir_all(home).and_then(|()| tempfile::tempdir_in(home)).ok()?;
                Some((folder, stage))
            })
            .context("there is no folder to build warpbook's prelude in; set XDG_CACHE_HOME to one")?;
        let built = stage.path().join("built");
        build(toolchain, prepare, stage.path(), &built).context("warpbook's prelude could not be built")?;
        let prelude = Self { folder };
        if !prelude.is_whole() {
            // What is there is damaged. If another kernel finishes first, its build is as good.
            let _ = fs::remove_dir_all(&prelude.folder);
            fs::rename(&built, &prelude.folder)
                .or_else(|error| if prelude.is_whole() { Ok(()) } else { Err(error) })?;
        }
        folders::mark_used(&prelude.folder);
        prelude.folder.parent().inspect(|home| folders::keep_latest(home, NAME, VERSIONS_KEPT));
        Ok(prelude)
    }

    /// The name and size of each library.
    fn inventory(&self) -> std::io::Result<String> {
        let line =
            |file: fs::DirEntry| Ok(format!("{} {}\n", file.file_name().display(), file.metadata()?.len()));
        let mut lines =
            fs::read_dir(self.libraries())?.map(|file| line(file?)).collect::<std::io::Result<Vec<_>>>()?;
        lines.sort();
        Ok(lines.concat())
    }

    fn is_whole(&self) -> bool {
        let listed = fs::read_to_string(self.folder.join(INVENTORY));
        listed.is_ok_and(|listed| self.inventory().is_ok_and(|found| found == listed))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder of the library and of what it depends on.
    pub fn libraries(&self) -> PathBuf {
        self.folder.join("lib")
    }

    pub fn library(&self) -> PathBuf {
        self.libraries().join("libwarpbook.so")
    }

    pub fn analysis_library(&self) -> PathBuf {
        self.folder.join("source/library")
    }

    /// A package for rust-analyzer to read. It needs no registry, and would not compile.
    pub fn analysis_package(&self) -> PathBuf {
        self.folder.join("source/prelude")
    }
}

fn write_workspace(folder: &Path) -> Result<()> {
    for (name, files) in &CRATES {
        let folder = folder.join("crates").join(name);
        fs::create_dir_all(&folder)?;
        files.extract(folder)?;
    }
    let mut manifest: toml::Table = WORKSPACE.parse()?;
    manifest.retain(|key, _| key == "workspace");
    let workspace =
        manifest.get_mut("workspace").and_then(toml::Value::as_table_mut).context("no workspace")?;
    workspace.insert("resolver".into(), "3".into());
    fs::write(folder.join("Cargo.toml"), manifest.to_string())?;
    Ok(fs::write(folder.join("Cargo.lock"), LOCK)?)
}

/// Returns cargo's messages. Whoever built warpbook has the crates already, so the network is tried second.
fn run_cargo(
    toolchain: &RustToolchain,
    prepare: &dyn Fn(&mut Command),
    workspace: &Path,
    target: &Path,
) -> Result<String> {
    let attempt = |network: &[&str]| {
        let mut cargo = Command::new(&toolchain.cargo);
        prepare(&mut cargo);
        cargo
            .args([
                "rustc",
                "--release",
                "--package=warpbook-prelude",
                "--crate-type=dylib",
                "--message-format=json",
            ])
            .args(network)
            .args(["--", "-Cprefer-dynamic", "-Clink-arg=-Wl,-soname,libwarpbook.so"])
            .current_dir(workspace)
            .env("RUSTC", &toolchain.rustc)
            .env("CARGO_TARGET_DIR", target)
            .env("CARGO_INCREMENTAL", "0")
            .env_remove("RUSTFLAGS")
            .stdin(Stdio::null())
            .output()
    };
    let mut output = attempt(&["--offline"])?;
    if !output.status.success() {
        output = attempt(&[])?;
    }
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn write_analysis_package(source: &Path, to: &Path, package: &str, rest: &str) -> std::io::Result<()> {
    folders::copy(&source.join("src"), &to.join("src"))?;
    let manifest =
        format!("[package]\nname = \"{package}\"\nversion = \"0.0.0\"\nedition = \"2024\"\n{rest}");
    fs::write(to.join("Cargo.toml"), manifest)
}

fn build(toolchain: &RustToolchain, prepare: &dyn Fn(&mut Command), stage: &Path, into: &Path) -> Result<()> {
    const PRELUDE: &str = "[features]\ndefault = [\"analysis\"]\nanalysis = []\n\
        [dependencies]\nhalf.path = \"../half\"\nwarpbook-model.path = \"../model\"\nwarpbook-ipc.path = \"../ipc\"\n";
    const IPC: &str = "[dependencies]\nwarpbook-model.path = \"../model\"\n";
    let workspace = stage.join("workspace");
    write_workspace(&workspace)?;
    // Someone who builds warpbook again and again says where, and need not wait for the same dependencies.
    let kept = std::env::var_os("CARGO_TARGET_DIR")
        .map(|target| std::path::absolute(Path::new(&target).join("prelude")));
    let target = kept.transpose()?.unwrap_or_else(|| stage.join("target"));
    let (libraries, source) = (into.join("lib"), into.join("source"));
    fs::create_dir_all(&libraries)?;
    super::library::copy(&toolchain.library_source, &source.join("library"))?;
    for line in run_cargo(toolchain, prepare, &workspace, &target)?.lines() {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let files =
            message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str).map(Path::new);
        // These serve only to build derives.
        let name = message["target"]["name"]
            .as_str()
            .filter(|name| !matches!(*name, "syn" | "quote" | "proc_macro2"));
        for file in files
            .filter(|file| name.is_some() && file.extension().is_some_and(|it| it == "rlib" || it == "so"))
        {
            fs::copy(file, libraries.join(file.file_name().unwrap_or_default()))?;
        }
        let Some(package) = message["manifest_path"].as_str().and_then(|path| Path::new(path).parent())
        else {
            continue;
        };
        match name {
            Some("warpbook") => {
                write_analysis_package(package, &source.join("prelude"), "warpbook", PRELUDE)?
            }
            Some("warpbook_model") => {
                write_analysis_package(package, &source.join("model"), "warpbook-model", "")?
            }
            Some("warpbook_ipc") => {
                write_analysis_package(package, &source.join("ipc"), "warpbook-ipc", IPC)?
            }
            Some("half") => write_analysis_package(package, &source.join("half"), "half", "")?,
            _ => {}
        }
    }
    Ok(fs::write(into.join(INVENTORY), Prelude { folder: into.into() }.inventory()?)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn functions_are_told_from_modules() {
        assert_eq!(
            ["kernel", "blocks", "launch", "saxpy"].map(super::has_function),
            [true, true, false, false]
        );
    }
}
