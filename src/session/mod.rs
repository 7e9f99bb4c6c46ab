//! One learner's state, and running a cell against it. Nothing here knows of Jupyter's protocol.
//!
//! One thread owns it all. While evcxr or a child process works, that thread serves the other processes: it
//! passes on what they print, answers the prelude, and shows what the device worker reports.

mod assist;
mod cell_output;
mod colab;
mod commands;
mod cuda;
mod data_files;
mod device;
mod exercise;
mod image;
mod listing;
mod program;
mod progress;
mod requests;
mod reset;
mod rust;
mod scratch_repair;
mod servers;
mod shell;
mod variables;

pub use exercise::PartMark;

use crate::debug_adapter::DebugAdapter;
use crate::explain::{Origin, Report, Source, Sources, Span, early_clock};
use crate::interrupt::Interrupt;
use crate::output::{CellError, Frontend, MACHINE_FAULT, Output};
use crate::rust::{Engine, Environment, cell_process::Channels};
use crate::scratch::Scratch;
use crate::syntax::{self, Rewritten, Step, SyntaxError};
use anyhow::Result;
use cell_output::CellOutput;
use device::DeviceSupervisor;
use exercise::Exercises;
use requests::CellSocket;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use warpbook_compiler::Compiler;
use warpbook_model::device::Check;

pub struct Session {
    engine: Engine,
    environment: Environment,
    /// Or why there is none.
    compiler: Result<Compiler, String>,
    device: DeviceSupervisor,
    check: Check,
    shows_notes: bool,
    exercises: Exercises,
    programs: program::Programs,
    sources: Sources,
    variables: variables::Variables,
    output: CellOutput,
    cell_socket: CellSocket,
    interrupt: Interrupt,
    debugger: DebugAdapter,
    /// The cell that is running, or that ran last.
    cell: Rc<Source>,
    count: u32,
    /// Names the running cell's line of progress, once it has one.
    status_id: Option<String>,
    /// Where `%cd` has led, until the cell process has been told.
    new_folder: Option<std::path::PathBuf>,
    /// Last, as dropping it ends every process and waits for that.
    scratch: Scratch,
}

/// The temporary folder and the environment variables of a process that holds a session.
pub struct Workspace {
    scratch: Scratch,
    environment: Environment,
}

impl Workspace {
    /// # Safety
    ///
    /// No other thread may exist, as this changes the environment.
    pub unsafe fn enter() -> Result<Self> {
        // SAFETY: promised by the caller.
        unsafe {
            let scratch = Scratch::create()?;
            Ok(Self { environment: Environment::enter(scratch.path())?, scratch })
        }
    }

    /// Spares the time that evcxr takes to start. The session can then run only whole programs.
    pub fn without_rust(self) -> Self {
        Self { environment: self.environment.without_rust(), ..self }
    }
}

impl Session {
    /// Returns at once. evcxr and the device start in the background.
    pub fn start(Workspace { scratch, environment }: Workspace) -> Result<Self> {
        let (interrupt, output, cell_socket) = (Interrupt::new()?, CellOutput::new()?, CellSocket::new()?);
        let [stdout, stderr] = output.writers().map(|writer| writer.as_raw_fd());
        let channels = Channels { socket: cell_socket.far_end().as_raw_fd(), stdout, stderr };
        let engine = Engine::start(environment.clone(), channels, interrupt.waker.clone())?;
        let toolkit = warpbook_compiler::Toolkit::find(crate::installation::prefix().as_deref());
        let device = DeviceSupervisor::new(toolkit.as_ref().ok(), output.writers()[0].try_clone()?.into());
        let cache = crate::installation::cache_folder().map(|cache| cache.join("cuda"));
        let executable = crate::installation::executable()?;
        let toolkit = toolkit.map(|toolkit| cuda::isolate_nvrtc(toolkit, executable));
        let compiler = toolkit.map(|toolkit| Compiler::new(toolkit, cache, interrupt.flag.clone()));
        Ok(Self {
            engine,
            environment,
            compiler: compiler.map_err(|error| error.to_string()),
            device,
            check: Check::default(),
            shows_notes: true,
            exercises: Exercises::default(),
            programs: program::Programs::new(scratch.path())?,
            sources: Sources::default(),
            variables: variables::Variables::default(),
            output,
            cell_socket,
            debugger: DebugAdapter::new(scratch.path(), interrupt.clone()),
            interrupt,
            cell: Rc::new(Source { origin: Origin::Cell(0), text: String::new() }),
            count: 0,
            status_id: None,
            new_folder: None,
            scratch,
        })
    }

    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    /// The parts of the latest cell, if that was a check which has some.
    pub fn parts(&self) -> &[PartMark] {
        &self.exercises.parts
    }

    pub fn note_draft(&mut self, text: &str) {
        self.exercises.note_draft(text);
    }

    pub fn debugger(&self) -> DebugAdapter {
        self.debugger.clone()
    }

    pub fn scratch_folder(&self) -> &std::path::Path {
        self.scratch.path()
    }

    /// Runs a cell. `count` is its execution count, by which errors and findings will name it.
    pub fn execute(&mut self, code: &str, count: u32, frontend: Box<dyn Frontend>) -> Result<(), CellError> {
        self.cell = Rc::new(Source { origin: Origin::Cell(count), text: syntax::normalise(code) });
        (self.count, self.status_id) = (count, None);
        self.output.begin(self.exercises.watch(&self.cell.text, frontend));
        self.serve_device();
        let result = crate::guard::catch(|| {
            self.repair_scratch()?;
            self.debugger.begin_cell(code);
            self.serve_debugger();
            self.run_cell_in_role()
        });
        let result = result.unwrap_or_else(|bug| Err(CellError::plain(MACHINE_FAULT, bug)));
        self.serve_device();
        self.announce_restart();
        self.output.end();
        result
    }

    fn run_cell(&mut self) -> Result<(), CellError> {
        let mut parts = syntax::split(&self.cell.text, &self.variables.names());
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
        let Some(rust) = rust else { return Ok(()) };
        self.run_rust(rust, blocks)?;
        if self.shows_notes && self.check != Check::Off {
            early_clock(&self.cell).into_iter().for_each(|note| self.output.emit(Output::Display(note)));
        }
        Ok(())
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
        let mut watched = Vec::from(self.output.readers());
        watched.push(self.cell_socket.near_end().as_fd());
        watched.extend(self.device.reports());
        watched.extend(self.programs.sockets());
        self.interrupt.waker.wait(&watched);
        self.output.drain();
        self.serve_device();
        self.serve_programs();
        self.serve_prelude();
        self.serve_debugger();
    }

    fn serve_debugger(&mut self) {
        self.debugger.take_notes().iter().for_each(|note| self.output.note(note));
        if self.interrupt.is_raised() {
            self.debugger.interrupt_launch();
        }
    }
}
