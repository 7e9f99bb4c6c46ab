//! Keeps, for each register and each byte of memory, the node that its value comes from.

use super::graph::{Cell, Graph, LaunchedBlock, Node, NodeId, Operation, Variable};
use super::{Origin, Reach, Subject};
use crate::replay::Step;
use crate::shadow::Shadow;
use crate::value::load;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use warpbook_model::profile::Action;
use warpbook_simulator::follow::{
    ActiveLanes, BlockId, Event, Follower, MemoryAccess, Region, Register, lanes_in,
};

type Row = [NodeId; 32];

struct WarpState {
    /// Its index in the graph.
    first_thread: u32,
    /// A row for each word of its registers.
    registers: Vec<Row>,
    /// The latest of the learner's lines that it was on, since a library's inlined code has none.
    line: Option<u32>,
}

#[derive(Default)]
struct Block {
    id: Option<LaunchedBlock>,
    is_followed: bool,
    /// The node that stands for all that it does while it is not followed.
    unfollowed: NodeId,
    warps: Vec<Option<WarpState>>,
    /// Shared memory, and each thread's local memory.
    private: Shadow<NodeId>,
}

pub struct Tracker<'a> {
    subject: Subject<'a>,
    /// `None` stands for all.
    followed: Option<&'a BTreeSet<LaunchedBlock>>,
    pub graph: Graph,
    global: Shadow<NodeId>,
    /// What has been written between launches, the latest last.
    host_writes: Vec<(Range<u64>, Origin)>,
    /// By slot.
    blocks: Vec<Block>,
    /// By function and variable.
    variables: FxHashMap<(usize, usize), u32>,
    pub launches: Vec<Reach>,
    /// The subject, as a kernel names it.
    pub name: Option<String>,
    /// The addresses of the subject's allocation, once the running launch has been asked for them.
    buffer: Option<Range<u64>>,
}

/// One event of one warp.
struct Warp<'a> {
    lanes: &'a dyn ActiveLanes,
    graph: &'a mut Graph,
    first_thread: u32,
    registers: &'a mut Vec<Row>,
    line: Option<u32>,
}

impl Warp<'_> {
    fn source(&mut self, from: &[Register], lane: usize) -> NodeId {
        let words = from.iter().flat_map(Clone::clone);
        let nodes = words.filter_map(|word| Some(self.registers.get(word as usize)?[lane]));
        nodes.fold(NodeId::NONE, |all, node| self.graph.join(all, node))
    }

    fn set(&mut self, to: &Register, lane: usize, node: NodeId) {
        self.registers.resize(self.registers.len().max(to.end as usize), Row::default());
        to.clone().for_each(|word| self.registers[word as usize][lane] = node);
    }

    fn add(&mut self, operation: Operation, sources: [NodeId; 2], bits: u64, lane: usize) -> NodeId {
        self.graph.add(Node {
            operation,
            sources,
            bits,
            thread: self.first_thread + lane as u32,
            line: self.line,
        })
    }
}

impl<'a> Tracker<'a> {
    pub fn new(subject: Subject<'a>, followed: Option<&'a BTreeSet<LaunchedBlock>>) -> Self {
        let (graph, global, host_writes, blocks, variables, launches, name, buffer) = Default::default();
        Self { subject, followed, graph, global, host_writes, blocks, variables, launches, name, buffer }
    }

    pub fn begin(&mut self, step: &Step) {
        match *step {
            Step::Launch(ref launched) => {
                let (kernel, shape) = (launched.launch.name.clone(), launched.launch.shape);
                self.launches.push(Reach { kernel, shape, has_faulted: launched.has_faulted, written: None });
                self.graph.arrays.begin_launch();
                self.graph.lines.begin_launch();
                self.buffer = None;
            }
            Step::Write { to, ref contents, ref by, .. } => {
                let range = to.0..to.0 + contents.len() as u64;
                self.global.fill(range.clone(), NodeId::NONE);
                self.host_writes.push((range, by.clone().map_or(Origin::Host, Origin::LargeLaunch)));
            }
            Step::Copy { to, from, bytes } => {
                self.global.copy(to.0, from.0..from.0 + bytes);
                self.host_writes.push((to.0..to.0 + bytes, Origin::Host));
            }
        }
    }

