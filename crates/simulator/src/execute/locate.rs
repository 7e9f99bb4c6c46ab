//! Finds the array that an address lies in, for as many lanes as lie in the same one.

use super::{Action, BlockState, Executor, Grid, Running, Step, Stop, Warp, stop};
use crate::check::Shadow;
use crate::code::Access;
use crate::lanes::{LaneMask, Row, WARP, all, first_lane, lanes};
use crate::memory::address::{self, LocalAddress, Window};
use crate::memory::{Bytes, Storage};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warpbook_model::DeviceAddress;

/// What an executor knows of a region of global memory that it has touched.
pub struct Visit {
    pub address: u64,
    /// 0 once it has been freed.
    pub bytes: u64,
    pub storage: Arc<Storage>,
    /// The kernel is known not to write it, so its reads cannot race.
    pub is_read_only: bool,
    pub is_changed: bool,
    pub shadow: Option<Arc<Shadow>>,
    /// Holds all the offsets that the shadow has records for.
    pub touched: std::ops::Range<usize>,
}

pub struct Visits {
    list: Vec<Visit>,
    by_address: FxHashMap<u64, u32>,
    vacant: Vec<u32>,
    /// For each access of the launched module, the visit that it reached last.
    hints: Vec<u32>,
}

impl Visits {
    pub fn new(grid: &Grid) -> Self {
        let hints = vec![u32::MAX; (grid.module.program.code.accesses as usize).next_power_of_two()];
        Self { list: Vec::new(), by_address: FxHashMap::default(), vacant: Vec::new(), hints }
    }

    pub fn all(&self) -> impl Iterator<Item = &Visit> {
        self.list.iter().filter(|visit| visit.bytes > 0)
    }

    pub fn forget(&mut self, address: u64) {
        if let Some(index) = self.by_address.remove(&address) {
            (self[index].bytes, self[index].shadow) = (0, None);
            self.vacant.push(index);
        }
    }

    #[inline(always)]
    fn hint(&mut self, access: &Access) -> &mut u32 {
        let index = access.id as usize & (self.hints.len() - 1);
        &mut self.hints[index]
    }
}

impl std::ops::Index<u32> for Visits {
    type Output = Visit;

    #[inline(always)]
    fn index(&self, index: u32) -> &Visit {
        &self.list[index as usize]
    }
}

impl std::ops::IndexMut<u32> for Visits {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut Visit {
        &mut self.list[index as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// The index of the visit.
    Global(u32),
    Shared,
    Local,
    Parameters,
}

/// The part of an array that can be reached with 32-bit offsets.
#[derive(Clone, Copy)]
struct Extent {
    home: Home,
    address: u64,
    bytes: u32,
    /// Where it starts in its home.
    origin: usize,
}

/// Lanes whose addresses are all valid, and all in one array.
pub struct Reach {
    pub home: Home,
    pub mask: LaneMask,
    pub origin: usize,
    /// From `origin`. The lanes outside `mask` repeat the first lane's.
    pub offsets: Row,
}

impl Reach {
    pub const NOWHERE: Self = Self { home: Home::Parameters, mask: 0, origin: 0, offsets: Row::ZERO };

    #[inline(always)]
    pub fn offset(&self, lane: usize) -> usize {
        self.origin + self.offsets[lane] as usize
    }

    /// The distance from each word of one lane's value to the next.
    #[inline(always)]
    pub fn word_stride(&self) -> usize {
        if self.home == Home::Local { 4 * WARP } else { 4 }
    }

    /// Whether all lanes take part, each `step` bytes after the one before.
    #[inline(always)]
    pub fn is_dense(&self, step: u32) -> bool {
        let stray = |lane: usize| self.offsets[lane] ^ self.offsets[0].wrapping_add(step * lane as u32);
        self.mask == u32::MAX && (0..WARP).fold(0, |strays, lane| strays | stray(lane)) == 0
    }
}

impl Home {
    /// The bytes, and their marks unless all count as initialised.
    #[inline(always)]
    pub fn open<'a>(
        self,
        executor: &'a Executor,
        block: &'a BlockState,
        warp: &'a Warp,
    ) -> (&'a Bytes, Option<&'a Bytes>) {
        match self {
            Self::Global(visit) => {
                (&executor.visits[visit].storage.bytes, executor.visits[visit].storage.written.marks())
            }
            Self::Shared => (&block.shared, Some(&block.shared_marks)),
            Self::Local => (&warp.local, Some(&warp.local_marks)),
            Self::Parameters => (&executor.grid.parameters, None),
        }
    }
}

impl Running<'_, '_, '_, '_> {
    /// The generic address that a lane accesses.
    #[inline(always)]
    pub fn address(&self, access: &Access, lane: usize) -> u64 {
        let address = self.registers.lane(access.address, lane).wrapping_add_signed(access.offset);
        if access.is_shared { address::SHARED | u64::from(address as u32) } else { address }
    }

