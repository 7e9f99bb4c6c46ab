//! Runs the compilers, off the caller's thread, and remembers what they gave.

pub(crate) mod advice;
pub(crate) mod module;
pub(crate) mod ptxas;
pub(crate) mod retry;

use crate::syntax::source::Source;
use crate::{CompileError, key_with_includes};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use warpbook_toolkit::cache::{Cache, Key};
use warpbook_toolkit::{Compiled, ToolError, Toolkit};

/// The name under which the compilers are given a unit.
const UNIT_FILE: &str = "warpbook.cu";
const KEPT_JOBS: usize = 64;
/// A build that is quicker than this is not worth a file.
const WORTH_KEEPING: Duration = Duration::from_millis(100);
const CANCEL_POLL: Duration = Duration::from_millis(10);
/// NVRTC recurses on the source. Only what is touched takes memory.
const STACK: usize = 512 << 20;

/// One run of a compiler.
pub(crate) struct CompilerInput {
    pub source: Arc<Source>,
    pub arguments: Vec<String>,
    pub include_folders: Vec<PathBuf>,
    pub nvcc: bool,
}

pub(crate) struct Job {
    key: Key,
    input: CompilerInput,
    claimed: AtomicBool,
    cancel: AtomicBool,
    outcome: OnceLock<Result<Arc<Compiled>, ToolError>>,
    finished: (Mutex<()>, Condvar),
}

#[derive(Clone)]
struct Tools {
    toolkit: Toolkit,
    cache: Option<Cache>,
}

pub(crate) struct JobQueue {
    tools: Tools,
    base_key: Key,
    pub cancel: Arc<AtomicBool>,
    /// The most recently asked for is last.
    jobs: VecDeque<Arc<Job>>,
    /// Builds that a launch may soon want. One thread works through them.
    speculative: Vec<Arc<Job>>,
    threads: Vec<JoinHandle<()>>,
}

impl JobQueue {
    pub fn new(toolkit: Toolkit, cache: Option<Cache>, cancel: Arc<AtomicBool>) -> Self {
        let stand_ins = warpbook_toolkit::stand_ins::headers().into_iter().map(|(_, text)| text);
        let base_key = stand_ins.fold(Key::default().with(toolkit.fingerprint()), Key::with);
        let tools = Tools { toolkit, cache };
        Self { tools, base_key, cancel, jobs: VecDeque::new(), speculative: Vec::new(), threads: Vec::new() }
    }

    /// The job for this input, which may be done already. Nothing is started.
    pub fn job(&mut self, input: CompilerInput) -> Arc<Job> {
        let how = format!("{:?} {:?} {}", input.arguments, input.include_folders, input.nvcc);
        let key = self.base_key.with(how).with(&input.source.text);
        let key = key_with_includes(key, &input.source.text, &input.include_folders);
        self.jobs.retain(|job| match job.outcome.get() {
            Some(outcome) => matches!(outcome, Ok(_) | Err(ToolError::Rejected(_))),
            None => !job.cancel.load(Relaxed),
        });
        let known = self.jobs.iter().position(|job| job.key == key).and_then(|index| self.jobs.remove(index));
        let job = known.unwrap_or_else(|| {
            let (claimed, cancel, outcome, finished) = Default::default();
            Arc::new(Job { key, input, claimed, cancel, outcome, finished })
        });
        self.jobs.push_back(job.clone());
        self.jobs.drain(..self.jobs.len().saturating_sub(KEPT_JOBS));
        job
    }

    pub fn start(&mut self, job: &Arc<Job>) -> Result<(), CompileError> {
        if job.claimed.load(Relaxed) { Ok(()) } else { self.spawn(vec![job.clone()]) }
    }

