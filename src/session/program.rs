//! Building and running a whole program.

use super::Session;
use crate::explain::{Report, Source, cuda_error, without_colours};
use crate::output::{CellError, Frontend, MACHINE_FAULT, Output, Stream};
use crate::programs::errors;
use crate::programs::tools::Tools;
use crate::programs::{Input, Invocation, ProgramBuilder, Target};
use crate::syntax::Step;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::time::Instant;
use warpbook_debugger::TraceRequest;
use warpbook_model::{ErrorCode, Failure};
use warpbook_toolkit::ToolError;

/// A program that prints more than this for a check is ended by its closed pipe.
const MOST_CAPTURED: u64 = 16 << 20;

/// What the program of a cell has come to so far.
#[derive(Default)]
pub struct Verdict {
    pub errors: Vec<(String, Report)>,
    pub has_error_finding: bool,
    status: Option<ExitStatus>,
}

/// Where the next program's input comes from, and where its output goes.
#[derive(Default)]
enum Wiring {
    #[default]
    Cell,
    /// It writes straight to this process's own output.
    Direct,
    Captured {
        input: File,
        output: PipeWriter,
    },
}

pub struct Programs {
    pub folder: PathBuf,
    /// A socket's path must be short, so it is reached through this.
    pub open_folder: File,
    pub listener: UnixListener,
    /// With what each has sent of its next message.
    pub servers: Vec<(UnixStream, Vec<u8>)>,
    /// Errors wait here to become the cell's. Those of a shell command are shown at once, as it cannot fail a cell.
    pub verdict: Option<Verdict>,
    wiring: Wiring,
    /// What the next program is to trace, until it has.
    pub trace: Option<TraceRequest>,
    /// Whether the next program is to be profiled.
    pub is_profiled: bool,
    /// How often the running command has asked for a line.
    pub lines_asked: u32,
    /// From `:flags`.
    pub flags: Vec<String>,
    /// The text of each file, by its group and its name.
    pub groups: BTreeMap<String, BTreeMap<String, String>>,
}

pub fn socket_in(folder: &File) -> PathBuf {
    format!("/proc/{}/fd/{}/socket", std::process::id(), folder.as_raw_fd()).into()
}

impl Programs {
    pub fn new(scratch: &Path) -> anyhow::Result<Self> {
        let folder = scratch.join("programs");
        Tools::create(&folder)?;
        File::create(folder.join("input"))?;
        let open_folder = File::open(&folder)?;
        let listener = UnixListener::bind(socket_in(&open_folder))?;
        listener.set_nonblocking(true)?;
        let (servers, verdict, wiring, trace, is_profiled, flags, groups) = Default::default();
        Ok(Self {
            folder,
            open_folder,
            listener,
            servers,
            verdict,
            wiring,
            trace,
            is_profiled,
            lines_asked: 0,
            flags,
            groups,
        })
    }

    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.servers.iter().map(|(socket, _)| socket.as_fd()).chain([self.listener.as_fd()])
    }
}

impl Session {
    fn build_program(&mut self, invocation: &Invocation) -> Result<(), CellError> {
        let properties =
            self.open_device().map_err(|failure| CellError::plain(failure.code.name(), failure.message))?;
        let toolkit = self.compiler().map(|compiler| compiler.toolkit().clone());
        let toolkit = toolkit.map_err(|error| cuda_error(&error, &self.sources))?;
        let (target, cancel) = (Target::of(&properties), self.interrupt.flag.clone());
        let builder =
            ProgramBuilder { toolkit: &toolkit, target, cancel: Some(&cancel), fills_in_flags: true };
        toolkit.architecture_note(builder.architecture(invocation)).inspect(|note| self.output.note(note));
        let (log, has_failed) = match builder.build(invocation) {
            Ok(log) => (log, false),
            Err(ToolError::Rejected(log)) => (log.into(), true),
            Err(ToolError::Machine(why)) => return Err(CellError::plain(MACHINE_FAULT, why.trim_end())),
            Err(ToolError::Cancelled) => return Err(CellError::interrupted("Nothing was lost.")),
        };
        let mut reports =
            errors::reports(&log.text, has_failed, target.is_simulator, &toolkit, &self.sources);
        if has_failed {
            reports.retain(|report| report.is_error());
            return Err(Report::all_into_error(&reports, "CudaCompileError"));
        }
        reports.iter().for_each(|warning| self.output.emit(Output::Display(warning.to_bundle())));
        let remarks = log.remarks();
        if !remarks.is_empty() {
            self.output.emit(Output::Text(Stream::Stdout, remarks));
        }
        self.announce_device(&properties);
        Ok(())
    }

