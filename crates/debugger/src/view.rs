//! What the viewer of a trace shows: every step of one block of each launch.

use serde::{Deserialize, Serialize};
use warpbook_model::profile::Action;
use warpbook_model::{Dim3, Finding, Shape, SourceLine};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TraceView {
    pub launches: Vec<LaunchView>,
    /// The index of the launch to show first.
    pub opens_at: usize,
    /// How many launches there were, with those that are left out.
    pub launch_count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchView {
    /// Among all the launches, from 1.
    pub number: usize,
    pub kernel: String,
    pub shape: Shape,
    pub block: Dim3,
    pub lines: Vec<SourceLine>,
    pub columns: Vec<Column>,
    pub frames: Vec<FrameView>,
    pub arrays: Vec<ArrayView>,
    /// In the order in which they ran.
    pub steps: Vec<Step>,
    /// Each with the step that it was found in, if that is one of these.
    pub findings: Vec<(Finding, Option<usize>)>,
    pub left_out: Vec<LeftOut>,
}

/// A variable in one call, or one element or field of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub c_type: String,
    pub is_parameter: bool,
}

/// A call stack, and what is in scope at its top.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameView {
    /// The functions' names, the kernel's first.
    pub stack: Vec<String>,
    pub columns: Vec<u32>,
}

/// Its cells are numbered element by element, and field by field within each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArrayView {
    pub name: String,
    pub is_shared: bool,
    pub c_type: String,
    pub dimensions: Vec<u64>,
    /// Such as `.x`. An array of numbers has one, which is empty.
    pub fields: Vec<String>,
    /// The cells of a buffer that the block reads before it writes them.
    pub initial: Vec<(u64, String)>,
}

/// Some lanes of one warp run one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub warp: u32,
    pub lanes: u32,
    pub line: u32,
    pub frame: u32,
    /// How many barriers the block has passed.
    pub barriers: u32,
    pub assignments: Vec<Assignment>,
    pub accesses: Vec<Access>,
}

/// There is a text for each lane, or one for them all. An empty text means unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub column: u32,
    pub lanes: u32,
    pub texts: Vec<String>,
}

/// There is a cell for each lane. Unless it is a read, there are texts as in an [`Assignment`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub array: u32,
    pub action: Action,
    pub lanes: u32,
    pub cells: Vec<u64>,
    pub texts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LeftOut {
    /// The launch is too large to run whole, so this block ran alone.
    OtherBlocks,
    /// The block goes on after its last step.
    LaterSteps,
    /// Only the first parts of this variable have columns.
    Parts {
        variable: String,
        shown: usize,
    },
    /// The compiler does not say where it keeps this variable.
    Variable(String),
    ChildLaunches,
    /// The launch faulted before this block began.
    Block,
}
