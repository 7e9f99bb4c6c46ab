//! Every graph's nodes and edges, by their handles.

use super::NodeWork;
use crate::channel::{Result, fail, invalid};
use crate::program::Caller;
use crate::simulated::hints::Hints;
use std::collections::{BinaryHeap, HashMap, HashSet};
use warpbook_model::ErrorCode;

/// Far from the handles of streams and events, so that one is not taken for another.
const FIRST_HANDLE: u64 = 0x57B0_0000_0000;

#[derive(Clone)]
pub struct GraphNode {
    pub graph: u64,
    pub work: NodeWork,
    /// The call that gave it its work, whose line is blamed for a bug in that.
    pub caller: Caller,
    /// The nodes that it waits for.
    pub after: Vec<u64>,
    pub is_enabled: bool,
    pub hints: Hints,
    /// The node that it is a copy of.
    original: Option<u64>,
}

/// A node's place in a launch of its graph.
pub struct Step {
    pub work: NodeWork,
    pub caller: Caller,
    /// The indices of the steps that it waits for.
    pub after: Vec<usize>,
}

/// Why one graph cannot take another's parameters.
pub struct Mismatch {
    pub is_of_type: bool,
    pub node: u64,
}

#[derive(Default)]
pub struct Graphs {
    /// Each graph's nodes, in the order that they were added.
    members: HashMap<u64, Vec<u64>>,
    nodes: HashMap<u64, GraphNode>,
    /// The graphs that belong to a child node.
    embedded: HashSet<u64>,
    handles: u64,
}

impl Graphs {
    pub fn new_handle(&mut self) -> u64 {
        self.handles += 1;
        FIRST_HANDLE + 16 * self.handles
    }

    pub fn clear(&mut self) {
        *self = Self { handles: self.handles, ..Self::default() };
    }

    pub fn create(&mut self) -> u64 {
        let graph = self.new_handle();
        self.members.insert(graph, Vec::new());
        graph
    }

    pub fn members(&self, graph: u64) -> Result<&[u64]> {
        match self.members.get(&graph) {
            Some(members) => Ok(members),
            None => {
                invalid("the graph does not exist: it was never created or captured, or has been destroyed")
            }
        }
    }

    pub fn node(&self, node: u64) -> Result<&GraphNode> {
        let unknown = || invalid("the node does not exist: it was never added, or has been destroyed");
        self.nodes.get(&node).map_or_else(unknown, Ok)
    }

    pub fn node_mut(&mut self, node: u64) -> Result<&mut GraphNode> {
        self.node(node)?;
        Ok(self.nodes.get_mut(&node).expect("it was just found"))
    }

    pub fn check_members(&self, graph: u64, nodes: &[u64]) -> Result<()> {
        self.members(graph)?;
        nodes.iter().try_for_each(|&node| match self.node(node)?.graph == graph {
            true => Ok(()),
            false => invalid("one of the nodes belongs to another graph"),
        })
    }

    pub fn add(&mut self, graph: u64, after: Vec<u64>, mut work: NodeWork, caller: Caller) -> Result<u64> {
        self.check_members(graph, &after)?;
        if after.iter().collect::<HashSet<_>>().len() < after.len() {
            return invalid("the same node is twice among the dependencies");
        }
        if let NodeWork::Child(child) = &mut work {
            self.forbid_memory(*child, "a child of another")?;
            *child = self.embed(*child)?;
        }
        let (handle, hints) = (self.new_handle(), Hints::default());
        self.nodes.insert(
            handle,
            GraphNode { graph, work, caller, after, is_enabled: true, hints, original: None },
        );
        self.members.entry(graph).or_default().push(handle);
        Ok(handle)
    }

    pub fn set_work(&mut self, node: u64, work: NodeWork, caller: Caller) -> Result<()> {
        let work = match (self.node(node)?.work.clone(), work) {
            (old, new) if old.kind() != new.kind() => {
                return invalid(format!(
                    "the node's type is {}, not {}",
                    old.kind().name(),
                    new.kind().name()
                ));
            }
            (NodeWork::Allocate(_) | NodeWork::Free(_), _) => {
                return invalid("a memory node cannot be changed");
            }
            (NodeWork::Child(old), NodeWork::Child(new)) => {
                return match self.mismatch(old, new)? {
                    Some(_) => invalid("the new child graph has other nodes or edges than the old one"),
                    None => self.update(old, new),
                };
            }
            // Being cooperative is an attribute, and no parameter.
            (NodeWork::Kernel(old), NodeWork::Kernel(mut new)) => {
                new.is_cooperative = old.is_cooperative;
                NodeWork::Kernel(new)
            }
            (_, new) => new,
        };
        let node = self.node_mut(node)?;
        (node.work, node.caller) = (work, caller);
        Ok(())
    }

