//! Cuts a tree that a person can read out of the graph, and finds where the graph ends.

use super::graph::{Cell, Graph, LaunchedBlock, Node, NodeId, Operation};
use super::{Elements, Link, LinkKind, Origin};
use crate::value::text;
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

const DEEPEST: usize = 60;

/// What the nodes come to once arithmetic is left out, in the order in which they happened.
///
/// An atomic brings with it those before it on the same cell. Assignments like `merged` are looked through, and counted.
fn sources(graph: &Graph, mut pending: Vec<NodeId>, merged: Option<&Node>) -> (Vec<NodeId>, u32) {
    let (mut found, mut seen, mut times) = (Vec::new(), FxHashSet::default(), 1);
    while let Some(id) = pending.pop() {
        let Some(node) = graph.get(id).filter(|_| seen.insert(id)) else { continue };
        let is_like = |other: &Node| {
            (other.operation, other.thread, other.line) == (node.operation, node.thread, node.line)
        };
        match node.operation {
            Operation::Join => pending.extend(node.sources),
            Operation::Assignment(_) | Operation::Write(_) if merged.is_some_and(is_like) => {
                times += 1;
                pending.extend(node.sources);
            }
            Operation::Atomic(_) => {
                found.push(id);
                pending.push(node.sources[1]);
            }
            _ => found.push(id),
        }
    }
    found.sort_unstable();
    (found, times)
}

struct TreeBuilder<'a> {
    graph: &'a Graph,
    shown: FxHashSet<NodeId>,
}

/// A tree with about this many branches, shared out evenly. The first source is always followed to its end.
pub fn build(graph: &Graph, roots: &[NodeId], branches: usize) -> Vec<Link> {
    let (mut roots, _) = sources(graph, roots.to_vec(), None);
    // The latest write is the one that matters most.
    let left_out = roots.drain(..roots.len().saturating_sub(branches)).count();
    let mut links = TreeBuilder { graph, shown: FxHashSet::default() }.links(&roots, branches, 0).0;
    links.first_mut().into_iter().for_each(|first| first.earlier = left_out);
    links
}

impl TreeBuilder<'_> {
    /// Also returns how many branches they took.
    fn links(&mut self, nodes: &[NodeId], branches: usize, depth: usize) -> (Vec<Link>, usize) {
        let (mut links, mut used) = (Vec::new(), 0);
        for (index, &id) in nodes.iter().enumerate() {
            let Some(node) = self.graph.get(id) else { continue };
            let share = branches.saturating_sub(used).div_ceil(nodes.len() - index).max(1);
            let (mut link, mut below) = (self.link(node), Vec::new());
            if node.sources[0] != NodeId::NONE {
                (below, link.times) = sources(self.graph, vec![node.sources[0]], Some(node));
                link.is_repeat = !self.shown.insert(id);
            }
            let kept = if depth < DEEPEST && !link.is_repeat { share.max(2).min(below.len()) } else { 0 };
            // With no branch to spare, a second source is shown only if it ends at once.
            let is_end =
                |id: &NodeId| self.graph.get(*id).is_some_and(|node| node.sources[0] == NodeId::NONE);
            let kept = if share == 1 && kept == 2 && !below[..2].iter().any(is_end) { 1 } else { kept };
            link.left_out = if link.is_repeat { 0 } else { below.len() - kept };
            let taken;
            (link.sources, taken) = self.links(&below[..kept], share, depth + 1);
            used += taken.max(1);
            links.push(link);
        }
        (links, used)
    }

    fn link(&self, node: &Node) -> Link {
        let graph = self.graph;
        let cell = |kind, Cell { array, index }| {
            let array = &graph.arrays.all[array as usize];
            (kind, array.label(index), text(node.bits.into(), &array.field(index).data_type))
        };
        let (kind, subject, value) = match node.operation {
            Operation::Read(at, origin) => {
                cell(LinkKind::Read(origin.map(|it| graph.origins[it as usize].clone())), at)
            }
            Operation::Write(at) => cell(LinkKind::Write, at),
            Operation::Atomic(at) => cell(LinkKind::Atomic, at),
            Operation::Assignment(variable) => {
                let variable = &graph.variables[variable as usize];
                let is_given = variable.is_kernel_parameter && node.sources[0] == NodeId::NONE;
                let kind = if is_given { LinkKind::Parameter } else { LinkKind::Assignment };
                (kind, variable.name.clone(), text(node.bits.into(), &variable.data_type))
            }
            Operation::Shuffle(lane) => (LinkKind::Shuffle(lane), String::new(), String::new()),
            Operation::Unfollowed | Operation::Join => (LinkKind::Unfollowed, String::new(), String::new()),
        };
        let ((launch, _), thread) = graph.threads[node.thread as usize];
        let line = node.line.map(|line| graph.lines.all[line as usize].clone());
        let (times, sources, left_out, earlier, is_repeat) = (1, Vec::new(), 0, 0, false);
        Link { kind, subject, value, line, thread, launch, times, sources, left_out, earlier, is_repeat }
    }
}

