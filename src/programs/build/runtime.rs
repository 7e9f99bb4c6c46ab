//! What a link adds to a program's own objects: the stub, and on a GPU NVIDIA's libraries.

use super::steps::{BuildLog, cached};
use super::{ProgramBuilder, server_path};
use crate::programs::libraries::{self, LIBRARIES, Library};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use warpbook_api::{Extras, Installed, Stub};
use warpbook_toolkit::ToolError;
use warpbook_toolkit::cache::{Cache, Key};

const SYSTEM_LIBRARIES: [&str; 3] = ["-lrt", "-lpthread", "-ldl"];
/// The versions that programs ask the loader for.
const SUFFIXES: [&str; 6] = ["", ".1", ".10", ".11", ".12", ".13"];

/// What to give a linker.
pub struct Runtime {
    pub stub: PathBuf,
    /// For the linker itself, and not for the compiler that starts it.
    pub linker_options: String,
    /// They start with `-L` or `-l`.
    pub libraries: Vec<String>,
    /// Where the program is to find those when it runs.
    pub run_path: Vec<PathBuf>,
}

impl ProgramBuilder<'_> {
    fn with_installed<T>(&self, work: impl FnOnce(&Installed) -> T) -> Result<T, ToolError> {
        Ok(work(&Installed {
            server: &server_path()?,
            arguments: &crate::programs::server::arguments(self.target, self.toolkit),
            header: &|name| self.toolkit.header(name),
            library: &|name| self.toolkit.shared_library(name),
        }))
    }

    /// Compiles the stub into `folder`, unless the cache has it. Returns its object, and the option that wraps functions.
    pub(super) fn stub(&self, extras: Extras, folder: &Path) -> Result<(PathBuf, String), ToolError> {
        let make = if self.target.is_simulator { Stub::for_simulator } else { Stub::for_gpu };
        let stub = self.with_installed(|installed| make(installed, extras))?.map_err(|missing| {
            ToolError::Machine(format!(
                "whole programs need {missing}, which {} lacks",
                self.toolkit.root().display()
            ))
        })?;
        let (key, object) =
            (Key::default().with(self.toolkit.fingerprint()).with(&stub.source), folder.join("stub.o"));
        let cache = crate::installation::cache_folder().map(|cache| Cache::new(cache.join("programs")));
        cached(cache.as_ref(), key, &object, || {
            let source = object.with_extension("cpp");
            fs::write(&source, &stub.source)?;
            let mut compiler = Command::new("g++");
            for folder in self.toolkit.include_folders() {
                compiler.arg("-isystem").arg(folder);
            }
            compiler.args(["-std=c++17", "-O1", "-w", "-fPIC", "-c", "-o"]).args([&object, &source]);
            warpbook_toolkit::run(compiler.env("TMPDIR", folder), self.cancel).map(BuildLog::from)
        })?;
        let wraps: Vec<_> = stub.wrapped.iter().map(|name| format!("--wrap={name}")).collect();
        Ok((object, wraps.join(",")))
    }

    /// For these objects, and the libraries that their command line has `named`.
    pub fn runtime<'a>(
        &self,
        objects: &[PathBuf],
        named: impl Iterator<Item = &'a str>,
        folder: &Path,
    ) -> Result<Runtime, ToolError> {
        let (called, is_simulator) = (libraries::called_by(objects), self.target.is_simulator);
        // A library of the learner's own may call one that no object does.
        let wanted: BTreeSet<_> = called.iter().copied().chain(named.filter_map(Library::named)).collect();
        let (mut found, mut run_path, mut extras) = (Vec::new(), Vec::new(), Extras::None);
        for library in wanted {
            match library.file(self.toolkit) {
                _ if is_simulator => {}
                // nvcc would cut a whole path for the linker at a space or a comma.
                Some(file) => {
                    let folder = file.parent().unwrap_or(&file);
                    found.extend([
                        format!("-L{}", folder.display()),
                        format!("-l:{}", file.file_name().unwrap_or_default().display()),
                    ]);
                    run_path.push(folder.into());
                }
                None if !called.contains(library) => continue,
                None if library.is_simulated && library.name != "cuda" => {
                    return Err(ToolError::Machine(warpbook_explain::missing_library(library.title)));
                }
                None => found.push(format!("-l{}", library.name)),
            }
            if if is_simulator { library.is_simulated } else { library.name == "cublas" } {
                extras = Extras::Libraries;
            }
        }
        let (stub, wraps) = self.stub(extras, folder)?;
        // NVIDIA's libraries may be built for a newer C library than the one that programs are linked against.
        let linker_options = format!("{wraps},--allow-shlib-undefined");
        found.extend(SYSTEM_LIBRARIES.map(String::from));
        Ok(Runtime { stub, linker_options, libraries: found, run_path })
    }

    /// A folder in which the simulator has the name of each library that it stands for. It is built once.
    pub fn simulated_libraries(&self, home: &Path) -> Result<PathBuf, ToolError> {
        let source = self
            .with_installed(|installed| Stub::for_simulator(installed, Extras::Shared).map(|it| it.source))?;
        let key = Key::default().with(self.toolkit.fingerprint()).with(source.unwrap_or_default());
        let folder = home.join(format!("libraries-{:016x}", key.number()));
        if folder.is_dir() {
            crate::folders::mark_used(&folder);
            return Ok(folder);
        }
        let (work, fresh) = (tempfile::tempdir_in(home)?, tempfile::tempdir_in(home)?);
        let ((stub, wraps), refusals) =
            (self.stub(Extras::Shared, work.path())?, work.path().join("refusals.c"));
        fs::write(&refusals, self.with_installed(Stub::refusals)?)?;
        let mut linker = Command::new("g++");
        linker
            .args(["-shared", "-fPIC", "-w", "-Wl,-Bsymbolic,-z,nodelete", &format!("-Wl,{wraps}")])
            .arg(stub);
        linker
            .args(["-x", "c"])
            .arg(refusals)
            .args(SYSTEM_LIBRARIES)
            .arg("-o")
            .arg(fresh.path().join("libwarpbook.so"));
        warpbook_toolkit::run(&mut linker, self.cancel)?;
        let simulated = LIBRARIES.iter().filter(|library| library.is_simulated).map(|library| library.name);
        for name in simulated.chain(["cudart", "cublasLt"]) {
            for suffix in SUFFIXES {
                std::os::unix::fs::symlink(
                    "libwarpbook.so",
                    fresh.path().join(format!("lib{name}.so{suffix}")),
                )?;
            }
        }
        // Another command may have built the same meanwhile.
        let _ = fs::rename(fresh.path(), &folder);
        crate::folders::keep_latest(home, "libraries-", 4);
        Ok(folder)
    }
}
