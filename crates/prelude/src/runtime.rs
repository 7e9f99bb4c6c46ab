//! The main loop of the cell process: load the shared object that evcxr built, run it, and say how it ended.
//!
//! evcxr has a loop of its own, but that one shares standard output between its protocol and the learner, so
//! that a `print!` with no newline hangs it. This one speaks the same protocol on descriptors of its own.

use crate::variables::VariableStore;
use crate::{connection, error, interrupt, launch, notebook};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{Location, PanicHookInfo};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use warpbook_ipc::cell::{Ending, Reply, Request, Stop, Unread};
use warpbook_model::Site;

static TO_EVCXR: OnceLock<File> = OnceLock::new();
static STOP: Mutex<Option<Stop>> = Mutex::new(None);

thread_local! {
    static RUNS_CELLS: Cell<bool> = const { Cell::new(false) };
    /// A panic stops the cell only if the learner's code does not catch it.
    static LAST_PANIC: Cell<Option<Stop>> = const { Cell::new(None) };
}

fn stop() -> MutexGuard<'static, Option<Stop>> {
    STOP.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the cell fail, unless it has already.
pub(crate) fn fail_cell(why: Stop) {
    stop().get_or_insert(why);
}

pub(crate) fn has_failed() -> bool {
    stop().is_some()
}

pub(crate) fn tell_evcxr(line: &str) {
    if let Some(mut evcxr) = TO_EVCXR.get() {
        // If evcxr is gone, the loop ends at its next read.
        let _ = evcxr.write_all(format!("{line}\n").as_bytes());
    }
}

/// As [`std::panic::catch_unwind`], with little for a cell to compile.
pub fn catch_unwind(cell: impl FnOnce()) -> Result<(), Unwound> {
    #[inline(never)]
    fn catch(cell: &mut dyn FnMut()) -> Result<(), Unwound> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(cell)).map_err(|_| Unwound)
    }
    let mut cell = Some(cell);
    catch(&mut || {
        if let Some(cell) = cell.take() {
            cell()
        }
    })
}

pub struct Unwound;

/// Called when a panic or an interrupt has reached the top of the cell.
pub fn unwound() {
    let panic = LAST_PANIC.take();
    fail_cell(match panic {
        _ if interrupt::is_requested() => Stop::Interrupt,
        Some(panic) => panic,
        None => Stop::Panic { message: "the cell was unwound".into(), failure: None, site: None },
    });
    tell_evcxr("EVCXR_PANIC_NOTIFICATION");
}

/// The message of the panic that [`catch_unwind`] has just caught.
pub(crate) fn take_panic_message() -> String {
    match LAST_PANIC.take() {
        Some(Stop::Panic { message, .. }) => message,
        _ => "it was unwound".into(),
    }
}

/// Called when a top-level `?` ends the cell.
#[track_caller]
pub fn failed(error: std::fmt::Arguments<'_>) {
    let (message, error) = error::find_in(|| error.to_string());
    fail_cell(Stop::Error {
        message,
        failure: error.as_ref().map(|error| error.failure().clone()),
        site: site(Location::caller()),
        origin: error.and_then(|error| error.site()),
    });
    tell_evcxr("EVCXR_ERROR_OCCURRED");
}

fn on_panic(info: &PanicHookInfo<'_>) {
    let message = info.payload_as_str().unwrap_or("a panic with no message").to_owned();
    let site = info.location().and_then(site);
    if RUNS_CELLS.get() {
        LAST_PANIC.set(Some(Stop::Panic { failure: error::quoted_in(&message), message, site }));
    } else {
        let _ = notebook::ask(&Request::ThreadPanic { message, site });
    }
}

/// evcxr names its builds `libcode_1.so`, `libcode_2.so` and so on.
fn build_number(path: &str) -> Option<u32> {
    path.rsplit_once("libcode_")?.1.strip_suffix(".so")?.parse().ok()
}

/// Every build calls its source `src/lib.rs`, so the build is told by which shared object holds that name.
pub(crate) fn site(location: &Location<'_>) -> Option<Site> {
    thread_local! {
        static LAST: Cell<(*const u8, Option<u32>)> = const { Cell::new((std::ptr::null(), None)) };
    }
    let file = location.file();
    if LAST.get().0 != file.as_ptr() {
        // SAFETY: `Dl_info` is plain data, and on success its file name is a C string that lives as long as
        // the shared object, which is never unloaded.
        let object = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(file.as_ptr().cast(), &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
        };
        let build =
            object.filter(|_| file == "src/lib.rs").and_then(|path| build_number(path.to_str().ok()?));
        LAST.set((file.as_ptr(), build));
    }
    LAST.get().1.map(|build| Site { build, line: location.line(), column: location.column() })
}