    pub fn origin(&self, address: u64) -> Origin {
        origin(&self.host_writes, address)
    }

    /// The nodes that the subject's bytes come from.
    pub fn writers(&self) -> Vec<NodeId> {
        let start = self.subject.address.0;
        let nodes: BTreeSet<_> =
            (start..start + self.subject.element.size()).map(|at| self.global.get(at)).collect();
        nodes.into_iter().filter(|&node| node != NodeId::NONE).collect()
    }

    fn is_followed(&self, block: BlockId) -> bool {
        self.followed.is_none_or(|all| all.contains(&(self.launches.len() - 1, block)))
            && !self.graph.is_full()
    }

    /// Widens the running launch's reach, and takes the subject's name from it.
    fn note_reach(&mut self, lanes: &dyn ActiveLanes, event: &Event) {
        let Subject { address, element, index } = self.subject;
        let buffer = self.buffer.get_or_insert_with(|| {
            let Some(found) = lanes.element(address.0, 1) else { return 0..0 };
            let (start, size) = (address.0.wrapping_sub(found.offset as u64), element.size().max(1) as i64);
            if let Some(name) = found.name.filter(|_| found.offset >= 0) {
                self.name = Some(format!("{name}[{}]", found.offset / size));
            }
            start.min(address.0 - index * element.size())..start.saturating_add(found.array_bytes)
        });
        let (Event::Access(access), Some(reach)) = (event, self.launches.last_mut()) else { return };
        for lane in lanes_in(access.lanes)
            .filter(|&it| access.action != Action::Read && buffer.contains(&access.addresses[it]))
        {
            let [first, last] = [0, u64::from(access.bytes) - 1].map(|byte| {
                index as i64
                    + ((access.addresses[lane] + byte).wrapping_sub(address.0) as i64)
                        .div_euclid(element.size().max(1) as i64)
            });
            reach.written =
                Some(reach.written.map_or((first, last), |(low, high)| (low.min(first), high.max(last))));
        }
    }

    fn note_unfollowed(&mut self, lanes: &dyn ActiveLanes, id: LaunchedBlock, access: &MemoryAccess) {
        let (block, graph) = (&mut self.blocks[lanes.slot()], &mut self.graph);
        for address in lanes_in(access.lanes).map(|lane| access.addresses[lane]) {
            if access.action != Action::Read && Region::of(address) == Region::Global {
                if block.unfollowed == NodeId::NONE {
                    graph.threads.push((id, lanes.thread_id(0)));
                    let (sources, thread) = ([NodeId::NONE; 2], graph.threads.len() as u32 - 1);
                    block.unfollowed = graph.add(Node {
                        operation: Operation::Unfollowed,
                        sources,
                        bits: 0,
                        thread,
                        line: None,
                    });
                }
                self.global.fill(address..address + u64::from(access.bytes), block.unfollowed);
            }
        }
    }

