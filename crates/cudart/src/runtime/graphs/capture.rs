//! Stream capture: work that is given to a stream becomes a node, and events fork and join the graph.
//!
//! A call that CUDA forbids meanwhile spoils the capture, and is explained at once, since its error's text says
//! neither which capture nor what to do.

use super::Work;
use crate::codes::{
    CAPTURE_IMPLICIT, CAPTURE_INVALIDATED, CAPTURE_ISOLATION, CAPTURE_MERGE, CAPTURE_UNJOINED,
    CAPTURE_UNMATCHED, CAPTURE_UNSUPPORTED, CAPTURE_WRONG_THREAD, CAPTURED_EVENT, ILLEGAL_STATE,
};
use crate::host::{Call, Frames, Result, Stop};
use crate::pointers::Mistake;
use crate::runtime::Runtime;
use crate::runtime::streams::{LEGACY, identity};
use std::collections::BTreeMap;
use warpbook_model::{ErrorCode, Failure};

/// The values of `cudaStreamCaptureMode`.
const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;
/// `cudaEventRecordExternal` and `cudaEventWaitExternal`.
const EXTERNAL: u32 = 1;
const SET_DEPENDENCIES: u32 = 1;

/// Calls that a graph would not repeat, so that only a relaxed capture allows them.
const ALLOCATING: [&str; 13] = [
    "cudaMalloc",
    "cudaMallocPitch",
    "cudaMalloc3D",
    "cudaMallocArray",
    "cudaMalloc3DArray",
    "cudaFreeArray",
    "cudaMallocManaged",
    "cudaMallocHost",
    "cudaHostAlloc",
    "cudaHostRegister",
    "cudaHostUnregister",
    "cudaFree",
    "cudaFreeHost",
];
const WAITING: [&str; 4] =
    ["cudaStreamSynchronize", "cudaStreamQuery", "cudaEventSynchronize", "cudaEventQuery"];
const NOTHING_RUNS: &str = "Captured work does not run until its graph is launched. Move this call after \
    `cudaStreamEndCapture`.";

/// Where in a capture an event was recorded.
#[derive(Clone)]
pub struct Mark {
    capture: u64,
    after: Vec<u64>,
}

struct Capture {
    id: u64,
    graph: u64,
    /// Whether the capture made its graph, and was not given it.
    owns_graph: bool,
    origin: u64,
    thread: u64,
    mode: u32,
    began: Frames,
    /// The function that spoiled it.
    spoiler: Option<String>,
    /// For each stream in it, the nodes that its next one will wait for.
    tails: BTreeMap<u64, Vec<u64>>,
}

#[derive(Default)]
pub struct Captures {
    open: Vec<Capture>,
    /// By thread.
    modes: BTreeMap<u64, u32>,
}

impl Captures {
    fn of_stream(&self, stream: u64) -> Option<usize> {
        self.open.iter().position(|capture| capture.tails.contains_key(&stream))
    }

    fn of_mark(&self, mark: &Mark) -> Option<usize> {
        self.open.iter().position(|capture| capture.id == mark.capture)
    }

    fn tail(&mut self, index: usize, stream: u64) -> &mut Vec<u64> {
        self.open[index].tails.entry(stream).or_default()
    }

    fn extend(&mut self, index: usize, stream: u64, nodes: Vec<u64>) {
        let tail = self.tail(index, stream);
        for node in nodes {
            if !tail.contains(&node) {
                tail.push(node);
            }
        }
    }
}

fn spoken(call: &Call) -> String {
    if call.name == "__cudaLaunchKernel" { "a launch".into() } else { format!("`{}`", call.name) }
}

