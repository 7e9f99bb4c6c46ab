//! The decoded form of a function: what the executor runs.

use crate::decode::{Slot, SlotUse};
use crate::float::Format;
use crate::follow::{Annotation, SourceFunction};
use crate::lanes::{LaneLoop, Reg, Value};
use std::ops::Range;
use std::sync::Arc;
use warpbook_model::finding::Operation;
use warpbook_model::{DataType, Parameter};
use warpbook_ptx::Type;

/// Rows for temporaries at the start of the common area. Two rows for each constant follow.
pub const SCRATCH_ROWS: u32 = 96;
/// The last of those, which hold no temporary. A computation uses them while it runs.
pub const SPARE_ROWS: u32 = 2;

/// A value that is the same for every thread of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Bits(u64),
    Address(Symbol, i64),
    /// A part of the kernel's parameters, extended to 64 bits.
    Parameter {
        offset: u32,
        bytes: u32,
        signed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Variable(u32),
    Shared(u32),
    Function(u32),
    /// The start of the kernel's parameters.
    Parameters,
}

/// An index into the program's lines. Only the learner's own have one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LineId(pub u32);

impl LineId {
    pub const NONE: Self = Self(0);
}

/// Where an op comes from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub line: LineId,
    pub is_in_header: bool,
    /// In a `-G` build, whose inlined code has only its header's line: the learner's latest call that was inlined.
    pub inlined_call: LineId,
    /// Tells source positions apart, with the calls that they were inlined at.
    pub position: u32,
    /// How many PTX instructions it stands for.
    pub weight: u32,
    /// Numbers the PTX instructions of a module, in the order of its syntax tree.
    pub instruction: u32,
}

#[derive(Default)]
pub struct Function {
    pub symbol: String,
    /// As the learner wrote it.
    pub name: String,
    pub is_kernel: bool,
    /// In an order in which lanes that part meet again if the earliest always runs first.
    pub ops: Vec<Op>,
    pub sources: Vec<Source>,
    pub frame_rows: u32,
    /// The registers that may be kept as formulas, and what each op does with them. Only an optimised kernel has any.
    pub slots: Vec<Slot>,
    pub slot_uses: Vec<SlotUse>,
    /// Where a device function receives its arguments and leaves its results.
    pub parameters: Vec<Value>,
    pub results: Vec<Value>,
    /// A kernel's parameters: the offset and size of each.
    pub layout: Vec<(u32, u32)>,
    /// Empty without debug information.
    pub signature: Vec<Parameter>,
    pub local_bytes: u32,
    /// The first is the whole of its local memory.
    pub locals: Vec<Array>,
    /// What the bits of [`Access::roots`] stand for.
    pub roots: Vec<Constant>,
    pub uses_shared: bool,
    pub is_recursive: bool,
    /// Whether it is a kernel whose branches are those of its source.
    pub keeps_its_shape: bool,
    /// The [position](Source::position) of its closing brace, if it keeps its shape.
    pub end: u32,
    /// Present if it has annotations.
    pub source: Option<Arc<SourceFunction>>,
}

/// A named piece of shared or local memory.
#[derive(Clone, Debug)]
pub struct Array {
    pub name: Option<String>,
    pub offset: u32,
    pub bytes: u32,
    pub data_type: DataType,
}

