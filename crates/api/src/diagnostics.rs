//! Puts lines to what happens in a program and tells the listener, each thing once.

use crate::causes::Causes;
use crate::channel::{Channel, Frames, Result, Stop};
use crate::crash;
use crate::lines::Lines;
use crate::notice::{FailedCall, Listener, Notice, Problem};
use std::cell::{RefCell, RefMut};
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use warpbook_context::{Allocations, Client, Context, DeviceView};
use warpbook_explain::{LAUNCH, Language};
use warpbook_model::device::{Effect, Report, RunProgress};
use warpbook_model::error::Remark;
use warpbook_model::validation::Resources;
use warpbook_model::{
    Bug, CompiledKernel, ErrorCode, Failure, Finding, FindingKind, HostBug, Label, Location, Place, Site,
};

/// Past this much, a kernel's output is not held for the next wait.
const MOST_HELD: usize = 64 << 10;
const MOST_FAILURES: usize = 32;

/// An error that `cudaGetLastError` has not given out, with the calls that returned it.
struct Unread {
    failure: Failure,
    calls: Vec<(String, Site)>,
}

struct State {
    lines: Lines,
    listener: Box<dyn Listener>,
    /// A [`Site`] is an index into this.
    sites: Vec<Frames>,
    site_indices: HashMap<Frames, u32>,
    unread: Vec<Unread>,
    is_fault_read: bool,
    /// The bugs in host code that have been told.
    told: HashSet<(FindingKind, Option<Place>)>,
    causes: Causes,
    /// The function that the program is calling.
    function: Rc<str>,
    /// What kernels have printed since the last wait, and the launch that printed first.
    held: Vec<u8>,
    printer: Option<Site>,
    latest_launch: Site,
    input: VecDeque<u8>,
}

/// Clones share one state.
#[derive(Clone)]
pub struct Diagnostics {
    channel: Rc<Channel>,
    state: Rc<RefCell<State>>,
}

impl State {
    fn trace(&mut self, site: Site) -> crate::lines::Traced {
        self.sites.get(site.build as usize).map(|frames| self.lines.trace(frames)).unwrap_or_default()
    }

    /// Turns each site into its line. One that has none is left out.
    fn traced(&mut self, locations: Vec<Location>) -> Vec<Location> {
        let trace = |location: Location| match location.place {
            Place::Host(site) => Some(Location { place: Place::Cuda(self.trace(site).line?), ..location }),
            Place::Cuda(_) => Some(location),
        };
        locations.into_iter().filter_map(trace).collect()
    }

    fn problem(&mut self, message: String, locations: Vec<Location>, fix: &str) -> Problem {
        let line = |Location { place, label }| match (place, label) {
            (Place::Cuda(line), Label::Host(label)) => Some((line, warpbook_explain::host_label(&label))),
            (Place::Cuda(line), _) => Some((line, String::new())),
            _ => None,
        };
        Problem {
            message,
            lines: self.traced(locations).into_iter().filter_map(line).collect(),
            fix: fix.into(),
        }
    }
}

impl Diagnostics {
    pub fn new(channel: Rc<Channel>, lines: Lines, listener: Box<dyn Listener>) -> Self {
        let (site_indices, unread, is_fault_read, told, held, printer, latest_launch, input) =
            Default::default();
        // The default site is that of no line.
        let sites = vec![Frames::default()];
        let state = State {
            lines,
            listener,
            sites,
            site_indices,
            unread,
            is_fault_read,
            told,
            causes: Causes::default(),
            function: "".into(),
            held,
            printer,
            latest_launch,
            input,
        };
        Self { channel, state: Rc::new(state.into()) }
    }

    pub fn site(&self, frames: &Frames) -> Site {
        let State { sites, site_indices, .. } = &mut *self.state.borrow_mut();
        let build = *site_indices.entry(frames.clone()).or_insert_with(|| {
            sites.push(frames.clone());
            sites.len() as u32 - 1
        });
        Site { build, ..Site::default() }
    }

    fn tell(&self, notice: Notice) {
        self.state.borrow_mut().listener.hear(notice);
    }