pub struct Ends {
    /// The nearest to the roots first.
    pub unfollowed: Vec<LaunchedBlock>,
    pub inputs: Vec<Elements>,
    pub is_complete: bool,
}

pub fn ends(graph: &Graph, roots: &[NodeId]) -> Ends {
    let (mut pending, mut seen) = (VecDeque::from(roots.to_vec()), FxHashSet::default());
    let (mut unfollowed, mut inputs, mut is_complete) =
        (Vec::new(), BTreeMap::<u32, BTreeSet<u64>>::new(), true);
    while let Some(id) = pending.pop_front() {
        let Some(node) = graph.get(id).filter(|_| seen.insert(id)) else { continue };
        match node.operation {
            Operation::Unfollowed => unfollowed.push(graph.threads[node.thread as usize].0),
            Operation::Read(Cell { array, index }, Some(origin)) => match graph.origins[origin as usize] {
                Origin::LargeLaunch(_) => is_complete = false,
                _ => {
                    _ = inputs
                        .entry(array)
                        .or_default()
                        .insert(index / graph.arrays.all[array as usize].fields.len() as u64)
                }
            },
            _ => pending.extend(node.sources),
        }
    }
    // Atomics lead from each block to the one before it, which would take a round for each.
    let earlier = unfollowed.first().map(|&(launch, block)| {
        (0..block.index)
            .rev()
            .map(move |index| (launch, warpbook_simulator::follow::BlockId { index, ..block }))
    });
    let is_complete = is_complete && unfollowed.is_empty();
    let has_atomics =
        seen.iter().any(|&id| graph.get(id).is_some_and(|it| matches!(it.operation, Operation::Atomic(_))));
    unfollowed.extend(earlier.into_iter().flatten().take(if has_atomics {
        super::NEW_BLOCKS_IN_ROUND
    } else {
        0
    }));
    let inputs = inputs.into_iter().flat_map(|(array, indices)| runs(graph, array, &Vec::from_iter(indices)));
    Ends { unfollowed, inputs: inputs.collect(), is_complete }
}

/// Sorted indices as runs. Two alone are a run only if they are neighbours.
fn runs(graph: &Graph, array: u32, mut indices: &[u64]) -> Vec<Elements> {
    let (array, mut runs) = (&graph.arrays.all[array as usize], Vec::new());
    while let [first, rest @ ..] = indices {
        let step = rest.first().map_or(1, |second| second - first);
        let count = 1 + indices.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
        let count = if count == 2 && step > 1 { 1 } else { count };
        let [first, last] = [*first, indices[count - 1]].map(|index| array.element_label(index));
        runs.push(Elements { first, last, count: count as u64, step });
        indices = &indices[count..];
    }
    runs
}
