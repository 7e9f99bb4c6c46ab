//! Executable graphs: making, changing and running them.
//!
//! Only the program can run a host function, and not while it is in a call. So a launch returns at each one, and the
//! stub runs it and asks for the rest.

use super::Work;
use super::store::Mismatch;
use crate::codes::UPDATE_FAILURE;
use crate::host::{Call, Result, Stop};
use crate::runtime::Runtime;
use std::collections::HashMap;
use std::rc::Rc;
use warpbook_model::Failure;

/// The values of `cudaGraphInstantiateFlags`.
const AUTO_FREE: u64 = 1;
const DEVICE_LAUNCH: u64 = 4;
const ALL_FLAGS: u64 = 15;
/// The values of `cudaGraphExecUpdateResult`.
const UPDATE_ERROR: u64 = 1;
const TOPOLOGY_CHANGED: u64 = 2;
const TYPE_CHANGED: u64 = 3;

#[derive(Clone, Copy)]
struct Instance {
    /// A copy that the program has no handle to.
    graph: u64,
    source: u64,
    flags: u64,
}

#[derive(Default)]
pub struct Instances {
    all: HashMap<u64, Instance>,
    /// By thread: what is left of a launch, the next step last.
    pending: HashMap<u64, Vec<(Work, Rc<Call>)>>,
}

impl Instances {
    fn get(&self, handle: u64) -> Result<Instance> {
        let message = "the executable graph does not exist: `cudaGraphInstantiate` never made it, or it has been \
            destroyed";
        Ok(*self.all.get(&handle).ok_or_else(|| Failure::invalid_value(message))?)
    }
}

impl Runtime {
    /// Returns whether the call is one of this file's.
    pub(in crate::runtime) fn instance_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, ..] = call.words;
        match call.name.as_str() {
            "cudaGraphInstantiate" | "cudaGraphInstantiateWithFlags" => {
                let instance = self.instantiate(second, third)?;
                self.give_words(first, &[instance])?;
            }
            "cudaGraphExecDestroy" => {
                self.graphs.discard(self.instances.get(first)?.graph);
                self.instances.all.remove(&first);
                self.release_reservations()?;
            }
            "cudaGraphExecGetFlags" => self.give_words(second, &[self.instances.get(first)?.flags])?,
            "cudaGraphUpload" => self.instances.get(first).and_then(|_| self.streams.check(second))?,
            "cudaGraphLaunch" => {
                self.begin_graph(call, self.instances.get(first)?, second)?;
                self.go_on(call, third)?;
            }
            "rest of graph" => self.go_on(call, first)?,
            "cudaGraphExecUpdate" => self.update(first, second, third)?,
            "cudaGraphNodeGetEnabled" | "cudaGraphNodeSetEnabled" => {
                let node = self.graphs.copy_of(second, self.instances.get(first)?.graph)?;
                let node = self.graphs.node_mut(node)?;
                if !matches!(node.work, Work::Kernel(_) | Work::Copy(_) | Work::Fill(_)) {
                    let message = "only a kernel, memcpy or memset node can be disabled";
                    return Err(Failure::invalid_value(message).into());
                }
                if call.name == "cudaGraphNodeSetEnabled" {
                    node.is_enabled = third as u32 != 0;
                } else {
                    let is_enabled = node.is_enabled;
                    self.give_int(third, is_enabled.into())?;
                }
            }
            name if name.starts_with("cudaGraphExec")
                && name.contains("NodeSet")
                && !name.contains("Semaphores") =>
            {
                let node = self.graphs.copy_of(second, self.instances.get(first)?.graph)?;
                let work = self.read_work(call, third)?;
                self.graphs.set_work(node, work, call)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn instantiate(&mut self, source: u64, flags: u64) -> Result<u64> {
        if flags & !ALL_FLAGS != 0 {
            return Err(Failure::invalid_value("the flags are not `cudaGraphInstantiateFlags`").into());
        }
        if flags & DEVICE_LAUNCH != 0 {
            return Err(Stop::Unsupported(
                "a graph that kernels launch is not supported on the simulator".into(),
            ));
        }
        self.graphs.schedule(source)?;
        if self.instances.all.values().any(|instance| instance.source == source) {
            self.graphs.forbid_memory(source, "instantiated twice at a time")?;
        }
        let (graph, handle) = (self.graphs.copy(source)?, self.graphs.new_handle());
        self.instances.all.insert(handle, Instance { graph, source, flags });
        Ok(handle)
    }

    /// `result` points to two words: a `cudaGraphExecUpdateResult`, and the node at fault.
    fn update(&mut self, instance: u64, new: u64, result: u64) -> Result<()> {
        self.give_words(result, &[UPDATE_ERROR, 0])?;
        let old = self.instances.get(instance)?.graph;
        let Some(Mismatch { is_of_type, node }) = self.graphs.mismatch(old, new)? else {
            self.graphs.update(old, new)?;
            self.release_reservations()?;
            return self.give_words(result, &[0, 0]);
        };
        let (code, what) = if is_of_type {
            (TYPE_CHANGED, "a node of another type")
        } else {
            (TOPOLOGY_CHANGED, "other nodes or edges")
        };
        self.give_words(result, &[code, node])?;
        let message =
            format!("an update can change only parameters, but the new graph has {what}. Instantiate it");
        Err(Failure::new(UPDATE_FAILURE, message).into())
    }

    fn begin_graph(&mut self, call: &Call, instance: Instance, stream: u64) -> Result<()> {
        self.forbid_in_capture(call, stream)?;
        let order = self.graphs.schedule(instance.graph)?;
        let steps: Vec<_> = order.iter().rev().map(|node| (node.work.clone(), node.call.clone())).collect();
        for (work, _) in &steps {
            if let Work::Allocate(memory) = work
                && self.pointers.holding(memory.start).is_some()
                && instance.flags & AUTO_FREE == 0
            {
                let message = "memory that the graph's last launch allocated has not been freed. Free it first, or \
                    instantiate with `cudaGraphInstantiateFlagAutoFreeOnLaunch`";
                return Err(Failure::invalid_value(message).into());
            }
        }
        self.instances.pending.insert(call.thread, steps);
        Ok(())
    }

    /// Runs to the end, or to a host function, which is put with its argument in the two words at `due`.
    fn go_on(&mut self, launch: &Call, due: u64) -> Result<()> {
        let mut steps = self.instances.pending.remove(&launch.thread).unwrap_or_default();
        while let Some((work, call)) = steps.pop() {
            match work {
                Work::Kernel(kernel) => self.run_kernel(&call, &kernel)?,
                Work::Copy(copy) => {
                    self.check_transfer(&call, &copy).and_then(|()| self.run_transfer(&copy))?
                }
                Work::Fill(fill) => self.check_fill(&call, &fill).and_then(|()| self.run_fill(&fill))?,
                Work::Host { function, data } => {
                    self.wait()?;
                    self.instances.pending.insert(launch.thread, steps);
                    return self.give_words(due, &[function, data]);
                }
                Work::Record(event) => self.streams.record(event)?,
                Work::Allocate(memory) => self.occupy(&memory, &call.frames),
                Work::Free(memory) => self.free(&call, memory.start)?,
                Work::Wait(_) | Work::Empty | Work::Child(_) => {}
            }
        }
        Ok(())
    }
}