    /// Adds or removes an edge from each node of `from` to its pair in `to`.
    pub fn set_edges(&mut self, graph: u64, from: Vec<u64>, to: Vec<u64>, are_wanted: bool) -> Result<()> {
        from.into_iter().zip(to).try_for_each(|(from, to)| self.set_edge(graph, from, to, are_wanted))
    }

    fn set_edge(&mut self, graph: u64, from: u64, to: u64, is_wanted: bool) -> Result<()> {
        self.check_members(graph, &[from, to])?;
        let after = &mut self.node_mut(to)?.after;
        match (after.contains(&from), is_wanted) {
            _ if from == to => return invalid("a node cannot depend on itself"),
            (true, true) => return invalid("the graph has this dependency already"),
            (false, false) => return invalid("the graph has no such dependency"),
            (false, true) => after.push(from),
            (true, false) => after.retain(|&node| node != from),
        }
        Ok(())
    }

    pub fn remove(&mut self, node: u64) -> Result<()> {
        let graph = self.node(node)?.graph;
        self.forbid_memory(graph, "made smaller")?;
        self.forget(node);
        let members = self.members.entry(graph).or_default();
        members.retain(|&member| member != node);
        for member in members {
            self.nodes.entry(*member).and_modify(|member| member.after.retain(|&it| it != node));
        }
        Ok(())
    }

    pub fn destroy(&mut self, graph: u64) -> Result<()> {
        self.members(graph)?;
        if self.embedded.contains(&graph) {
            return invalid("this graph belongs to a child node, and goes when that does");
        }
        self.discard(graph);
        Ok(())
    }

    pub fn discard(&mut self, graph: u64) {
        self.embedded.remove(&graph);
        self.members.remove(&graph).into_iter().flatten().for_each(|node| self.forget(node));
    }

    fn forget(&mut self, node: u64) {
        if let Some(GraphNode { work: NodeWork::Child(child), .. }) = self.nodes.remove(&node) {
            self.discard(child);
        }
    }

    fn has_memory(&self, graph: u64) -> Result<bool> {
        let is_memory = |node| matches!(self.nodes[node].work, NodeWork::Allocate(_) | NodeWork::Free(_));
        Ok(self.members(graph)?.iter().any(is_memory))
    }

    pub fn forbid_memory(&self, graph: u64, what: &str) -> Result<()> {
        if self.has_memory(graph)? {
            return fail(
                ErrorCode::NOT_SUPPORTED,
                format!("in CUDA, a graph that allocates or frees memory cannot be {what}"),
            );
        }
        Ok(())
    }

    fn embed(&mut self, graph: u64) -> Result<u64> {
        let copy = self.copy(graph)?;
        self.embedded.insert(copy);
        Ok(copy)
    }

    pub fn copy(&mut self, graph: u64) -> Result<u64> {
        let (members, copy) = (self.members(graph)?.to_vec(), self.create());
        let renamed: HashMap<_, _> = members.iter().map(|&node| (node, self.new_handle())).collect();
        for original in &members {
            let mut node =
                GraphNode { graph: copy, original: Some(*original), ..self.nodes[original].clone() };
            node.after.iter_mut().for_each(|earlier| *earlier = renamed[earlier]);
            if let NodeWork::Child(child) = &mut node.work {
                *child = self.embed(*child)?;
            }
            self.nodes.insert(renamed[original], node);
        }
        self.members.insert(copy, members.iter().map(|node| renamed[node]).collect());
        Ok(copy)
    }

    /// The node's counterpart in a copy of its graph.
    pub fn copy_of(&self, node: u64, copy: u64) -> Result<u64> {
        let mut graphs = vec![copy];
        while let Some(graph) = graphs.pop() {
            for member in self.members(graph)? {
                match self.nodes[member] {
                    GraphNode { original, .. } if original == Some(node) => return Ok(*member),
                    GraphNode { work: NodeWork::Child(child), .. } => graphs.push(child),
                    _ => {}
                }
            }
        }
        invalid("the node was not in the graph that this one was made from")
    }

