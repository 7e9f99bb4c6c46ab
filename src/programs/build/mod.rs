//! Builds objects and programs with nvcc, for one device.
//!
//! Each source is compiled on its own. CUDA is also compiled with `-G`, and both texts of PTX are
//! joined to its object, so that they travel through archives and later links. A program is linked with the stub of
//! `warpbook_cudart`: in place of the runtime for the simulator, and in front of it for a GPU.

mod link;

use super::architecture::{self, Target};
use super::arguments::{Flag, Goal, Input, Invocation};
use super::sources;
use super::tools::{self, Failed, Outcome, both, cached};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use warpbook_compiler::Toolkit;
use warpbook_compiler::cache::{Cache, Key};

const SUPERSEDED: &str = include_str!("superseded.h");
const PROFILER: (&str, &str) = ("cuda_profiler_api.h", include_str!("cuda_profiler_api.h"));
/// The simulator takes code under `include/crt` to be the toolkit's, and so blames the line that calls it.
const SAMPLING: &str = "include/crt/warpbook_sampling.h";
pub const DIALECT_NOTE: &str =
    "The toolkit's C++ libraries need C++17, so the program is built with `-std=c++17`.";
pub struct Builder<'a> {
    pub toolkit: &'a Toolkit,
    pub target: Target,
    pub cancel: Option<&'a AtomicBool>,
    /// Whether what the flags leave open is worked out, as for a cell, or left as nvcc has it.
    pub is_helpful: bool,
}

/// One build, with its temporary folder.
struct Job<'a> {
    builder: &'a Builder<'a>,
    invocation: &'a Invocation,
    nvcc: PathBuf,
    folder: &'a Path,
    architecture: Vec<String>,
    cache: Option<Cache>,
    /// What every result depends on.
    key: Key,
}

fn needs_relocatable_code(log: &str) -> bool {
    log.contains("requires separate compilation")
        || log.contains("Unresolved extern function")
        || log.lines().any(|line| line.contains("calling a __host__ function") && line.contains("::Device"))
}

/// Older courses ask for C++11 or 14, which cooperative groups, Thrust and cub have since dropped.
fn needs_newer_dialect(log: &str) -> bool {
    log.lines().any(|line| line.contains("error") && line.replace(' ', "").contains("requiresatleastC++17"))
}

/// What a source turns out to need.
#[derive(Clone, Copy)]
struct Needs {
    relocatable_code: bool,
    newer_dialect: bool,
}

impl Builder<'_> {
    /// The flags that name the architecture, and why they are not the ones that were asked for.
    pub fn architecture(&self, invocation: &Invocation) -> (Vec<String>, Option<String>) {
        let (version, known) = (self.toolkit.version(), self.toolkit.architectures());
        let choice = architecture::choose(&invocation.architectures, self.target, version, known);
        (choice.words, choice.note)
    }

    pub fn nvcc(&self) -> Result<PathBuf, Failed> {
        let missing = || format!("whole programs need nvcc, which {} lacks", self.toolkit.root().display());
        self.toolkit.nvcc().ok_or_else(|| Failed::Machine(missing()))
    }

    /// Writes what the invocation asks for. Its goal is not [`Goal::Other`].
    pub fn build(&self, invocation: &Invocation) -> Outcome {
        if self.is_helpful {
            sources::refuse_what_a_shell_acts_on(invocation)?;
        }
        let folder = crate::scratch::private_folder("warpbook-build")
            .map_err(|error| Failed::Machine(format!("{error:#}")))?;
        let architecture = self.architecture(invocation).0;
        let stamp =
            |path: PathBuf| fs::metadata(&path).ok().map(|file| (path, file.len(), file.modified().ok()));
        let tools =
            [crate::installation::find_program("g++"), Some(server_path()?)].map(|path| path.and_then(stamp));
        let variables =
            ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH"].map(std::env::var_os);
        // Another build of warpbook may give nvcc other flags and headers.
        let own =
            crate::installation::executable().ok().and_then(|path| path.metadata().ok()?.modified().ok());
        let key = Key::default().with(self.toolkit.fingerprint()).with(format!(
            "{own:?} {:?} {tools:?} {architecture:?} {:?} {variables:?}",
            (self.target, self.is_helpful),
            (&invocation.flags, &invocation.language, invocation.relocatable, &invocation.headers),
        ));
        // These flags write other files too, or read files that the key leaves out.
        let is_cacheable = !invocation.has(&["keep", "save-temps", "MD", "MMD", "optf", "v", "verbose"]);
        let cache = crate::installation::cache_folder().filter(|_| is_cacheable);
        let job = Job {
            builder: self,
            invocation,
            nvcc: self.nvcc()?,
            folder: folder.path(),
            architecture,
            cache: cache.map(|cache| Cache::new(cache.join("programs"))),
            key,
        };
        job.build()
    }
}

