//! CUDA graphs. This file has the calls that build a graph and ask about it.

mod capture;
mod instances;
mod store;
mod work;

pub use capture::{Captures, Mark};
pub use instances::Instances;
pub use store::Graphs;
pub use work::Work;

use super::Runtime;
use crate::host::{Call, Result, Stop};
use std::fmt::Write;
use warpbook_model::{ErrorCode, Failure};

impl Runtime {
    /// Returns whether the call is one of this file's.
    pub(super) fn graph_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, fourth, fifth, sixth, ..] = call.words;
        match call.name.as_str() {
            "cudaGraphCreate" => {
                if second as u32 != 0 {
                    return Err(Failure::invalid_value("the flags of a graph must be 0").into());
                }
                let graph = self.graphs.create();
                self.give_words(first, &[graph])?;
            }
            "cudaGraphClone" => {
                self.graphs.forbid_memory(second, "cloned")?;
                let clone = self.graphs.copy(second)?;
                self.give_words(first, &[clone])?;
            }
            "cudaGraphDestroy" => {
                self.graphs.destroy(first)?;
                self.release_reservations()?;
            }
            "cudaGraphDestroyNode" => self.graphs.remove(first)?,
            "cudaGraphAddDependencies" | "cudaGraphRemoveDependencies" => {
                self.check_edges(fourth, fifth)?;
                for (from, to) in self.handles(second, fifth)?.into_iter().zip(self.handles(third, fifth)?) {
                    self.graphs.set_edge(first, from, to, call.name == "cudaGraphAddDependencies")?;
                }
            }
            "cudaGraphGetNodes" => self.give_list(self.graphs.members(first)?, second, 0, third)?,
            "cudaGraphGetRootNodes" => self.give_list(&self.graphs.roots(first)?, second, 0, third)?,
            "cudaGraphGetEdges" => {
                let (from, to): (Vec<_>, Vec<_>) = self.graphs.edges(first)?.into_iter().unzip();
                self.give_list(&from, second, fourth, fifth)?;
                self.give_list(&to, third, 0, fifth)?;
            }
            "cudaGraphNodeGetDependencies" => {
                self.give_list(&self.graphs.node(first)?.after, second, third, fourth)?
            }
            "cudaGraphNodeGetDependentNodes" => {
                let edges = self.graphs.edges(self.graphs.node(first)?.graph)?;
                let later: Vec<_> = edges.iter().filter(|edge| edge.0 == first).map(|edge| edge.1).collect();
                self.give_list(&later, second, third, fourth)?;
            }
            "cudaGraphNodeGetType" => self.give_int(second, self.graphs.node(first)?.work.kind() as u32)?,
            "cudaGraphNodeFindInClone" => self.give_words(first, &[self.graphs.copy_of(second, third)?])?,
            "cudaGraphDebugDotPrint" => {
                let text = self.dot(first)?;
                let address = self.show(first, text.len() as u64)?;
                self.give_bytes(address, text.as_bytes())?;
                self.give_words(second, &[address, text.len() as u64])?;
            }
            "unwritten file" => {
                let message = format!("`{}` cannot be written", self.host.peek_text(first, second)?);
                return Err(Failure::new(ErrorCode::OPERATING_SYSTEM, message).into());
            }
            // The stub gives all forms of each of these the same arguments, with a description of the work.
            name if !name.starts_with("cudaGraph") || name.contains("Semaphores") => return Ok(false),
            name if name.starts_with("cudaGraphAdd") => {
                self.check_edges(sixth, fourth)?;
                let (after, work) = (self.handles(third, fourth)?, self.read_work(call, fifth)?);
                let node = self.graphs.add(second, after, work, call)?;
                self.give_words(first, &[node])?;
            }
            name if name.starts_with("cudaGraphExec") => return Ok(false),
            name if name.contains("NodeSetParams") || name.ends_with("NodeSetEvent") => {
                let work = self.read_work(call, second)?;
                self.graphs.set_work(first, work, call)?;
            }
            name if ["NodeGetParams", "NodeGetEvent", "NodeGetGraph"].iter().any(|it| name.ends_with(it)) => {
                let words = self.describe_work(first, third)?;
                self.give_words(second, &words)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn handles(&self, array: u64, count: u64) -> Result<Vec<u64>> {
        if array == 0 && count > 0 {
            return Err(Failure::invalid_value(format!("the array of {count} nodes is null")).into());
        }
        if count > u32::MAX.into() {
            return Err(Failure::invalid_value(format!("{count} is no possible count of nodes")).into());
        }
        self.host.peek_words(array, count as usize)
    }

    /// An ordinary edge's `cudaGraphEdgeData` is one word of 0.
    fn check_edges(&self, data: u64, count: u64) -> Result<()> {
        if data != 0 && self.handles(data, count)?.iter().any(|&edge| edge != 0) {
            return Err(Stop::Unsupported("a programmatic edge is not supported on the simulator".into()));
        }
        Ok(())
    }

    /// `count` points to the room in the array, and is given the length. With no array, only that is asked for.
    fn give_list(&self, nodes: &[u64], array: u64, edge_data: u64, count: u64) -> Result<()> {
        if array == 0 || count == 0 {
            return self.give_words(count, &[nodes.len() as u64]);
        }
        let room = self.host.peek_words(count, 1)?[0];
        let given = &nodes[..nodes.len().min(room as usize)];
        self.give_words(array, given)?;
        // The rest is set to null. A count that was never set must not make that endless.
        let rest = (room - given.len() as u64).min(u16::MAX.into());
        self.give_words(array + 8 * given.len() as u64, &vec![0; rest as usize])?;
        if edge_data != 0 {
            self.give_words(edge_data, &vec![0; given.len()])?;
        }
        self.give_words(count, &[given.len() as u64])
    }

    /// Memory that the program can read, for a result that CUDA gives as a pointer into `owner`'s own storage.
    fn show(&mut self, owner: u64, bytes: u64) -> Result<u64> {
        if let Some(&(address, _)) = self.shown.get(&owner).filter(|(_, room)| *room >= bytes) {
            return Ok(address);
        }
        let room = bytes.max(crate::arena::page_size()).next_power_of_two();
        let address = self.arena.map(&self.host, room)?;
        self.shown.insert(owner, (address, room));
        Ok(address)
    }

    fn dot(&mut self, graph: u64) -> Result<String> {
        let mut text = String::from("digraph dot {\n");
        for node in self.graphs.members(graph)?.to_vec() {
            let label = match self.graphs.node(node)?.work.clone() {
                Work::Kernel(kernel) => self.kernel_name(kernel.function)?,
                other => other.name().into(),
            };
            let _ = writeln!(text, "  n{node:x} [label={label:?}];");
        }
        for (from, to) in self.graphs.edges(graph)? {
            let _ = writeln!(text, "  n{from:x} -> n{to:x};");
        }
        Ok(text + "}\n")
    }
}