    fn follow(&mut self, lanes: &dyn ActiveLanes, id: LaunchedBlock, event: Event) {
        let (Block { warps, private, .. }, graph) = (&mut self.blocks[lanes.slot()], &mut self.graph);
        warps.resize_with(warps.len().max(lanes.warp_index() as usize + 1), || None);
        let WarpState { first_thread, registers, line } = warps[lanes.warp_index() as usize]
            .get_or_insert_with(|| {
                graph.threads.extend((0..32).map(|lane| (id, lanes.thread_id(lane))));
                WarpState { first_thread: graph.threads.len() as u32 - 32, registers: Vec::new(), line: None }
            });
        *line = graph.lines.current(lanes).or(*line);
        let (mut warp, active) =
            (Warp { lanes, graph, first_thread: *first_thread, registers, line: *line }, lanes.mask());
        match event {
            Event::Computing { to, from } => lanes_in(active).for_each(|lane| {
                let source = warp.source(from, lane);
                warp.set(&to, lane, source);
            }),
            Event::Combining { to, from } if !to.is_empty() => {
                let sources: Vec<_> = lanes_in(active).map(|lane| warp.source(from, lane)).collect();
                let all = sources.into_iter().fold(NodeId::NONE, |all, node| warp.graph.join(all, node));
                lanes_in(active).for_each(|lane| warp.set(&to, lane, all));
            }
            Event::Shuffled { to, from, sources } => lanes_in(active).for_each(|lane| {
                let source = warp.source(std::slice::from_ref(&from), sources[lane] as usize);
                let node = warp.add(Operation::Shuffle(sources[lane]), [source, NodeId::NONE], 0, lane);
                warp.set(&to, lane, node);
            }),
            Event::Assigned { variable, values, register }
                if let Some(function) = lanes.source_function() =>
            {
                let variable =
                    *self.variables.entry((Arc::as_ptr(function).addr(), variable)).or_insert_with(|| {
                        let declared = &function.variables[variable];
                        let (name, data_type) = (declared.name.clone(), declared.data_type.clone());
                        let is_kernel_parameter =
                            declared.is_parameter && declared.scope == 0 && lanes.depth() == 0;
                        warp.graph.variables.push(Variable { name, data_type, is_kernel_parameter });
                        warp.graph.variables.len() as u32 - 1
                    });
                for lane in lanes_in(active) {
                    let source = warp.source(std::slice::from_ref(&register), lane);
                    let node =
                        warp.add(Operation::Assignment(variable), [source, NodeId::NONE], values[lane], lane);
                    warp.set(&register, lane, node);
                }
            }
            Event::Access(access) => {
                let mut memory = Memory { global: &mut self.global, private, host_writes: &self.host_writes };
                lanes_in(access.lanes).for_each(|lane| memory.access(&mut warp, access, lane));
            }
            _ => {}
        }
    }
}

fn origin(host_writes: &[(Range<u64>, Origin)], address: u64) -> Origin {
    host_writes
        .iter()
        .rfind(|(range, _)| range.contains(&address))
        .map_or(Origin::Input, |(_, by)| by.clone())
}