    /// Starts these in turn, and gives up those that were speculated on before.
    pub fn speculate(&mut self, jobs: Vec<Arc<Job>>) -> Result<(), CompileError> {
        let dropped = self.speculative.iter().filter(|old| !jobs.iter().any(|new| Arc::ptr_eq(new, old)));
        dropped.filter(|old| !old.claimed.load(Relaxed)).for_each(|old| old.abandon());
        self.speculative = jobs.into_iter().filter(|job| !job.claimed.load(Relaxed)).collect();
        if self.speculative.is_empty() { Ok(()) } else { self.spawn(self.speculative.clone()) }
    }

    fn spawn(&mut self, jobs: Vec<Arc<Job>>) -> Result<(), CompileError> {
        let tools = self.tools.clone();
        let work = move || jobs.iter().for_each(|job| job.run(&tools));
        let thread = thread::Builder::new().name("compiler".into()).stack_size(STACK).spawn(work);
        self.threads.retain(|thread| !thread.is_finished());
        self.threads
            .push(thread.map_err(|error| CompileError::Tool(format!("the compiler cannot start: {error}")))?);
        Ok(())
    }

    /// An interrupt ends the wait at once, and every build with it.
    pub fn finish(&mut self, job: &Arc<Job>) -> Result<Result<Arc<Compiled>, ToolError>, CompileError> {
        self.start(job)?;
        let mut guard = job.finished.0.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            if self.cancel.load(Relaxed) {
                self.abandon_all();
                return Err(CompileError::Cancelled);
            }
            if let Some(outcome) = job.outcome.get() {
                return Ok(outcome.clone());
            }
            guard = job.finished.1.wait_timeout(guard, CANCEL_POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn abandon_all(&self) {
        self.jobs.iter().chain(&self.speculative).for_each(|job| job.abandon());
    }
}

/// No thread may be inside NVRTC when the process ends, nor may nvcc outlive it.
impl Drop for JobQueue {
    fn drop(&mut self) {
        self.abandon_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Job {
    pub fn abandon(&self) {
        self.cancel.store(true, Relaxed);
    }

    fn run(&self, tools: &Tools) {
        if !self.claimed.swap(true, Relaxed) {
            // Whoever waits for the outcome must get one.
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.fetch_or_compile(tools)));
            let bug = |_| Err(ToolError::Machine("a bug in warpbook ended the build".into()));
            self.outcome.get_or_init(|| outcome.unwrap_or_else(bug).map(Arc::new));
            let _guard = self.finished.0.lock();
            self.finished.1.notify_all();
        }
    }

    fn fetch_or_compile(&self, tools: &Tools) -> Result<Compiled, ToolError> {
        if self.cancel.load(Relaxed) {
            return Err(ToolError::Cancelled);
        }
        let entry = tools.cache.as_ref().and_then(|cache| String::from_utf8(cache.get(self.key)?).ok());
        if let Some((ptx, warnings)) = entry.as_ref().and_then(|entry| entry.split_once('\0')) {
            return Ok(Compiled { ptx: ptx.into(), warnings: warnings.into() });
        }
        let (input, start) = (&self.input, Instant::now());
        let mut compiled = if input.nvcc {
            tools.toolkit.nvcc_to_ptx(
                &input.source.text,
                UNIT_FILE,
                &input.arguments,
                &input.include_folders,
                &self.cancel,
            )?
        } else {
            let folders = input.include_folders.iter().map(|folder| format!("-I{}", folder.display()));
            let arguments: Vec<_> =
                input.arguments.iter().cloned().chain(folders).chain(["--device-int128".into()]).collect();
            tools.toolkit.nvrtc(&input.source.text, UNIT_FILE, &arguments, Some(&self.cancel))?
        };
        compiled.ptx = module::restore_file_names(&compiled.ptx, &input.source);
        if let Some(cache) = tools.cache.as_ref().filter(|_| start.elapsed() > WORTH_KEEPING) {
            // With a full disk the build is still good.
            let _ = cache.put(self.key, format!("{}\0{}", compiled.ptx, compiled.warnings).as_bytes());
        }
        Ok(compiled)
    }
}
