//! Executable graphs: making, changing and running them.
//!
//! Only the program can run a host function, and not while it is in a call. So a launch returns at each one, and the
//! stub runs it and asks for the rest.

use super::NodeWork;
use super::store::{Mismatch, Step};
use crate::branches::Branches;
use crate::calls::{Graph, Instance, InstanceParameters, Node, Pointer, Stream, UpdateResult};
use crate::channel::{Result, Stop, fail, invalid};
use crate::simulated::Runtime;
use std::collections::HashMap;
use warpbook_context::Clock;
use warpbook_model::command::StreamId;
use warpbook_model::host_bug::Uncapturable;
use warpbook_model::{DeviceAddress, ErrorCode};

/// The values of `cudaGraphInstantiateFlags`.
const AUTO_FREE: u64 = 1;
const DEVICE_LAUNCH: u64 = 4;
const ALL_FLAGS: u64 = 15;
/// The values of `cudaGraphExecUpdateResult`.
const UPDATE_ERROR: u64 = 1;
const TOPOLOGY_CHANGED: u64 = 2;
const TYPE_CHANGED: u64 = 3;

#[derive(Clone, Copy)]
pub struct ExecutableGraph {
    /// A copy that the program has no handle to.
    pub graph: Graph,
    source: Graph,
    pub flags: u64,
}

/// What is left of a launch.
struct Launched {
    instance: Instance,
    stream: StreamId,
    steps: std::vec::IntoIter<Step>,
    branches: Branches,
}

#[derive(Default)]
pub struct Instances {
    all: HashMap<Instance, ExecutableGraph>,
    /// Where the latest launch of each has ended. The next comes after that, in whichever stream.
    ends: HashMap<Instance, Clock>,
    /// By thread.
    pending: HashMap<u64, Launched>,
}

impl Instances {
    pub fn get(&self, handle: Instance) -> Result<ExecutableGraph> {
        let message = "the executable graph does not exist: `cudaGraphInstantiate` never made it, or it \
             has been destroyed";
        self.all.get(&handle).copied().map_or_else(|| invalid(message), Ok)
    }
}

impl Runtime {
    pub fn instantiate(&mut self, source: Graph, flags: u64) -> Result<Instance> {
        if flags & !ALL_FLAGS != 0 {
            return invalid("the flags are not `cudaGraphInstantiateFlags`");
        }
        if flags & DEVICE_LAUNCH != 0 {
            return Err(Stop::Unsupported("a graph that kernels launch".into()));
        }
        self.graphs.schedule(source)?;
        if self.instances.all.values().any(|instance| instance.source == source) {
            self.graphs.forbid_memory(source, "instantiated twice at a time")?;
        }
        let (graph, handle) = (self.graphs.copy(source)?, self.graphs.new_handle());
        self.instances.all.insert(handle, ExecutableGraph { graph, source, flags });
        Ok(handle)
    }

    pub fn instantiate_with(
        &mut self,
        result: Pointer<Instance>,
        source: Graph,
        parameters: Pointer<InstanceParameters>,
    ) -> Result<()> {
        let given = self.channel().take(parameters)?;
        let made = self.instantiate(source, given.flags);
        self.channel()
            .give(parameters, InstanceParameters { failed_node: 0, result: made.is_err().into(), ..given })?;
        self.channel().give(result, made?)
    }

    pub fn destroy_instance(&mut self, instance: Instance) -> Result<()> {
        self.graphs.discard(self.instances.get(instance)?.graph);
        self.instances.all.remove(&instance);
        self.instances.ends.remove(&instance);
        self.release_reservations()
    }

    pub fn is_enabled(&mut self, instance: Instance, node: Node) -> Result<&mut bool> {
        let node = self.graphs.node_mut(self.graphs.copy_of(node, self.instances.get(instance)?.graph)?)?;
        match node.work {
            NodeWork::Kernel(_) | NodeWork::Copy(_) | NodeWork::Fill(_) => Ok(&mut node.is_enabled),
            _ => invalid("only a kernel, memcpy or memset node can be disabled"),
        }
    }

    pub fn update_instance(
        &mut self,
        instance: Instance,
        new: Graph,
        outcome: Pointer<UpdateResult>,
    ) -> Result<()> {
        let channel = self.channel();
        let give = |result, node| channel.give(outcome, UpdateResult { result, node, from_node: 0 });
        give(UPDATE_ERROR, 0)?;
        let old = self.instances.get(instance)?.graph;
        let Some(Mismatch { is_of_type, node }) = self.graphs.mismatch(old, new)? else {
            self.graphs.update(old, new)?;
            return self.release_reservations().and_then(|()| give(0, 0));
        };
        let (result, what) = if is_of_type {
            (TYPE_CHANGED, "a node of another type")
        } else {
            (TOPOLOGY_CHANGED, "other nodes or edges")
        };
        give(result, node)?;
        fail(
            ErrorCode::UPDATE_FAILURE,
            format!("an update can change only parameters, but the new graph has {what}. Instantiate it"),
        )
    }

    pub fn launch_graph(&mut self, handle: Instance, stream: Stream) -> Result<()> {
        let (instance, stream) = (self.instances.get(handle)?, self.stream(stream)?);
        self.forbid_in_capture(stream, Uncapturable::GraphLaunch)?;
        let order = self.graphs.schedule(instance.graph)?;
        let is_in_use = |start| self.context.allocations().holding(DeviceAddress(start)).is_some();
        if instance.flags & AUTO_FREE == 0
            && order
                .iter()
                .any(|node| matches!(&node.work, NodeWork::Allocate(memory) if is_in_use(memory.start)))
        {
            return invalid(
                "memory that the graph's last launch allocated has not been freed. Free it first, or \
                 instantiate with `cudaGraphInstantiateFlagAutoFreeOnLaunch`",
            );
        }
        let mut start = self.context.stream_clock(stream);
        self.instances.ends.get(&handle).inspect(|end| start.join(end));
        let branches = Branches::new(stream, start);
        let launched = Launched { instance: handle, stream, steps: order.into_iter(), branches };
        self.instances.pending.insert(self.program.caller.thread, launched);
        self.run_rest_of_graph()
    }

    /// Runs to the end, or to a host function.
    pub fn run_rest_of_graph(&mut self) -> Result<()> {
        let launcher = self.program.caller.clone();
        let Some(mut launched) = self.instances.pending.remove(&launcher.thread) else { return Ok(()) };
        let (mut outcome, mut is_at_host) = (Ok(()), false);
        while outcome.is_ok()
            && !is_at_host
            && let Some(step) = launched.steps.next()
        {
            // A bug in a node is blamed on the line that gave it its work.
            self.program.caller.site = step.caller.site;
            launched.branches.begin_step(&mut self.context, &step.after);
            outcome = self.run_work(launched.stream, &step.work);
            is_at_host = outcome.is_ok() && matches!(step.work, NodeWork::Host(_));
        }
        self.program.caller.site = launcher.site;
        self.instances.ends.insert(launched.instance, launched.branches.join(&mut self.context));
        self.instances.pending.extend(is_at_host.then_some((launcher.thread, launched)));
        outcome
    }
}
