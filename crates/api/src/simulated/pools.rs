//! Stream-ordered allocation: pools, and the memory that graphs allocate.
//!
//! A pool only keeps accounts. Each allocation is a fresh one of the device's, so that a stale pointer finds nothing.

use super::{NodeWork, Runtime};
use crate::calls::{Address, MemoryLocation, Pointer, Pool, PoolAccess, PoolProperties, Stream};
use crate::channel::{Result, Stop, fail, invalid};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use warpbook_context::{AllocationKind, Device, Movement};
use warpbook_model::command::StreamId;
use warpbook_model::host_bug::User;
use warpbook_model::{Allocation, DataType, DeviceAddress, ErrorCode};

/// Below every handle of a graph's.
pub const DEFAULT_POOL: u64 = 0x57AF_0000_0000;
/// `cudaMemLocationTypeDevice`, `cudaMemAllocationTypePinned` and `cudaMemAccessFlagsProtReadWrite`.
const ON_DEVICE: u32 = 1;
const PINNED: u32 = 1;
const READ_WRITE: u32 = 3;

/// The values of `cudaMemPoolAttr`, after the three that allow reuse.
const THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const MOST_RESERVED: u32 = 6;
const USED: u32 = 7;
const MOST_USED: u32 = 8;

#[derive(Default)]
struct Accounts {
    forbids_reuse: [bool; 3],
    limit: Option<u64>,
    threshold: u64,
    reserved: u64,
    most_reserved: u64,
    used: u64,
    most_used: u64,
}

impl Accounts {
    fn trim(&mut self, kept: u64) {
        self.reserved = self.reserved.min(kept).max(self.used);
    }
}

/// The memory of an allocation node, whose address is the same in every launch.
pub struct Reservation {
    pub start: u64,
    pub bytes: u64,
}

pub struct Pools {
    all: HashMap<Pool, Accounts>,
    pub current: Pool,
    /// The pool of each allocation, by its address.
    sources: HashMap<u64, u64>,
    reservations: BTreeMap<u64, Rc<Reservation>>,
}

impl Default for Pools {
    fn default() -> Self {
        let (sources, reservations) = Default::default();
        Self {
            all: [(DEFAULT_POOL, Accounts::default())].into(),
            current: DEFAULT_POOL,
            sources,
            reservations,
        }
    }
}

impl Pools {
    fn get(&mut self, pool: Pool) -> Result<&mut Accounts> {
        self.all.get_mut(&pool).map_or_else(
            || invalid("the pool does not exist: it was never created, or has been destroyed"),
            Ok,
        )
    }

    pub fn choose(&mut self, pool: Pool) -> Result<()> {
        self.get(pool)?;
        self.current = pool;
        Ok(())
    }

    pub fn trim(&mut self, pool: Pool, kept: u64) -> Result<()> {
        self.get(pool).map(|accounts| accounts.trim(kept))
    }

    pub fn destroy(&mut self, pool: Pool) -> Result<()> {
        self.get(pool)?;
        if pool == DEFAULT_POOL {
            return invalid("the default pool cannot be destroyed");
        }
        self.all.remove(&pool);
        if self.current == pool { self.choose(DEFAULT_POOL) } else { Ok(()) }
    }

    pub fn reservation_at(&self, address: u64) -> Option<&Rc<Reservation>> {
        let (_, memory) = self.reservations.range(..=address).next_back()?;
        (address - memory.start < memory.bytes).then_some(memory)
    }

    pub fn freed(&mut self, start: u64, bytes: u64) {
        if let Some(pool) = self.sources.remove(&start).and_then(|pool| self.all.get_mut(&pool)) {
            pool.used -= bytes;
        }
    }

    /// A wait is when a pool gives back what it holds beyond its threshold.
    pub fn waited(&mut self) {
        self.all.values_mut().for_each(|pool| pool.trim(pool.threshold));
    }
}

impl Runtime {
    pub fn create_pool(
        &mut self,
        PoolProperties { allocation, handle_types, location, most_bytes, .. }: PoolProperties,
    ) -> Result<Pool> {
        if allocation == 0 {
            return invalid("`allocType` must be `cudaMemAllocationTypePinned`");
        }
        if allocation != PINNED || location.kind > ON_DEVICE || handle_types != 0 {
            return Err(Stop::Unsupported("a pool of host, managed or shareable memory".into()));
        }
        self.check_location(location)?;
        let pool = self.graphs.new_handle();
        self.pools
            .all
            .insert(pool, Accounts { limit: (most_bytes > 0).then_some(most_bytes), ..Accounts::default() });
        Ok(pool)
    }

    fn check_location(&self, MemoryLocation { kind, device }: MemoryLocation) -> Result<()> {
        if kind == ON_DEVICE {
            self.check_device(device)
        } else {
            invalid("the location's type must be `cudaMemLocationTypeDevice`")
        }
    }

    pub fn pool_access(&mut self, pool: Pool, location: MemoryLocation) -> Result<u32> {
        self.pools.get(pool)?;
        self.check_location(location).map(|()| READ_WRITE)
    }

    pub fn set_pool_access(&mut self, pool: Pool, access: &[PoolAccess]) -> Result<()> {
        self.pools.get(pool)?;
        access.iter().try_for_each(|it| match self.pool_access(pool, it.location)? == it.flags {
            true => Ok(()),
            false => fail(ErrorCode::INVALID_DEVICE, "a pool's own device always reads and writes it"),
        })
    }

