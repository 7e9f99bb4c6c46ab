//! NVIDIA's libraries that a program may call: which ones it needs, and where they are.

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use warpbook_toolkit::Toolkit;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Library {
    /// As it follows `-l`.
    pub name: &'static str,
    /// How the names of its functions start, before a capital.
    prefix: &'static str,
    pub title: &'static str,
    pub is_simulated: bool,
}

const fn library(
    name: &'static str,
    prefix: &'static str,
    title: &'static str,
    is_simulated: bool,
) -> Library {
    Library { name, prefix, title, is_simulated }
}

/// The first that fits a function is its library.
pub static LIBRARIES: [Library; 11] = [
    library("cublasLt", "cublasLt", "cuBLASLt", false),
    library("cublas", "cublas", "cuBLAS", true),
    library("cufft", "cufft", "cuFFT", true),
    library("curand", "curand", "cuRAND", true),
    library("nvrtc", "nvrtc", "NVRTC", true),
    library("cuda", "cu", "driver", true),
    library("cusparse", "cusparse", "cuSPARSE", false),
    library("cusolver", "cusolver", "cuSOLVER", false),
    library("cudnn", "cudnn", "cuDNN", false),
    library("cutensor", "cutensor", "cuTENSOR", false),
    library("nccl", "nccl", "NCCL", false),
];

/// The build sees to these by itself: the runtime's own, and that of NVTX, which is now all in its header.
const BUILT_IN: [&str; 5] = ["cudart", "cudadevrt", "culibos", "nvToolsExt", "nvtx3interop"];
/// Where the driver's library is, unless `LD_LIBRARY_PATH` says otherwise.
const DRIVER_FOLDERS: [&str; 5] =
    ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/lib/wsl/lib"];

impl Library {
    pub fn of_function(function: &str) -> Option<&'static Self> {
        let has = |prefix| {
            function.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase))
        };
        LIBRARIES.iter().find(|library| has(library.prefix))
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        LIBRARIES.iter().find(|library| library.name == name.trim_end_matches("_static"))
    }

    /// NVIDIA's own, for a GPU.
    pub fn file(&self, toolkit: &Toolkit) -> Option<PathBuf> {
        if self.name != "cuda" {
            return toolkit.shared_library(self.name);
        }
        let set = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let folders = std::env::split_paths(&set).chain(DRIVER_FOLDERS.map(PathBuf::from));
        folders.map(|folder| folder.join("libcuda.so.1")).find(|file| file.is_file())
    }
}

/// Whether the name after `-l` is one that the build takes care of.
pub fn is_nvidias(name: &str) -> bool {
    BUILT_IN.contains(&name.trim_end_matches("_static")) || Library::named(name).is_some()
}

/// The libraries whose functions these objects and archives call.
pub fn called_by(files: &[impl AsRef<Path>]) -> BTreeSet<&'static Library> {
    undefined_symbols(files).iter().filter_map(|function| Library::of_function(function)).collect()
}

/// The symbols that these objects and archives use, and do not define.
pub fn undefined_symbols(files: &[impl AsRef<Path>]) -> BTreeSet<String> {
    let (mut called, mut defined) = (BTreeSet::new(), BTreeSet::new());
    let mut read = |bytes: &[u8]| {
        let Ok(object) = object::File::parse(bytes) else { return };
        for symbol in object.symbols() {
            if symbol.is_undefined() { &mut called } else { &mut defined }
                .extend(symbol.name().map(String::from));
        }
    };
    for bytes in files.iter().filter_map(|file| std::fs::read(file).ok()) {
        match ArchiveFile::parse(&*bytes) {
            Ok(archive) => {
                archive.members().flatten().flat_map(|member| member.data(&*bytes)).for_each(&mut read)
            }
            Err(_) => read(&bytes),
        }
    }
    &called - &defined
}
