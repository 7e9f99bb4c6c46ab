//! Finds the array that an address lies in, for as many lanes as lie in the same one.

use super::{Action, BlockState, Executor, Running, Step, Stop, Warp, stop};
use crate::code::{Access, Constant, Op};
use crate::lanes::{LaneMask, Row, WARP, all, first_lane, lanes};
use crate::memory::Bytes;
use crate::memory::address::{self, LocalAddress, Window};
use smallvec::SmallVec;
use std::ops::Range;
use warpbook_model::DeviceAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// The index of the open region.
    Global(u32),
    Shared,
    Local,
    Parameters,
}

/// The part of an array that can be reached with 32-bit offsets.
#[derive(Clone, Copy)]
struct Extent {
    backing: Backing,
    address: u64,
    bytes: u32,
    /// Where it starts in its backing.
    origin: usize,
}

/// Lanes whose addresses are all valid, and all in one array.
#[derive(Clone, Copy)]
pub struct Located {
    pub backing: Backing,
    pub mask: LaneMask,
    pub origin: usize,
    /// From `origin`. The lanes outside `mask` repeat the first lane's.
    pub offsets: Row,
}

/// How the address changes from each lane to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Not at all.
    Uniform,
    /// By the size of the access.
    Dense,
    /// By some other constant step.
    Strided,
    Scattered,
}

impl Located {
    pub const NOWHERE: Self = Self { backing: Backing::Parameters, mask: 0, origin: 0, offsets: Row::ZERO };

    #[inline(always)]
    pub fn offset(&self, lane: usize) -> usize {
        self.origin + self.offsets[lane] as usize
    }

    /// Each lane that takes part, with its offset.
    #[inline(always)]
    pub fn lane_offsets<'a>(&self, room: &'a mut [(u8, u64); WARP]) -> &'a mut [(u8, u64)] {
        room.iter_mut()
            .zip(lanes(self.mask))
            .for_each(|(it, lane)| *it = (lane as u8, self.offset(lane) as u64));
        &mut room[..self.mask.count_ones() as usize]
    }

    /// The distance from each word of one lane's value to the next.
    #[inline(always)]
    pub fn word_stride(&self) -> usize {
        if self.backing == Backing::Local { 4 * WARP } else { 4 }
    }

    /// How the lanes' accesses of `size` bytes are laid out.
    #[inline(always)]
    pub fn pattern(&self, size: u32) -> Pattern {
        let first = first_lane(self.mask);
        let step = self.offsets[(first + 1) % WARP].wrapping_sub(self.offsets[first]);
        let base = self.offsets[first].wrapping_sub(step.wrapping_mul(first as u32));
        let strays =
            Row::select(|lane| self.offsets[lane] != base.wrapping_add(step.wrapping_mul(lane as u32)));
        match step {
            _ if strays & self.mask != 0 => Pattern::Scattered,
            0 => Pattern::Uniform,
            _ if step == size => Pattern::Dense,
            _ => Pattern::Strided,
        }
    }

    /// The bytes from the lowest that a lane accesses to the highest.
    #[inline(always)]
    pub fn span(&self, size: u32) -> Range<usize> {
        let (low, high) =
            self.offsets.iter().fold((u32::MAX, 0), |(low, high), &at| (low.min(at), high.max(at)));
        self.origin + low as usize..self.origin + (high + size) as usize
    }

    /// Whether all lanes take part, each `step` bytes after the one before.
    #[inline(always)]
    pub fn is_dense(&self, step: u32) -> bool {
        let stray = |lane: usize| self.offsets[lane] ^ self.offsets[0].wrapping_add(step * lane as u32);
        self.mask == u32::MAX && (0..WARP).fold(0, |strays, lane| strays | stray(lane)) == 0
    }
}

