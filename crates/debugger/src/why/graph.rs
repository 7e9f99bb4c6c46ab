//! What threads did with values, each operation linked to those that its value came from.

use super::Origin;
use crate::arrays::Arrays;
use crate::stacks::Lines;
use warpbook_model::{DataType, ThreadId};
use warpbook_simulator::follow::BlockId;

/// Some 200 MB.
const MOST_NODES: usize = 3_000_000;

/// A node's place in the graph. Earlier nodes have lower ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// What a constant comes from.
    pub const NONE: Self = Self(0);
}

/// A block, with the index of its launch.
pub type LaunchedBlock = (usize, BlockId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub array: u32,
    pub index: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Arithmetic, which the tree leaves out.
    Join,
    /// With an index into [`Graph::origins`], if no followed launch wrote it.
    Read(Cell, Option<u32>),
    Write(Cell),
    /// Its second source is what the cell held.
    Atomic(Cell),
    /// With an index into [`Graph::variables`].
    Assignment(u32),
    Shuffle(u32),
    Unfollowed,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub operation: Operation,
    pub sources: [NodeId; 2],
    pub bits: u64,
    /// An index into [`Graph::threads`].
    pub thread: u32,
    pub line: Option<u32>,
}

pub struct Variable {
    pub name: String,
    pub data_type: DataType,
    pub is_kernel_parameter: bool,
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    pub threads: Vec<(LaunchedBlock, ThreadId)>,
    pub variables: Vec<Variable>,
    pub origins: Vec<Origin>,
    pub arrays: Arrays,
    pub lines: Lines,
}

impl Graph {
    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32)
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get((id.0 as usize).checked_sub(1)?)
    }

    /// What a value that is computed from both comes from.
    pub fn join(&mut self, first: NodeId, second: NodeId) -> NodeId {
        match (first, second) {
            (only, NodeId::NONE) | (NodeId::NONE, only) => only,
            _ if first == second => first,
            _ => self.add(Node {
                operation: Operation::Join,
                sources: [first, second],
                bits: 0,
                thread: 0,
                line: None,
            }),
        }
    }

    pub fn is_full(&self) -> bool {
        self.nodes.len() >= MOST_NODES
    }
}
