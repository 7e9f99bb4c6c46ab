//! Calls the NVRTC library.

use crate::ToolError;
use libloading::Library;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

type Program = *mut c_void;
type Strings = *const *const c_char;
type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Fetch = unsafe extern "C" fn(Program, *mut c_char) -> c_int;
type Callback = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

const SUCCESS: c_int = 0;
const INVALID_OPTION: c_int = 5;
const COMPILATION: c_int = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compiled {
    pub ptx: String,
    /// The compiler's log, as it wrote it.
    pub warnings: String,
}

pub(super) struct Nvrtc {
    pub path: PathBuf,
    pub version: (u32, u32),
    pub architectures: Vec<(u32, u32)>,
    create:
        unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: (Size, Fetch),
    ptx: (Size, Fetch),
    /// Absent before CUDA 12.8.
    set_callback: Option<unsafe extern "C" fn(Program, Callback, *mut c_void) -> c_int>,
}

/// Loads a library for good: a build in the background may still be inside it when its toolkit is dropped.
fn load_for_good(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: NVIDIA's libraries have no initialisers with preconditions.
    match unsafe { Library::new(path) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Err(format!("{} does not load: {cause}", path.display()))
        }
    }
}

/// # Safety
/// `F` must be the type of the function that the library exports as `name`.
unsafe fn function<F: Copy>(library: &'static Library, name: &str) -> Result<F, String> {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    unsafe { library.get::<F>(name) }.map(|symbol| *symbol).map_err(|_| format!("its NVRTC lacks {name}"))
}

extern "C" fn is_cancelled(flag: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: `compile` passes a flag that outlives the program.
    c_int::from(unsafe { &*flag.cast::<AtomicBool>() }.load(Ordering::Relaxed))
}

/// A NUL would end the text early, so it becomes a character that the compiler refuses in its place.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{1}")).unwrap_or_default()
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).collect()
}

impl Nvrtc {
    pub fn load(path: &Path, builtins: &[PathBuf]) -> Result<Self, String> {
        // NVRTC opens its built-ins by bare name, which finds a library that is already loaded.
        for path in builtins {
            load_for_good(path)?;
        }
        let library = load_for_good(path)?;
        // SAFETY: each type is the one that nvrtc.h declares, and `codes` has the length that NVRTC asked for.
        unsafe {
            let version: unsafe extern "C" fn(*mut u32, *mut u32) -> c_int =
                function(library, "nvrtcVersion")?;
            let count: unsafe extern "C" fn(*mut u32) -> c_int =
                function(library, "nvrtcGetNumSupportedArchs")?;
            let list: unsafe extern "C" fn(*mut u32) -> c_int = function(library, "nvrtcGetSupportedArchs")?;
            let (mut major, mut minor, mut length) = (0, 0, 0);
            version(&mut major, &mut minor);
            count(&mut length);
            let mut codes = vec![0; length as usize];
            if codes.is_empty() || list(codes.as_mut_ptr()) != SUCCESS {
                return Err("its NVRTC knows no architecture".into());
            }
            codes.sort_unstable();
            Ok(Self {
                path: path.to_owned(),
                version: (major, minor),
                architectures: codes.iter().map(|code| (code / 10, code % 10)).collect(),
                create: function(library, "nvrtcCreateProgram")?,
                compile: function(library, "nvrtcCompileProgram")?,
                destroy: function(library, "nvrtcDestroyProgram")?,
                log: (function(library, "nvrtcGetProgramLogSize")?, function(library, "nvrtcGetProgramLog")?),
                ptx: (function(library, "nvrtcGetPTXSize")?, function(library, "nvrtcGetPTX")?),
                set_callback: function(library, "nvrtcSetFlowCallback").ok(),
            })
        }
    }

    /// `headers` are names and texts that `#include` finds before any file.
    pub fn compile(
        &self,
        source: &str,
        file_name: &str,
        flags: &[String],
        headers: &[(&str, &str)],
        cancel: &AtomicBool,
    ) -> Result<Compiled, ToolError> {
        let (source, file_name) = (c_string(source), c_string(file_name));
        let flags: Vec<_> = flags.iter().map(|flag| c_string(flag)).collect();
        let (names, texts): (Vec<_>, Vec<_>) =
            headers.iter().map(|(name, text)| (c_string(name), c_string(text))).unzip();
        let mut program = ptr::null_mut();
        // SAFETY: the strings and the flag outlive the program, each count is its array's length, and the
        // program is used only between its creation and its destruction.
        let (status, log, ptx) = unsafe {
            let status = (self.create)(
                &mut program,
                source.as_ptr(),
                file_name.as_ptr(),
                headers.len() as c_int,
                pointers(&texts).as_ptr(),
                pointers(&names).as_ptr(),
            );
            if status != SUCCESS {
                return Err(ToolError::Machine(format!("NVRTC could not start (error {status})")));
            }
            if let Some(set_callback) = self.set_callback {
                set_callback(program, is_cancelled, ptr::from_ref(cancel).cast_mut().cast());
            }
            let status = (self.compile)(program, flags.len() as c_int, pointers(&flags).as_ptr());
            let texts = (status, output(program, self.log), output(program, self.ptx));
            (self.destroy)(&mut program);
            texts
        };
        match status {
            SUCCESS => Ok(Compiled { ptx, warnings: log }),
            _ if cancel.load(Ordering::Relaxed) => Err(ToolError::Cancelled),
            COMPILATION | INVALID_OPTION => Err(ToolError::Rejected(log)),
            _ => Err(ToolError::Machine(format!("NVRTC failed (error {status}): {log}"))),
        }
    }
}

/// # Safety
/// `program` must be live, and `size` must give the length that `fetch` writes.
unsafe fn output(program: Program, (size, fetch): (Size, Fetch)) -> String {
    let mut length = 0;
    // SAFETY: the caller vouches for the program.
    if unsafe { size(program, &mut length) } != SUCCESS || length == 0 {
        return String::new();
    }
    let mut bytes = vec![0u8; length];
    // SAFETY: the buffer has the length that NVRTC asked for.
    unsafe { fetch(program, bytes.as_mut_ptr().cast()) };
    while bytes.pop_if(|byte| *byte == 0).is_some() {}
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