    pub fn get_pool_attribute(&mut self, pool: Pool, attribute: u32, to: Address) -> Result<()> {
        let (channel, pool) = (self.channel(), self.pools.get(pool)?);
        let bytes = match attribute {
            1..THRESHOLD => {
                return channel
                    .give(Pointer::new(to), u32::from(!pool.forbids_reuse[attribute as usize - 1]));
            }
            THRESHOLD => pool.threshold,
            RESERVED => pool.reserved,
            MOST_RESERVED => pool.most_reserved,
            USED => pool.used,
            MOST_USED => pool.most_used,
            _ => return invalid("there is no such `cudaMemPoolAttr`"),
        };
        channel.give(Pointer::new(to), bytes)
    }

    pub fn set_pool_attribute(&mut self, pool: Pool, attribute: u32, from: Address) -> Result<()> {
        let (channel, pool) = (self.channel(), self.pools.get(pool)?);
        let value = if attribute < THRESHOLD {
            channel.take::<u32>(Pointer::new(from))?.into()
        } else {
            channel.take(Pointer::new(from))?
        };
        match (attribute, value) {
            (1..THRESHOLD, _) => pool.forbids_reuse[attribute as usize - 1] = value == 0,
            (THRESHOLD, _) => pool.threshold = value,
            (MOST_RESERVED, 0) => pool.most_reserved = pool.reserved,
            (MOST_USED, 0) => pool.most_used = pool.used,
            (MOST_RESERVED | MOST_USED, _) => return invalid("a high-water mark can only be reset, with 0"),
            _ => return invalid("this is not a `cudaMemPoolAttr` that can be set"),
        }
        Ok(())
    }

    /// With no `pool`, it is the device's current one.
    pub(super) fn allocate_in(
        &mut self,
        result: Pointer<Address>,
        bytes: u64,
        pool: Option<Pool>,
        stream: Stream,
    ) -> Result<()> {
        // As in CUDA, a failure leaves a null pointer.
        self.channel().give(result, 0)?;
        let (handle, stream) = (pool.unwrap_or(self.pools.current), self.stream(stream)?);
        let (is_captured, pool) = (self.capture_of(stream)?.is_some(), self.pools.get(handle)?);
        if bytes == 0 {
            return Ok(());
        }
        if is_captured {
            return self
                .reserve(result, bytes)
                .and_then(|memory| self.capture(stream, NodeWork::Allocate(memory)).map(drop));
        }
        if let Some(limit) = pool.limit.filter(|&limit| pool.used.saturating_add(bytes) > limit) {
            return fail(
                ErrorCode::MEMORY_ALLOCATION,
                format!("{bytes} more bytes do not fit a pool of {limit} that has {} in use", pool.used),
            );
        }
        let address = self.allocate(bytes, AllocationKind::Device)?;
        self.track_movement(stream, Movement::whole(User::Allocation, (DeviceAddress(address), bytes)));
        self.pools.sources.insert(address, handle);
        let pool = self.pools.get(handle)?;
        pool.used += bytes;
        pool.reserved = pool.reserved.max(pool.used);
        (pool.most_used, pool.most_reserved) =
            (pool.most_used.max(pool.used), pool.most_reserved.max(pool.reserved));
        self.channel().give(result, address)
    }

    pub(super) fn free_in(&mut self, address: Address, stream: Stream) -> Result<()> {
        let stream = self.stream(stream)?;
        match self.capture_of(stream)? {
            Some(_) => self.capture(stream, NodeWork::Free(self.reservation(address)?)).map(drop),
            None => self.free_in_order(address, stream),
        }
    }

    pub(super) fn free_in_order(&mut self, address: Address, stream: StreamId) -> Result<()> {
        let allocation =
            self.context.allocations().check_free(self.program.caller.site, DeviceAddress(address), false)?;
        if allocation.kind == AllocationKind::Managed {
            return fail(ErrorCode::NOT_SUPPORTED, "managed memory is freed with `cudaFree`");
        }
        self.track_movement(stream, Movement::whole(User::Free, (allocation.address, allocation.bytes)));
        self.free(address, false)
    }

    /// Sets memory aside for an allocation node, and gives the program its address. It cannot be used until the
    /// node has run.
    pub(super) fn reserve(&mut self, result: Pointer<Address>, bytes: u64) -> Result<Rc<Reservation>> {
        if bytes == 0 {
            return invalid("an allocation node must have at least one byte");
        }
        let memory = Rc::new(Reservation { start: self.allocate(bytes, AllocationKind::Device)?, bytes });
        self.context.track_free(DeviceAddress(memory.start), self.program.caller.site);
        self.pools.reservations.insert(memory.start, memory.clone());
        self.channel().give(result, memory.start).map(|()| memory)
    }

    pub fn reservation(&self, start: Address) -> Result<Rc<Reservation>> {
        self.pools
            .reservations
            .get(&start)
            .cloned()
            .map_or_else(|| invalid("a graph can free only what a graph has allocated"), Ok)
    }

    pub(super) fn occupy(&mut self, &Reservation { start, bytes }: &Reservation) {
        let allocation =
            Allocation { address: DeviceAddress(start), bytes, element: DataType::Void, name: None };
        self.context.track_allocation(allocation, AllocationKind::Device, self.program.caller.site);
    }

    /// Gives the device back the memory that is in no graph and not in use.
    pub fn release_reservations(&mut self) -> Result<()> {
        let is_idle = |&start: &Address, memory: &mut Rc<Reservation>| {
            Rc::strong_count(memory) == 1
                && self.context.allocations().holding(DeviceAddress(start)).is_none()
        };
        let idle: Vec<_> = self.pools.reservations.extract_if(.., is_idle).collect();
        idle.iter().try_for_each(|(start, memory)| {
            Ok(self.context.device().free(DeviceAddress(*start), memory.bytes)?)
        })
    }
}