    fn build_and_run(&mut self, mut invocation: Invocation, is_timed: bool) -> Result<(), CellError> {
        let path = invocation.output.get_or_insert_with(|| self.programs.folder.join("program")).clone();
        self.build_program(&invocation)?;
        let mut program = Command::new(Path::new(".").join(path));
        self.prepare_command(program.args(invocation.run.iter().flatten()))?;
        let started = Instant::now();
        let status = self.start_wired(program)?;
        if let Some(TraceRequest { kernel, .. }) = self.programs.trace.take() {
            self.output.note(&format!(
                "There is no trace, as the program made no launch of `{kernel}` that could be followed."
            ));
        }
        if is_timed {
            let whose = if self.open_device().is_ok_and(|it| it.is_simulator) {
                ", on the simulator, which says nothing about a GPU"
            } else {
                ""
            };
            self.output.note(&format!(
                "The program ran for {:.3} s, its start included{whose}.",
                started.elapsed().as_secs_f64()
            ));
        }
        let verdict = self.programs.verdict.get_or_insert_default();
        verdict.status = Some(status);
        // What ended the program was told last, and matters most.
        if !status.success()
            && verdict
                .errors
                .last()
                .is_some_and(|(name, _)| ["ProgramCrashed", "cudaErrorNotSupported"].contains(&&**name))
        {
            verdict.errors.rotate_right(1);
        }
        let (names, reports): (Vec<_>, Vec<_>) = std::mem::take(&mut verdict.errors).into_iter().unzip();
        match (names.first(), status.code()) {
            (Some(name), _) => Err(Report::all_into_error(&reports, name)),
            (None, Some(0)) => Ok(()),
            (None, Some(code)) => {
                Err(CellError::plain("ProgramFailed", format!("the program ended with exit status {code}")))
            }
            (None, None) => {
                Err(CellError::plain("ProgramCrashed", format!("the program was ended by {status}")))
            }
        }
    }

    fn start_wired(&mut self, mut program: Command) -> Result<ExitStatus, CellError> {
        match std::mem::take(&mut self.programs.wiring) {
            Wiring::Cell => self.run_process(&mut program),
            Wiring::Direct => self.await_process(&mut program),
            Wiring::Captured { input, output } => {
                let errors = self.output.writers()[1].try_clone().map_err(anyhow::Error::from)?;
                self.await_process(program.stdin(input).stdout(output).stderr(errors))
            }
        }
    }

    /// Runs the program in an exercise's answer with this input, and returns what it printed.
    pub(super) fn try_program(&mut self, answer: &Rc<Source>, input: &str) -> Result<String, Failure> {
        let steps = crate::syntax::split(&answer.text, &[]).map(|cell| cell.steps).unwrap_or_default();
        let magic = steps.into_iter().find_map(|step| match step {
            Step::Magic { line, body } if warpbook_compiler::has_main(&answer.text[body.clone()]) => {
                Some((line, body))
            }
            _ => None,
        });
        let Some((line, body)) = magic.filter(|(line, _)| answer.text[line.clone()].starts_with("%%cu"))
        else {
            return Err(Failure::invalid_value("your answer must be a `%%cuda` cell with a `main`"));
        };
        let wire = || {
            let (mut file, (printed, output)) = (tempfile::tempfile()?, io::pipe()?);
            file.write_all(input.as_bytes()).and_then(|()| file.rewind())?;
            io::Result::Ok((Wiring::Captured { input: file, output }, printed))
        };
        let (wiring, printed) =
            wire().map_err(|error| Failure::new(ErrorCode::OPERATING_SYSTEM, error.to_string()))?;
        let reader = std::thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = printed.take(MOST_CAPTURED).read_to_end(&mut bytes);
            bytes
        });
        self.programs.wiring = wiring;
        let check = std::mem::replace(&mut self.cell, answer.clone());
        let result = self.run_magic(line, body);
        (self.cell, self.programs.wiring) = (check, Wiring::Cell);
        result.map_err(|error| Failure::invalid_value(without_colours(&error.traceback).trim_end()))?;
        Ok(String::from_utf8_lossy(&reader.join().unwrap_or_default()).into_owned())
    }

    fn judge_program(&mut self, invocation: Invocation, is_timed: bool) -> (Result<(), CellError>, Verdict) {
        self.programs.verdict = Some(Verdict::default());
        let result = self.build_and_run(invocation, is_timed);
        (self.programs.trace, self.programs.is_profiled) = (None, false);
        (result, self.programs.verdict.take().unwrap_or_default())
    }

    pub(super) fn run_program(&mut self, invocation: Invocation, is_timed: bool) -> Result<(), CellError> {
        self.judge_program(invocation, is_timed).0
    }

    pub fn trace_next_program(&mut self, request: Option<TraceRequest>) {
        self.programs.trace = request;
    }

    pub fn profile_next_program(&mut self, is_profiled: bool) {
        self.programs.is_profiled = is_profiled;
    }

    /// Builds and runs a file. The status is the program's own, or 1 if that is 0 in spite of an error.
    pub fn execute_file(
        &mut self,
        path: &Path,
        is_direct: bool,
        frontend: Box<dyn Frontend>,
    ) -> (Result<(), CellError>, u8) {
        self.programs.wiring = if is_direct { Wiring::Direct } else { Wiring::Cell };
        self.output.begin(frontend);
        let inputs = vec![Input::File(path.into())];
        let (result, verdict) = self.judge_program(
            Invocation { inputs, language: Some("cu".into()), ..Invocation::default() },
            false,
        );
        self.output.end();
        let own =
            verdict.status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
        let status = own
            .filter(|&own| own != 0)
            .map_or(u8::from(result.is_err() || verdict.has_error_finding), |own| own as u8);
        (result, status)
    }
}