type CellFunction = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

/// `None` if the build has nothing to run.
fn load(path: &str) -> io::Result<Option<CellFunction>> {
    let (path, function) = (CString::new(path)?, c"run_user_code");
    // SAFETY: both are C strings, `dlerror` returns one after a failure, and evcxr gives the function this type.
    unsafe {
        let object = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        if object.is_null() {
            return Err(io::Error::other(CStr::from_ptr(libc::dlerror()).to_string_lossy()));
        }
        Ok(std::mem::transmute::<*mut c_void, Option<CellFunction>>(libc::dlsym(object, function.as_ptr())))
    }
}

fn run_cell(build: u32, function: CellFunction, variables: &mut *mut c_void) -> io::Result<()> {
    interrupt::clear();
    let begin = notebook::ask(&Request::Begin { build }).map_err(io::Error::other)?;
    let Reply::Begin { check, epoch, interrupted, folder } = begin else {
        return Err(io::Error::other(notebook::unexpected(&begin)));
    };
    // If the folder has gone since, whatever the cell opens there will say so.
    let _ = folder.map(std::env::set_current_dir);
    connection::begin_cell(check, epoch);
    launch::forget_kernels();
    if interrupted {
        fail_cell(Stop::Interrupt);
        unwound();
    } else {
        // SAFETY: the argument is null or what the previous cell returned, as evcxr's generated code requires.
        *variables = unsafe { function(*variables) };
    }
    let _ = io::stdout().flush();
    let late = connection::end_cell().err();
    let mut unread = error::take_unread();
    match late {
        Some(_) if interrupt::is_requested() => fail_cell(Stop::Interrupt),
        Some(failure) => unread.push(Unread { failure, site: None, dropped: true }),
        None => {}
    }
    let stop = stop().take();
    end_cell(stop, unread, *variables)
}

fn end_cell(stop: Option<Stop>, unread: Vec<Unread>, store: *mut c_void) -> io::Result<()> {
    // SAFETY: the pointer is null or the store that a cell made, and no cell is running.
    let store = unsafe { store.cast::<VariableStore>().as_ref() }.filter(|_| stop.is_some());
    let variables = store.map(VariableStore::names).unwrap_or_default();
    notebook::ask(&Request::End(Ending { stop, unread, variables })).map(drop).map_err(io::Error::other)
}

fn serve(from_evcxr: File, kernel: UnixStream) -> io::Result<()> {
    notebook::attach(kernel)?;
    interrupt::listen();
    RUNS_CELLS.set(true);
    std::panic::set_hook(Box::new(on_panic));
    let mut variables = std::ptr::null_mut();
    for line in BufReader::new(from_evcxr).lines() {
        let line = line?;
        let (path, _numbered_function) = line
            .strip_prefix("LOAD_AND_RUN ")
            .and_then(|rest| rest.rsplit_once(' '))
            .ok_or_else(|| io::Error::other(format!("unknown instruction from evcxr: {line}")))?;
        match load(path) {
            Ok(None) => {}
            Ok(Some(function)) => run_cell(build_number(path).unwrap_or(0), function, &mut variables)?,
            Err(error) => {
                let stop = Some(Stop::Panic {
                    message: format!("the cell cannot be loaded: {error}"),
                    failure: None,
                    site: None,
                });
                end_cell(stop, Vec::new(), variables)?;
                tell_evcxr("EVCXR_PANIC_NOTIFICATION");
            }
        }
        tell_evcxr("EVCXR_EXECUTION_COMPLETE");
    }
    Ok(())
}

/// Runs cells until evcxr closes its pipe, and returns an exit status.
///
/// # Safety
///
/// The three descriptors must be open, and the caller gives them up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpbook_serve_cells(from_evcxr: c_int, to_evcxr: c_int, kernel: c_int) -> c_int {
    // SAFETY: promised by the caller.
    let (from_evcxr, to_evcxr, kernel) = unsafe {
        (File::from_raw_fd(from_evcxr), File::from_raw_fd(to_evcxr), UnixStream::from_raw_fd(kernel))
    };
    TO_EVCXR.get_or_init(|| to_evcxr);
    match serve(from_evcxr, kernel) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("warpbook's cell process stopped: {error}");
            1
        }
    }
}
