//! evcxr, on a thread of its own: it starts in the background, and blocks while a cell runs.

use super::RustToolchain;
use super::build_lock::BuildLock;
use super::cell_process::Channels;
use super::prelude::Prelude;
use super::shim::{self, Folders, Settings};
use super::user_config::{self, InOtherFolder};
use super::variables::{self, Stored};
use crate::syntax::Layouts;
use crate::wake::Waker;
use crate::{folders, installation};
use anyhow::{Result, anyhow};
use evcxr::{CommandContext, EvalContext};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, OnceLock, mpsc};

/// Finding this type makes rust-analyzer do, while the learner reads, what the first cell would wait for.
const WARM_UP: &str =
    "let v = DeviceBuffer::from_slice(&vec![1.0f32; 2])?.to_vec()?.iter().map(|x| x + 1.0).sum::<f32>(); v";

const CHANGED: [&str; 7] =
    ["PATH", "TMPDIR", "CARGO_HOME", "CARGO", "RUSTC", "EVCXR_TMPDIR", "RUST_SRC_PATH"];

/// This process's environment is changed for evcxr, which takes no settings otherwise. Learners get the original.
#[derive(Clone)]
pub struct Environment {
    folders: Folders,
    original: Vec<(&'static str, Option<OsString>)>,
    toolchain: Result<RustToolchain, String>,
    /// Set once the prelude has been found.
    settings: Arc<OnceLock<Settings>>,
}

impl Environment {
    /// # Safety
    ///
    /// No other thread may exist.
    pub unsafe fn enter(scratch: &Path) -> Result<Self> {
        let folders = Folders(scratch.into());
        let original = CHANGED.map(|name| (name, std::env::var_os(name))).into();
        let toolchain = RustToolchain::find().map_err(|error| format!("{error:#}"));
        if toolchain.is_ok() {
            let programs = folders.programs();
            let values: [OsString; 7] = [
                installation::path_with(std::slice::from_ref(&programs))?,
                scratch.into(),
                folders.home().into(),
                programs.join("cargo").into(),
                programs.join("rustc").into(),
                folders.project().into(),
                folders.library().into(),
            ];
            for (name, value) in CHANGED.into_iter().zip(values) {
                // SAFETY: promised by the caller.
                unsafe { std::env::set_var(name, value) };
            }
        }
        let environment = Self { folders, original, toolchain, settings: Arc::default() };
        environment.lay_out().map(|()| environment)
    }

    /// Makes the files that evcxr and the shim need in the kernel's folder, unless they are there.
    pub fn lay_out(&self) -> Result<()> {
        // evcxr's thread calls this too, as it starts.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let (Ok(toolchain), programs) = (&self.toolchain, self.folders.programs()) else { return Ok(()) };
        folders::link(&toolchain.rustc, &programs.join("rustc"))?;
        for name in shim::NAMES {
            folders::link(&installation::executable()?, &programs.join(name))?;
        }
        if let Some(settings) = self.settings.get() {
            folders::link(&settings.prelude.analysis_library(), &self.folders.library())?;
            shim::update(&self.folders.settings(), &serde_json::to_vec(settings)?)?;
            std::fs::create_dir_all(self.folders.project().join("src"))?;
        }
        Ok(())
    }

    pub fn without_rust(self) -> Self {
        Self { toolchain: Err("this session runs no Rust".into()), ..self }
    }

    /// Gives a command the environment that warpbook was started with.
    pub fn restore(&self, command: &mut Command) {
        for (name, value) in &self.original {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    fn start_evcxr(&self, channels: Channels, moved: Option<InOtherFolder>) -> Result<CommandContext> {
        let toolchain = self.toolchain.clone().map_err(anyhow::Error::msg)?;
        let cargo_home =
            self.original.iter().find(|(name, _)| *name == "CARGO_HOME").and_then(|(_, it)| it.clone());
        let prelude = Prelude::find_or_build(&toolchain, &|cargo| self.restore(cargo))?;
        self.settings.get_or_init(|| Settings { toolchain, prelude, cargo_home });
        self.lay_out()?;

        let inherited = [channels.socket, channels.stdout, channels.stderr];
        let mut command = Command::new(installation::executable()?);
        command.arg("cells").args(inherited.map(|descriptor| descriptor.to_string())).process_group(0);
        self.restore(&mut command);
        let inherit = move || {
            // SAFETY: the caller of `Engine::start` keeps the descriptors open.
            let descriptors = inherited.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) });
            Ok(descriptors.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::empty()))?)
        };
        // SAFETY: `fcntl` may be called between fork and exec.
        unsafe { command.pre_exec(inherit) };
        let (mut context, _) =
            EvalContext::with_subprocess_command(command).map_err(|error| anyhow!("{error}"))?;
        if let Some(moved) = moved {
            // The cell process starts again, in the learner's folder.
            drop(moved);
            context.clear().map_err(|error| anyhow!("{error}"))?;
        }
        let mut context = CommandContext::with_eval_context(context);
        context.execute(Engine::FIRST_CELL).map_err(|error| anyhow!("{error}"))?;
        Ok(context)
    }
}

