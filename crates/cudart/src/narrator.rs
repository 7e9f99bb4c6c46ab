//! Puts lines to what happens in a program and tells the listener, each thing once.

use crate::crash;
use crate::host::{self, Call, Frames, Host, Stop};
use crate::lines::Lines;
use crate::notice::{FailedCall, Listener, Notice, Problem};
use crate::pointers::{Mistake, Pointers};
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use warpbook_model::device::Report;
use warpbook_model::{Bug, ErrorCode, Failure, Finding, HostBug, Label, Location, Place, Site, SourceLine};

/// Past this much, a kernel's output is not held for the next wait.
const MOST_HELD: usize = 64 << 10;
const MOST_FAILURES: usize = 32;
/// `cudaErrorCudartUnloading`, which the destructors of globals meet in correct programs.
const UNLOADING: ErrorCode = ErrorCode(4);

/// The worker words its advice for Rust.
const IN_C: [(&str, &str); 5] = [
    ("`blocks(n, per_block)`", "`(n + per_block - 1) / per_block`"),
    ("blocks(n, 256)", "(n + 255) / 256"),
    ("`drop` the buffers", "`cudaFree` the memory"),
    ("`device_reset()` first, which keeps your definitions but", "`cudaDeviceReset()` first, which"),
    ("`Limit::", "`cudaLimit"),
];

fn in_c(text: &str) -> String {
    IN_C.iter().fold(text.into(), |text, (rust, c)| text.replace(rust, c))
}

/// The errors after which the device refuses everything.
pub fn is_sticky(code: ErrorCode) -> bool {
    matches!(code.0, 700 | 702 | 710 | 714..=719)
}

struct Unread {
    failure: Failure,
    calls: Vec<(Option<String>, Frames)>,
}

pub struct Narrator {
    host: Rc<Host>,
    lines: Lines,
    listener: Box<dyn Listener>,
    /// A [`Site`] is an index into this.
    sites: Vec<Frames>,
    site_indices: HashMap<Frames, u32>,
    unread: Vec<Unread>,
    is_fault_read: bool,
    told: HashSet<Frames>,
    /// What kernels have printed since the last wait, and the launch that printed first.
    held: Vec<u8>,
    printer: Option<Frames>,
    pub launch: Frames,
    input: VecDeque<u8>,
}

impl Narrator {
    pub fn new(host: Rc<Host>, lines: Lines, listener: Box<dyn Listener>) -> Self {
        Self {
            host,
            lines,
            listener,
            sites: Vec::new(),
            site_indices: HashMap::new(),
            unread: Vec::new(),
            is_fault_read: false,
            told: HashSet::new(),
            held: Vec::new(),
            printer: None,
            launch: Frames::default(),
            input: VecDeque::new(),
        }
    }

    pub fn site(&mut self, frames: &Frames) -> Site {
        let build = *self.site_indices.entry(frames.clone()).or_insert_with(|| {
            self.sites.push(frames.clone());
            self.sites.len() as u32 - 1
        });
        Site { build, ..Site::default() }
    }

    fn labelled(&mut self, places: &[(Frames, String)]) -> Vec<(SourceLine, String)> {
        places
            .iter()
            .filter_map(|(frames, label)| Some((self.lines.trace(frames).line?, label.clone())))
            .collect()
    }

    fn problem(&mut self, mistake: Mistake) -> Problem {
        Problem { lines: self.labelled(&mistake.places), message: mistake.message, fix: mistake.fix }
    }

    pub fn report(&mut self, mut report: Report) {
        match &mut report {
            Report::Finding(finding) => {
                if let Bug::Host(bug) = &mut finding.bug {
                    bug.cause = bug.cause.as_deref().map(in_c);
                }
                for location in &mut finding.locations {
                    if let Place::Rust(site) = location.place
                        && let Some(frames) = self.sites.get(site.build as usize)
                        && let Some(line) = self.lines.trace(frames).line
                    {
                        location.place = Place::Cuda(line);
                    }
                }
            }
            // The learner may interrupt a long launch, and its output may be what explains it.
            Report::Progress { .. } => self.flush(),
            _ => {}
        }
        self.listener.hear(Notice::Device(report));
    }