    pub fn roots(&self, graph: u64) -> Result<Vec<u64>> {
        Ok(self.members(graph)?.iter().copied().filter(|node| self.nodes[node].after.is_empty()).collect())
    }

    pub fn edges(&self, graph: u64) -> Result<Vec<(u64, u64)>> {
        let into = |&to: &u64| self.nodes[&to].after.iter().map(move |&from| (from, to));
        Ok(self.members(graph)?.iter().flat_map(into).collect())
    }

    pub fn dependents(&self, node: u64) -> Result<Vec<u64>> {
        Ok(self
            .edges(self.node(node)?.graph)?
            .into_iter()
            .filter(|edge| edge.0 == node)
            .map(|edge| edge.1)
            .collect())
    }

    /// The nodes, and all that they wait for.
    pub fn ancestry(&self, nodes: &[u64]) -> HashSet<u64> {
        let (mut found, mut next) = (HashSet::new(), nodes.to_vec());
        while let Some(node) = next.pop() {
            if found.insert(node) {
                next.extend(self.nodes.get(&node).iter().flat_map(|node| &node.after));
            }
        }
        found
    }

    /// The nodes, with those of children, in an order to run them in. A disabled one does nothing.
    ///
    /// Of the nodes that are ready, the last to be added goes first. A GPU may choose any, and the order of adding
    /// would hide every dependency that was forgotten.
    pub fn schedule(&self, graph: u64) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        self.add_steps(graph, &[], &mut steps).map(|()| steps)
    }

    /// The graph's roots wait for the steps `before`.
    fn add_steps(&self, graph: u64, before: &[usize], steps: &mut Vec<Step>) -> Result<()> {
        let (mut waiting, mut later) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (from, to) in self.edges(graph)? {
            *waiting.entry(to).or_insert(0) += 1;
            later.entry(from).or_default().push(to);
        }
        let (mut ready, mut indices) = (BinaryHeap::from(self.roots(graph)?), HashMap::new());
        while let Some(handle) = ready.pop() {
            let node = &self.nodes[&handle];
            let own = node.after.iter().map(|earlier| indices[earlier]);
            let mut after = if node.after.is_empty() { before.to_vec() } else { own.collect() };
            if let NodeWork::Child(child) = node.work {
                let first = steps.len();
                self.add_steps(child, &after, steps)?;
                after.extend(first..steps.len());
            }
            indices.insert(handle, steps.len());
            let work = if node.is_enabled { node.work.clone() } else { NodeWork::Empty };
            steps.push(Step { work, caller: node.caller.clone(), after });
            for next in later.remove(&handle).unwrap_or_default() {
                let left = waiting.entry(next).or_insert(1);
                *left -= 1;
                ready.extend((*left == 0).then_some(next));
            }
        }
        match later.is_empty() {
            true => Ok(()),
            false => invalid("the graph's dependencies form a cycle, so some nodes could never start"),
        }
    }

    /// Nodes are paired in the order that they were added.
    pub fn mismatch(&self, old: u64, new: u64) -> Result<Option<Mismatch>> {
        let (old, new) = (self.members(old)?, self.members(new)?);
        if old.len() != new.len() {
            return Ok(Some(Mismatch { is_of_type: false, node: 0 }));
        }
        let paired: HashMap<_, _> = old.iter().zip(new).collect();
        for (old, &node) in old.iter().zip(new) {
            let (old, new) = (&self.nodes[old], &self.nodes[&node]);
            let is_of_type = old.work.kind() != new.work.kind();
            if is_of_type || !old.after.iter().map(|earlier| paired[earlier]).eq(&new.after) {
                return Ok(Some(Mismatch { is_of_type, node }));
            }
            if let (NodeWork::Child(old), NodeWork::Child(new)) = (&old.work, &new.work)
                && let Some(mismatch) = self.mismatch(*old, *new)?
            {
                return Ok(Some(mismatch));
            }
        }
        Ok(None)
    }

    /// Gives each node of `old` the work of its pair. The graphs have no mismatch.
    pub fn update(&mut self, old: u64, new: u64) -> Result<()> {
        for (old, new) in self.members(old)?.to_vec().into_iter().zip(self.members(new)?.to_vec()) {
            let (new, old) = (self.node(new)?.clone(), self.node_mut(old)?);
            match (&old.work, new.work) {
                (&NodeWork::Child(old), NodeWork::Child(new)) => self.update(old, new)?,
                (_, work) => (old.work, old.caller) = (work, new.caller),
            }
        }
        Ok(())
    }
}
