//! The runtime's calls. From the one `table` come the stub's functions, the decoding of arguments and the dispatch.
//!
//! The stub's compiler checks each signature against the toolkit's header, so a call cannot lose an argument or
//! be read with the wrong type.

/// `target` is what the handlers act on, and `c` their channel to the program.
macro_rules! calls {
    ($handler:ident($target:ident $(, $c:ident = $channel:expr)?): $rows:tt) => {
        calls!(@rows $handler $target { $(#[allow(unused_variables)] let $c = $channel;)? } $rows)
    };
    (@rows $handler:ident $target:ident $setup:tt {
        $($name:ident($($parameter:ident: $type:ty),*) $([$($flag:ident),*])? => $action:expr;)*
    }) => {
        &[$(Signature {
            name: stringify!($name),
            parameters: &[$(<$type>::C_TYPE),*],
            flags: &[$($($flag),*)?],
            #[allow(unused_variables, unused_mut)]
            handler: Handler::$handler(|$target, mut arguments| {
                $(let $parameter = <$type>::decode(&mut arguments).ok_or(Stop::WrongArguments)?;)*
                if !arguments.is_empty() {
                    return Err(Stop::WrongArguments);
                }
                calls!(@run $handler $setup $action)
            }),
        }),*]
    };
    (@run Operation $setup:tt $action:expr) => { Ok($action) };
    (@run $handler:ident { $($setup:tt)* } $action:expr) => {{ $($setup)* $action }};
}

mod libraries;
mod table;
mod types;

pub use types::*;

use crate::Backend;
use crate::blas::BlasCall;
use crate::channel::Result;
use crate::copies::{Fill, SymbolCopy, Transfer};
use crate::simulated::Runtime;
use std::collections::HashMap;
use std::sync::LazyLock;
use warpbook_context::AllocationKind;
use warpbook_model::Shape;
use warpbook_model::routine::Routine;

pub struct Signature {
    pub name: &'static str,
    pub parameters: &'static [CType],
    pub flags: &'static [Flag],
    pub handler: Handler,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    /// It succeeds even after a kernel's fault.
    AfterFault,
    /// It allocates or frees, which a graph would not repeat, so only a relaxed capture allows it.
    Allocates,
    /// On a GPU it is heard of before it is made, so that another thread cannot be given the address first.
    Frees,
    /// It only reads the last error, so on a GPU it is heard of only if there is one.
    ReadsError,
}

/// Each takes the bytes of the call's arguments.
#[derive(Clone, Copy)]
pub enum Handler {
    /// A request of the stub's own, which is the same on either device.
    Stub(fn(&mut dyn Backend, &[u8]) -> Result<u64>),
    /// A call that the context carries out on the simulator, and follows on a GPU.
    Operation(fn(&(), &[u8]) -> Result<Operation>),
    /// A call that changes no memory and orders no work. On a GPU it matters only if it fails.
    Query(fn(&mut Runtime, &[u8]) -> Result<()>),
    /// Any other call. On a GPU it is not followed, and is taken to have written all memory.
    Other(fn(&mut Runtime, &[u8]) -> Result<()>),
    /// A routine of cuBLAS, whose first argument is its handle. On a GPU it is heard of only if it fails.
    Blas(fn(&mut BlasCall, &[u8]) -> Result<Routine>),
}

/// A launch, with its arguments as they were when it was asked for.
#[derive(Clone)]
pub struct LaunchCall {
    /// The address that stands for the kernel on the host.
    pub function: Address,
    pub shape: Shape,
    /// Each parameter's bytes, with nothing between them.
    pub arguments: std::rc::Rc<[u8]>,
    pub is_cooperative: bool,
}

pub struct RehearsalRequest {
    pub launch: LaunchCall,
    pub stream: Stream,
    /// The driver's handle of the kernel.
    pub handle: u64,
    /// The stub's buffer for the driver's results.
    pub scratch: Address,
    /// An event that the stub will record again afterwards, or null.
    pub restarted: Event,
}

/// A copy or a fill with no stream is a synchronous one.
pub enum Operation {
    Allocate {
        result: Pointer<Address>,
        bytes: u64,
        kind: AllocationKind,
        flags: u32,
    },
    AllocatePitched {
        result: Pointer<Address>,
        pitch: Pointer<u64>,
        width: u64,
        rows: u64,
    },
    AllocateInStream {
        result: Pointer<Address>,
        bytes: u64,
        pool: Option<Pool>,
        stream: Stream,
    },
    Free {
        address: Address,
        is_pinned: bool,
    },
    FreeInStream(Address, Stream),
    Copy(Transfer, Option<Stream>),
    CopySymbol(SymbolCopy, Option<Stream>),
    Set(Fill, Option<Stream>),
    Launch(LaunchCall, Stream),
    /// Comes before a launch on a GPU, and again if the launch fails.
    Rehearse(RehearsalRequest),
    CreateStream {
        result: Pointer<Stream>,
        flags: u32,
        priority: i32,
    },
    CreateEvent {
        result: Pointer<Event>,
        flags: u32,
    },
    DestroyStream(Stream),
    DestroyEvent(Event),
    Record {
        event: Event,
        stream: Stream,
        flags: u32,
    },
    Await {
        stream: Stream,
        event: Event,
        flags: u32,
    },
    WaitForDevice,
    WaitForStream(Stream),
    WaitForEvent(Event),
    /// The stub's own wait on a GPU, before a reset or the end, with what the kernels then printed.
    LastWait(Vec<u8>),
    Elapsed {
        result: Pointer<f32>,
        start: Event,
        end: Event,
    },
    SetDevice(i32),
    Reset,
    LastError {
        clears: bool,
    },
}

impl Operation {
    /// The address of the pointer that an allocation sets, and the bytes that it asks for.
    pub fn allocation(&self) -> Option<(Address, u64)> {
        match *self {
            Self::Allocate { result, bytes, .. } | Self::AllocateInStream { result, bytes, .. } => {
                Some((result.address(), bytes))
            }
            Self::AllocatePitched { result, width, rows, .. } => {
                Some((result.address(), width.saturating_mul(rows)))
            }
            _ => None,
        }
    }
}

pub fn all() -> impl Iterator<Item = &'static Signature> {
    table::SECTIONS.iter().copied().flatten().chain(of_libraries())
}

/// The calls that only a stub with the libraries makes.
pub fn of_libraries() -> impl Iterator<Item = &'static Signature> {
    use libraries::*;
    [BLAS_ROUTINES, BLAS_HELPERS, FFT, RANDOM, DRIVER].into_iter().flatten()
}

pub fn find(name: &str) -> Option<&'static Signature> {
    static BY_NAME: LazyLock<HashMap<&str, &Signature>> =
        LazyLock::new(|| all().map(|it| (it.name, it)).collect());
    BY_NAME.get(name).copied()
}
