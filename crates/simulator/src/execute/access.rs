//! Loads and stores.

use super::addresses::Addresses;
use super::regular::Request;
use super::{Action, ArrayAccess, Backing, Line, Located, Running, Step, WarpEvent};
use crate::code::{Access, Order};
use crate::lanes::{LaneMask, Row, WARP, first_lane, lanes};
use crate::memory::Bytes;
use std::hash::BuildHasher;

/// Up to this many lanes are quicker to serve one by one.
const FEW: u32 = 4;

#[inline(always)]
fn gather(bytes: &Bytes, located: &Located, size: u32, word: usize) -> Row {
    let (origin, mut row) = (located.origin + word * located.word_stride(), Row::ZERO);
    match size {
        1 if located.is_dense(1) => row = Row(bytes.get::<[u8; WARP]>(located.offset(0)).map(u32::from)),
        1 => bytes.gather::<u8>(origin, &*located.offsets, &mut *row),
        2 => bytes.gather::<u16>(origin, &*located.offsets, &mut *row),
        _ if located.mask.count_ones() <= FEW => {
            lanes(located.mask)
                .for_each(|lane| row[lane] = bytes.get(origin + located.offsets[lane] as usize));
        }
        _ => row = bytes.gather_words(origin, &located.offsets),
    }
    row
}

#[inline(always)]
fn scatter(bytes: &Bytes, located: &Located, size: u32, word: usize, row: &Row) {
    let place = |lane: usize| located.offset(lane) + word * located.word_stride();
    match size {
        1 => lanes(located.mask).for_each(|lane| bytes.set(place(lane), row[lane] as u8)),
        2 => lanes(located.mask).for_each(|lane| bytes.set(place(lane), row[lane] as u16)),
        _ if located.is_dense(4) => bytes.set(place(0), row.0),
        _ => lanes(located.mask).for_each(|lane| bytes.set(place(lane), row[lane])),
    }
}

/// As [`scatter`], and returns the lanes that changed what was there.
fn scatter_and_compare(bytes: &Bytes, located: &Located, size: u32, word: usize, row: &Row) -> LaneMask {
    fn replace<T: bytemuck::Pod + PartialEq>(bytes: &Bytes, place: usize, value: T) -> bool {
        bytes.update(place, |_| value) != value
    }
    lanes(located.mask).fold(0, |changed, lane| {
        let place = located.offset(lane) + word * located.word_stride();
        let differs = match size {
            1 => replace(bytes, place, row[lane] as u8),
            2 => replace(bytes, place, row[lane] as u16),
            _ => replace(bytes, place, row[lane]),
        };
        changed | u32::from(differs) << lane
    })
}

impl Running<'_, '_, '_, '_> {
    /// Does `transfer` for each array that the active lanes reach, and then reports those that reach none.
    #[inline(always)]
    pub(super) fn for_each_array(
        &mut self,
        access: &Access,
        action: Action,
        mut transfer: impl FnMut(&mut Self, &Located) -> Step,
    ) -> Step {
        let (mut remaining, mut bad, mut located) = (self.path.mask, 0, Located::NOWHERE);
        while remaining != 0 {
            if self.locate(access, remaining, action, &mut located)? {
                remaining &= !located.mask;
                transfer(self, &located)?;
            } else {
                bad |= 1 << first_lane(remaining);
                remaining &= !bad;
            }
        }
        if bad == 0 { Ok(()) } else { self.report_bad_address(access, action, bad) }
    }

    /// Does the access if its addresses are regular, and returns whether it has.
    #[inline(always)]
    fn transfer_regular(&mut self, access: &Access, action: Action) -> Step<bool> {
        let is_observed = self.executor.announces_accesses && !self.executor.is_screened;
        if !access.is_plain() || is_observed || self.warp.is_watched() {
            return Ok(false);
        }
        let (warps, addresses) = (std::slice::from_mut(&mut self.registers), &mut { Addresses::<1>::NONE });
        addresses.find(warps, access);
        let frame = &self.path.frame;
        let line = || Line::of(self.function.sources[frame.pc as usize], frame.module, frame.line);
        let request = Request { block: self.block, access, warps, addresses, line };
        Ok(self.executor.transfer_regular(request, action)? != 0)
    }

    #[inline(always)]
    pub(super) fn load(&mut self, access: &Access) -> Step {
        self.warp.polling.has_read = true;
        let is_done = self.executor.vectors.run(
            #[inline(always)]
            || self.transfer_regular(access, Action::Read),
        )?;
        if is_done { Ok(()) } else { self.load_any(access) }
    }

