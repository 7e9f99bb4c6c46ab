//! Starting, watching and restarting the device worker, and remembering why each earlier one ended.

use super::Session;
use crate::explain::{confirmed, finding_bundle, html, partly_written_text, restart_text};
use crate::output::{CellError, Output};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use warpbook_compiler::Toolkit;
use warpbook_explain::Language;
use warpbook_ipc::cell::Epoch;
use warpbook_ipc::link::Owner;
use warpbook_ipc::wire;
use warpbook_model::Severity;
use warpbook_model::device::{Choice, Properties, Report};
use warpbook_model::{ErrorCode, Failure};

/// A worker that takes longer than this to restart the GPU is ended.
const RESTART_PATIENCE: Duration = Duration::from_secs(30);

struct WorkerProcess {
    epoch: Epoch,
    process: Child,
    link: Owner,
    reports: UnixStream,
    unread: Vec<u8>,
    /// `None` until the worker has said whether it has a device.
    opened: Option<Result<Properties, Failure>>,
    no_gpu: Option<String>,
    poison: Option<Failure>,
    /// Present while it is restarting the GPU.
    restarting: Option<Restarting>,
}

struct Restarting {
    since: Instant,
    /// What is to be shown only if the memory survives.
    held: Option<Report>,
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl WorkerProcess {
    /// The reports that have come, less those about the worker itself, and whether it has ended.
    fn read(&mut self) -> (Vec<Report>, bool) {
        let ended = !(&self.reports)
            .read_to_end(&mut self.unread)
            .is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
        let mut others = Vec::new();
        while let Ok(Some(report)) = wire::take(&mut self.unread) {
            match report {
                Report::Ready { properties, no_gpu } => {
                    (self.opened, self.no_gpu) = (Some(Ok(properties)), no_gpu)
                }
                Report::Unavailable(failure) => self.opened = Some(Err(failure)),
                Report::Poisoned(failure) => self.poison = Some(failure),
                Report::Restarting => {
                    self.restarting = Some(Restarting { since: Instant::now(), held: None })
                }
                Report::PartlyWritten(_) if let Some(restarting) = &mut self.restarting => {
                    restarting.held = Some(report)
                }
                Report::Restarted(_) => {
                    others.extend([report].into_iter().chain(self.restarting.take().and_then(|it| it.held)))
                }
                other => others.push(other),
            }
        }
        if ended && self.opened.is_none() {
            let message = "the device worker ended as it started. `warpbook doctor` may say why";
            self.opened = Some(Err(Failure::new(ErrorCode::INITIALIZATION, message)));
        }
        (others, ended)
    }
}

pub struct DeviceSupervisor {
    choice: Result<Choice, Failure>,
    arguments: Vec<std::ffi::OsString>,
    stdout: OwnedFd,
    worker: Option<WorkerProcess>,
    latest: Epoch,
    /// Each message completes "this buffer was lost …".
    losses: BTreeMap<Epoch, Failure>,
    announced: bool,
    /// Whether a fault has ended a worker, and the learner has yet to be told.
    has_failed: bool,
}

pub fn parse_choice(word: &str) -> Option<Choice> {
    match word {
        "gpu" => Some(Choice::Gpu),
        "sim" => Some(Choice::Simulator),
        _ => None,
    }
}

impl DeviceSupervisor {
    pub fn new(toolkit: Option<&Toolkit>, stdout: OwnedFd) -> Self {
        let choice = match std::env::var_os("WARPBOOK_DEVICE").filter(|word| !word.is_empty()) {
            None => Ok(Choice::Automatic),
            Some(word) => parse_choice(&word.to_string_lossy()).ok_or_else(|| {
                let message = format!(
                    "WARPBOOK_DEVICE is {word:?}, but must be `gpu` or `sim`. `:device sim` chooses here"
                );
                Failure::new(ErrorCode::INVALID_DEVICE, message)
            }),
        };
        let mut arguments = Vec::new();
        if let Some(toolkit) = toolkit {
            let (major, minor) = toolkit.version();
            arguments.extend(["--toolkit".into(), major.to_string().into(), minor.to_string().into()]);
            arguments.extend(["--toolkit-root".into(), toolkit.root().into()]);
            arguments.extend(
                toolkit
                    .device_runtime()
                    .into_iter()
                    .flat_map(|path| ["--device-runtime".into(), path.into()]),
            );
        }
        let mut device = Self {
            choice,
            arguments,
            stdout,
            worker: None,
            latest: Epoch::default(),
            losses: BTreeMap::new(),
            announced: false,
            has_failed: false,
        };
        device.start_ahead();
        device
    }

