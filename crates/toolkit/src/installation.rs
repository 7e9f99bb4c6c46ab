//! Finds NVIDIA's compilers and headers.

use crate::nvrtc::Nvrtc;
use crate::nvrtc_process::Processes;
use crate::{Compiled, ToolError, stand_ins};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{env, fmt, fs};

const LIBRARY_FOLDERS: [&str; 4] = ["lib", "lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"];

/// Under the folder that the set-up installs into.
const LIBRARY_HEADERS: &str = "share/warpbook/include";

/// A CUDA toolkit whose NVRTC is loaded. Clones share it.
#[derive(Clone)]
pub struct Toolkit {
    root: PathBuf,
    /// Holds `include` and the libraries. Conda keeps it apart from the root, under `targets`.
    target: PathBuf,
    /// The headers of cuBLAS, cuFFT and NVTX, if the set-up has fetched them.
    library_headers: Option<PathBuf>,
    nvrtc: Arc<Nvrtc>,
    processes: Option<Arc<Processes>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolkitError {
    /// `WARPBOOK_CUDA` names a folder that holds no working toolkit.
    Misnamed { root: PathBuf, reason: String },
    /// Each place that was tried, and what was wrong with it.
    NotFound(Vec<(PathBuf, String)>),
}

impl fmt::Display for ToolkitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misnamed { root, reason } => write!(
                f,
                "WARPBOOK_CUDA names {}, but {reason}. Point it at the root of a CUDA toolkit, or unset it.",
                root.display()
            ),
            Self::NotFound(tried) => {
                writeln!(f, "NVIDIA's compilers were not found.")?;
                for (root, reason) in tried {
                    writeln!(f, "  {}: {reason}", root.display())?;
                }
                f.write_str("Run `warpbook setup`, or set WARPBOOK_CUDA to the root of a CUDA toolkit.")
            }
        }
    }
}

impl std::error::Error for ToolkitError {}

