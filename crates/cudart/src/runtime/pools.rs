//! Stream-ordered allocation: pools, and the memory that graphs allocate.
//!
//! A pool only keeps accounts. Each allocation is a fresh one of the device's, so that a stale pointer finds nothing.

use super::Runtime;
use super::graphs::Work;
use crate::host::{Call, Frames, Result, Stop};
use crate::pointers::Memory;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use warpbook_model::{DeviceAddress, ErrorCode, Failure};

/// Below every handle of a graph's.
const DEFAULT: u64 = 0x57AF_0000_0000;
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
struct Pool {
    forbids_reuse: [bool; 3],
    limit: Option<u64>,
    threshold: u64,
    reserved: u64,
    most_reserved: u64,
    used: u64,
    most_used: u64,
}

impl Pool {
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
    all: HashMap<u64, Pool>,
    current: u64,
    /// The pool of each allocation, by its address.
    sources: HashMap<u64, u64>,
    reservations: BTreeMap<u64, Rc<Reservation>>,
}

impl Default for Pools {
    fn default() -> Self {
        let (sources, reservations) = Default::default();
        Self { all: [(DEFAULT, Pool::default())].into(), current: DEFAULT, sources, reservations }
    }
}

impl Pools {
    fn get(&mut self, handle: u64) -> Result<&mut Pool> {
        let message = "the pool does not exist: it was never created, or has been destroyed";
        Ok(self.all.get_mut(&handle).ok_or_else(|| Failure::invalid_value(message))?)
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
    /// Returns whether the call is one of this file's.
    pub(super) fn pool_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, fourth, fifth, ..] = call.words;
        match call.name.as_str() {
            "cudaMallocAsync" => self.allocate_in(call, self.pools.current, third)?,
            "cudaMallocFromPoolAsync" => self.allocate_in(call, third, fourth)?,
            "cudaFreeAsync" if first == 0 => {}
            "cudaFreeAsync" => match self.capture_of(call, second)? {
                Some(_) => drop(self.capture(call, second, Work::Free(self.reservation(first)?))?),
                None => self.free(call, first)?,
            },
            "cudaDeviceGetDefaultMemPool" | "cudaDeviceGetMemPool" => {
                self.check_device(second)?;
                let is_current = call.name == "cudaDeviceGetMemPool";
                self.give_words(first, &[if is_current { self.pools.current } else { DEFAULT }])?;
            }
            "cudaDeviceSetMemPool" => {
                self.check_device(first)?;
                self.pools.get(second)?;
                self.pools.current = second;
            }
            "cudaMemPoolCreate" => {
                if second as u32 == 0 {
                    return Err(
                        Failure::invalid_value("`allocType` must be `cudaMemAllocationTypePinned`").into()
                    );
                }
                if second as u32 != PINNED || third as u32 > ON_DEVICE || fourth as u32 != 0 {
                    let message =
                        "a pool of host, managed or shareable memory is not supported on the simulator";
                    return Err(Stop::Unsupported(message.into()));
                }
                self.check_location(third)?;
                let handle = self.graphs.new_handle();
                self.pools
                    .all
                    .insert(handle, Pool { limit: (fifth > 0).then_some(fifth), ..Pool::default() });
                self.give_words(first, &[handle])?;
            }
            "cudaMemPoolDestroy" => {
                self.pools.get(first)?;
                if first == DEFAULT {
                    return Err(Failure::invalid_value("the default pool cannot be destroyed").into());
                }
                self.pools.all.remove(&first);
                if self.pools.current == first {
                    self.pools.current = DEFAULT;
                }
            }
            "cudaMemPoolTrimTo" => self.pools.get(first)?.trim(second),
            "cudaMemPoolGetAttribute" => self.get_pool_attribute(first, second as u32, third)?,
            "cudaMemPoolSetAttribute" => self.set_pool_attribute(first, second as u32, third)?,
            "cudaMemPoolGetAccess" => {
                self.pools.get(second)?;
                self.check_location(self.take_word(third)?)?;
                self.give_int(first, READ_WRITE)?;
            }
            "cudaMemPoolSetAccess" => {
                self.pools.get(first)?;
                // Each `cudaMemAccessDesc` is a location and then its flags.
                for at in (0..third).map(|index| second.wrapping_add(12 * index)) {
                    self.check_location(self.take_word(at)?)?;
                    if self.take_int(at + 8)? != READ_WRITE {
                        let message = "a pool's own device always reads and writes it";
                        return Err(Failure::new(ErrorCode::INVALID_DEVICE, message).into());
                    }
                }
            }
            "cudaDeviceGraphMemTrim" => {
                self.check_device(first).and_then(|()| self.release_reservations())?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A `cudaMemLocation` is its type and then its number.
    fn check_location(&self, location: u64) -> Result<()> {
        if location as u32 != ON_DEVICE {
            return Err(
                Failure::invalid_value("the location's type must be `cudaMemLocationTypeDevice`").into()
            );
        }
        self.check_device(location >> 32)
    }

    fn get_pool_attribute(&mut self, pool: u64, attribute: u32, to: u64) -> Result<()> {
        let pool = self.pools.get(pool)?;
        let bytes = match attribute {
            1..THRESHOLD => {
                let is_allowed = !pool.forbids_reuse[attribute as usize - 1];
                return self.give_int(to, is_allowed.into());
            }
            THRESHOLD => pool.threshold,
            RESERVED => pool.reserved,
            MOST_RESERVED => pool.most_reserved,
            USED => pool.used,
            MOST_USED => pool.most_used,
            _ => return Err(Failure::invalid_value("there is no such `cudaMemPoolAttr`").into()),
        };
        self.give_words(to, &[bytes])
    }

    fn set_pool_attribute(&mut self, pool: u64, attribute: u32, from: u64) -> Result<()> {
        let value = if attribute < THRESHOLD { self.take_int(from)?.into() } else { self.take_word(from)? };
        let pool = self.pools.get(pool)?;
        match (attribute, value) {
            (1..THRESHOLD, _) => pool.forbids_reuse[attribute as usize - 1] = value == 0,
            (THRESHOLD, _) => pool.threshold = value,
            (MOST_RESERVED, 0) => pool.most_reserved = pool.reserved,
            (MOST_USED, 0) => pool.most_used = pool.used,
            (MOST_RESERVED | MOST_USED, _) => {
                return Err(Failure::invalid_value("a high-water mark can only be reset, with 0").into());
            }
            _ => return Err(Failure::invalid_value("this is not a `cudaMemPoolAttr` that can be set").into()),
        }
        Ok(())
    }

    fn allocate_in(&mut self, call: &Call, handle: u64, stream: u64) -> Result<()> {
        let [result, bytes, ..] = call.words;
        // As in CUDA, a failure leaves a null pointer.
        self.give_words(result, &[0])?;
        let (is_captured, pool) = (self.capture_of(call, stream)?.is_some(), self.pools.get(handle)?);
        if bytes == 0 {
            return Ok(());
        }
        if is_captured {
            let memory = self.reserve(result, bytes)?;
            return self.capture(call, stream, Work::Allocate(memory)).map(drop);
        }
        if let Some(limit) = pool.limit.filter(|&limit| pool.used.saturating_add(bytes) > limit) {
            let message =
                format!("{bytes} more bytes do not fit a pool of {limit} that has {} in use", pool.used);
            return Err(Failure::new(ErrorCode::MEMORY_ALLOCATION, message).into());
        }
        let address = self.allocate(bytes, Memory::Device, &call.frames)?;
        self.pools.sources.insert(address, handle);
        let pool = self.pools.get(handle)?;
        pool.used += bytes;
        pool.reserved = pool.reserved.max(pool.used);
        (pool.most_used, pool.most_reserved) =
            (pool.most_used.max(pool.used), pool.most_reserved.max(pool.reserved));
        self.give_words(result, &[address])
    }

    /// Sets memory aside for an allocation node, and gives the program its address.
    pub(super) fn reserve(&mut self, result: u64, bytes: u64) -> Result<Rc<Reservation>> {
        if bytes == 0 {
            return Err(Failure::invalid_value("an allocation node must have at least one byte").into());
        }
        let memory = Rc::new(Reservation { start: self.device.allocate(bytes)?.0, bytes });
        self.pools.reservations.insert(memory.start, memory.clone());
        self.give_words(result, &[memory.start]).map(|()| memory)
    }

    pub(super) fn reservation(&self, start: u64) -> Result<Rc<Reservation>> {
        let message = "a graph can free only what a graph has allocated";
        Ok(self.pools.reservations.get(&start).ok_or_else(|| Failure::invalid_value(message))?.clone())
    }

    pub(super) fn occupy(&mut self, memory: &Reservation, at: &Frames) {
        self.pointers.insert(memory.start, memory.bytes, Memory::Device, at.clone());
    }

    /// Gives the device back the memory that is in no graph and not in use.
    pub(super) fn release_reservations(&mut self) -> Result<()> {
        let is_idle = |start: &u64, memory: &mut Rc<Reservation>| {
            Rc::strong_count(memory) == 1 && self.pointers.holding(*start).is_none()
        };
        let idle: Vec<_> = self.pools.reservations.extract_if(.., is_idle).collect();
        idle.iter().try_for_each(|(start, _)| Ok(self.device.free(DeviceAddress(*start))?))
    }
}