/// A tag of its own is quicker to match on than one that is hidden in a field.
#[repr(u8)]
pub enum Op {
    Compute(Compute),
    Load(Access),
    Store(Access),
    Atomic(Box<Atomic>),
    Special(Value, Special),
    /// Gives a value to a register that the program never sets.
    Undefined(Value),
    /// Does nothing. In a `-G` build it comes before each integer division whose divisor could be zero.
    Dividing(Division),
    /// Does nothing. Only a `-G` build has any.
    Probe(Box<Probe>),
    /// Does nothing, as an asynchronous copy is done at once.
    CopyGroup(CopyGroup),
    /// The address of a byte of local memory, as a part of one of [`Function::locals`].
    LocalAddress {
        to: Value,
        array: u32,
        offset: u32,
    },
    Jump(u32),
    /// `is_guard` marks the jump around a predicated instruction.
    Branch {
        predicate: Value,
        when: bool,
        target: u32,
        is_guard: bool,
    },
    Switch {
        index: Value,
        targets: Box<[u32]>,
    },
    Call(Box<Call>),
    Return,
    Exit,
    Barrier(Box<Barrier>),
    Collective(Box<Collective>),
    Matrix(Box<Matrix>),
    Fence(Scope),
    Sleep(Value),
    Trap,
    /// Does nothing. Only a program that is to be followed has any.
    Annotation(Annotation),
    /// Names the feature.
    Unsupported(Box<str>),
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Division {
    pub divisor: Value,
    pub bits: u32,
    pub is_remainder: bool,
}

/// What the learner's source says of the op beside it, and the PTX itself does not.
pub enum Probe {
    /// Follows a floating-point operation or a call of a mathematical function.
    Computed { operation: Operation, operands: Vec<Float>, result: Float },
    /// A floating-point value that the kernel did not compute, such as a constant or a parameter.
    Given(Float),
    /// Comes before a sum, difference or product of two `int`s.
    Signed { operator: char, operands: [Value; 2] },
    /// The next access is `a[row][column]`, in the row of so many `bytes` that begins at `start`.
    Row { start: Value, bytes: u64 },
    /// The next access is through this one of the module's `extern __shared__` arrays.
    DynamicArray(u32),
    /// The seed, sequence and offset of a `curand_init`.
    Seeding([Value; 3]),
}

#[derive(Clone, Copy)]
pub struct Float {
    pub value: Value,
    pub format: Format,
}

/// What a thread does about the asynchronous copies that it has started.
#[derive(Clone, Copy)]
pub enum CopyGroup {
    /// Makes a group of those that are in none.
    Commit,
    /// Waits for all groups but the latest few.
    Wait {
        leaving: u32,
    },
    WaitForAll,
}

pub type LaneFunction = Arc<dyn Fn([u64; 4]) -> u64 + Send + Sync>;

#[derive(Clone)]
pub struct Compute {
    pub lane_loop: LaneLoop,
    pub to: Value,
    pub from: [Value; 4],
    pub lane: Option<LaneFunction>,
    pub flow: Flow,
}

/// How the bits of a result depend on those of its sources, for following uninitialised values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Copy,
    /// The bits of this many leading sources are moved about, as the other sources direct.
    Rearrange(u8),
    And,
    Or,
    Bitwise,
    /// The third source chooses between the first two.
    Select,
    Arithmetic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Weak,
    Volatile,
    /// Atomic, with no fence of its own.
    Relaxed,
    Acquire,
    /// Also stands for `acq_rel`.
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Block,
    Device,
}

#[derive(Clone)]
pub struct Access {
    pub address: Value,
    pub offset: i64,
    /// Shared memory has 32-bit addresses of its own. Every other space uses generic addresses.
    pub is_shared: bool,
    /// Whether Nsight counts it as a global access when it reaches global memory.
    pub is_constant: bool,
    /// Whether it is the store of a `cp.async`.
    pub is_asynchronous: bool,
    /// A power of two up to 32.
    pub bytes: u32,
    /// A row for each word.
    pub data: [Reg; 8],
    pub order: Order,
    pub scope: Scope,
    /// Numbers the accesses of a program.
    pub id: u32,
    /// Which of the function's roots the address is computed from.
    pub roots: u64,
    pub memo: AddressMemo,
}

/// How many address registers have their layout remembered at one time.
pub const REMEMBERED_ADDRESSES: usize = 4;

/// Where the layout of an access's address register is remembered.
#[derive(Clone, Copy, Default)]
pub struct AddressMemo {
    pub slot: u8,
    /// Whether an earlier access in the same straight code has put it there.
    pub is_known: bool,
}

impl Access {
    /// The bit of `roots` for an address that was loaded or returned.
    pub const UNKNOWN_ROOT: u64 = 1 << 63;
    /// The bit for an address in shared or local memory.
    pub const PRIVATE_ROOT: u64 = 1 << 62;
    /// The bits for a device function's first parameters. Those below stand for [`Function::roots`].
    pub const PARAMETER_ROOTS: Range<u32> = 48..62;

