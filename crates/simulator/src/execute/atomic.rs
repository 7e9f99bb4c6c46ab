//! Atomic operations. The lanes of a warp take their turns in order.

use super::{Action, ArrayAccess, Backing, Located, Running, Step, WarpEvent};
use crate::code::{Atomic, Update};
use crate::float::{Format, Rounding, extreme};
use crate::lanes::{LaneMask, Row, WARP, lanes};
use crate::memory::Bytes;
use warpbook_ptx::{Class, Type};

#[inline(always)]
pub fn update_integer(update: Update, of: Type, old: u64, operand: u64, replacement: u64) -> u64 {
    let unused = 64 - of.width();
    // In this form, values of either signedness compare as unsigned.
    let key = |value: u64| value << unused ^ u64::from(of.is_signed()) << 63;
    match update {
        Update::Add => old.wrapping_add(operand),
        Update::And => old & operand,
        Update::Or => old | operand,
        Update::Xor => old ^ operand,
        Update::Min => std::cmp::min_by_key(old, operand, |&value| key(value)),
        Update::Max => std::cmp::max_by_key(old, operand, |&value| key(value)),
        Update::Increment => {
            if old >= operand {
                0
            } else {
                old + 1
            }
        }
        Update::Decrement => {
            if old == 0 || old > operand {
                operand
            } else {
                old - 1
            }
        }
        Update::Exchange => operand,
        Update::CompareAndSwap => {
            if key(old) == key(operand) {
                replacement
            } else {
                old
            }
        }
        Update::Arrive | Update::ArriveAndDrop => {
            let upper =
                (old >> 32) as u32 - if update == Update::Arrive { 0 } else { operand.min(old >> 32) as u32 };
            match (old as u32).saturating_sub(operand as u32) {
                0 => u64::from(upper ^ 1 << 31) << 32 | u64::from(upper & !0 >> 1),
                pending => u64::from(upper) << 32 | u64::from(pending),
            }
        }
    }
}

/// The value that an atomic leaves behind.
#[inline(always)]
pub fn updated(update: Update, of: Type, is_global: bool, old: u64, operand: u64, replacement: u64) -> u64 {
    if !of.is_float() || matches!(update, Update::Exchange | Update::CompareAndSwap) {
        return update_integer(update, of, old, operand, replacement);
    }
    let format = Format::of(of);
    // Only in global memory are subnormal singles flushed.
    let flush = |bits| if is_global && of == Type::new(Class::Float, 32) { format.flush(bits) } else { bits };
    let element = |shift: u32| {
        let (a, b) = (format.widen(flush(old >> shift)), format.widen(flush(operand >> shift)));
        let result = if update == Update::Add { a + b } else { extreme(a, b, update == Update::Max) };
        flush(format.narrow(result, Rounding::Nearest)) << shift
    };
    element(0) | if of.paired { element(16) } else { 0 }
}

/// Replaces the value at `place`, and returns the old one and whether it differs.
#[inline(always)]
pub fn modify(bytes: &Bytes, place: usize, size: u32, change: impl FnOnce(u64) -> u64) -> (u64, bool) {
    macro_rules! as_type {
        ($type:ty) => {{
            let mut new = 0;
            let old = bytes.update(place, |old: $type| {
                new = change(old.into()) as $type;
                new
            });
            (old.into(), new != old)
        }};
    }
    match size {
        2 => as_type!(u16),
        4 => as_type!(u32),
        _ => as_type!(u64),
    }
}

impl Running<'_, '_, '_, '_> {
    #[inline(always)]
    pub fn atomic_operand(&self, op: &Atomic, lane: usize) -> u64 {
        let word = |index: usize| u64::from(self.registers.get(op.access.data[index])[lane]);
        if op.access.bytes == 8 { word(0) | word(1) << 32 } else { word(0) }
    }

    fn announce_atomic(&self, op: &Atomic, located: &Located, changed: LaneMask) -> Step {
        let (access, update) = (&op.access, Some(op.update));
        let atomic = ArrayAccess { access, located, action: Action::Atomic, update, changed };
        if self.is_announced(located.backing) { self.announce(WarpEvent::Access(&atomic)) } else { Ok(()) }
    }

    pub(super) fn atomic(&mut self, op: &Atomic) -> Step {
        self.executor.vectors.run(
            #[inline(always)]
            || self.update_each(op),
        )
    }

    #[inline(always)]
    fn update_each(&mut self, op: &Atomic) -> Step {
        let access = &op.access;
        self.for_each_array(
            access,
            Action::Atomic,
            #[inline(always)]
            |this, located| {
                if located.backing == Backing::Local {
                    return this.report_local_atomic(access, located.mask);
                }
                if let (Backing::Global(index), Some(_)) = (located.backing, &this.executor.speculation) {
                    this.hold_atomic(index, op, located)?;
                    return this.announce_atomic(op, located, 0);
                }
                this.screen_shared(access, located, Action::Atomic)?;
                let bytes = located.backing.open(this.executor, this.block, this.warp);
                let is_global = located.backing != Backing::Shared;
                let (mut old, mut changed) = ([0; WARP], 0);
                if op.update == Update::Add && access.bytes == 4 && !op.element.is_float() {
                    let operands = this.registers.get(access.data[0]);
                    changed = located.mask & Row::select(|lane| operands[lane] != 0);
                    for lane in lanes(located.mask) {
                        old[lane] =
                            modify(bytes, located.offset(lane), 4, |old| old + u64::from(operands[lane])).0;
                    }
                } else {
                    for lane in lanes(located.mask) {
                        let (operand, replacement) =
                            (this.atomic_operand(op, lane), this.registers.lane(op.replacement, lane));
                        let change =
                            |old| updated(op.update, op.element, is_global, old, operand, replacement);
                        let (value, differs) = modify(bytes, located.offset(lane), access.bytes, change);
                        (old[lane], changed) = (value, changed | u32::from(differs) << lane);
                    }
                }
                this.announce_atomic(op, located, changed)?;
                this.executor.changes += u64::from(changed != 0);
                if op.to.words > 0 {
                    lanes(located.mask).for_each(|lane| this.registers.set_lane(op.to, lane, old[lane]));
                    this.warp.polling.has_read = true;
                    if changed == 0 {
                        this.poll(located, Row(old.map(|old| old as u32)));
                    }
                }
                Ok(())
            },
        )
    }
}
