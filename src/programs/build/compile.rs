//! Compiles one source to an object. For CUDA, both builds of its PTX are joined to the object, so that they travel
//! through archives and later links.

use super::steps::{BuildLog, both, cached};
use super::{Build, ELEMENT_TYPES, REMOVED_FIELDS, SAMPLING, SUPERSEDED, deliver};
use crate::programs::{Input, sources};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use warpbook_toolkit::cache::Key;
use warpbook_toolkit::flags::EXTENSIONS;
use warpbook_toolkit::ptxas::Complaint;
use warpbook_toolkit::{ToolError, log};

/// One attempt at a source. What it needs is learnt from the attempts that fail.
struct Attempt<'a> {
    input: &'a Input,
    /// The file that nvcc is given, which may be a copy.
    source: PathBuf,
    /// For its own files. The object goes beside it.
    folder: PathBuf,
    key: Key,
    is_relocatable: bool,
    has_newer_dialect: bool,
    /// Whether it has the overloads that tell the types of copies. They do not suit device code, or taking an address.
    tells_types: bool,
    has_removed_fields: bool,
}

/// ptxas names no line for too much shared memory, so that error is given one.
fn with_lines(error: ToolError, debug_ptx: &Path) -> ToolError {
    let (ToolError::Rejected(log), Ok(debug_ptx)) = (&error, fs::read_to_string(debug_ptx)) else {
        return error;
    };
    let placed = |line: &str| {
        let (entry, error) = Complaint::all_in(line).next()?.excess_shared_memory()?;
        Some(log::Diagnostic { at: Some(warpbook_ptx::largest_variable_of(&debug_ptx, entry)?), ..error })
    };
    ToolError::Rejected(
        log.lines().map(|line| placed(line).map_or(format!("{line}\n"), |it| format!("{it}\n"))).collect(),
    )
}

fn names_a_removed_field(log: &str) -> bool {
    let fields = REMOVED_FIELDS.1.split("field(").skip(1).filter_map(|rest| Some(rest.split_once(", ")?.0));
    let mut complaints =
        log.lines().filter(|line| line.contains("cudaDeviceProp") && line.contains("has no member"));
    complaints.any(|line| fields.clone().any(|field| line.contains(field)))
}