    fn spawn(&mut self, choice: Choice) -> Result<WorkerProcess, Failure> {
        self.latest.0 += 1;
        let start = || -> anyhow::Result<WorkerProcess> {
            let (link, (reports, far_end)) = (Owner::create()?, UnixStream::pair()?);
            reports.set_nonblocking(true)?;
            let process = Command::new(crate::installation::executable()?)
                .args(["worker", &serde_json::to_string(&choice)?])
                .arg(link.path())
                .args(&self.arguments)
                .stdin(OwnedFd::from(far_end))
                .stdout(self.stdout.try_clone()?)
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()?;
            let epoch = self.latest;
            Ok(WorkerProcess {
                epoch,
                process,
                link,
                reports,
                unread: Vec::new(),
                opened: None,
                no_gpu: None,
                poison: None,
                restarting: None,
            })
        };
        start().map_err(|error| {
            Failure::new(ErrorCode::OPERATING_SYSTEM, format!("the device worker cannot start: {error:#}"))
        })
    }

    /// Has a worker ready before it is needed. If that fails, the failure comes again at first use.
    fn start_ahead(&mut self) {
        self.worker = self.choice.clone().and_then(|choice| self.spawn(choice)).ok();
    }

    pub fn reports(&self) -> Option<BorrowedFd<'_>> {
        self.worker.as_ref().map(|worker| worker.reports.as_fd())
    }

    pub fn epoch(&self) -> Option<Epoch> {
        self.worker.as_ref().map(|worker| worker.epoch)
    }

    pub fn is_poisoned(&self) -> bool {
        self.worker.as_ref().is_some_and(|worker| worker.poison.is_some())
    }

    pub fn link(&self) -> Option<(Epoch, PathBuf)> {
        self.worker.as_ref().map(|worker| (worker.epoch, worker.link.path()))
    }

    pub fn why_lost(&self, epoch: Epoch) -> Failure {
        let unknown =
            || Failure::new(ErrorCode::CONTEXT_IS_DESTROYED, "when the device restarted. Create it again.");
        self.losses.get(&epoch).cloned().unwrap_or_else(unknown)
    }

    /// Ends the worker. `when` completes "this buffer was lost in cell 3, when …".
    fn end(&mut self, cell: u32, when: &str) {
        let Some(worker) = self.worker.take() else { return };
        self.has_failed |= worker.poison.is_some();
        let when = match &worker.poison {
            Some(failure) => format!("the device was restarted after {}", failure.code.name()),
            None => when.into(),
        };
        let message = format!(
            "in cell {cell}, when {when}. Rust variables and CUDA definitions were kept; create buffers again."
        );
        self.losses.insert(worker.epoch, Failure::new(ErrorCode::CONTEXT_IS_DESTROYED, message));
    }

    pub fn restart(&mut self, cell: u32, when: &str) {
        self.end(cell, when);
        self.start_ahead();
    }
}

impl Session {
    /// Shows what the worker has reported, and notices its end.
    pub(super) fn serve_device(&mut self) {
        let Some(worker) = &mut self.device.worker else { return };
        let (reports, ended) = worker.read();
        if self.interrupt.is_raised() && worker.poison.take().is_some() {
            self.cell_socket.device_was_interrupted = true;
            self.device.restart(self.count, "a running kernel was interrupted");
        } else if ended {
            let (opened, poisoned) = (matches!(worker.opened, Some(Ok(_))), worker.poison.is_some());
            let status = worker.process.kill().and_then(|()| worker.process.wait());
            let when = format!(
                "the device worker ended ({})",
                status.map_or_else(|it| it.to_string(), |it| it.to_string())
            );
            self.device.end(self.count, &when);
            if poisoned {
                self.device.start_ahead();
            } else if opened {
                self.output.note(&format!(
                    "The device's memory was lost when {when}. A new one starts at its next use, with the first values of its variables."
                ));
            }
        }
        reports.into_iter().for_each(|report| self.show_report(report, Language::Rust));
    }

    /// Waits for a restart of the GPU, so that the cell which caused it says what it kept.
    pub(super) fn await_restart(&mut self) {
        while let Some(WorkerProcess { restarting: Some(restarting), reports, .. }) = &self.device.worker {
            if restarting.since.elapsed() > RESTART_PATIENCE {
                self.device.has_failed = true;
                return self.device.restart(self.count, "the GPU did not restart in time");
            }
            self.interrupt.waker.wait(&[reports.as_fd()]);
            self.serve_device();
        }
    }

