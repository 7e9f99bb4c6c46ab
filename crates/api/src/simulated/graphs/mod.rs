//! CUDA graphs. This file has the calls that build a graph and ask about it.

mod capture;
mod instances;
mod store;
mod work;

pub use capture::Captures;
pub use instances::Instances;
pub use store::Graphs;
pub use work::{NodeKind, NodeWork};

use super::Runtime;
use crate::calls::{Address, Graph, Instance, Node, Pointer};
use crate::channel::{Result, Stop, invalid};
use std::fmt::Write;

impl Runtime {
    pub fn create_graph(&mut self, flags: u32) -> Result<Graph> {
        if flags == 0 { Ok(self.graphs.create()) } else { invalid("the flags of a graph must be 0") }
    }

    /// Reads a list of nodes. `edges` may point to a `cudaGraphEdgeData` for each, which is 0 for an ordinary edge.
    pub fn dependencies(&self, nodes: Pointer<Node>, edges: Pointer<u64>, count: u64) -> Result<Vec<Node>> {
        if !edges.is_null() && self.channel().take_all(edges, count)?.iter().any(|&edge| edge != 0) {
            return Err(Stop::Unsupported("a programmatic edge".into()));
        }
        self.channel().take_all(nodes, count)
    }

    pub fn add_node(&mut self, graph: Graph, after: Vec<Node>, work: NodeWork) -> Result<Node> {
        self.check_work(&work)?;
        self.graphs.add(graph, after, work, self.program.caller.clone())
    }

    /// Changes a node, or else its copy in an executable graph.
    pub fn set_node(&mut self, instance: Option<Instance>, node: Node, work: NodeWork) -> Result<()> {
        let node = instance
            .map_or(Ok(node), |instance| self.graphs.copy_of(node, self.instances.get(instance)?.graph))?;
        self.check_work(&work)?;
        self.graphs.set_work(node, work, self.program.caller.clone())
    }

    /// `count` points to the room in the array, and is given the length. With no array, only that is asked for.
    pub fn give_list(
        &self,
        nodes: &[Node],
        array: Pointer<Node>,
        edges: Pointer<u64>,
        count: Pointer<u64>,
    ) -> Result<()> {
        let channel = self.channel();
        if array.is_null() || count.is_null() {
            return channel.give(count, nodes.len() as u64);
        }
        let room = channel.take(count)? as usize;
        let length = nodes.len().min(room);
        // The rest is set to null. A count that was never set must not make that endless.
        channel
            .give_all(array, &[&nodes[..length], &vec![0; (room - length).min(u16::MAX.into())]].concat())?;
        if !edges.is_null() {
            channel.give_all(edges, &vec![0; length])?;
        }
        channel.give(count, length as u64)
    }

    pub fn give_edges(
        &self,
        graph: Graph,
        [from, to, edges]: [Pointer<u64>; 3],
        count: Pointer<u64>,
    ) -> Result<()> {
        let (earlier, later): (Vec<_>, Vec<_>) = self.graphs.edges(graph)?.into_iter().unzip();
        self.give_list(&earlier, from, edges, count)?;
        self.give_list(&later, to, Pointer::new(0), count)
    }

    /// Puts data where the program can read it, for a result that CUDA gives as a pointer into `owner`'s own storage.
    /// `data` is given the address that it will have.
    fn show(&mut self, owner: u64, data: impl Fn(Address) -> Vec<u8>) -> Result<Address> {
        let bytes = data(0).len() as u64;
        let address = match self.shown.get(&owner) {
            Some(&(address, room)) if room >= bytes => address,
            _ => {
                let room = bytes.max(rustix::param::page_size() as u64).next_power_of_two();
                let address = self.arena.map(&self.program.channel, room)?;
                self.shown.insert(owner, (address, room));
                address
            }
        };
        self.channel().write(address, &data(address)).map(|()| address)
    }

    /// Gives the graph in Graphviz's language.
    pub fn give_drawing(
        &mut self,
        graph: Graph,
        result: Pointer<Address>,
        bytes: Pointer<u64>,
    ) -> Result<()> {
        let mut text = String::from("digraph dot {\n");
        for &node in self.graphs.members(graph)? {
            let label = match &self.graphs.node(node)?.work {
                NodeWork::Kernel(launch) => {
                    self.program.code.kernel_name(launch.function).unwrap_or_default()
                }
                other => other.kind().name().into(),
            };
            let _ = writeln!(text, "  n{node:x} [label={label:?}];");
        }
        for (from, to) in self.graphs.edges(graph)? {
            let _ = writeln!(text, "  n{from:x} -> n{to:x};");
        }
        text += "}\n";
        self.channel().give(result, self.show(graph, |_| text.clone().into_bytes())?)?;
        self.channel().give(bytes, text.len() as u64)
    }
}