impl Build<'_> {
    pub(super) fn input_key(&self, input: &Input) -> Result<Key, ToolError> {
        let bytes = match input {
            Input::Text { text, .. } => text.clone().into_bytes(),
            Input::File(path) => fs::read(path).map_err(|error| {
                ToolError::Rejected(format!("`{}` cannot be read: {error}", path.display()))
            })?,
        };
        let here = std::env::current_dir()?;
        let key = self.key.with(input.path().as_os_str().as_encoded_bytes()).with(&bytes);
        if !self.invocation.is_source(input) {
            return Ok(key);
        }
        let values = |name| self.invocation.line.values(name).flat_map(|list| list.split(','));
        let beside = input.path().parent().unwrap_or(&here);
        let folders =
            [beside, Path::new("")].into_iter().chain(values("I").chain(values("isystem")).map(Path::new));
        let mut source: String = values("include").map(|file| format!("#include \"{file}\"\n")).collect();
        source.extend(self.invocation.headers.iter().map(|(_, text)| format!("{text}\n")));
        source += &String::from_utf8_lossy(&bytes);
        let key = warpbook_compiler::key_with_includes(
            key,
            &source,
            &folders.map(|folder| here.join(folder)).collect::<Vec<_>>(),
        );
        // The line tables name a file by its whole path.
        Ok(if matches!(input, Input::File(_)) { key.with(here.as_os_str().as_encoded_bytes()) } else { key })
    }

    /// The object for an input, which may be one already, and the compiler's warnings.
    pub(super) fn object(&self, index: usize, input: &Input) -> Result<(PathBuf, BuildLog), ToolError> {
        if !self.invocation.is_source(input) {
            return Ok((input.path().into(), BuildLog::default()));
        }
        let (key, folder) = (self.input_key(input)?, self.folder.join(index.to_string()));
        let object = folder.with_extension("o");
        let log = cached(self.cache.as_ref(), key, &object, || {
            fs::create_dir(&folder)?;
            let source = self.source_file(input, &folder)?;
            let is_relocatable = self.invocation.relocatable == Some(true);
            let may_relocate = self.builder.fills_in_flags && self.invocation.relocatable.is_none();
            let mut attempt = Attempt {
                input,
                source,
                folder,
                key,
                is_relocatable,
                has_newer_dialect: false,
                tells_types: true,
                has_removed_fields: false,
            };
            loop {
                match self.compile(&attempt) {
                    Err(ToolError::Rejected(log))
                        if !attempt.has_newer_dialect && log::needs_newer_dialect(&log) =>
                    {
                        attempt.has_newer_dialect = true
                    }
                    Err(ToolError::Rejected(log))
                        if !attempt.has_removed_fields && names_a_removed_field(&log) =>
                    {
                        attempt.has_removed_fields = true
                    }
                    Err(ToolError::Rejected(log))
                        if may_relocate && !attempt.is_relocatable && log::needs_relocatable_code(&log) =>
                    {
                        attempt.is_relocatable = true
                    }
                    Err(ToolError::Rejected(log))
                        if attempt.tells_types
                            && (log.contains("cudaMem") || log.contains(ELEMENT_TYPES)) =>
                    {
                        attempt.tells_types = false
                    }
                    outcome => {
                        break Ok(BuildLog { text: outcome?, has_newer_dialect: attempt.has_newer_dialect });
                    }
                }
            }
        })?;
        Ok((object, log))
    }

    fn source_file(&self, input: &Input, folder: &Path) -> std::io::Result<PathBuf> {
        let (copy, text) = match input {
            Input::File(path) => match sources::cleaned(path) {
                Some(text) => (folder.join(path.file_name().unwrap_or_default()), text),
                None => return Ok(path.clone()),
            },
            Input::Text { name, text } => (self.folder.join(name), text.clone()),
        };
        fs::write(&copy, text).map(|()| copy)
    }

    /// Writes the rule for `make` that `-MD` or `-MMD` asks for. That takes a run of its own, as the rule must name
    /// the learner's files and none of the build's temporary ones.
    pub(super) fn write_dependencies(&self, input: &Input) -> Result<(), ToolError> {
        let line = &self.invocation.line;
        if !line.has(&["MD", "MMD"]) || !matches!(input, Input::File(_)) || !self.invocation.is_source(input)
        {
            return Ok(());
        }
        let output = self.invocation.output_for(input);
        let file = line.values("MF").last().map_or(output.with_extension("d"), PathBuf::from);
        let mut nvcc = self.nvcc(|flag| !["l", "keep", "save-temps"].contains(&flag.name))?;
        nvcc.args(self.invocation.language.iter().flat_map(|language| ["-x", language]));
        nvcc.arg(if line.has(&["MD"]) { "-M" } else { "-MM" }).args(line.has(&["MP"]).then_some("-MP"));
        nvcc.arg("-MT").arg(line.values("MT").last().map_or(output, PathBuf::from)).arg("-MF").arg(file);
        self.run(nvcc.arg("-isystem").arg(self.folder.join("include")).arg(input.path())).map(drop)
    }

    fn compiler(&self, attempt: &Attempt<'_>, is_debug: bool) -> Result<Command, ToolError> {
        let is_cuda = self.invocation.is_cuda(attempt.input);
        let mut nvcc = self.nvcc(|flag| match flag.name {
            "l" | "lineinfo" | "G" => false,
            "std" => !attempt.has_newer_dialect,
            "keep" | "save-temps" | "keep-dir" => !is_cuda,
            _ => true,
        })?;
        nvcc.args(self.invocation.language.iter().flat_map(|language| ["-x", language]));
        nvcc.args(attempt.has_newer_dialect.then_some("-std=c++17"));
        nvcc.arg("-isystem").arg(self.folder.join("include"));
        if attempt.source != attempt.input.path() {
            nvcc.arg("-I").arg(Path::new(".").join(attempt.input.path()).parent().unwrap_or(&attempt.source));
        }
        if is_cuda {
            if self.builder.target.is_simulator {
                nvcc.arg("-include").arg(self.folder.join(SAMPLING.0));
            }
            nvcc.arg(if is_debug { "-G" } else { "-lineinfo" })
                .arg("-include")
                .arg(self.folder.join(SUPERSEDED.0));
            if attempt.tells_types {
                nvcc.arg("-include").arg(self.folder.join(ELEMENT_TYPES));
            }
            nvcc.args(attempt.is_relocatable.then_some("-rdc=true"));
            nvcc.args(EXTENSIONS.iter().filter(|_| self.builder.fills_in_flags));
        }
        if attempt.has_removed_fields {
            nvcc.arg("-include").arg(self.folder.join(REMOVED_FIELDS.0));
        }
        nvcc.arg(&attempt.source);
        Ok(nvcc)
    }

    fn compile(&self, attempt: &Attempt<'_>) -> Result<String, ToolError> {
        let line = &self.invocation.line;
        let mut nvcc = self.compiler(attempt, line.has(&["G"]))?;
        // Line tables, and every caller's frame, let a failed call be traced to its line.
        let tables = if line.has(&["g"]) { "-g" } else { "-g1" };
        nvcc.args(["-c", "-Xcompiler", &format!("{tables},-fno-optimize-sibling-calls"), "-o"]);
        match self.invocation.is_cuda(attempt.input) {
            true => self.compile_with_ptx(attempt, nvcc),
            false => self.run(nvcc.arg(attempt.folder.with_extension("o"))),
        }
    }

    /// `nvcc` lacks only the name of its output.
    fn compile_with_ptx(&self, attempt: &Attempt<'_>, mut nvcc: Command) -> Result<String, ToolError> {
        let is_simulator = self.builder.target.is_simulator;
        let register = format!("__warpbook_register_{:016x}", attempt.key.number());
        let [kept, bare, debug_ptx, companion] =
            ["kept", "bare.o", "debug.ptx", "companion.c"].map(|name| attempt.folder.join(name));
        fs::create_dir_all(&kept)?;
        nvcc.arg(&bare).arg(format!("-Xcompiler=-D__cudaRegisterFatBinary={register}"));
        let mut debug = self.compiler(attempt, true)?;
        let (log, debug_log) = both(
            || self.run(nvcc.args(["--keep", "--keep-dir"]).arg(&kept)),
            || self.run(debug.args(["-ptx", "-o"]).arg(&debug_ptx)),
        );
        let log = log.map_err(|error| with_lines(error, &debug_ptx))?;
        let kept: Vec<_> = fs::read_dir(&kept)?.flatten().map(|entry| entry.path()).collect();
        let find = |extension: &str| {
            let missing =
                || format!("with these flags nvcc makes no .{extension} file, which warpbook needs");
            let found = kept.iter().find(|path| path.extension().is_some_and(|it| it == extension));
            found.ok_or_else(|| ToolError::Rejected(missing()))
        };
        let ptx = match debug_log.and_then(|_| find("ptx")) {
            Ok(ptx) => ptx,
            // A GPU needs neither text to run the program, so both are left empty.
            Err(ToolError::Rejected(_)) if !is_simulator => fs::write(&debug_ptx, "").map(|()| &debug_ptx)?,
            Err(error) => return Err(error),
        };
        let module_id =
            if attempt.is_relocatable { Some(fs::read_to_string(find("module_id")?)?) } else { None };
        let module_id = module_id.as_deref();
        fs::write(&companion, warpbook_api::companion(&register, module_id, ptx, &debug_ptx, is_simulator))?;
        let mut gcc = Command::new("gcc");
        gcc.args(
            module_id
                .filter(|_| !is_simulator)
                .map(|id| format!("-Wl,--wrap=__cudaRegisterLinkedBinary{id}")),
        );
        self.run(gcc.args(["-r", "-nostdlib", "-fPIC", "-o"]).args([
            &attempt.folder.with_extension("o"),
            &bare,
            &companion,
        ]))?;
        if self.invocation.line.has(&["keep", "save-temps"]) {
            let to = Path::new(self.invocation.line.values("keep-dir").last().unwrap_or("."));
            kept.iter()
                .try_for_each(|path| deliver(path, &to.join(path.file_name().unwrap_or_default()), 0o666))?;
        }
        Ok(log)
    }
}