    pub(super) fn announce_restart(&mut self) {
        if std::mem::take(&mut self.device.has_failed) {
            self.output.note(
                "The fault made the GPU unusable, so it was restarted. Buffers were lost, and device variables have their first values again.",
            );
        }
    }

    pub(super) fn show_report(&mut self, report: Report, language: Language) {
        match report {
            Report::Finding(finding)
                if finding.severity() == Severity::Note
                    && !self.shows_notes
                    && !self.exercises.forbids_notes.get() => {}
            Report::Finding(finding) => {
                let Some(finding) = confirmed(*finding, &self.sources) else { return };
                self.output.emit(Output::Display(finding_bundle(&finding, &self.sources, language)));
                if let Some(picture) = crate::insight::race_bundle(&finding, &self.sources) {
                    self.output.emit(Output::Display(picture));
                }
            }
            Report::Note(text) => self.output.note(&text),
            Report::Progress(progress) => self.show_progress(&progress),
            Report::Effect(work) => self.exercises.note_work(work),
            Report::PartlyWritten(written) => {
                partly_written_text(&written, &self.sources).inspect(|text| self.output.note(text));
            }
            Report::Restarted(losses) => self.output.note(&restart_text(&losses)),
            Report::Ready { .. } | Report::Unavailable(_) | Report::Restarting | Report::Poisoned(_) => {}
        }
    }

    pub(super) fn restart_device(&mut self, when: &str) {
        self.serve_device();
        self.status_id = None;
        self.device.restart(self.count, when);
    }

    fn await_opening(&self, worker: &mut WorkerProcess) -> Result<Properties, Failure> {
        loop {
            if let Some(opened) = &worker.opened {
                return opened.clone();
            }
            if self.interrupt.is_raised() {
                return Err(Failure::new(
                    ErrorCode::INITIALIZATION,
                    "interrupted while the device was starting",
                ));
            }
            self.interrupt.waker.wait(&[worker.reports.as_fd()]);
            worker.read();
        }
    }

    fn use_worker(&mut self, worker: WorkerProcess, properties: &Properties) {
        // Once a device has been chosen, a restart must not quietly come up on the other.
        self.device.choice = Ok(if properties.is_simulator { Choice::Simulator } else { Choice::Gpu });
        self.device.worker = Some(worker);
        if let Ok(compiler) = &mut self.compiler {
            compiler.set_architecture(properties.compute_capability);
            compiler.emulate_textures(properties.is_simulator);
        }
    }

    /// Waits until there is a device.
    pub(super) fn open_device(&mut self) -> Result<Properties, Failure> {
        let mut worker = match self.device.worker.take() {
            Some(worker) => worker,
            None => self.device.spawn(self.device.choice.clone()?)?,
        };
        let properties = self.await_opening(&mut worker)?;
        self.use_worker(worker, &properties);
        Ok(properties)
    }

    /// Says which device is in use, the first time that it is.
    pub(super) fn announce_device(&mut self, properties: &Properties) {
        if std::mem::replace(&mut self.device.announced, true) {
            return;
        }
        let (major, minor) = properties.compute_capability;
        let text = match self.device.worker.as_ref().and_then(|worker| worker.no_gpu.as_ref()) {
            Some(why) => format!("Running on the simulator, as no GPU can be used: {why}."),
            None if properties.is_simulator => "Running on the simulator.".into(),
            None => format!("Running on the GPU: {} (compute capability {major}.{minor}).", properties.name),
        };
        self.output.note(&text);
    }

    /// `:device`, with its argument.
    pub(super) fn device_command(&mut self, choice: Option<Choice>) -> Result<(), CellError> {
        let failed = |failure: Failure| CellError::plain(failure.code.name(), failure.message);
        let current = self.open_device();
        let Some(choice) = choice else {
            let properties = current.map_err(failed)?;
            self.device.announced = true;
            self.output.emit(Output::Display(html::table(&properties.name, &properties.rows())));
            return Ok(());
        };
        let properties = match current {
            Ok(properties) if self.device.choice == Ok(choice) => properties,
            _ => {
                // The old device stays, with its memory, unless the new one opens.
                let mut worker = self.device.spawn(choice).map_err(failed)?;
                let properties = self.await_opening(&mut worker).map_err(failed)?;
                self.device.end(self.count, "`:device` switched to another device");
                self.use_worker(worker, &properties);
                properties
            }
        };
        self.device.announced = false;
        self.announce_device(&properties);
        Ok(())
    }
}
