//! The types of the runtime's parameters, laid out as in the toolkit's headers.

use bytemuck::{Pod, Zeroable};
use std::marker::PhantomData;
use warpbook_context::StreamOptions;
use warpbook_model::command::EventId;
use warpbook_model::{Dim3, Shape};

/// A pointer that the call does not follow, to the host's memory or the device's.
pub type Address = u64;
pub type Graph = u64;
pub type Node = u64;
/// An executable graph.
pub type Instance = u64;
pub type Pool = u64;
pub type Array = u64;

/// How the stub takes a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CType {
    /// Of this size.
    Value(usize),
    /// To something of at least this size.
    Pointer(usize),
    Bytes,
}

pub trait Parameter: Sized {
    const C_TYPE: CType;
    /// Takes it from the start of a call's arguments.
    fn decode(arguments: &mut &[u8]) -> Option<Self>;
}

impl<T: Pod> Parameter for T {
    const C_TYPE: CType = CType::Value(size_of::<T>());

    fn decode(arguments: &mut &[u8]) -> Option<Self> {
        arguments.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }
}

/// A pointer to the program's memory, through which the call reads a `T` or gives one.
#[derive(Clone, Copy)]
pub struct Pointer<T>(Address, PhantomData<T>);

impl<T> Pointer<T> {
    pub fn new(address: Address) -> Self {
        Self(address, PhantomData)
    }

    pub fn address(&self) -> Address {
        self.0
    }

    pub fn is_null(&self) -> bool {
        self.0 == 0
    }

    /// What lies `bytes` into the value, as a field does. Null stays null.
    pub fn field<F>(&self, bytes: usize) -> Pointer<F> {
        Pointer::new(if self.is_null() { 0 } else { self.0.wrapping_add(bytes as u64) })
    }
}

impl<T> Parameter for Pointer<T> {
    const C_TYPE: CType = CType::Pointer(size_of::<T>());

    fn decode(arguments: &mut &[u8]) -> Option<Self> {
        Address::decode(arguments).map(Self::new)
    }
}

/// Data that is sent with the call, as its last argument.
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).into()
    }
}

impl Parameter for Bytes {
    const C_TYPE: CType = CType::Bytes;

    fn decode(arguments: &mut &[u8]) -> Option<Self> {
        Some(Self(std::mem::take(arguments).into()))
    }
}

macro_rules! c_structs {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

c_structs! {
    Stream { handle: u64 }
    Event { handle: u64 }
    /// `dim3`
    Dim { x: u32, y: u32, z: u32 }
    /// `cudaExtent`, and `cudaPos`
    Extent { width: u64, height: u64, depth: u64 }
    /// `cudaPitchedPtr`
    PitchedPointer { start: Address, pitch: u64, width: u64, rows: u64 }
    /// One side of a `cudaMemcpy3DParms`.
    CopySide { array: Array, position: Extent, pointer: PitchedPointer }
    /// `cudaMemcpy3DParms`
    CopyParameters { from: CopySide, to: CopySide, extent: Extent, direction: u32, _padding: u32 }
    /// `cudaMemcpy3DPeerParms`
    PeerCopyParameters {
        from: CopySide,
        from_device: i32,
        _padding: u32,
        to: CopySide,
        to_device: i32,
        _more_padding: u32,
        extent: Extent,
    }
    /// `cudaMemsetParams`
    FillParameters { to: Address, pitch: u64, value: u32, element_bytes: u32, width: u64, height: u64 }
    /// `cudaKernelNodeParams`
    KernelParameters {
        function: Address,
        grid: Dim,
        block: Dim,
        shared_bytes: u32,
        _padding: u32,
        arguments: Address,
        extra: Address,
    }
    /// `cudaHostNodeParams`
    HostFunction { function: Address, data: Address }
    /// `cudaMemLocation`
    MemoryLocation { kind: u32, device: i32 }
    /// `cudaMemAccessDesc`
    PoolAccess { location: MemoryLocation, flags: u32 }
    /// `cudaMemPoolProps`
    PoolProperties {
        allocation: u32,
        handle_types: u32,
        location: MemoryLocation,
        _security: Address,
        most_bytes: u64,
        _reserved: [u64; 7],
    }
    /// `cudaMemAllocNodeParams`
    AllocationParameters { pool: PoolProperties, _access: [u64; 2], bytes: u64, address: Address }
    /// `cudaGraphInstantiateParams`
    InstanceParameters { flags: u64, _upload_stream: u64, failed_node: Node, result: u32, _padding: u32 }
    /// `cudaGraphExecUpdateResultInfo`
    UpdateResult { result: u64, node: Node, from_node: Node }
    /// `cudaChannelFormatDesc`
    ChannelFormat { bits: [u32; 4], kind: u32 }
    /// `cudaResourceDesc`. An array has only a `start`, and linear memory has its size in `width`.
    Resource {
        kind: u32,
        _padding: u32,
        start: Address,
        format: ChannelFormat,
        _more_padding: u32,
        width: u64,
        height: u64,
        pitch: u64,
    }
    /// The start of a `cudaTextureDesc`.
    Sampling {
        address_modes: [u32; 3],
        filter: u32,
        read_mode: u32,
        srgb: u32,
        border: [u32; 4],
        normalized: u32,
    }
    /// `cudaFuncAttributes`
    KernelAttributes {
        shared_bytes: u64, constant_bytes: u64, local_bytes: u64, max_threads: u32, registers: u32, ptx_version: u32,
        binary_version: u32, _cache_mode: u32, max_dynamic_shared_bytes: u32, carveout: i32, _clusters: [u32; 7],
    }
    /// The start of a `cudaPointerAttributes`.
    PointerAttributes { kind: u32, device: i32, on_device: Address, on_host: Address }
}

impl Stream {
    pub const NULL: Self = Self { handle: 0 };

    /// From the flags of `cudaStreamCreateWithFlags`.
    pub fn options(flags: u32) -> StreamOptions {
        StreamOptions { is_non_blocking: flags & 1 != 0, priority: 0 }
    }
}

impl Event {
    /// Whether the flags of `cudaEventCreateWithFlags` lack `cudaEventDisableTiming`.
    pub fn is_timed(flags: u32) -> bool {
        flags & 2 == 0
    }

    pub fn id(self) -> EventId {
        EventId(self.handle)
    }
}

impl From<Dim3> for Dim {
    fn from(Dim3 { x, y, z }: Dim3) -> Self {
        Self { x, y, z }
    }
}

pub fn shape(grid: Dim, block: Dim, shared_bytes: u64) -> Shape {
    let [grid, block] = [grid, block].map(|Dim { x, y, z }| Dim3::new(x, y, z));
    Shape { grid, block, shared_bytes: shared_bytes.try_into().unwrap_or(u32::MAX) }
}
