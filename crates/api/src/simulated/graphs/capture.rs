//! Stream capture: work that is given to a stream becomes a node, and events fork and join the graph.
//!
//! A call that CUDA forbids meanwhile invalidates the capture. It is explained at once, since its error's text says
//! neither which capture nor what to do.

use super::NodeWork;
use crate::calls::{Event, Graph, Node, Pointer, Stream};
use crate::channel::{Result, check_flags, fail, invalid};
use crate::simulated::Runtime;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use warpbook_model::command::{EventId, StreamId};
use warpbook_model::host_bug::CaptureMistake::{self, *};
use warpbook_model::host_bug::{HostLabel, Uncapturable};
use warpbook_model::{ErrorCode, Failure, Finding, HostBug, Location, Site};

/// The values of `cudaStreamCaptureMode`.
const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;
/// `cudaEventRecordExternal` and `cudaEventWaitExternal`.
const EXTERNAL: u32 = 1;
const SET_DEPENDENCIES: u32 = 1;

struct Capture {
    id: u64,
    graph: Graph,
    /// Whether the capture made its graph, and was not given it.
    owns_graph: bool,
    origin: StreamId,
    thread: u64,
    mode: u32,
    began: Site,
    /// The function that invalidated it.
    invalidated_by: Option<Rc<str>>,
    /// For each stream in it, the nodes that its next one will wait for.
    tails: BTreeMap<StreamId, Vec<Node>>,
}

impl Capture {
    fn check(&self) -> Result<()> {
        let Some(function) = &self.invalidated_by else { return Ok(()) };
        let call = warpbook_explain::call_name(function);
        fail(
            ErrorCode::CAPTURE_INVALIDATED,
            format!("the capture was spoiled when {call} failed, and gives no graph"),
        )
    }

    fn tail(&mut self, stream: StreamId) -> &mut Vec<Node> {
        self.tails.entry(stream).or_default()
    }

    fn extend(&mut self, stream: StreamId, mut nodes: Vec<Node>) {
        let tail = self.tail(stream);
        nodes.retain(|node| !tail.contains(node));
        tail.append(&mut nodes);
    }
}

#[derive(Default)]
pub struct Captures {
    open: Vec<Capture>,
    /// By thread.
    modes: HashMap<u64, u32>,
    /// For each event that was last recorded in a capture: that capture's id, and the nodes that it follows.
    events: HashMap<EventId, (u64, Vec<Node>)>,
}

impl Captures {
    fn of_stream(&self, stream: StreamId) -> Option<usize> {
        self.open.iter().position(|capture| capture.tails.contains_key(&stream))
    }

    fn of_event(&self, event: Event) -> Option<usize> {
        let (id, _) = self.events.get(&event.id())?;
        self.open.iter().position(|capture| capture.id == *id)
    }

    pub fn forget_event(&mut self, event: EventId) {
        self.events.remove(&event);
    }

    pub fn drop_those_begun_in(&mut self, stream: StreamId) {
        self.open.retain(|capture| capture.origin != stream);
    }
}

fn not_captured<T>() -> Result<T> {
    fail(ErrorCode::ILLEGAL_STATE, "the stream is not being captured")
}

/// The flag of `cudaEventRecordWithFlags` and `cudaStreamWaitEvent` has a meaning only in a capture.
fn check_event_flags(flags: u32, is_captured: bool) -> Result<()> {
    check_flags(flags, EXTERNAL)?;
    if flags == EXTERNAL && !is_captured { not_captured() } else { Ok(()) }
}

fn checked_mode(mode: u32) -> Result<u32> {
    if mode > RELAXED { invalid(format!("{mode} is not a `cudaStreamCaptureMode`")) } else { Ok(mode) }
}

impl Runtime {
    fn capture_bug(&self, index: usize, mistake: CaptureMistake) -> Finding {
        let mut finding = self.program.bug(HostBug::Capture(mistake));
        finding.locations.push(Location::host(self.captures.open[index].began, HostLabel::CaptureBegan));
        finding
    }

    fn invalidate<T>(&mut self, index: usize, mistake: CaptureMistake) -> Result<T> {
        self.captures.open[index].invalidated_by.get_or_insert(self.program.caller.function.clone());
        Err(self.capture_bug(index, mistake).into())
    }

    /// Refuses a call that only a relaxed capture allows, in whichever stream that is.
    pub(in crate::simulated) fn forbid_beside_capture(&mut self, mistake: CaptureMistake) -> Result<()> {
        let thread = self.program.caller.thread;
        let own_mode = self.captures.modes.get(&thread).copied().unwrap_or(GLOBAL);
        let is_strict = |capture: &Capture| match capture.thread == thread {
            true => capture.mode != RELAXED && own_mode != RELAXED,
            false => capture.mode == GLOBAL && own_mode == GLOBAL,
        };
        self.captures.open.iter().position(is_strict).map_or(Ok(()), |index| self.invalidate(index, mistake))
    }