impl Runtime {
    /// Returns whether the call is one of this file's. It sees every call, to refuse those that a capture forbids.
    pub(in crate::runtime) fn capture_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, fourth, fifth, sixth, ..] = call.words;
        self.check_allowed(call)?;
        match call.name.as_str() {
            "cudaStreamBeginCapture" => self.begin_capture(call, None, Vec::new(), second as u32)?,
            "cudaStreamBeginCaptureToGraph" => {
                self.check_edges(fourth, fifth)?;
                let after = self.handles(third, fifth)?;
                self.graphs.check_members(second, &after)?;
                self.begin_capture(call, Some(second), after, sixth as u32)?;
            }
            "cudaStreamEndCapture" => self.end_capture(call)?,
            "cudaStreamIsCapturing" | "cudaStreamGetCaptureInfo" => self.describe_capture(call)?,
            "cudaStreamUpdateCaptureDependencies" => {
                let (index, stream) =
                    (self.capture_of(call, first)?.ok_or_else(not_captured)?, identity(call, first));
                self.check_edges(third, fourth)?;
                let nodes = self.handles(second, fourth)?;
                self.graphs.check_members(self.captures.open[index].graph, &nodes)?;
                if fifth as u32 == SET_DEPENDENCIES {
                    self.captures.tail(index, stream).clear();
                }
                self.captures.extend(index, stream, nodes);
            }
            "cudaThreadExchangeStreamCaptureMode" => {
                let mode = checked_mode(self.take_int(first)?)?;
                let old = self.captures.modes.insert(call.thread, mode);
                self.give_int(first, old.unwrap_or(GLOBAL))?;
            }
            "cudaEventRecord" | "cudaEventRecordWithFlags" => {
                let Some(index) = self.capture_of(call, second)? else { return Ok(false) };
                if third as u32 == EXTERNAL {
                    self.capture(call, second, Work::Record(first))?;
                } else {
                    let after = self.captures.tail(index, identity(call, second)).clone();
                    let event = self.streams.event(first)?;
                    event.mark = Some(Mark { capture: self.captures.open[index].id, after });
                }
            }
            "cudaStreamWaitEvent" => self.wait_for_event(call)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn spoil(&mut self, call: &Call, index: usize, code: ErrorCode, message: String, fix: &str) -> Stop {
        let capture = &mut self.captures.open[index];
        capture.spoiler.get_or_insert_with(|| spoken(call));
        let failure = Failure::new(code, &message);
        let mut mistake = Mistake::new(None, &call.frames, message, fix);
        mistake.places.push((capture.began.clone(), "the capture began here".into()));
        self.narrator.borrow_mut().mistake(&call.name, mistake);
        failure.into()
    }

    fn check_allowed(&mut self, call: &Call) -> Result<()> {
        let ([first, second, third, ..], name) = (call.words, call.name.as_str());
        match name {
            "cudaStreamSynchronize" | "cudaStreamQuery" | "cudaStreamAddCallback" => {
                self.forbid_in_capture(call, first)?
            }
            "cudaEventSynchronize" | "cudaEventQuery" => self.forbid_captured(call, first)?,
            "cudaEventElapsedTime" => {
                [second, third].iter().try_for_each(|&it| self.forbid_captured(call, it))?
            }
            "cudaStreamDestroy" => self.captures.open.retain(|capture| capture.origin != first),
            _ => {}
        }
        let own_mode = self.captures.modes.get(&call.thread).copied().unwrap_or(GLOBAL);
        let is_strict = |capture: &Capture| match capture.thread == call.thread {
            true => capture.mode != RELAXED && own_mode != RELAXED,
            false => capture.mode == GLOBAL && own_mode == GLOBAL,
        };
        let is_allocating = ALLOCATING.contains(&name) && first != 0;
        let forbids = |capture: &Capture| {
            name == "cudaDeviceSynchronize"
                || (is_strict(capture) && (is_allocating || WAITING.contains(&name)))
        };
        let Some(index) = self.captures.open.iter().position(forbids) else { return Ok(()) };
        let fix = match is_allocating {
            true => {
                "A graph would not repeat it. Allocate before the capture and free after it, or use `cudaMallocAsync` \
                 and `cudaFreeAsync` in the stream."
            }
            false => NOTHING_RUNS,
        };
        let message = format!("`{name}` is not allowed while a stream is being captured");
        Err(self.spoil(call, index, CAPTURE_UNSUPPORTED, message, fix))
    }

    pub(super) fn forbid_in_capture(&mut self, call: &Call, stream: u64) -> Result<()> {
        let Some(index) = self.capture_of(call, stream)? else { return Ok(()) };
        let message = format!("{} is not allowed on a stream that is being captured", spoken(call));
        let fix = match call.name.as_str() {
            "cudaStreamAddCallback" => "Use `cudaLaunchHostFunc`, which can be captured.",
            "cudaGraphLaunch" => "To put one graph in another, use `cudaGraphAddChildGraphNode`.",
            _ => NOTHING_RUNS,
        };
        Err(self.spoil(call, index, CAPTURE_UNSUPPORTED, message, fix))
    }

    fn forbid_captured(&mut self, call: &Call, event: u64) -> Result<()> {
        let Some(mark) = &self.streams.event(event)?.mark else { return Ok(()) };
        let message =
            "the event was last recorded in a capture, where it marks a dependency and no moment".into();
        let fix = "Record it before or after `cudaGraphLaunch`. For a moment inside the graph, use \
            `cudaEventRecordWithFlags` with `cudaEventRecordExternal`.";
        Err(match self.captures.of_mark(mark) {
            Some(index) => self.spoil(call, index, CAPTURED_EVENT, message, fix),
            None => self.refuse(call, Mistake::new(None, &call.frames, message, fix)),
        })
    }

    /// A capture that the legacy stream would have to wait for.
    fn blocking_capture(&self) -> Option<usize> {
        self.captures
            .open
            .iter()
            .position(|it| it.tails.keys().any(|&stream| self.streams.is_blocking(stream)))
    }

    fn refuse_legacy(&mut self, call: &Call, index: usize) -> Stop {
        let message = format!(
            "{} uses the default stream, which would wait for a stream that is being captured",
            spoken(call)
        );
        let fix = "Give it the captured stream: as the fourth value in `<<< >>>`, or with the `Async` form of the call.";
        self.spoil(call, index, CAPTURE_IMPLICIT, message, fix)
    }

    /// Checks that the stream can be given work, and returns the capture that would take it.
    pub(in crate::runtime) fn capture_of(&mut self, call: &Call, stream: u64) -> Result<Option<usize>> {
        self.streams.check(stream)?;
        let stream = identity(call, stream);
        if let Some(index) = self.blocking_capture().filter(|_| stream == LEGACY) {
            return Err(self.refuse_legacy(call, index));
        }
        let index = self.captures.of_stream(stream);
        index.map_or(Ok(()), |index| self.captures.open[index].check()).map(|()| index)
    }

    /// Adds the work to the stream's capture. If there is none, returns false, and the caller does the work.
    pub(in crate::runtime) fn capture(&mut self, call: &Call, stream: u64, work: Work) -> Result<bool> {
        let Some(index) = self.capture_of(call, stream)? else {
            if matches!(work, Work::Kernel(_)) && identity(call, stream) == LEGACY {
                self.warn_of_stray_launch(call);
            }
            return Ok(false);
        };
        self.check_work(call, &work)?;
        let (graph, tail) =
            (self.captures.open[index].graph, self.captures.tail(index, identity(call, stream)));
        *tail = vec![self.graphs.add(graph, tail.clone(), work, call)?];
        Ok(true)
    }

    /// CUDA allows this beside a non-blocking stream, and the graph then lacks the kernel without a word.
    fn warn_of_stray_launch(&mut self, call: &Call) {
        let Some(capture) = self.captures.open.iter().find(|it| it.thread == call.thread) else { return };
        let message =
            "this launch goes to the default stream, so it runs now and is not part of the graph".into();
        let fix = "Give it the captured stream, as the fourth value in `<<< >>>`.";
        let mut mistake = Mistake::new(None, &call.frames, message, fix);
        mistake.places.push((capture.began.clone(), "the capture began here".into()));
        self.narrator.borrow_mut().mistake(&call.name, mistake);
    }

    pub(in crate::runtime) fn warn_of_open_captures(&mut self) {
        for capture in self.captures.open.iter().filter(|capture| capture.spoiler.is_none()) {
            let message = "this capture was never ended, so none of the work in it has run".into();
            let fix = "Call `cudaStreamEndCapture`, and then `cudaGraphInstantiate` and `cudaGraphLaunch`.";
            let mistake = Mistake::new(None, &capture.began, message, fix);
            self.narrator.borrow_mut().mistake("cudaStreamBeginCapture", mistake);
        }
    }

    fn begin_capture(&mut self, call: &Call, graph: Option<u64>, after: Vec<u64>, mode: u32) -> Result<()> {
        self.streams.check(call.words[0])?;
        let (origin, mode) = (identity(call, call.words[0]), checked_mode(mode)?);
        if origin == LEGACY {
            let message = "the default stream cannot be captured. Make one with `cudaStreamCreate`";
            return Err(Failure::new(CAPTURE_UNSUPPORTED, message).into());
        }
        if self.captures.of_stream(origin).is_some() {
            return Err(Failure::new(ILLEGAL_STATE, "the stream is being captured already").into());
        }
        self.captures.open.push(Capture {
            id: self.graphs.new_handle(),
            owns_graph: graph.is_none(),
            graph: graph.unwrap_or_else(|| self.graphs.create()),
            origin,
            thread: call.thread,
            mode,
            began: call.frames.clone(),
            spoiler: None,
            tails: [(origin, after)].into(),
        });
        Ok(())
    }

    fn end_capture(&mut self, call: &Call) -> Result<()> {
        let [stream, result, ..] = call.words;
        self.streams.check(stream)?;
        let stream = identity(call, stream);
        let index = self.captures.of_stream(stream).ok_or_else(not_captured)?;
        if self.captures.open[index].origin != stream {
            let (message, fix) =
                ("the capture did not begin in this stream", "End it in the stream that began it.");
            return Err(self.spoil(call, index, CAPTURE_UNMATCHED, message.into(), fix));
        }
        let outcome = self.check_complete(call, index);
        let Capture { graph, owns_graph, .. } = self.captures.open.remove(index);
        if outcome.is_err() && owns_graph {
            self.graphs.discard(graph);
        }
        if result != 0 || owns_graph {
            self.give_words(result, &[if outcome.is_ok() { graph } else { 0 }])?;
        }
        outcome
    }

    fn check_complete(&mut self, call: &Call, index: usize) -> Result<()> {
        let capture = &self.captures.open[index];
        if capture.mode != RELAXED && capture.thread != call.thread {
            let fix = "End it in the thread that began it, or begin it with `cudaStreamCaptureModeRelaxed`.";
            return Err(self.spoil(
                call,
                index,
                CAPTURE_WRONG_THREAD,
                "another thread began the capture".into(),
                fix,
            ));
        }
        capture.check()?;
        let joined = self.graphs.ancestry(&capture.tails[&capture.origin]);
        if capture.tails.values().flatten().all(|node| joined.contains(node)) {
            return Ok(());
        }
        let message =
            "a stream that was forked from this one has work that was never joined to it again".into();
        let fix = "Record an event in that stream after its last work, and give it to `cudaStreamWaitEvent` on this one.";
        Err(self.spoil(call, index, CAPTURE_UNJOINED, message, fix))
    }

    fn describe_capture(&mut self, call: &Call) -> Result<()> {
        let [stream, status, id, graph, dependencies, edge_data, count, ..] = call.words;
        self.streams.check(stream)?;
        let stream = identity(call, stream);
        if stream == LEGACY && self.blocking_capture().is_some() {
            let message = "the default stream cannot be used while a blocking stream is being captured";
            return Err(Failure::new(CAPTURE_IMPLICIT, message).into());
        }
        let Some(index) = self.captures.of_stream(stream) else { return self.give_int(status, 0) };
        let tail = self.captures.tail(index, stream).clone();
        let nodes = if dependencies == 0 { 0 } else { self.show(stream, 16 * tail.len() as u64)? };
        if nodes != 0 {
            self.give_words(nodes, &[tail.clone(), vec![0; tail.len()]].concat())?;
        }
        let (capture, length) = (&self.captures.open[index], tail.len() as u64);
        self.give_int(status, 1 + u32::from(capture.spoiler.is_some()))?;
        let facts = [
            (id, capture.id),
            (graph, capture.graph),
            (dependencies, nodes),
            (edge_data, nodes + 8 * length),
            (count, length),
        ];
        facts.iter().filter(|(to, _)| *to != 0).try_for_each(|&(to, fact)| self.give_words(to, &[fact]))
    }

    fn wait_for_event(&mut self, call: &Call) -> Result<()> {
        let [stream, event, flags, ..] = call.words;
        let own = self.capture_of(call, stream)?;
        if own.is_some() && flags as u32 == EXTERNAL {
            return self.capture(call, stream, Work::Wait(event)).map(drop);
        }
        let (stream, found) = (identity(call, stream), self.streams.event(event)?);
        let (mark, is_recorded) = (found.mark.clone(), found.recorded.is_some());
        let theirs = mark.as_ref().and_then(|mark| self.captures.of_mark(mark));
        match (own, theirs, mark) {
            (None, Some(theirs), _) if stream == LEGACY => Err(self.refuse_legacy(call, theirs)),
            (Some(own), Some(theirs), _) if own != theirs => {
                self.captures.open[theirs].spoiler.get_or_insert_with(|| spoken(call));
                let message =
                    "the event belongs to another capture, and two captures cannot be merged".into();
                let fix = "Begin one capture only. Other streams join it by waiting for one of its events.";
                Err(self.spoil(call, own, CAPTURE_MERGE, message, fix))
            }
            (_, Some(theirs), Some(mark)) => {
                self.captures.open[theirs].check()?;
                self.captures.extend(theirs, stream, mark.after);
                Ok(())
            }
            (Some(own), None, None) if is_recorded => {
                let message =
                    "a captured stream cannot wait for an event that was recorded outside the capture".into();
                let fix = "Wait for it before the capture begins, or pass `cudaEventWaitExternal`.";
                Err(self.spoil(call, own, CAPTURE_ISOLATION, message, fix))
            }
            _ => self.forbid_captured(call, event),
        }
    }
}

impl Capture {
    fn check(&self) -> Result<()> {
        let Some(spoiler) = &self.spoiler else { return Ok(()) };
        let message = format!("the capture was spoiled when {spoiler} failed, and gives no graph");
        Err(Failure::new(CAPTURE_INVALIDATED, message).into())
    }
}

fn not_captured() -> Failure {
    Failure::new(ILLEGAL_STATE, "the stream is not being captured")
}

fn checked_mode(mode: u32) -> Result<u32> {
    if mode > RELAXED {
        return Err(Failure::invalid_value(format!("{mode} is not a `cudaStreamCaptureMode`")).into());
    }
    Ok(mode)
}