    /// `stub/nvrtc.cpp` has built this text under the name `nvrtc-NUMBER.cu`.
    pub fn name_source(&self, number: u64, text: String) {
        self.tell(Notice::Source(format!("nvrtc-{number}.cu"), text));
    }

    pub fn causes(&self) -> RefMut<'_, Causes> {
        RefMut::map(self.state.borrow_mut(), |state| &mut state.causes)
    }

    pub fn begin_call(&self, function: Rc<str>) {
        self.state.borrow_mut().function = function;
    }

    pub fn finding(&self, finding: Finding) {
        let state = &mut *self.state.borrow_mut();
        let Some(mut finding) = state.causes.trace(finding, &state.lines, &state.sites) else { return };
        let site = finding.blamed().next().cloned();
        finding.locations = state.traced(finding.locations);
        // A function that is called from many places has one site for each.
        let blamed = (finding.kind(), finding.blamed().next().cloned().or(site));
        if !matches!(finding.bug, Bug::Host(_)) || state.told.insert(blamed) {
            // These are found after their call has returned.
            let is_late = matches!(finding.bug, Bug::Host(HostBug::ShortDownload(_) | HostBug::Leak { .. }));
            if finding.kernel.is_empty() && !is_late && state.function.starts_with("cuda") {
                finding.kernel = state.function.to_string();
            }
            state.listener.hear(Notice::Device(Report::Finding(finding.into())));
        }
    }

    /// Tells what a program has done, if it is profiled.
    pub fn profile<D: DeviceView>(&self, context: &mut Context<D>) {
        if let Some((measurement, timeline)) = context.end_profile() {
            self.channel.catch_up();
            self.tell(Notice::Profile(measurement.into(), timeline));
        }
    }

    /// Notes that a call gave an error.
    pub fn failed(&self, function: &str, site: Site, failure: Failure) {
        let (state, is_sticky) = (&mut *self.state.borrow_mut(), failure.code.is_sticky());
        // The destructors of globals meet `cudaErrorCudartUnloading` in correct programs.
        if [ErrorCode::NOT_READY, ErrorCode::UNLOADING].contains(&failure.code)
            || (is_sticky && state.is_fault_read)
        {
            return;
        }
        let call = (function.to_owned(), site);
        let is_same =
            |old: &&mut Unread| old.failure.code == failure.code && (is_sticky || old.calls.contains(&call));
        if let Some(old) = state.unread.iter_mut().find(is_same) {
            if !old.calls.contains(&call) && old.calls.len() < MOST_FAILURES {
                old.calls.push(call);
            }
        } else if state.unread.len() < MOST_FAILURES || is_sticky {
            state.unread.push(Unread { failure, calls: vec![call] });
        }
    }

    /// Notes that `cudaGetLastError` or `cudaPeekAtLastError` gave the code out.
    pub fn error_was_read(&self, code: ErrorCode) {
        let mut state = self.state.borrow_mut();
        state.is_fault_read |= code.is_sticky();
        state.unread.retain(|unread| unread.failure.code != code);
    }

    pub fn tell_failures(&self) {
        let mut state = self.state.borrow_mut();
        for Unread { failure, calls } in std::mem::take(&mut state.unread) {
            let calls = calls.into_iter().map(|(function, site)| {
                let traced = state.trace(site);
                FailedCall {
                    function: (function != LAUNCH).then_some(function),
                    at: traced.line,
                    is_in_library: traced.is_in_library,
                }
            });
            let notice = Notice::Failure(failure, calls.collect());
            state.listener.hear(notice);
        }
    }

    /// What is printed from now on is this launch's.
    pub fn launching(&self, site: Site) {
        self.state.borrow_mut().latest_launch = site;
        self.causes().launched(site);
    }

    fn write_held_output(&self) {
        // If the program has gone, the next read of the channel says so.
        let _ = self.channel.print(&std::mem::take(&mut self.state.borrow_mut().held));
    }

    /// The host has waited, so it gets what the kernels have printed.
    pub fn flush_output(&self) {
        self.write_held_output();
        self.state.borrow_mut().printer = None;
    }

    /// The program is ending, so output that nothing has waited for would be lost.
    pub fn tell_lost_output(&self) {
        let Some(launch) = self.state.borrow().printer else { return };
        self.flush_output();
        self.channel.catch_up();
        self.finding(Finding::on_host(HostBug::LostOutput, LAUNCH, launch));
    }

    /// Fills the program's buffer with input, and returns how many bytes.
    pub fn input(&self, to: u64, most: u64) -> Result<u64> {
        let State { input, listener, .. } = &mut *self.state.borrow_mut();
        if input.is_empty() && most > 0 {
            *input = listener.input().into();
        }
        let given: Vec<u8> = input.drain(..input.len().min(most as usize)).collect();
        self.channel.write(to, &given).map(|()| given.len() as u64)
    }

    /// Tells why the server ends. `site` is that of the call that it could not answer.
    pub fn stop(&self, stop: Stop, site: Option<Site>, allocations: &Allocations) {
        const NEEDS_GPU: &str = "This program needs a GPU.";
        self.tell_failures();
        let (failure, fix) = match stop {
            Stop::Gone | Stop::WrongArguments | Stop::Status(..) => return,
            Stop::Crashed(crash, frames) => {
                crash::invalid_free(crash, self.site(&frames), allocations)
                    .into_iter()
                    .for_each(|it| self.finding(it));
                let (message, fix, history) = crash::explain(crash, allocations);
                let locations =
                    [Location::bug_on_host(self.site(&frames))].into_iter().chain(history).collect();
                let problem = self.state.borrow_mut().problem(message, locations, fix);
                return self.tell(Notice::Crash(problem));
            }
            Stop::Unsupported(feature) => (
                Failure::new(
                    ErrorCode::NOT_SUPPORTED,
                    format!("{feature} is not supported on the simulator"),
                ),
                NEEDS_GPU,
            ),
            Stop::Device(error) => (
                warpbook_explain::failure(&error, Language::C),
                if error.is_unsupported() { NEEDS_GPU } else { "" },
            ),
            Stop::Failed(failure) => (failure, ""),
        };
        self.write_held_output();
        let problem = self.state.borrow_mut().problem(
            failure.message,
            site.map(Location::bug_on_host).into_iter().collect(),
            fix,
        );
        self.tell(Notice::Stopped(failure.code, problem));
        self.channel.end_program();
    }
}