    pub(in crate::simulated) fn forbid_in_any_capture(&mut self) -> Result<()> {
        if self.captures.open.is_empty() { Ok(()) } else { self.invalidate(0, Waits) }
    }

    pub(in crate::simulated) fn forbid_in_capture(
        &mut self,
        stream: StreamId,
        what: Uncapturable,
    ) -> Result<()> {
        self.capture_of(stream)?.map_or(Ok(()), |index| self.invalidate(index, NotCapturable(what)))
    }

    /// Refuses an event that was last recorded in a capture.
    pub(in crate::simulated) fn forbid_captured(&mut self, event: Event) -> Result<()> {
        self.context.streams().is_recorded(event.id())?;
        match self.captures.of_event(event) {
            Some(index) => self.invalidate(index, CapturedEvent),
            None if self.captures.events.contains_key(&event.id()) => {
                let finding = self.program.bug(HostBug::Capture(CapturedEvent));
                let message = warpbook_explain::finding(&finding, warpbook_explain::Language::C).message;
                self.program.report(finding);
                Err(crate::channel::Stop::Failed(Failure::invalid_value(message)))
            }
            None => Ok(()),
        }
    }

    /// A capture that the default stream would have to wait for.
    fn blocking_capture(&self) -> Option<usize> {
        let is_blocking =
            |stream: &StreamId| !self.context.streams().options(*stream).is_ok_and(|it| it.is_non_blocking);
        self.captures.open.iter().position(|capture| capture.tails.keys().any(is_blocking))
    }

    /// Checks that the stream can be given work, and returns the capture that would take it.
    pub(in crate::simulated) fn capture_of(&mut self, stream: StreamId) -> Result<Option<usize>> {
        if let Some(index) = self.blocking_capture().filter(|_| stream == StreamId::DEFAULT) {
            return self.invalidate(index, UsesDefaultStream);
        }
        let index = self.captures.of_stream(stream);
        index.map_or(Ok(()), |index| self.captures.open[index].check()).map(|()| index)
    }

    /// Adds the work to the stream's capture. If there is none, returns false, and the caller does the work.
    pub(in crate::simulated) fn capture(&mut self, stream: StreamId, work: NodeWork) -> Result<bool> {
        let Some(index) = self.capture_of(stream)? else {
            let own =
                self.captures.open.iter().position(|capture| capture.thread == self.program.caller.thread);
            if let (Some(own), NodeWork::Kernel(_), StreamId::DEFAULT) = (own, work, stream) {
                self.program.report(self.capture_bug(own, LaunchOutside));
            }
            return Ok(false);
        };
        let (graph, after) =
            (self.captures.open[index].graph, self.captures.open[index].tail(stream).clone());
        *self.captures.open[index].tail(stream) = vec![self.add_node(graph, after, work)?];
        Ok(true)
    }

    pub(in crate::simulated) fn warn_of_open_captures(&self) {
        for capture in self.captures.open.iter().filter(|capture| capture.invalidated_by.is_none()) {
            self.program.report(Finding::on_host(
                HostBug::Capture(NeverEnded),
                "cudaStreamBeginCapture",
                capture.began,
            ));
        }
    }

    pub fn exchange_capture_mode(&mut self, mode: u32) -> Result<u32> {
        Ok(self.captures.modes.insert(self.program.caller.thread, checked_mode(mode)?).unwrap_or(GLOBAL))
    }

    pub fn begin_capture(
        &mut self,
        stream: Stream,
        graph: Option<Graph>,
        after: Vec<Node>,
        mode: u32,
    ) -> Result<()> {
        graph.map_or(Ok(()), |graph| self.graphs.check_members(graph, &after))?;
        let (origin, mode) = (self.stream(stream)?, checked_mode(mode)?);
        if origin == StreamId::DEFAULT {
            return fail(
                ErrorCode::CAPTURE_UNSUPPORTED,
                "the default stream cannot be captured. Make one with `cudaStreamCreate`",
            );
        }
        if self.captures.of_stream(origin).is_some() {
            return fail(ErrorCode::ILLEGAL_STATE, "the stream is being captured already");
        }
        self.captures.open.push(Capture {
            id: self.graphs.new_handle(),
            owns_graph: graph.is_none(),
            graph: graph.unwrap_or_else(|| self.graphs.create()),
            origin,
            thread: self.program.caller.thread,
            mode,
            began: self.program.caller.site,
            invalidated_by: None,
            tails: [(origin, after)].into(),
        });
        Ok(())
    }