    /// A bit for each of the function's parameters that is among `roots`.
    pub fn parameters_among(roots: u64) -> u32 {
        ((roots & !(Self::UNKNOWN_ROOT | Self::PRIVATE_ROOT)) >> Self::PARAMETER_ROOTS.start) as u32
    }

    /// Whether it is an ordinary access to one, two or four words.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        (4..=16).contains(&self.bytes) && self.order == Order::Weak && !self.is_asynchronous
    }

    #[inline(always)]
    pub fn words(&self) -> usize {
        self.bytes.div_ceil(4) as usize
    }
}

pub struct Atomic {
    /// Its `data` is the operand.
    pub access: Access,
    pub update: Update,
    pub element: Type,
    /// What `cas` stores.
    pub replacement: Value,
    /// Absent if the old value is never used.
    pub to: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Add,
    And,
    Or,
    Xor,
    Min,
    Max,
    Increment,
    Decrement,
    Exchange,
    CompareAndSwap,
    /// The changes to an `mbarrier`.
    Arrive,
    ArriveAndDrop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    Thread(u8),
    Block(u8),
    BlockSize(u8),
    GridSize(u8),
    Lane,
    Warp,
    Multiprocessor,
    ActiveMask,
    Clock,
    DynamicSharedBytes,
    TotalSharedBytes,
    /// The address of the counter that `grid.sync()` uses, or 0 unless the launch is cooperative.
    GridWorkspace,
}

pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Value>,
    pub results: Vec<Value>,
    /// For each argument, as [`Access::roots`].
    pub roots: Vec<u64>,
}

#[derive(Clone, Copy)]
pub enum Callee {
    Direct(u32),
    Indirect(Value),
    Runtime(Service),
}

/// A function that the driver or the device runtime provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Printf,
    Assert,
    Malloc,
    Free,
    CudaMalloc,
    CudaFree,
    ParameterBuffer,
    ParameterBufferFor,
    Launch,
    LaunchPrepared,
    GetLastError,
    PeekAtLastError,
    ErrorName,
    GetDevice,
    GetDeviceCount,
    GetAttribute,
    Occupancy,
    CreateHandle,
    /// Orders streams, which run in order already.
    Succeed,
    Memcpy,
    Memset,
}

pub struct Barrier {
    pub id: Value,
    /// Absent when the whole block takes part.
    pub threads: Value,
    pub waits: bool,
    /// Whether all threads must be at this very barrier.
    pub is_aligned: bool,
    pub reduction: Option<Reduction>,
    pub predicate: Value,
    pub to: Value,
}

