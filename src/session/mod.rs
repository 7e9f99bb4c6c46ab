//! One learner's state, and running a cell against it. Nothing here knows of Jupyter's protocol.
//!
//! One thread owns it all. While evcxr or a child process works, that thread serves the other processes: it
//! passes on what they print, answers the prelude, and shows what the device worker reports.

mod assist;
mod colab;
mod commands;
mod cuda;
mod device;
mod exercise;
mod image;
mod listing;
mod outlet;
mod program;
mod requests;
mod reset;
mod rust;
mod servers;
mod shell;

use crate::explain::{Origin, Report, Source, Sources, Span};
use crate::interrupt::Interrupt;
use crate::output::{CellError, Frontend, MACHINE_FAULT};
use crate::rust::{Engine, Environment, cell_process::Channels};
use crate::scratch::Scratch;
use crate::syntax::{self, Rewritten, Step, SyntaxError};
use anyhow::Result;
use device::Device;
pub use exercise::CHECK_FAILED;
use exercise::Exercises;
use outlet::Outlet;
use requests::CellLine;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::time::Duration;
use warpbook_compiler::Compiler;
use warpbook_model::device::Check;

pub struct Session {
    engine: Engine,
    environment: Environment,
    /// Or why there is none.
    compiler: Result<Compiler, String>,
    device: Device,
    check: Check,
    exercises: Exercises,
    programs: program::Programs,
    sources: Sources,
    /// The names of the Rust variables.
    variables: Vec<String>,
    outlet: Outlet,
    line: CellLine,
    interrupt: Interrupt,
    /// The cell that is running, or that ran last.
    cell: Rc<Source>,
    count: u32,
    /// Last, as dropping it ends every process and waits for that.
    scratch: Scratch,
}

impl Session {
    /// Returns at once. evcxr and the device start in the background.
    ///
    /// # Safety
    ///
    /// No other thread may exist, as this changes the environment.
    pub unsafe fn start() -> Result<Self> {
        // SAFETY: promised by the caller.
        unsafe { Self::start_with(|environment| environment) }
    }

    /// As `start`, but spares the time that evcxr takes, and so runs only whole programs.
    ///
    /// # Safety
    ///
    /// As for `start`.
    pub unsafe fn start_without_rust() -> Result<Self> {
        // SAFETY: promised by the caller.
        unsafe { Self::start_with(Environment::without_rust) }
    }

    /// # Safety
    ///
    /// As for `start`.
    unsafe fn start_with(adapt: fn(Environment) -> Environment) -> Result<Self> {
        // SAFETY: promised by the caller.
        let (scratch, environment) = unsafe {
            let scratch = Scratch::create()?;
            let environment = adapt(Environment::enter(scratch.path())?);
            (scratch, environment)
        };
        let (interrupt, outlet, line) = (Interrupt::new()?, Outlet::new()?, CellLine::new()?);
        let [stdout, stderr] = outlet.inlets().map(|inlet| inlet.as_raw_fd());
        let channels = Channels { socket: line.far_end().as_raw_fd(), stdout, stderr };
        let engine = Engine::start(environment.clone(), channels, interrupt.waker.clone())?;
        let toolkit = warpbook_compiler::Toolkit::find(crate::installation::prefix().as_deref());
        let device = Device::new(toolkit.as_ref().ok(), outlet.inlets()[0].try_clone()?.into());
        let cache = crate::installation::cache_folder().map(|cache| cache.join("cuda"));
        let compiler = toolkit.map(|toolkit| Compiler::new(toolkit, cache, interrupt.flag.clone()));
        Ok(Self {
            engine,
            environment,
            compiler: compiler.map_err(|error| error.to_string()),
            device,
            check: Check::default(),
            exercises: Exercises::default(),
            programs: program::Programs::new(scratch.path())?,
            sources: Sources::default(),
            variables: Vec::new(),
            outlet,
            line,
            interrupt,
            cell: Rc::new(Source { origin: Origin::Cell(0), text: String::new() }),
            count: 0,
            scratch,
        })
    }

    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    pub fn scratch_folder(&self) -> &std::path::Path {
        self.scratch.path()
    }

    /// Runs a cell. `count` is its execution count, by which errors and findings will name it.
    pub fn execute(&mut self, code: &str, count: u32, frontend: Box<dyn Frontend>) -> Result<(), CellError> {
        self.cell = Rc::new(Source { origin: Origin::Cell(count), text: syntax::normalise(code) });
        self.count = count;
        self.outlet.begin(self.exercises.watch(&self.cell.text, frontend));
        self.serve_device();
        let result = crate::guard::catch(|| self.run_cell_in_role());
        let result = result.unwrap_or_else(|bug| Err(CellError::plain(MACHINE_FAULT, bug)));
        self.serve_device();
        self.announce_restart();
        self.outlet.end();
        result
    }

    fn run_cell(&mut self) -> Result<(), CellError> {
        let mut parts = syntax::split(&self.cell.text, &self.variables);
        // The blocks after the last command are compiled while the Rust is.
        let mut blocks = Vec::new();
        if let Ok(syntax::Cell { steps, rust: Some(_) }) = &mut parts
            && self.engine.is_ready()
        {
            let first =
                steps.iter().rposition(|step| !matches!(step, Step::Cuda(_))).map_or(0, |last| last + 1);
            blocks = steps.split_off(first);
        }
        let rust = self.run_steps(parts)?;
        rust.map_or(Ok(()), |rust| self.run_rust(rust, blocks))
    }

    /// Runs all of the cell but its Rust, and returns that.
    fn run_steps(
        &mut self,
        parts: Result<syntax::Cell, SyntaxError>,
    ) -> Result<Option<Rewritten>, CellError> {
        let cell = self.cell.clone();
        let syntax::Cell { steps, rust } = parts.map_err(|error| {
            let report = Report::error(error.message).at(Some(Span::new(&cell, error.at)), "");
            report.note("hint", error.hint).into_error("SyntaxError")
        })?;
        self.take_steps(steps).map(|()| rust)
    }

    fn take_steps(&mut self, steps: Vec<Step>) -> Result<(), CellError> {
        let cell = self.cell.clone();
        for step in steps {
            match step {
                Step::Line(line) => self.run_line(line)?,
                Step::Magic { line, body } => self.run_magic(line, body)?,
                Step::Cuda(text) => self.define(&cell, text, Vec::new())?,
            }
            if self.interrupt.is_raised() {
                return Err(CellError::interrupted("Nothing was lost."));
            }
        }
        Ok(())
    }

    /// Waits a moment for the other processes, and serves them.
    fn serve(&mut self) {
        let mut watched = Vec::from(self.outlet.outlets());
        watched.push(self.line.near_end().as_fd());
        watched.extend(self.device.reports());
        watched.extend(self.programs.sockets());
        self.interrupt.waker.wait(&watched, Duration::from_millis(25));
        self.outlet.drain();
        self.serve_device();
        self.serve_programs();
        self.serve_prelude();
    }
}
