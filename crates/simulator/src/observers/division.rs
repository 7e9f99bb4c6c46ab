//! Finds integer division by zero, which a GPU lets pass with a meaningless result.
//!
//! Only a `-G` build can prove it. The optimiser may run a division before the test that guards it and throw the
//! result away, so in its code a zero divisor shows nothing. A division in a library's header is not the learner's
//! to fix, and is not reported either.

use super::Observer;
use crate::code::{Division, Op};
use crate::execute::{Running, Step, WarpEvent};
use crate::lanes::Row;
use warpbook_model::{Bug, FindingKind};

#[derive(Default)]
pub struct DivisionByZero;

impl Observer for DivisionByZero {
    const IS_CHECK: bool = true;

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        if let WarpEvent::Op(Op::Dividing(division)) = event {
            check(at, division);
        }
        Ok(())
    }
}

fn check(at: &Running, &Division { divisor, bits, is_remainder }: &Division) {
    let zeros = at.path.mask & Row::select(|lane| at.registers.lane(divisor, lane) << (64 - bits) == 0);
    if zeros != 0 && !at.function.sources[at.path.frame.pc as usize].is_in_header {
        let finding = || at.finding(Bug::DivisionByZero { is_remainder }, zeros);
        at.warn(FindingKind::DivisionByZero, [at.line(); 2], zeros.count_ones(), finding);
    }
}