impl Toolkit {
    /// Takes `$WARPBOOK_CUDA` if it is set. Otherwise takes the first that works of: the CUDA 12 that the
    /// set-up put in `prefix`; NVIDIA's wheels under `prefix`, `$VIRTUAL_ENV` and `$CONDA_PREFIX`;
    /// `$CUDA_HOME`; `$CUDA_PATH`; nvcc's on `PATH`;
    /// `/usr/local/cuda`.
    pub fn find(prefix: Option<&Path>) -> Result<Self, ToolkitError> {
        if let Some(root) = variable("WARPBOOK_CUDA") {
            return Self::open(&root).map_err(|reason| ToolkitError::Misnamed { root, reason });
        }
        let environments = [prefix.map(Path::to_owned), variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")];
        let wheels = environments.into_iter().flatten().flat_map(|environment| wheel_roots(&environment));
        let system =
            [variable("CUDA_HOME"), variable("CUDA_PATH"), root_on_path(), Some("/usr/local/cuda".into())];
        let mut tried = Vec::new();
        let older = prefix.map(|prefix| prefix.join("cuda")).filter(|root| root.join("conda-meta").is_dir());
        for root in older.into_iter().chain(wheels).chain(system.into_iter().flatten()) {
            match Self::open(&root) {
                Ok(toolkit) => return Ok(toolkit),
                Err(reason) => tried.push((root, reason)),
            }
        }
        Err(ToolkitError::NotFound(tried))
    }

    /// Opens the toolkit at `root`, or says what it lacks.
    pub fn open(root: &Path) -> Result<Self, String> {
        let root = root.canonicalize().map_err(|_| "there is no such folder")?;
        let targets = entries(&root.join("targets"), "");
        let target = std::iter::once(root.clone())
            .chain(targets)
            .find(|target| target.join("include/cuda_fp16.h").is_file())
            .ok_or("it has no CUDA headers")?;
        let folders = [&target, &root].map(|base| LIBRARY_FOLDERS.map(|folder| base.join(folder)));
        let library = folders
            .iter()
            .flatten()
            .find_map(|folder| entries(folder, "libnvrtc.so").pop())
            .ok_or("it has no libnvrtc.so")?;
        let builtins = library.parent().map(|folder| entries(folder, "libnvrtc-builtins.so"));
        let nvrtc = Nvrtc::load(&library, &builtins.unwrap_or_default())?;
        let library_headers =
            root.ancestors().map(|folder| folder.join(LIBRARY_HEADERS)).find(|it| it.is_dir());
        Ok(Self { root, target, library_headers, nvrtc: Arc::new(nvrtc), processes: None })
    }

    /// Moves NVRTC's builds out of this process. `command` starts one that calls [`Self::serve_nvrtc`].
    pub fn with_nvrtc_processes(self, command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self { processes: Some(Arc::new(Processes::start(command))), ..self }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// NVRTC's version, such as (13, 0).
    pub fn version(&self) -> (u32, u32) {
        self.nvrtc.version
    }

    /// The compute capabilities that it compiles for, oldest first.
    pub fn architectures(&self) -> &[(u32, u32)] {
        &self.nvrtc.architectures
    }

    fn program(&self, name: &str) -> Option<PathBuf> {
        Some(self.root.join("bin").join(name)).filter(|path| path.is_file())
    }

    pub fn nvcc(&self) -> Option<PathBuf> {
        self.program("nvcc")
    }

    pub fn ptxas(&self) -> Option<PathBuf> {
        self.program("ptxas")
    }

    /// The start of a command for one of the toolkit's programs.
    pub fn command(&self, name: &str) -> Result<Command, ToolError> {
        let missing = || {
            format!(
                "this code needs {name}, which {} lacks. `warpbook setup` fetches it",
                self.root.display()
            )
        };
        self.program(name).map(Command::new).ok_or_else(|| ToolError::Machine(missing()))
    }

    /// `libcudadevrt.a`, which relocatable code is linked with.
    pub fn device_runtime(&self) -> Option<PathBuf> {
        let mut candidates = LIBRARY_FOLDERS.iter().map(|name| self.target.join(name).join("libcudadevrt.a"));
        candidates.find(|path| path.is_file())
    }

    /// The folder of the toolkit's libraries, which nvcc does not find in NVIDIA's wheels.
    pub fn library_folder(&self) -> PathBuf {
        self.device_runtime()
            .and_then(|path| Some(path.parent()?.to_owned()))
            .unwrap_or(self.root.join("lib"))
    }

    /// Such as that of `curand`. The wheels have `libcurand.so.10` and no `libcurand.so`.
    pub fn shared_library(&self, name: &str) -> Option<PathBuf> {
        entries(&self.library_folder(), &format!("lib{name}.so")).into_iter().find(|path| path.is_file())
    }

    /// The headers of libraries, which nvcc does not find by itself.
    pub fn library_headers(&self) -> Option<&Path> {
        self.library_headers.as_deref()
    }

    /// CCCL's headers, the toolkit's own, and those of the libraries.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        let include = self.target.join("include");
        let own = [include.join("cccl"), include].into_iter().filter(|folder| folder.is_dir());
        own.chain(self.library_headers.clone()).collect()
    }

    /// The text of one of those headers.
    pub fn header(&self, name: &str) -> Option<String> {
        self.include_folders().iter().find_map(|folder| fs::read_to_string(folder.join(name)).ok())
    }

    /// Changes whenever the compilers do, patch releases included. For the keys of caches.
    pub fn fingerprint(&self) -> String {
        let stamp = |path: &Path| fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()));
        let nvcc = self.nvcc().and_then(|path| stamp(&path));
        format!("{:?} {:?} {:?} {nvcc:?}", self.root, self.version(), stamp(&self.nvrtc.path))
    }

    /// Compiles `source` to PTX with exactly these flags, the include folders and the stand-ins for the
    /// standard headers. It gives up once `cancel` is set.
    pub fn nvrtc(
        &self,
        source: &str,
        file_name: &str,
        flags: &[impl AsRef<str>],
        cancel: Option<&AtomicBool>,
    ) -> Result<Compiled, ToolError> {
        let mut flags: Vec<String> = flags.iter().map(|flag| flag.as_ref().to_owned()).collect();
        let never = AtomicBool::new(false);
        let cancel = cancel.unwrap_or(&never);
        if let Some(processes) = &self.processes {
            return processes.compile(&(source.into(), file_name.into(), flags), cancel);
        }
        flags.extend(self.include_folders().iter().map(|folder| format!("-I{}", folder.display())));
        self.nvrtc.compile(source, file_name, &flags, &stand_ins::headers(), cancel)
    }
}

impl fmt::Debug for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolkit").field("root", &self.root).field("version", &self.version()).finish()
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// What in `folder` has a name that starts with `prefix`, sorted.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = listing
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}

fn wheel_roots(environment: &Path) -> Vec<PathBuf> {
    let pythons = entries(&environment.join("lib"), "python3");
    pythons.into_iter().map(|python| python.join("site-packages/nvidia/cu13")).collect()
}

fn root_on_path() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let nvcc = env::split_paths(&path).map(|folder| folder.join("nvcc")).find(|nvcc| nvcc.is_file())?;
    Some(nvcc.canonicalize().ok()?.parent()?.parent()?.to_owned())
}