    pub fn update_capture(&mut self, stream: Stream, nodes: Vec<Node>, flags: u32) -> Result<()> {
        let stream = self.stream(stream)?;
        let index = self.capture_of(stream)?.map_or_else(not_captured, Ok)?;
        let capture = &mut self.captures.open[index];
        self.graphs.check_members(capture.graph, &nodes)?;
        if flags == SET_DEPENDENCIES {
            capture.tail(stream).clear();
        }
        capture.extend(stream, nodes);
        Ok(())
    }

    pub fn end_capture(&mut self, stream: Stream, result: Pointer<Graph>) -> Result<()> {
        let stream = self.stream(stream)?;
        let index = self.captures.of_stream(stream).map_or_else(not_captured, Ok)?;
        if self.captures.open[index].origin != stream {
            return self.invalidate(index, EndedInOtherStream);
        }
        let outcome = self.check_complete(index);
        let Capture { graph, owns_graph, .. } = self.captures.open.remove(index);
        if outcome.is_err() && owns_graph {
            self.graphs.discard(graph);
        }
        if !result.is_null() || owns_graph {
            self.channel().give(result, if outcome.is_ok() { graph } else { 0 })?;
        }
        outcome
    }

    fn check_complete(&mut self, index: usize) -> Result<()> {
        let capture = &self.captures.open[index];
        if capture.mode != RELAXED && capture.thread != self.program.caller.thread {
            return self.invalidate(index, EndedInOtherThread);
        }
        capture.check()?;
        let joined = self.graphs.ancestry(&capture.tails[&capture.origin]);
        if capture.tails.values().flatten().all(|node| joined.contains(node)) {
            Ok(())
        } else {
            self.invalidate(index, NotJoined)
        }
    }

    /// `results` are for the capture's id, its graph, the stream's dependencies, their edges' data and their count.
    pub fn describe_capture(
        &mut self,
        stream: Stream,
        status: Pointer<u32>,
        results: [Pointer<u64>; 5],
    ) -> Result<()> {
        let (stream, channel) = (self.stream(stream)?, self.channel());
        if stream == StreamId::DEFAULT && self.blocking_capture().is_some() {
            return fail(
                ErrorCode::CAPTURE_IMPLICIT,
                "the default stream cannot be used while a blocking stream is being captured",
            );
        }
        let Some(index) = self.captures.of_stream(stream) else { return channel.give(status, 0) };
        let tail = self.captures.open[index].tail(stream).clone();
        let with_edges = bytemuck::cast_slice(&[tail.clone(), vec![0; tail.len()]].concat()).to_vec();
        let nodes = if results[2].is_null() { 0 } else { self.show(stream.0, |_| with_edges.clone())? };
        let (capture, count) = (&self.captures.open[index], tail.len() as u64);
        channel.give(status, 1 + u32::from(capture.invalidated_by.is_some()))?;
        let facts = [capture.id, capture.graph, nodes, nodes + 8 * count, count];
        results.into_iter().zip(facts).try_for_each(|(result, fact)| channel.give_if_wanted(result, fact))
    }

    pub(in crate::simulated) fn record(&mut self, event: Event, stream: Stream, flags: u32) -> Result<()> {
        let id = self.stream(stream)?;
        let own = self.capture_of(id)?;
        check_event_flags(flags, own.is_some())?;
        let Some(index) = own.filter(|_| flags != EXTERNAL) else {
            return self.run_or_capture(stream, NodeWork::Record(event));
        };
        self.context.streams().is_recorded(event.id())?;
        let capture = &mut self.captures.open[index];
        self.captures.events.insert(event.id(), (capture.id, capture.tail(id).clone()));
        Ok(())
    }

    pub(in crate::simulated) fn await_event(
        &mut self,
        stream: Stream,
        event: Event,
        flags: u32,
    ) -> Result<()> {
        let stream = self.stream(stream)?;
        let own = self.capture_of(stream)?;
        check_event_flags(flags, own.is_some())?;
        if flags == EXTERNAL {
            return self.capture(stream, NodeWork::Await(event)).map(drop);
        }
        let is_recorded = self.context.streams().is_recorded(event.id())?;
        match (own, self.captures.of_event(event)) {
            (None, Some(theirs)) if stream == StreamId::DEFAULT => self.invalidate(theirs, UsesDefaultStream),
            (Some(own), Some(theirs)) if own != theirs => {
                self.invalidate::<()>(theirs, Merged).or_else(|_| self.invalidate(own, Merged))
            }
            (_, Some(theirs)) => {
                let capture = &mut self.captures.open[theirs];
                capture.check().map(|()| capture.extend(stream, self.captures.events[&event.id()].1.clone()))
            }
            (Some(own), None) if is_recorded && !self.captures.events.contains_key(&event.id()) => {
                self.invalidate(own, EventFromOutside)
            }
            _ => self.forbid_captured(event).and_then(|()| self.run_work(stream, &NodeWork::Await(event))),
        }
    }
}