    /// Tells of a mistake by `function`, unless one at the same place has been told.
    pub fn mistake(&mut self, function: &str, mistake: Mistake) {
        if !self.told.insert(mistake.places.first().map(|(frames, _)| frames.clone()).unwrap_or_default()) {
            return;
        }
        let kind = mistake.kind;
        let problem = self.problem(mistake);
        self.listener.hear(match kind {
            None => Notice::Warning(problem),
            Some(kind) => Notice::Device(Report::Finding(Finding::new(
                Bug::Host(HostBug { kind, message: problem.message, cause: Some(problem.fix) }),
                function,
                (problem.lines.into_iter())
                    .map(|(line, label)| Location { place: Place::Cuda(line), label: Label::Text(label) })
                    .collect(),
            ))),
        });
    }

    /// Notes that a call, or with no `function` a launch, gave an error.
    pub fn failed(&mut self, function: Option<&str>, frames: &Frames, failure: Failure) {
        let is_sticky = is_sticky(failure.code);
        if [ErrorCode::NOT_READY, UNLOADING].contains(&failure.code) || (is_sticky && self.is_fault_read) {
            return;
        }
        let call = (function.map(String::from), frames.clone());
        let is_same =
            |old: &&mut Unread| old.failure.code == failure.code && (is_sticky || old.calls.contains(&call));
        if let Some(old) = self.unread.iter_mut().find(is_same) {
            if !old.calls.contains(&call) && old.calls.len() < MOST_FAILURES {
                old.calls.push(call);
            }
        } else if self.unread.len() < MOST_FAILURES || is_sticky {
            let failure = Failure::new(failure.code, in_c(&failure.message));
            self.unread.push(Unread { failure, calls: vec![call] });
        }
    }

    /// Notes that `cudaGetLastError` or `cudaPeekAtLastError` gave the code out.
    pub fn read(&mut self, code: ErrorCode) {
        self.is_fault_read |= is_sticky(code);
        self.unread.retain(|unread| unread.failure.code != code);
    }

    pub fn tell_failures(&mut self) {
        for Unread { failure, calls } in std::mem::take(&mut self.unread) {
            let calls = calls.into_iter().map(|(function, frames)| {
                let traced = self.lines.trace(&frames);
                FailedCall { function, at: traced.line, is_in_library: traced.is_in_library }
            });
            let notice = Notice::Failure(failure, calls.collect());
            self.listener.hear(notice);
        }
    }

    /// Holds a kernel's output until the host waits, as a GPU does.
    pub fn print(&mut self, text: &[u8]) {
        self.printer.get_or_insert_with(|| self.launch.clone());
        self.held.extend_from_slice(text);
        if self.held.len() > MOST_HELD {
            self.flush();
        }
    }

    fn flush(&mut self) {
        // If the program has gone, the next read of the channel says so.
        let _ = self.host.print(&std::mem::take(&mut self.held));
    }

    pub fn waited(&mut self) {
        self.flush();
        self.printer = None;
    }

    /// The program is ending, so output that nothing has waited for would be lost.
    pub fn tell_lost_output(&mut self) {
        let Some(launch) = self.printer.take() else { return };
        self.flush();
        let problem = self.problem(Mistake {
            kind: None,
            message:
                "the program ended without waiting for its kernels, so their `printf` output would be lost. \
                warpbook waited, and it is shown here"
                    .into(),
            places: vec![(launch, "a launch returns at once, before the kernel has run".into())],
            fix: "Call `cudaDeviceSynchronize()` after the last launch.".into(),
        });
        self.host.catch_up();
        self.listener.hear(Notice::Warning(problem));
    }

    /// Fills the program's buffer with input, and returns how many bytes.
    pub fn input(&mut self, to: u64, most: u64) -> host::Result<u64> {
        if self.input.is_empty() && most > 0 {
            self.input = self.listener.input().into();
        }
        let given: Vec<u8> = self.input.drain(..self.input.len().min(most as usize)).collect();
        self.host.poke(to, &given).map(|()| given.len() as u64)
    }

    /// Tells why the server ends. `call` is the one that it could not answer.
    pub fn stop(&mut self, stop: Stop, call: Option<&Call>, pointers: &Pointers) {
        self.tell_failures();
        let (code, message, fix) = match stop {
            Stop::Gone => return,
            Stop::Crashed(crash) => {
                let problem = self.problem(crash::explain(&crash, pointers));
                return self.listener.hear(Notice::Crash(problem));
            }
            Stop::Unsupported(message) => (ErrorCode::NOT_SUPPORTED, message, "This program needs a GPU."),
            Stop::Failed(failure) => (failure.code, failure.message, ""),
        };
        self.flush();
        let places = call.iter().map(|call| (call.frames.clone(), String::new())).collect();
        let problem = self.problem(Mistake { kind: None, message, places, fix: fix.into() });
        self.listener.hear(Notice::Stopped(code.name().into(), problem));
        self.host.end_program();
    }
}