impl Client for Diagnostics {
    fn finding(&mut self, finding: Finding) {
        Diagnostics::finding(self, finding);
    }

    fn remark(&mut self, remark: Remark) {
        self.tell(Notice::Device(Report::Note(warpbook_explain::remark(&remark, Language::C))));
    }

    fn progress(&mut self, progress: RunProgress) {
        // The learner may interrupt a long launch, and its output may be what explains it.
        self.write_held_output();
        self.tell(Notice::Device(Report::Progress(progress)));
    }

    fn work(&mut self, work: Effect) {
        self.tell(Notice::Device(Report::Effect(work)));
    }

    /// Holds a kernel's output until the host waits, as a GPU does.
    fn print(&mut self, text: &[u8]) {
        let mut state = self.state.borrow_mut();
        state.printer = state.printer.or(Some(state.latest_launch));
        state.held.extend_from_slice(text);
        if state.held.len() > MOST_HELD {
            drop(state);
            self.write_held_output();
        }
    }

    fn traced(&mut self, view: warpbook_context::Result<warpbook_debugger::view::TraceView>) {
        self.tell(Notice::Trace(view.map_err(|error| warpbook_explain::failure(&error, Language::C))));
    }

    fn resources(&mut self, kernel: &CompiledKernel) -> Option<Resources> {
        self.state.borrow_mut().listener.resources(kernel)
    }

    fn is_gone(&self) -> bool {
        self.channel.is_gone()
    }

    /// An interrupt ends the program.
    fn is_interrupted(&self) -> bool {
        self.is_gone()
    }
}
