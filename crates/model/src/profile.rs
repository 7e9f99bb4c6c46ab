//! What the simulator counted in one launch, and which thread touched which memory.

use crate::{DataType, DeviceAddress, Shape, SourceLine};
use serde::{Deserialize, Serialize};

/// The most stretches that an array's [`Array::readers`] and [`Array::writers`] cut it into.
pub const MOST_STRETCHES: u64 = 4096;

/// A launch of no more threads than this is traced whole. Of any other, the first block is.
pub const FEW_THREADS: u64 = 64;

macro_rules! counts {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// A request is one warp's execution of one load or store.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct Counts {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl Counts {
            /// Combines each count with the same one of `other`.
            pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
                Self { $($field: combine(self.$field, other.$field),)* }
            }
        }
    };
}

counts! {
    global_load_requests,
    global_load_sectors,
    global_store_requests,
    global_store_sectors,
    shared_load_requests,
    shared_load_wavefronts,
    shared_load_conflicts,
    shared_store_requests,
    shared_store_wavefronts,
    shared_store_conflicts,
    /// PTX instructions, counted once for a warp.
    instructions,
    /// The active lanes of those instructions, summed.
    active_lanes,
    /// Branches at which a warp's lanes parted.
    divergent_branches,
    /// Counted once for a block.
    barriers,
    /// Counted once for a thread.
    atomics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Action {
    Read,
    Write,
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Space {
    Global,
    Shared,
    Constant,
}

/// An allocation, a variable or a `__shared__` array that the launch touched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    pub name: String,
    pub space: Space,
    /// With its declared dimensions, if it has any.
    pub data_type: DataType,
    /// Of a shared array, this is its offset in the block's shared memory, which gives its banks.
    pub address: DeviceAddress,
    pub bytes: u64,
    /// Global arrays only: the bytes in each stretch, a whole number of elements.
    pub stretch: u64,
    /// For each stretch, the lowest thread seen to read it, numbered through the grid. Atomics count as both.
    pub readers: Vec<Option<u64>>,
    pub writers: Vec<Option<u64>>,
}

/// One warp's execution of one load, store or atomic on one array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WarpRequest {
    /// An index in [`Profile::arrays`].
    pub array: usize,
    /// An index in [`Profile::lines`].
    pub line: usize,
    /// Tells apart the instructions of one line.
    pub instruction: u32,
    pub action: Action,
    /// The block's index, with x running fastest.
    pub block: u64,
    pub warp: u32,
    /// How many barriers the block had passed.
    pub phase: u32,
    /// The bytes that each lane moves.
    pub width: u32,
    /// Each active lane, with its offset in bytes from the array's start.
    pub lanes: Vec<(u8, u64)>,
}

/// All of one line's requests of one kind on one array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub requests: u64,
    /// Sectors of global memory, or wavefronts of shared memory.
    pub cost: u64,
    /// What the same bytes would cost if they were ideally placed.
    pub least: u64,
    /// The first request whose cost was furthest above its least.
    pub worst: WarpRequest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Its column is 0. There is none for code with no line of the learner's.
    pub at: Option<SourceLine>,
    pub counts: Counts,
    pub traffic: Vec<Traffic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub kernel: String,
    pub shape: Shape,
    /// Fewer than the grid has if the launch was sampled. Every count is of these blocks alone.
    pub blocks_run: u64,
    /// Set if the budget ran out inside a block.
    pub cut_short: bool,
    /// The most PTX instructions that any one thread ran.
    pub busiest_thread_instructions: u64,
    pub lines: Vec<Line>,
    pub arrays: Vec<Array>,
    /// The requests of the traced threads, in the order made, less the later turns of long loops.
    pub trace: Vec<WarpRequest>,
    pub trace_is_whole: bool,
}

pub const SECTOR_BYTES: u64 = 32;

impl Array {
    pub fn element_bytes(&self) -> u64 {
        self.data_type.element().size().max(1)
    }

    pub fn length(&self) -> u64 {
        self.bytes / self.element_bytes()
    }

    /// The last dimension of an array that is declared with several.
    pub fn declared_columns(&self) -> Option<u64> {
        let (mut rest, mut sides) = (&self.data_type, Vec::new());
        while let DataType::Array { of, len } = rest {
            sides.push(*len);
            rest = of;
        }
        sides.pop().filter(|&columns| columns > 1 && !sides.is_empty() && columns < self.length())
    }

    /// What `count` elements are called, such as "floats".
    pub fn unit(&self, count: u64) -> String {
        let name = match self.data_type.element() {
            element if element.size() == 0 => "byte".into(),
            DataType::Pointer { .. } => "pointer".into(),
            element => element.to_string(),
        };
        if count == 1 { name } else { name + "s" }
    }
}

impl Line {
    /// "line 7 reads"
    pub fn does(&self, action: Action) -> String {
        let verb = match action {
            Action::Read => "reads",
            Action::Write => "writes",
            Action::Atomic => "updates",
        };
        self.at.as_ref().map_or(format!("the kernel {verb}"), |at| format!("line {} {verb}", at.line))
    }
}