type Job = Box<dyn FnOnce(Result<&mut CommandContext, &str>) + Send>;

pub struct Engine {
    jobs: mpsc::Sender<Job>,
    waker: Waker,
    folders: Folders,
    process: Arc<OnceLock<Arc<Mutex<Child>>>>,
}

impl Engine {
    /// Brings the prelude into scope. The `?` makes evcxr allow one from now on, which costs it a failed build.
    pub const FIRST_CELL: &str = "use warpbook::*; Ok::<(), CudaError>(())?;";

    /// `channels` must stay open for as long as the engine lives.
    pub fn start(environment: Environment, channels: Channels, waker: Waker) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let engine = Self { jobs, waker, folders: environment.folders.clone(), process: Arc::default() };
        let process = engine.process.clone();
        let moved = user_config::hide_tmpdir(&environment.folders.0);
        let must_wait = matches!(moved, Ok(Some(_)));
        // rust-analyzer recurses deeply.
        std::thread::Builder::new().name("evcxr".into()).stack_size(256 << 20).spawn(move || {
            let context = moved.and_then(|moved| environment.start_evcxr(channels, moved));
            let mut context = context.map_err(|error| format!("{error:#}"));
            if let Ok(context) = &context {
                process.get_or_init(|| context.process_handle());
            }
            let first = queue.try_recv().ok();
            if let (None, Ok(context)) = (&first, &mut context) {
                let _ = context.hover_at(WARM_UP, WARM_UP.len());
            }
            for job in first.into_iter().chain(queue) {
                job(context.as_mut().map_err(|error| error.as_str()));
            }
        })?;
        if must_wait {
            // No cell may run while this process is in another folder.
            let _ = engine.submit(|_| ()).recv();
        }
        Ok(engine)
    }

    /// Queues work. The waker is woken when the answer, or the reason why evcxr gave none, can be received.
    pub fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut CommandContext) -> T + Send + 'static,
    ) -> mpsc::Receiver<Result<T, String>> {
        let (answer, receiver) = mpsc::channel();
        let waker = self.waker.clone();
        let _ = self.jobs.send(Box::new(move |context| {
            let result = context.map_err(str::to_owned).and_then(|context| {
                std::panic::catch_unwind(AssertUnwindSafe(|| work(context)))
                    .map_err(|_| "evcxr could not make sense of this cell".to_owned())
            });
            let _ = answer.send(result);
            waker.wake();
        }));
        receiver
    }

    pub fn is_ready(&self) -> bool {
        self.process.get().is_some()
    }

    /// Keeps evcxr from running what it builds, for as long as the lock lives.
    pub fn hold_builds(&self) -> std::io::Result<BuildLock> {
        BuildLock::acquire(&self.folders)
    }

    /// The code that evcxr built last.
    pub fn generated(&self) -> String {
        std::fs::read_to_string(self.folders.generated()).unwrap_or_default()
    }

    /// The items and the crates of that code.
    pub fn layouts(&self) -> Layouts {
        let manifest = std::fs::read_to_string(self.folders.project().join("Cargo.toml"));
        variables::layouts(&self.generated(), &manifest.unwrap_or_default())
    }

    /// Tells the next builds which variables there are.
    pub fn set_stored(&self, stored: &Stored) -> std::io::Result<()> {
        stored.write(&self.folders)
    }

    pub fn leave_values_to_evcxr(&self) -> std::io::Result<()> {
        std::fs::write(self.folders.plain_values(), "")
    }

    /// Undoes evcxr's commands, such as `:opt` and `:fmt`.
    pub fn forget_settings(&self) {
        let _ = std::fs::remove_file(self.folders.plain_values());
        self.submit(CommandContext::reset_config);
    }

    pub fn signal_cell_process(&self, signal: Signal) {
        // evcxr holds the lock only while it waits for a process that has ended.
        if let Some(Ok(process)) = self.process.get().map(|process| process.try_lock()) {
            let _ = kill_process(Pid::from_child(&process), signal);
        }
    }

    /// The packages that cargo is compiling for this kernel just now.
    pub fn packages_being_built(&self) -> std::collections::BTreeSet<String> {
        let compilers = crate::scratch::marked(super::compile::COMPILING, &self.folders.0).into_iter();
        compilers
            .filter_map(|pid| String::from_utf8(crate::scratch::variable_of(pid, "CARGO_PKG_NAME")?).ok())
            .collect()
    }

    pub fn stop_compilers(&self) {
        crate::scratch::kill_marked(super::compile::COMPILING, &self.folders.0);
    }
}