    /// Whether the observers are to see an access. The screen leaves them only what may be uninitialised.
    #[inline(always)]
    pub(super) fn is_announced(&self, backing: Backing) -> bool {
        let has_marks = || match backing {
            Backing::Global(index) => !self.executor.regions[index].storage.written.is_whole(),
            _ => backing == Backing::Local,
        };
        self.executor.announces_accesses && !(self.executor.is_screened && backing == Backing::Shared)
            || self.executor.keeps_marks() && (has_marks() || self.warp.is_watched())
    }

    /// Loads from addresses of any layout.
    #[inline(always)]
    pub(super) fn load_any(&mut self, access: &Access) -> Step {
        self.executor.vectors.run(
            #[inline(always)]
            || self.load_each_array(access),
        )
    }

    #[inline(always)]
    fn load_each_array(&mut self, access: &Access) -> Step {
        self.for_each_array(
            access,
            Action::Read,
            #[inline(always)]
            |this, located| {
                if this.is_announced(located.backing) {
                    this.announce(WarpEvent::Access(&ArrayAccess::read(access, located)))?;
                }
                if let Some(index) = this.shared_between_threads(located) {
                    return this.load_speculatively(index, access, located);
                }
                let bytes = located.backing.open(this.executor, this.block, this.warp);
                for word in 0..access.words() {
                    let row = gather(bytes, located, access.bytes, word);
                    if located.mask == this.path.mask {
                        this.registers.set(access.data[word], &row);
                    } else {
                        this.registers.get_mut(access.data[word]).blend(&row, &Row::of_mask(located.mask));
                    }
                }
                if located.backing == Backing::Shared {
                    this.screen_shared(access, located, Action::Read)?;
                }
                if access.order != Order::Weak {
                    this.poll(located, *this.registers.get(access.data[0]));
                }
                Ok(())
            },
        )
    }

    /// Notes a look at memory that another thread may be meant to change.
    #[inline(never)]
    pub fn poll(&mut self, located: &Located, values: Row) {
        let seen = Row::from_fn(|lane| if located.mask >> lane & 1 == 1 { values[lane] } else { 0 });
        let signature =
            rustc_hash::FxBuildHasher.hash_one((self.position(), located.mask, located.offsets, seen));
        self.warp.polling.observe(signature);
    }

    #[inline(always)]
    pub(super) fn store(&mut self, access: &Access) -> Step {
        let is_done = self.executor.vectors.run(
            #[inline(always)]
            || self.transfer_regular(access, Action::Write),
        )?;
        if is_done { Ok(()) } else { self.store_any(access) }
    }

    /// Stores at addresses of any layout.
    #[inline(always)]
    pub(super) fn store_any(&mut self, access: &Access) -> Step {
        self.executor.vectors.run(
            #[inline(always)]
            || self.store_each_array(access),
        )
    }

    #[inline(always)]
    fn store_each_array(&mut self, access: &Access) -> Step {
        self.for_each_array(
            access,
            Action::Write,
            #[inline(always)]
            |this, located| {
                this.executor.changes += u64::from(located.backing != Backing::Local);
                if located.backing == Backing::Shared {
                    this.screen_shared(access, located, Action::Write)?;
                }
                if this.is_announced(located.backing) {
                    return this.store_and_announce(access, located);
                }
                if let Some(index) = this.shared_between_threads(located) {
                    return this.store_speculatively::<false>(index, access, located).map(drop);
                }
                let bytes = located.backing.open(this.executor, this.block, this.warp);
                for word in 0..access.words() {
                    scatter(bytes, located, access.bytes, word, this.registers.get(access.data[word]));
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn store_and_announce(&mut self, access: &Access, located: &Located) -> Step {
        let changed = match self.shared_between_threads(located) {
            Some(index) => self.store_speculatively::<true>(index, access, located)?,
            None => {
                let bytes = located.backing.open(self.executor, self.block, self.warp);
                let row = |word| self.registers.get(access.data[word]);
                let write = |word| scatter_and_compare(bytes, located, access.bytes, word, row(word));
                (0..access.words()).map(write).fold(0, |all, changed| all | changed)
            }
        };
        let store = ArrayAccess { access, located, action: Action::Write, update: None, changed };
        self.announce(WarpEvent::Access(&store))
    }

    /// The index of the open region, if other host threads may be writing it.
    #[inline(always)]
    fn shared_between_threads(&self, located: &Located) -> Option<u32> {
        match located.backing {
            Backing::Global(index)
                if self.executor.speculation.is_some() && !self.executor.regions[index].is_read_only =>
            {
                Some(index)
            }
            _ => None,
        }
    }
}
