//! Comparisons and selections.

use super::float::Finish;
use crate::code::Flow;
use crate::decode::builder::Builder;
use crate::decode::operands::{PREDICATE, number, ones};
use crate::decode::{Lowered, UNSUPPORTED};
use crate::float::{Format, Rounding};
use crate::lanes::affine::{EQUAL, GREATER, LESS};
use crate::lanes::{Halves, LaneLoop, Rule, Value, vector};
use std::cmp::Ordering;
use warpbook_ptx::Type;

/// The outcome of comparing with a NaN.
const UNORDERED: u8 = 8;

const COMPARISONS: [(&str, u8); 18] = [
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
    ("lo", LESS),
    ("ls", LESS | EQUAL),
    ("hi", GREATER),
    ("hs", GREATER | EQUAL),
    ("equ", EQUAL | UNORDERED),
    ("neu", LESS | GREATER | UNORDERED),
    ("ltu", LESS | UNORDERED),
    ("leu", LESS | EQUAL | UNORDERED),
    ("gtu", GREATER | UNORDERED),
    ("geu", GREATER | EQUAL | UNORDERED),
    ("num", LESS | EQUAL | GREATER),
    ("nan", UNORDERED),
];

/// A loop for a comparison that does not hold for "greater" without holding for "less".
#[allow(clippy::neg_cmp_op_on_partial_ord, reason = "the negation is what makes a comparison hold for a NaN")]
fn vectorised(holds: u8, of: Type) -> Option<LaneLoop> {
    macro_rules! ordered {
        ($type:ty) => {
            match holds {
                EQUAL => vector!(|a: $type, b: $type| -> bool { a == b }),
                LESS => vector!(|a: $type, b: $type| -> bool { a < b }),
                _ if holds == LESS | EQUAL => vector!(|a: $type, b: $type| -> bool { a <= b }),
                _ if holds == LESS | GREATER | if of.is_float() { UNORDERED } else { 0 } => {
                    vector!(|a: $type, b: $type| -> bool { a != b })
                }
                _ => return None,
            }
        };
    }
    macro_rules! float {
        ($type:ty) => {
            match holds ^ UNORDERED {
                LESS => vector!(|a: $type, b: $type| -> bool { !(a >= b) }),
                both if both == LESS | EQUAL => vector!(|a: $type, b: $type| -> bool { !(a > b) }),
                _ => ordered!($type),
            }
        };
    }
    Some(match (of.bits, of.is_float(), of.is_signed()) {
        (32, true, _) => float!(f32),
        (64, true, _) => float!(f64),
        (32, _, true) => ordered!(i32).following(Rule::Compare(holds, true)),
        (32, _, false) => ordered!(u32).following(Rule::Compare(holds, false)),
        (64, _, true) => ordered!(i64).following(Rule::CompareWide(holds)),
        (64, _, false) => ordered!(u64).following(Rule::CompareWide(holds)),
        _ => return None,
    })
}

/// Compares the elements that lie `shift` bits up in two operands.
fn compare_into(
    b: &mut Builder,
    to: Value,
    holds: u8,
    of: Type,
    mut from: [Value; 2],
    shift: u32,
) -> Lowered {
    if of.bits == 16 && !of.is_float() {
        for value in &mut from {
            let wide = b.fresh(1);
            b.extend(wide, *value, of)?;
            *value = wide;
        }
        return compare_into(b, to, holds, Type { bits: 32, ..of }, from, 0);
    }
    if holds & (LESS | GREATER) == GREATER {
        return compare_into(b, to, holds ^ (LESS | GREATER), of, [from[1], from[0]], shift);
    }
    let finish = Finish::new(b, Format::of(of));
    if let Some(lane_loop) = vectorised(holds, of).filter(|_| !finish.flushes) {
        return b.vector(lane_loop, Flow::Arithmetic, to, &from);
    }
    b.lanewise(Flow::Arithmetic, to, &from, move |raw| {
        let [a, b, ..] = raw.map(|raw| raw >> shift & ones(of.bits));
        let outcome = match of.is_float() {
            true => finish.read(a).partial_cmp(&finish.read(b)),
            false => Some(number(a, of).cmp(&number(b, of))),
        };
        let outcome = match outcome {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        };
        u64::from(holds & outcome != 0).wrapping_neg()
    })
}

pub fn compare(b: &mut Builder) -> Lowered {
    b.allow(&[&COMPARISONS.map(|(name, _)| name)[..], &["and", "or", "xor", "ftz"]].concat())?;
    let holds = b.choice(&COMPARISONS).ok_or(UNSUPPORTED)?;
    let (result, of) = match b.instruction.opcode() {
        "setp" => b.types().map(|[of]| (PREDICATE, of))?,
        _ => b.types().map(|[result, of]| (result, of))?,
    };
    let from = [b.source(1, of)?, b.source(2, of)?];
    let (to, second_to) = b.target_and_predicate(result)?;
    let combination = b.choice(&[
        ("and", (vector!(|a: u32, b: u32| -> u32 { a & b }), Flow::And)),
        ("or", (vector!(|a: u32, b: u32| -> u32 { a | b }), Flow::Or)),
        ("xor", (vector!(|a: u32, b: u32| -> u32 { a ^ b }), Flow::Bitwise)),
    ]);
    if result == PREDICATE && second_to.words == 0 && combination.is_none() {
        return compare_into(b, to, holds, of, from, 0);
    }
    // The second outcome is that of the upper halves of a pair, or else the opposite of the first.
    let outcomes = [b.fresh(1), b.fresh(1)];
    compare_into(b, outcomes[0], holds, of, from, 0)?;
    match of.paired {
        true => compare_into(b, outcomes[1], holds, of, from, 16)?,
        false => b.vector(vector!(|a: u32| -> u32 { !a }), Flow::Bitwise, outcomes[1], &outcomes[..1])?,
    }
    if let Some((lane_loop, flow)) = combination {
        let other = b.source(3, PREDICATE)?;
        outcomes.iter().try_for_each(|&outcome| b.vector(lane_loop, flow, outcome, &[outcome, other]))?;
    }
    if result == PREDICATE {
        b.copy(to, outcomes[0])?;
        return b.copy(second_to, outcomes[1]);
    }
    let truth = match result.is_float() {
        true => Format::of(result).narrow(1.0, Rounding::Nearest),
        false => ones(if of.paired { 16 } else { result.bits }),
    };
    b.lanewise(Flow::Arithmetic, to, &outcomes, move |[low, high, ..]| {
        low & truth | if of.paired { (high & truth) << 16 } else { 0 }
    })
}

pub fn select(b: &mut Builder) -> Lowered {
    b.allow(&["ftz"])?;
    let (of, choice) = match b.instruction.opcode() {
        "selp" => (b.types::<1>()?[0], b.source(3, PREDICATE)?),
        _ => {
            let [of, sign] = b.types()?;
            let (choice, from) = (b.fresh(1), [b.source(3, sign)?, b.bits(0, 2)]);
            compare_into(b, choice, GREATER | EQUAL, sign, from, 0)?;
            (of, choice)
        }
    };
    let (to, from) = (b.target(of)?, [b.source(1, of)?, b.source(2, of)?, choice]);
    let lane_loop = match to.words {
        1 => vector!(|a: u32, b: u32, first: bool| -> u32 { if first { a } else { b } }),
        2 => vector!(|a: Halves, b: Halves, first: bool| -> Halves {
            Halves { low: if first { a.low } else { b.low }, high: if first { a.high } else { b.high } }
        }),
        _ => return Err(UNSUPPORTED),
    };
    b.vector(lane_loop, Flow::Select, to, &from)
}