    /// The root that an access's address is computed from, if there is just one that points into an allocation.
    pub fn sole_root(&self, access: &Access) -> Option<u64> {
        let grid = self.executor.grid;
        let values = grid.roots(self.module, self.function, access.roots).map(|(_, value)| value);
        let mut pointers = values.filter(|value| (*value as i64).unsigned_abs() >> 32 != 0);
        let sole =
            pointers.next().filter(|_| access.roots & (Access::UNKNOWN_ROOT | Access::PRIVATE_ROOT) == 0)?;
        let memory = grid.memory();
        // A pointer to the end of one allocation looks like one to the start of the next.
        let is_clear = memory.region(sole)?.allocation.address.0 != sole || memory.region(sole - 1).is_none();
        let is_plain =
            is_clear || access.offset >= 0 && self.address(access, first_lane(self.path.mask)) >= sole;
        (is_plain && pointers.all(|other| other == sole)).then_some(sole)
    }

    #[inline(never)]
    fn visit(&mut self, access: &Access, address: u64) -> Step<Option<u32>> {
        let (grid, root) =
            (self.executor.grid, self.executor.checker.as_ref().and_then(|_| self.sole_root(access)));
        let Some((storage, DeviceAddress(start))) =
            self.executor.session.storage(&mut grid.memory(), address)?
        else {
            return Ok(None);
        };
        let bytes = storage.bytes.len() as u64;
        if root.is_some_and(|root| root.wrapping_sub(start) > bytes) {
            return Ok(None);
        }
        let visits = &mut self.executor.visits;
        let index = *visits.by_address.entry(start).or_insert_with(|| {
            let is_read_only = grid.writable.as_ref().is_some_and(|writable| !writable.contains(&start));
            let visit = Visit {
                address: start,
                bytes,
                storage,
                is_read_only,
                is_changed: false,
                shadow: None,
                touched: bytes as usize..0,
            };
            let index = visits.vacant.pop().unwrap_or(visits.list.len() as u32);
            match visits.list.get_mut(index as usize) {
                Some(place) => *place = visit,
                None => visits.list.push(visit),
            }
            index
        });
        *visits.hint(access) = index;
        Ok(Some(index))
    }

    #[inline(always)]
    fn extent(&mut self, access: &Access, address: u64, action: Action) -> Step<Option<Extent>> {
        let grid = self.executor.grid;
        Ok(match address::window(address) {
            Window::Shared => {
                grid.shared.get((address as u32 >> address::SHARED_SLOT_BITS) as usize).map(|slot| Extent {
                    home: Home::Shared,
                    address: address::SHARED | u64::from(slot.address),
                    bytes: slot.bytes,
                    origin: slot.place as usize,
                })
            }
            Window::Global => {
                let visits = &mut self.executor.visits;
                let hint = *visits.hint(access);
                let holds = visits
                    .list
                    .get(hint as usize)
                    .is_some_and(|visit| address.wrapping_sub(visit.address) < visit.bytes);
                let index = if holds { Some(hint) } else { self.visit(access, address)? };
                index.map(|index| {
                    let visit = &self.executor.visits[index];
                    let origin = (address - visit.address) >> 31 << 31;
                    let bytes = (visit.bytes - origin).min(u32::MAX.into()) as u32;
                    Extent {
                        home: Home::Global(index),
                        address: visit.address + origin,
                        bytes,
                        origin: origin as usize,
                    }
                })
            }
            Window::Local => {
                let local = LocalAddress::decode(address);
                self.local_array(local).map(|(frame, array)| Extent {
                    home: Home::Local,
                    address: LocalAddress { offset: array.offset.into(), ..local }.encode(),
                    bytes: array.bytes,
                    origin: (frame.first_local + array.offset) as usize,
                })
            }
            Window::Parameters if action == Action::Read => Some(Extent {
                home: Home::Parameters,
                address: address::PARAMETERS,
                bytes: grid.parameters.len() as u32,
                origin: 0,
            }),
            _ => None,
        })
    }