impl Barrier {
    /// Whether it is a `__syncthreads()`.
    pub fn is_plain(&self) -> bool {
        self.waits
            && self.is_aligned
            && self.threads.words == 0
            && self.reduction.is_none()
            && self.id.reg.is_constant()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Count,
    All,
    Any,
}

/// An instruction that the lanes named in `members` execute together.
pub struct Collective {
    pub exchange: Exchange,
    pub members: Value,
    pub from: [Value; 3],
    pub to: Value,
    pub predicate: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    /// `__syncwarp`, the only one that orders memory.
    Sync,
    /// Gathers the lanes for a matrix instruction.
    Converge,
    ShuffleUp,
    ShuffleDown,
    ShuffleXor,
    ShuffleIndex,
    All,
    Any,
    Uniform,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce(Update, bool),
    Elect,
}

/// `d = a × b + c`, on matrices that are spread over a warp.
pub struct Matrix {
    pub shape: [usize; 3],
    /// `a`, `b`, `c` and `d`.
    pub fragments: [Fragment; 4],
    pub saturates: bool,
}

pub struct Fragment {
    pub element: Element,
    pub values: Vec<Value>,
    /// The row and column of each element of each lane, lane by lane.
    pub places: Vec<(u8, u8)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Float(Format),
    Integer { bits: u32, signed: bool },
}

impl Element {
    pub fn bits(self) -> u32 {
        match self {
            Self::Float(format) => format.storage_bits(),
            Self::Integer { bits, .. } => bits,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Read,
    Write,
}

impl Access {
    fn operands(&mut self, role: Role, visit: &mut impl FnMut(&mut Value, Role)) {
        visit(&mut self.address, Role::Read);
        for word in 0..self.words() {
            let mut value = Value { reg: self.data[word], words: 1 };
            visit(&mut value, role);
            self.data[word] = value.reg;
        }
    }
}

impl Op {
    /// Visits each operand that is present, sources first.
    pub fn operands(&mut self, mut visit: impl FnMut(&mut Value, Role)) {
        let visit = &mut |value: &mut Value, role| {
            if value.words > 0 {
                visit(value, role);
            }
        };
        let (reads, writes): (Vec<&mut Value>, Vec<&mut Value>) = match self {
            Self::Compute(op) => {
                op.from.iter_mut().for_each(|value| visit(value, Role::Read));
                return visit(&mut op.to, Role::Write);
            }
            Self::Load(access) => return access.operands(Role::Write, visit),
            Self::Store(access) => return access.operands(Role::Read, visit),
            Self::Atomic(op) => {
                op.access.operands(Role::Read, visit);
                (vec![&mut op.replacement], vec![&mut op.to])
            }
            Self::Special(to, _) | Self::Undefined(to) | Self::LocalAddress { to, .. } => {
                return visit(to, Role::Write);
            }
            Self::Branch { predicate: from, .. }
            | Self::Switch { index: from, .. }
            | Self::Sleep(from)
            | Self::Annotation(Annotation::Assigned { value: from, .. })
            | Self::Dividing(Division { divisor: from, .. }) => {
                return visit(from, Role::Read);
            }
            Self::Probe(probe) => {
                let values = match &mut **probe {
                    Probe::Computed { operands, result, .. } => {
                        operands.iter_mut().chain([result]).map(|float| &mut float.value).collect()
                    }
                    Probe::Given(Float { value, .. }) | Probe::Row { start: value, .. } => vec![value],
                    Probe::Signed { operands, .. } => operands.iter_mut().collect(),
                    Probe::Seeding(arguments) => arguments.iter_mut().collect(),
                    Probe::DynamicArray(_) => return,
                };
                (values, Vec::new())
            }
            Self::Call(call) => {
                if let Callee::Indirect(pointer) = &mut call.callee {
                    visit(pointer, Role::Read);
                }
                (call.arguments.iter_mut().collect(), call.results.iter_mut().collect())
            }
            Self::Barrier(op) => (vec![&mut op.id, &mut op.threads, &mut op.predicate], vec![&mut op.to]),
            Self::Collective(op) => {
                (op.from.iter_mut().chain([&mut op.members]).collect(), vec![&mut op.to, &mut op.predicate])
            }
            Self::Matrix(op) => {
                let [sources @ .., result] = &mut op.fragments;
                (sources.iter_mut().flat_map(|f| &mut f.values).collect(), result.values.iter_mut().collect())
            }
            _ => return,
        };
        reads.into_iter().for_each(|value| visit(value, Role::Read));
        writes.into_iter().for_each(|value| visit(value, Role::Write));
    }

    pub fn targets(&mut self) -> &mut [u32] {
        match self {
            Self::Jump(target) | Self::Branch { target, .. } => std::slice::from_mut(target),
            Self::Switch { targets, .. } => targets,
            _ => &mut [],
        }
    }

    pub fn falls_through(&self) -> bool {
        !matches!(self, Self::Jump(_) | Self::Switch { .. } | Self::Return | Self::Exit)
    }

    /// Whether other lanes can run between its reading its sources and its writing its results.
    pub fn can_wait(&self) -> bool {
        matches!(self, Self::Call(_) | Self::Barrier(_) | Self::Collective(_))
    }

    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Load(access) | Self::Store(access) => Some(access),
            Self::Atomic(atomic) => Some(&atomic.access),
            _ => None,
        }
    }
}
