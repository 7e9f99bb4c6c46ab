//! Builds objects and programs with nvcc, for one device.
//!
//! Each source is compiled on its own. A program is then linked with the stub: in place of the runtime for the
//! simulator, and in front of it for a GPU.

mod compile;
mod link;
mod runtime;
mod steps;

pub use runtime::Runtime;

use super::invocation::{Goal, Invocation};
use super::{Target, sources};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use steps::Outcome;
use warpbook_toolkit::cache::{Cache, Key};
use warpbook_toolkit::flags::{Choice, Flag};
use warpbook_toolkit::stand_ins::SAMPLING;
use warpbook_toolkit::{ToolError, Toolkit};

const SUPERSEDED: (&str, &str) = ("superseded.h", include_str!("superseded.h"));
const REMOVED_FIELDS: (&str, &str) = ("removed_fields.h", include_str!("removed_fields.h"));
/// Each is supplied if the toolkit lacks it.
const MISSING_HEADERS: [(&str, &str); 2] = [
    ("cuda_profiler_api.h", include_str!("cuda_profiler_api.h")),
    ("nvToolsExt.h", "#include <nvtx3/nvToolsExt.h>\n"),
];
const ELEMENT_TYPES: &str = "include/crt/warpbook_element_types.h";
/// The flags that the build follows itself, and does not hand to each of its steps.
const FOLLOWED_HERE: [&str; 20] = [
    "arch", "code", "gencode", "o", "odir", "x", "rdc", "c", "dc", "dw", "lib", "dlink", "link", "run",
    "run-args", "MD", "MMD", "MF", "MT", "MP",
];
/// These flags have nvcc write other files too, or show its steps.
const NEVER_CACHED: [&str; 5] = ["keep", "save-temps", "time", "fdevice-time-trace", "v"];

pub struct ProgramBuilder<'a> {
    pub toolkit: &'a Toolkit,
    pub target: Target,
    pub cancel: Option<&'a AtomicBool>,
    /// Whether what the flags leave open is worked out, as for a cell, or left as nvcc has it.
    pub fills_in_flags: bool,
}

/// One build, with its temporary folder.
struct Build<'a> {
    builder: &'a ProgramBuilder<'a>,
    invocation: &'a Invocation,
    folder: &'a Path,
    cache: Option<Cache>,
    /// What every result depends on.
    key: Key,
}

impl ProgramBuilder<'_> {
    pub fn architecture(&self, invocation: &Invocation) -> Choice {
        self.toolkit.choose_architecture(&invocation.architectures, self.target.capability, true)
    }

    /// Writes the small headers that courses include, and that the toolkit lacks.
    pub fn supply_headers(&self, folder: &Path) -> std::io::Result<()> {
        let is_missing =
            |name| !self.toolkit.include_folders().iter().any(|folder| folder.join(name).exists());
        let mut missing = MISSING_HEADERS.into_iter().filter(|&(name, _)| is_missing(name));
        missing.try_for_each(|(name, text)| crate::rust::shim::update(&folder.join(name), text.as_bytes()))
    }

    /// Writes what the invocation asks for. Its goal is not [`Goal::Other`].
    pub fn build(&self, invocation: &Invocation) -> Outcome {
        if self.fills_in_flags {
            sources::refuse_what_a_shell_acts_on(invocation)?;
        }
        let folder = crate::scratch::private_folder("warpbook-build")
            .map_err(|error| ToolError::Machine(format!("{error:#}")))?;
        let architecture = self.architecture(invocation).architecture;
        let flags: Vec<_> = passed_flags(invocation).flat_map(Flag::words).collect();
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
            (self.target, self.fills_in_flags, self.toolkit.library_headers()),
            (flags, &invocation.language, invocation.relocatable, &invocation.headers),
        ));
        let cache = crate::installation::cache_folder().filter(|_| !invocation.line.has(&NEVER_CACHED));
        let build = Build {
            builder: self,
            invocation,
            folder: folder.path(),
            cache: cache.map(|cache| Cache::new(cache.join("programs"))),
            key,
        };
        build.make_goal()
    }
}

impl Build<'_> {
    fn run(&self, command: &mut Command) -> Result<String, ToolError> {
        warpbook_toolkit::run(command.env("TMPDIR", self.folder), self.builder.cancel)
    }

    fn nvcc(&self, is_wanted: impl Fn(&Flag) -> bool) -> Result<Command, ToolError> {
        let mut nvcc = self.builder.toolkit.command("nvcc")?;
        nvcc.arg(format!("-arch={}", self.builder.architecture(self.invocation).architecture));
        nvcc.args(passed_flags(self.invocation).filter(|flag| is_wanted(flag)).flat_map(Flag::words));
        if let Some(headers) = self.builder.toolkit.library_headers() {
            // cub and Thrust would find NVTX there, and take longer to compile.
            nvcc.arg("-isystem").arg(headers).arg("-DCCCL_DISABLE_NVTX");
        }
        Ok(nvcc)
    }

    fn make_goal(&self) -> Outcome {
        let Invocation { goal, inputs, headers, output, .. } = self.invocation;
        fs::create_dir_all(self.folder.join("include/crt"))?;
        for (name, text) in
            [SUPERSEDED, REMOVED_FIELDS, SAMPLING, (ELEMENT_TYPES, warpbook_api::ELEMENT_TYPES)]
        {
            fs::write(self.folder.join(name), text)?;
        }
        self.builder.supply_headers(&self.folder.join("include"))?;
        headers.iter().try_for_each(|(name, text)| fs::write(self.folder.join(name), text))?;
        inputs.iter().try_for_each(|input| self.write_dependencies(input))?;
        if *goal == Goal::Objects {
            if output.is_some() && inputs.len() > 1 {
                return Err(ToolError::Rejected(
                    "`-c` with `-o` takes one file, as each makes an object of its own".into(),
                ));
            }
            let compile = |(index, input)| {
                let (object, log) = self.object(index, input)?;
                deliver(&object, &self.invocation.output_for(input), 0o666).map(|()| log)
            };
            return inputs.iter().enumerate().map(compile).collect();
        }
        let product = self.folder.join("product");
        let (log, default, mode) = match goal {
            Goal::Program => (self.program(&product)?, "a.out", 0o777),
            Goal::Archive => (self.combine("-lib", &product)?, "a.a", 0o666),
            _ => (self.combine("-dlink", &product)?, "a_dlink.o", 0o666),
        };
        let output = output.clone().unwrap_or_else(|| self.invocation.in_output_folder(default));
        deliver(&product, &output, mode).map(|()| log)
    }
}

fn passed_flags(invocation: &Invocation) -> impl Iterator<Item = &Flag> {
    invocation.line.flags.iter().filter(|flag| !FOLLOWED_HERE.contains(&flag.name))
}

fn server_path() -> Result<PathBuf, ToolError> {
    crate::installation::executable().map_err(|error| ToolError::Machine(format!("{error:#}")))
}

/// Writes a new file, as the old one may be running.
fn deliver(from: &Path, to: &Path, mode: u32) -> Result<(), ToolError> {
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
    write().map_err(|error| {
        ToolError::Rejected(format!("`{}` cannot be written: {}", to.display(), error.kind()))
    })
}