    /// Serves the commonest load: all lanes read words of one array, and those of each half of the warp read
    /// adjacent words or all the same one. Returns whether it was such a load.
    #[inline(always)]
    pub(super) fn load_regular(&mut self, access: &Access) -> Step<bool> {
        const HALF: usize = WARP / 2;
        let address = self.address(access, 0);
        let Some(extent) = self.extent(access, address, Action::Read)? else { return Ok(false) };
        let bytes = match extent.home {
            Home::Shared => &self.block.shared,
            Home::Global(index) => match &self.executor.visits[index] {
                visit if visit.storage.fetched.is_some() => return Ok(false),
                visit if self.executor.notes.is_some() && !visit.is_read_only => return Ok(false),
                visit => &visit.storage.bytes,
            },
            _ => return Ok(false),
        };
        let low = self.registers.get(access.address.reg);
        let (starts, step) = ([low[0], low[HALF]], low[1].wrapping_sub(low[0]));
        let expected = |lane: usize| {
            starts[lane / HALF].wrapping_add(if step == 0 { 0 } else { 4 * (lane % HALF) as u32 })
        };
        let mut strays = (0..WARP).fold(0, |strays, lane| strays | low[lane] ^ expected(lane));
        if !access.is_shared {
            let high = self.registers.get(access.address.reg.plus(1));
            strays |= (0..WARP).fold(0, |strays, lane| strays | high[lane] ^ high[0]);
        }
        let first = address.wrapping_sub(extent.address);
        let offsets = [first, first.wrapping_add(starts[1].into()).wrapping_sub(starts[0].into())];
        let (span, end) = (if step == 0 { 4 } else { 4 * HALF as u64 }, u64::from(extent.bytes));
        let fits = |offset: u64| {
            offset <= end && offset + span <= end && (extent.address + offset).is_multiple_of(4)
        };
        if strays != 0 || !offsets.into_iter().all(fits) || starts.iter().any(|&start| start > u32::MAX - 64)
        {
            return Ok(false);
        }
        let row = self.registers.get_mut(access.data[0]);
        for (half, offset) in row.as_chunks_mut::<HALF>().0.iter_mut().zip(offsets) {
            let place = extent.origin + offset as usize;
            *half = if step == 0 { [bytes.get(place); HALF] } else { bytes.get(place) };
        }
        Ok(true)
    }

    /// Sets `reach` to the lanes of `mask` that reach the same array as its first. Returns false if the first
    /// lane's address is bad.
    #[inline(always)]
    pub fn reach(
        &mut self,
        access: &Access,
        mask: LaneMask,
        action: Action,
        reach: &mut Reach,
    ) -> Step<bool> {
        let first = first_lane(mask);
        let Some(extent) = self.extent(access, self.address(access, first), action)? else {
            return Ok(false);
        };
        let Some(last) = extent.bytes.checked_sub(access.bytes) else { return Ok(false) };
        let start = extent.address.wrapping_sub(access.offset as u64);
        let low = self.registers.get(access.address.reg);
        let offsets = Row::from_fn(|lane| low[lane].wrapping_sub(start as u32));
        let (alignment, skew) = (access.bytes - 1, extent.address as u32);
        let mut fits = Row::from_fn(|lane| {
            all(offsets[lane] <= last) & all(offsets[lane].wrapping_add(skew) & alignment == 0)
        });
        if !access.is_shared {
            let high = self.registers.get(access.address.reg.plus(1));
            let borrow = |lane: usize| all(low[lane] < start as u32);
            fits = Row::from_fn(|lane| {
                fits[lane] & all(high[lane].wrapping_add(borrow(lane)) == (start >> 32) as u32)
            });
        }
        (reach.home, reach.mask, reach.origin) = (extent.home, mask & fits.signs(), extent.origin);
        reach.offsets = offsets;
        if reach.mask >> first & 1 == 0 {
            return Ok(false);
        }
        if extent.home == Home::Local {
            let place = |lane: usize| offsets[lane].wrapping_add(extent.origin as u32);
            reach.offsets = Row::from_fn(|lane| {
                (place(lane) & !3).wrapping_mul(WARP as u32) | (4 * lane as u32) | place(lane) & 3
            });
            reach.origin = 0;
        }
        if reach.mask != u32::MAX {
            let mut offsets = Row::splat(reach.offsets[first]);
            offsets.blend(&reach.offsets, &Row::of_mask(reach.mask));
            reach.offsets = offsets;
        }
        if let Home::Global(index) = extent.home {
            let visit = &self.executor.visits[index];
            if visit.storage.fetched.is_some() || action != Action::Read && !visit.is_changed {
                self.prepare(index, reach, action)?;
            }
        }
        Ok(true)
    }

    #[inline(never)]
    fn prepare(&mut self, index: u32, reach: &Reach, action: Action) -> Step {
        let Executor { visits, session, .. } = self.executor;
        let visit = &mut visits[index];
        if action != Action::Read {
            if visit.is_read_only && self.executor.notes.is_some() {
                return stop(Stop::Misspeculated);
            }
            (visit.is_changed, visit.is_read_only) = (true, false);
        }
        lanes(reach.mask).try_for_each(|lane| {
            session.fetch(&visit.storage, DeviceAddress(visit.address), reach.offset(lane))
        })
    }
}

impl<'g> Running<'_, 'g, '_, '_> {
    /// The call and the array that a local address names, if that call has not returned.
    #[inline(always)]
    pub fn local_array(&self, local: LocalAddress) -> Option<(super::Frame, &'g crate::code::Array)> {
        let frame = *self.path.frame_at(local.depth as usize)?;
        let function =
            &self.executor.grid.module_at(frame.module).program.code.functions[frame.function as usize];
        Some((frame, function.locals.get(local.array as usize)?))
    }
}