impl Job<'_> {
    fn run(&self, command: &mut Command) -> Outcome {
        tools::run(command.env("TMPDIR", self.folder), self.builder.cancel)
    }

    fn nvcc(&self, is_wanted: impl Fn(&Flag) -> bool) -> Command {
        let mut command = Command::new(&self.nvcc);
        let flags = self.invocation.flags.iter().filter(|flag| is_wanted(flag));
        command.args(&self.architecture).args(flags.flat_map(Flag::words));
        command
    }

    fn build(&self) -> Outcome {
        let Invocation { goal, inputs, headers, output, .. } = self.invocation;
        fs::write(self.folder.join("superseded.h"), SUPERSEDED)?;
        fs::create_dir_all(self.folder.join("include/crt"))?;
        fs::write(self.folder.join(SAMPLING), warpbook_cudart::SAMPLING)?;
        if !self.builder.toolkit.include_folders().iter().any(|folder| folder.join(PROFILER.0).exists()) {
            fs::write(self.folder.join("include").join(PROFILER.0), PROFILER.1)?;
        }
        headers.iter().try_for_each(|(name, text)| fs::write(self.folder.join(name), text))?;
        if *goal == Goal::Objects {
            if output.is_some() && inputs.len() > 1 {
                return Err(Failed::Log(
                    "`-c` with `-o` takes one file, as each makes an object of its own".into(),
                ));
            }
            let named =
                |input: &Input| Path::new(input.path().file_name().unwrap_or_default()).with_extension("o");
            let compile = |(index, input)| {
                let (object, log) = self.object(index, input)?;
                deliver(&object, &output.clone().unwrap_or_else(|| named(input)), 0o666).map(|()| log)
            };
            return inputs.iter().enumerate().map(compile).collect();
        }
        let product = self.folder.join("product");
        let (log, default, mode) = match goal {
            Goal::Program => (self.program(&product)?, "a.out", 0o777),
            Goal::Archive => (self.combine("-lib", &product)?, "a.a", 0o666),
            _ => (self.combine("-dlink", &product)?, "a_dlink.o", 0o666),
        };
        deliver(&product, output.as_deref().unwrap_or(Path::new(default)), mode).map(|()| log)
    }

    fn input_key(&self, input: &Input) -> Result<Key, Failed> {
        let bytes = match input {
            Input::Text { text, .. } => text.clone().into_bytes(),
            Input::File(path) => fs::read(path)
                .map_err(|error| Failed::Log(format!("`{}` cannot be read: {error}", path.display())))?,
        };
        let here = std::env::current_dir()?;
        let key = self.key.with(input.path().as_os_str().as_encoded_bytes()).with(&bytes);
        if !self.invocation.is_source(input) {
            return Ok(key);
        }
        let values = |name| self.invocation.values(name).flat_map(|list| list.split(','));
        let beside = input.path().parent().unwrap_or(&here);
        let folders =
            [beside, Path::new("")].into_iter().chain(values("I").chain(values("isystem")).map(Path::new));
        let mut source: String = values("include").map(|file| format!("#include \"{file}\"\n")).collect();
        source.extend(self.invocation.headers.iter().map(|(_, text)| format!("{text}\n")));
        source += &String::from_utf8_lossy(&bytes);
        let key = key.with_includes(&source, &folders.map(|folder| here.join(folder)).collect::<Vec<_>>());
        // The line tables name a file by its whole path.
        Ok(if matches!(input, Input::File(_)) { key.with(here.as_os_str().as_encoded_bytes()) } else { key })
    }

    /// The object for an input, which may be one already, and the compiler's warnings.
    fn object(&self, index: usize, input: &Input) -> Result<(PathBuf, String), Failed> {
        if !self.invocation.is_source(input) {
            return Ok((input.path().into(), String::new()));
        }
        let (key, work) = (self.input_key(input)?, self.folder.join(index.to_string()));
        let object = work.with_extension("o");
        let log = cached(self.cache.as_ref(), key, &object, || {
            fs::create_dir(&work)?;
            let source = match input {
                Input::File(path) if let Some(text) = sources::cleaned(path) => {
                    let copy = work.join(path.file_name().unwrap_or_default());
                    fs::write(&copy, text).map(|()| copy)?
                }
                Input::File(path) => path.clone(),
                Input::Text { name, text } => {
                    fs::write(self.folder.join(name), text).map(|()| self.folder.join(name))?
                }
            };
            let may_choose = self.builder.is_helpful && self.invocation.relocatable.is_none();
            let mut needs =
                Needs { relocatable_code: self.invocation.relocatable == Some(true), newer_dialect: false };
            loop {
                match self.compile(input, &source, key, needs, &work) {
                    Err(Failed::Log(log)) if !needs.newer_dialect && needs_newer_dialect(&log) => {
                        needs.newer_dialect = true
                    }
                    Err(Failed::Log(log))
                        if may_choose && !needs.relocatable_code && needs_relocatable_code(&log) =>
                    {
                        needs.relocatable_code = true
                    }
                    Ok(log) if needs.newer_dialect => break Ok(format!("{DIALECT_NOTE}\n{log}")),
                    outcome => break outcome,
                }
            }
        })?;
        Ok((object, log))
    }

    /// Writes the object beside `work`.
    fn compile(&self, input: &Input, source: &Path, key: Key, needs: Needs, work: &Path) -> Outcome {
        let is_relocatable = needs.relocatable_code;
        let (object, is_cuda) = (work.with_extension("o"), self.invocation.is_cuda(input));
        let for_simulator = is_cuda && self.builder.target.is_simulator;
        let is_keeping =
            |flag: &Flag| ["keep", "save-temps", "keep-dir"].contains(&flag.name.trim_start_matches('-'));
        let nvcc = |is_debug: bool| {
            let is_implied = |flag: &Flag| {
                ["lineinfo", "-generate-line-info", "G", "-device-debug"].contains(&&*flag.name)
                    || (needs.newer_dialect && flag.name == "std")
            };
            let mut nvcc =
                self.nvcc(|flag| flag.name != "l" && !is_implied(flag) && !(is_cuda && is_keeping(flag)));
            nvcc.args(self.invocation.language.iter().flat_map(|language| ["-x", language]));
            nvcc.args(needs.newer_dialect.then_some("-std=c++17"))
                .arg("-isystem")
                .arg(self.folder.join("include"));
            if for_simulator {
                nvcc.arg("-include").arg(self.folder.join(SAMPLING));
            }
            if source != input.path() {
                nvcc.arg("-I").arg(Path::new(".").join(input.path()).parent().unwrap_or(source));
            }
            if is_cuda {
                nvcc.arg(if is_debug { "-G" } else { "-lineinfo" })
                    .arg("-include")
                    .arg(self.folder.join("superseded.h"));
                nvcc.args(is_relocatable.then_some("-rdc=true"));
                nvcc.args(
                    self.builder
                        .is_helpful
                        .then_some(["--extended-lambda", "--expt-relaxed-constexpr"])
                        .iter()
                        .flatten(),
                );
            }
            nvcc.arg(source);
            nvcc
        };
        // Line tables, and every caller's frame, let a failed call be traced to its line.
        let mut first = nvcc(self.invocation.has(&["G", "device-debug"]));
        let lines = if self.invocation.has(&["g", "debug"]) { "-g" } else { "-g1" };
        first.args(["-c", "-Xcompiler", &format!("{lines},-fno-optimize-sibling-calls"), "-o"]);
        if !is_cuda {
            return self.run(first.arg(&object));
        }
        let register =
            format!("__warpbook_register_{}", &crate::digest::of(&[format!("{key:?}").as_bytes()])[..16]);
        let (kept, [bare, debug_ptx, companion]) =
            (work.join("kept"), ["bare.o", "debug.ptx", "companion.c"].map(|it| work.join(it)));
        fs::create_dir_all(&kept)?;
        first
            .arg(&bare)
            .arg(format!("-Xcompiler=-D__cudaRegisterFatBinary={register}"))
            .args(["--keep", "--keep-dir"])
            .arg(&kept);
        // A GPU runs the program without its PTX, which only rehearsals need.
        let debug_build = || match self.run(nvcc(true).args(["-ptx", "-o"]).arg(&debug_ptx)) {
            Err(Failed::Log(_) | Failed::Machine(_)) if !for_simulator => {
                Ok(fs::write(&debug_ptx, "").map(|()| String::new())?)
            }
            outcome => outcome,
        };
        let [log, _] = both(|| self.run(&mut first), debug_build)?;
        let kept: Vec<_> = fs::read_dir(&kept)?.flatten().map(|entry| entry.path()).collect();
        let find = |extension: &str| {
            let found = kept.iter().find(|path| path.extension().is_some_and(|it| it == extension));
            found.ok_or_else(|| {
                Failed::Log(format!(
                    "with these flags nvcc makes no .{extension} file, which the simulator needs"
                ))
            })
        };
        let module_id = if is_relocatable { Some(fs::read_to_string(find("module_id")?)?) } else { None };
        let ptx = match find("ptx") {
            Ok(ptx) if fs::metadata(&debug_ptx)?.len() > 0 => ptx,
            Err(missing) if for_simulator => return Err(missing),
            _ => fs::write(&debug_ptx, "").map(|()| &debug_ptx)?,
        };
        let module_id = module_id.as_deref();
        fs::write(
            &companion,
            warpbook_cudart::companion(&register, module_id, ptx, &debug_ptx, for_simulator),
        )?;
        let wrap = module_id
            .filter(|_| !for_simulator)
            .map(|id| format!("-Wl,--wrap=__cudaRegisterLinkedBinary{id}"));
        self.run(
            Command::new("gcc")
                .args(wrap)
                .args(["-r", "-nostdlib", "-fPIC", "-o"])
                .args([&object, &bare, &companion]),
        )?;
        if self.invocation.has(&["keep", "save-temps"]) {
            let to = Path::new(self.invocation.values("keep-dir").last().unwrap_or("."));
            kept.iter()
                .try_for_each(|path| deliver(path, &to.join(path.file_name().unwrap_or_default()), 0o666))?;
        }
        Ok(log)
    }
}

fn server_path() -> Result<PathBuf, Failed> {
    crate::installation::executable().map_err(|error| Failed::Machine(format!("{error:#}")))
}

/// Writes a new file, as the old one may be running.
fn deliver(from: &Path, to: &Path, mode: u32) -> Result<(), Failed> {
    let write = || {
        if fs::metadata(to).is_ok_and(|old| !old.is_file()) {
            return fs::write(to, fs::read(from)?);
        }
        let folder = to.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode)).tempfile_in(folder)?;
        std::io::copy(&mut fs::File::open(from)?, &mut file)?;
        file.into_temp_path().persist(to).map_err(|error| error.error)
    };
    write().map_err(|error| Failed::Log(format!("`{}` cannot be written: {}", to.display(), error.kind())))
}