impl Backing {
    #[inline(always)]
    pub fn open<'a>(self, executor: &'a Executor, block: &'a BlockState, warp: &'a Warp) -> &'a Bytes {
        match self {
            Self::Global(index) => &executor.regions[index].storage.bytes,
            Self::Shared => &block.shared,
            Self::Local => &warp.local,
            Self::Parameters => &executor.grid.parameters,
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

    /// The kernel's parameters and the variables that an access's address is computed from, each with its value.
    /// A device function's parameters are followed to its callers. The bits of any other roots come second.
    pub fn roots_of(&self, access: &Access) -> (SmallVec<[(Constant, u64); 4]>, u64) {
        /// Recursion is not followed to its start.
        const MOST_CALLS: usize = 8;
        let (grid, mut callers) = (self.executor.grid, self.path.callers.iter().rev().take(MOST_CALLS));
        let (mut module, mut function, mut set) = (self.module, self.function, access.roots);
        let (mut roots, mut others) = (SmallVec::new(), 0);
        loop {
            roots.extend(grid.roots(module, function, set));
            others |= set & (Access::UNKNOWN_ROOT | Access::PRIVATE_ROOT);
            let parameters = Access::parameters_among(set);
            if parameters == 0 {
                return (roots, others);
            }
            let Some(caller) = callers.next() else { return (roots, others | Access::UNKNOWN_ROOT) };
            module = grid.module_at(caller.module);
            function = &module.program.code.functions[caller.function as usize];
            let passed =
                if let Op::Call(call) = &function.ops[caller.pc as usize] { &call.roots[..] } else { &[] };
            set = lanes(parameters)
                .fold(0, |set, index| set | passed.get(index).unwrap_or(&Access::UNKNOWN_ROOT));
        }
    }

    /// The root that an access's address is computed from, if there is just one that points into an allocation.
    pub fn sole_root(&self, access: &Access) -> Option<u64> {
        let (grid, (roots, others)) = (self.executor.grid, self.roots_of(access));
        let values = roots.into_iter().map(|(_, value)| value);
        let mut pointers = values.filter(|value| (*value as i64).unsigned_abs() >> 32 != 0);
        let sole = pointers.next().filter(|_| others == 0)?;
        let memory = grid.memory();
        // A pointer to the end of one allocation looks like one to the start of the next.
        let is_clear = memory.region(sole)?.allocation.address.0 != sole || memory.region(sole - 1).is_none();
        let is_plain =
            is_clear || access.offset >= 0 && self.address(access, first_lane(self.path.mask)) >= sole;
        (is_plain && pointers.all(|other| other == sole)).then_some(sole)
    }

    #[inline(always)]
    fn extent(&mut self, access: &Access, address: u64, action: Action) -> Step<Option<Extent>> {
        let grid = self.executor.grid;
        Ok(match address::window(address) {
            Window::Shared => {
                grid.shared.get((address as u32 >> address::SHARED_SLOT_BITS) as usize).map(|slot| Extent {
                    backing: Backing::Shared,
                    address: address::SHARED | u64::from(slot.address),
                    bytes: slot.bytes,
                    origin: slot.place as usize,
                })
            }
            Window::Global => {
                let guess = self.executor.regions.guess(access, address);
                let index = if guess.is_some() { guess } else { self.open_region(access, address)? };
                index.map(|index| {
                    let region = &self.executor.regions[index];
                    let origin = (address - region.address) >> 31 << 31;
                    let bytes = (region.bytes - origin).min(u32::MAX.into()) as u32;
                    Extent {
                        backing: Backing::Global(index),
                        address: region.address + origin,
                        bytes,
                        origin: origin as usize,
                    }
                })
            }
            Window::Local => {
                let local = LocalAddress::decode(address);
                self.local_array(local).map(|(frame, array)| Extent {
                    backing: Backing::Local,
                    address: LocalAddress { offset: array.offset.into(), ..local }.encode(),
                    bytes: array.bytes,
                    origin: (frame.first_local + array.offset) as usize,
                })
            }
            Window::Parameters if action == Action::Read => Some(Extent {
                backing: Backing::Parameters,
                address: address::PARAMETERS,
                bytes: grid.parameters.len() as u32,
                origin: 0,
            }),
            _ => None,
        })
    }

    /// Sets `located` to the lanes of `mask` that reach the same array as its first. Returns false if the first
    /// lane's address is bad.
    #[inline(always)]
    pub fn locate(
        &mut self,
        access: &Access,
        mask: LaneMask,
        action: Action,
        located: &mut Located,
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
        (located.backing, located.mask, located.origin) =
            (extent.backing, mask & fits.signs(), extent.origin);
        located.offsets = offsets;
        if located.mask >> first & 1 == 0 {
            return Ok(false);
        }
        if extent.backing == Backing::Local {
            let place = |lane: usize| offsets[lane].wrapping_add(extent.origin as u32);
            located.offsets = Row::from_fn(|lane| {
                (place(lane) & !3).wrapping_mul(WARP as u32) | (4 * lane as u32) | place(lane) & 3
            });
            located.origin = 0;
        }
        if located.mask != u32::MAX {
            let mut offsets = Row::splat(located.offsets[first]);
            offsets.blend(&located.offsets, &Row::of_mask(located.mask));
            located.offsets = offsets;
        }
        if let Backing::Global(index) = extent.backing {
            let region = &self.executor.regions[index];
            if region.storage.fetched.is_some() || action != Action::Read && !region.is_changed {
                self.prepare(index, located, action)?;
            }
        }
        Ok(true)
    }

    #[inline(never)]
    fn prepare(&mut self, index: u32, located: &Located, action: Action) -> Step {
        let Executor { regions, launch, .. } = self.executor;
        let region = &mut regions[index];
        if action != Action::Read {
            if region.is_read_only && self.executor.speculation.is_some() {
                return stop(Stop::Misspeculated);
            }
            (region.is_changed, region.is_read_only) = (true, false);
        }
        lanes(located.mask).try_for_each(|lane| {
            launch.fetch(&region.storage, DeviceAddress(region.address), located.offset(lane))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_access_has_a_pattern_and_a_span() {
        let describe = |mask: LaneMask, offset: fn(u32) -> u32| {
            let offsets = Row::from_fn(|lane| {
                offset(if mask >> lane & 1 == 1 { lane } else { first_lane(mask) } as u32)
            });
            let located = Located { mask, origin: 1000, offsets, ..Located::NOWHERE };
            (located.pattern(4), located.span(4))
        };
        assert_eq!(describe(!0, |_| 8), (Pattern::Uniform, 1008..1012));
        assert_eq!(describe(0xFF0, |lane| 4 * lane), (Pattern::Dense, 1016..1048));
        assert_eq!(describe(!0, |lane| 400 - 8 * lane), (Pattern::Strided, 1152..1404));
        assert_eq!(describe(!0, |lane| 4 * (lane ^ 1)), (Pattern::Scattered, 1000..1128));
    }
}