impl Follower for Tracker<'_> {
    fn block_started(&mut self, block: BlockId) -> bool {
        self.is_followed(block)
    }

    fn event(&mut self, lanes: &dyn ActiveLanes, event: Event) -> ControlFlow<()> {
        let id = (self.launches.len() - 1, lanes.block_id());
        self.blocks.resize_with(self.blocks.len().max(lanes.slot() + 1), Block::default);
        if self.blocks[lanes.slot()].id != Some(id) {
            self.blocks[lanes.slot()] =
                Block { id: Some(id), is_followed: self.is_followed(id.1), ..Block::default() };
        }
        self.note_reach(lanes, &event);
        match event {
            _ if self.blocks[lanes.slot()].is_followed && !self.graph.is_full() => {
                self.follow(lanes, id, event)
            }
            Event::Access(access) => self.note_unfollowed(lanes, id, access),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// The memory that one block sees.
struct Memory<'a> {
    global: &'a mut Shadow<NodeId>,
    private: &'a mut Shadow<NodeId>,
    host_writes: &'a [(Range<u64>, Origin)],
}

impl Memory<'_> {
    fn access(&mut self, warp: &mut Warp, access: &MemoryAccess, lane: usize) {
        let (lanes, start) = (warp.lanes, access.addresses[lane]);
        let end = start + u64::from(access.bytes);
        let array = warp.graph.arrays.find(lanes, start, access.bytes);
        // Each piece is the part of the access in one cell, or one word of memory that has no name.
        let pieces: Vec<(Option<Cell>, Range<u64>)> =
            match array.map(|index| (index as u32, &warp.graph.arrays.all[index])) {
                Some((array, known)) => (known.cells(start, access.bytes))
                    .map(|index| (Some(Cell { array, index }), known.bytes_of(index)))
                    .collect(),
                None => (start..end).step_by(4).map(|at| (None, at..at + 4)).collect(),
            };
        let mut loaded = [NodeId::NONE; 8];
        for (cell, whole) in pieces {
            let bytes = whole.start.max(start)..whole.end.min(end);
            let words = (bytes.start - start) as usize / 4..(bytes.end - start).div_ceil(4) as usize;
            let bits = load(lanes, lane, whole.start, whole.end - whole.start).unwrap_or(0) as u64;
            let stored = match access.action {
                Action::Read => NodeId::NONE,
                _ => warp.source(access.data.get(words.clone()).unwrap_or(access.data), lane),
            };
            let (shadow, place) = self.shadow(warp.first_thread + lane as u32, &bytes);
            let mut held = NodeId::NONE;
            if access.action != Action::Write {
                let mut writers: Vec<_> = place.clone().map(|at| shadow.get(at)).collect();
                writers.dedup();
                held = writers.into_iter().fold(held, |all, node| warp.graph.join(all, node));
            }
            if access.action != Action::Write
                && let Some(cell) = cell
            {
                held = self.read(warp, (cell, bits), (access.action, held), &bytes, lane);
            }
            let operation =
                cell.map(if access.action == Action::Write { Operation::Write } else { Operation::Atomic });
            if access.action == Action::Read {
                loaded[words].iter_mut().for_each(|word| *word = warp.graph.join(*word, held));
                continue;
            }
            warp.set(&access.result, lane, held);
            let sources = [stored, if access.is_update { held } else { NodeId::NONE }];
            let node = match operation {
                Some(operation) => warp.add(operation, sources, bits, lane),
                None => warp.graph.join(sources[0], sources[1]),
            };
            let (shadow, place) = self.shadow(warp.first_thread + lane as u32, &bytes);
            shadow.fill(place, node);
        }
        if access.action == Action::Read {
            access.data.iter().zip(loaded).for_each(|(register, node)| warp.set(register, lane, node));
        }
    }

    /// The node for what a load or an atomic finds in a cell, whose latest writes are `held`.
    fn read(
        &self,
        warp: &mut Warp,
        (cell, bits): (Cell, u64),
        (action, held): (Action, NodeId),
        bytes: &Range<u64>,
        lane: usize,
    ) -> NodeId {
        let origin = match Region::of(bytes.start) {
            // A local array's write stands for it, as an assignment does for a variable. So does an earlier atomic.
            Region::Local { .. } => return held,
            _ if action == Action::Atomic => return held,
            _ if held != NodeId::NONE => None,
            Region::Global if warp.lanes.is_written(bytes.start, bytes.end - bytes.start) => {
                Some(origin(self.host_writes, bytes.start))
            }
            _ => Some(Origin::Unset),
        };
        let origins = &mut warp.graph.origins;
        let origin = origin.map(|origin| {
            origins.iter().position(|known| *known == origin).unwrap_or_else(|| {
                origins.push(origin);
                origins.len() - 1
            }) as u32
        });
        warp.add(Operation::Read(cell, origin), [held, NodeId::NONE], bits, lane)
    }

    fn shadow(&mut self, thread: u32, bytes: &Range<u64>) -> (&mut Shadow<NodeId>, Range<u64>) {
        match Region::of(bytes.start) {
            Region::Global => (self.global, bytes.clone()),
            Region::Local { depth, offset } => {
                let start = u64::from(thread) << 36 | (depth as u64) << 20 | offset as u64;
                (self.private, start..start + (bytes.end - bytes.start))
            }
            Region::Shared | Region::Other => (self.private, bytes.clone()),
        }
    }
}
