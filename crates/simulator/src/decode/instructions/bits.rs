//! Logic, shifts and bit fields.

use crate::code::Flow;
use crate::decode::builder::Builder;
use crate::decode::operands::{B32, PREDICATE, number, ones};
use crate::decode::{Lowered, UNSUPPORTED};
use crate::lanes::{Halves, Rule, vector};
use warpbook_ptx::Type;

fn scalar_type(b: &Builder) -> Lowered<Type> {
    let [of] = b.types()?;
    if of.paired || of.bits > 64 { Err(UNSUPPORTED) } else { Ok(of) }
}

pub fn logic(b: &mut Builder) -> Lowered {
    b.allow(&[])?;
    let (of, opcode) = (scalar_type(b)?, b.instruction.opcode());
    let (to, from) = (b.target(of)?, b.sources(if opcode.ends_with("not") { 1 } else { 2 }, of)?);
    macro_rules! either_width {
        (|$($name:ident),*| $body:expr) => {
            match to.words {
                1 => vector!(|$($name: u32),*| -> u32 { $body }),
                _ => vector!(|$($name: Halves),*| -> Halves {
                    let operation = |$($name: u32),*| $body;
                    Halves { low: operation($($name.low),*), high: operation($($name.high),*) }
                }),
            }
        };
    }
    let (lane_loop, flow) = match opcode {
        "and" => (either_width!(|a, b| a & b).following(Rule::And), Flow::And),
        "or" => (either_width!(|a, b| a | b).following(Rule::Or), Flow::Or),
        "xor" => (either_width!(|a, b| a ^ b), Flow::Bitwise),
        "not" => (either_width!(|a| !a), Flow::Bitwise),
        _ => return b.lanewise(Flow::Arithmetic, to, &from, move |[a, ..]| (a & ones(of.bits) == 0).into()),
    };
    b.vector(lane_loop, flow, to, &from)
}

pub fn lookup(b: &mut Builder) -> Lowered {
    b.allow(&["and", "or"])?;
    let (to, predicate) = b.target_and_predicate(B32)?;
    let from = (1..=4).map(|index| b.source(index, B32)).collect::<Lowered<Vec<_>>>()?;
    b.lanewise(Flow::Bitwise, to, &from, |[a, b, c, table]| {
        let pick = |bit: u32, value: u64| if bit == 0 { !value } else { value };
        let rows = (0..8).filter(|row| table >> row & 1 == 1);
        rows.fold(0, |result, row| result | pick(row & 4, a) & pick(row & 2, b) & pick(row & 1, c))
    })?;
    if predicate.words == 0 {
        return Ok(());
    }
    let (other, both) = (b.source(5, PREDICATE)?, b.has("and"));
    b.lanewise(Flow::Arithmetic, predicate, &[to, other], move |[result, other, ..]| {
        u64::from(if both { result != 0 && other != 0 } else { result != 0 || other != 0 }).wrapping_neg()
    })
}

pub fn shift(b: &mut Builder) -> Lowered {
    b.allow(&[])?;
    let (of, is_left) = (scalar_type(b)?, b.instruction.opcode() == "shl");
    let (to, from) = (b.target(of)?, [b.source(1, of)?, b.source(2, B32)?]);
    let is_short = b.known_bits(from[1]).is_some_and(|by| (1..32).contains(&by));
    let lane_loop = match (is_left, of.bits, of.is_signed()) {
        (true, ..=32, _) => vector!(|a: u32, by: u32| -> u32 { a.unbounded_shl(by) }),
        (false, 32, false) => vector!(|a: u32, by: u32| -> u32 { a.unbounded_shr(by) }),
        (false, 32, true) => vector!(|a: i32, by: u32| -> i32 { a >> by.min(31) }),
        (false, 16, false) => vector!(|a: u32, by: u32| -> u32 { (a & 0xFFFF).unbounded_shr(by) }),
        (false, 16, true) => vector!(|a: u32, by: u32| -> i32 { i32::from(a as i16) >> by.min(31) }),
        (true, 64, _) if is_short => vector!(|a: Halves, by: u32| -> Halves {
            let high = a.high.wrapping_shl(by) | a.low.wrapping_shr(by.wrapping_neg());
            Halves { low: a.low.wrapping_shl(by), high }
        }),
        (true, 64, _) => vector!(|a: u64, by: u32| -> u64 { a.unbounded_shl(by) }),
        (false, 64, false) => vector!(|a: u64, by: u32| -> u64 { a.unbounded_shr(by) }),
        (false, 64, true) => vector!(|a: i64, by: u32| -> i64 { a >> by.min(63) }),
        _ => return Err(UNSUPPORTED),
    };
    b.vector(
        lane_loop.following(if is_left { Rule::ShiftLeft } else { Rule::None }),
        Flow::Rearrange(1),
        to,
        &from,
    )
}

pub fn funnel_shift(b: &mut Builder) -> Lowered {
    b.allow(&["l", "r", "clamp", "wrap"])?;
    let (is_left, clamps) = (b.has("l"), b.has("clamp"));
    let (to, from) = (b.target(B32)?, b.sources(3, B32)?);
    b.lanewise(Flow::Rearrange(2), to, &from, move |[low, high, by, _]| {
        let (both, by) = (high << 32 | low, if clamps { by.min(32) } else { by % 32 });
        if is_left { both << by >> 32 } else { both >> by }
    })
}

/// The position of the `offset`th set bit of `mask`, counted from bit `base` in the direction of its sign.
fn nth_set_bit(mask: u32, base: u32, offset: i32) -> Option<u32> {
    let is_set = |bit: &u32| mask >> bit & 1 == 1;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    }
}

pub fn count(b: &mut Builder) -> Lowered {
    b.allow(&["shiftamt"])?;
    let (of, opcode) = (scalar_type(b)?, b.instruction.opcode());
    let to = b.target(if opcode == "brev" { of } else { B32 })?;
    let from = b.sources(if opcode == "fns" { 3 } else { 1 }, of)?;
    let (unused, as_shift) = (64 - of.bits, b.has("shiftamt"));
    match opcode {
        "popc" => b.lanewise(Flow::Arithmetic, to, &from, |[a, ..]| a.count_ones().into()),
        "clz" => b.lanewise(Flow::Arithmetic, to, &from, move |[a, ..]| {
            a.leading_zeros().wrapping_sub(unused).into()
        }),
        "brev" => b.lanewise(Flow::Rearrange(1), to, &from, move |[a, ..]| a.reverse_bits() >> unused),
        "fns" => b.lanewise(Flow::Arithmetic, to, &from, |[mask, base, offset, _]| {
            nth_set_bit(mask as u32, base as u32, offset as i32).unwrap_or(!0).into()
        }),
        _ => b.lanewise(Flow::Arithmetic, to, &from, move |[a, ..]| {
            let value = number(a, of);
            let top = if value < 0 { !value } else { value }.checked_ilog2();
            top.map_or(!0, |top| if as_shift { of.bits - 1 - top } else { top }).into()
        }),
    }
}

pub fn field(b: &mut Builder) -> Lowered {
    b.allow(&["clamp", "wrap"])?;
    let (of, clamps) = (scalar_type(b)?, b.has("clamp"));
    let to = b.target(of)?;
    let limit = move |count: u64| if clamps { count.min(32) } else { count % 32 } as u32;
    match b.instruction.opcode() {
        "bfe" => {
            let from = [b.source(1, of)?, b.source(2, B32)?, b.source(3, B32)?];
            b.lanewise(Flow::Rearrange(1), to, &from, move |[a, start, length, _]| match length as u8 {
                0 => 0,
                length => {
                    let shifted = (number(a, of) >> (start as u8).min(127)) as u64;
                    number(shifted, Type { bits: length.into(), ..of }) as u64
                }
            })
        }
        "bfi" => {
            let from = [b.source(1, of)?, b.source(2, of)?, b.source(3, B32)?, b.source(4, B32)?];
            b.lanewise(Flow::Rearrange(2), to, &from, |[field, base, start, length]| {
                let start = u32::from(start as u8);
                let mask = ones((length as u8).into()).unbounded_shl(start);
                base & !mask | field.unbounded_shl(start) & mask
            })
        }
        "bmsk" => {
            let from = b.sources(2, B32)?;
            b.lanewise(Flow::Arithmetic, to, &from, move |[start, length, ..]| {
                ones(limit(length)) << limit(start)
            })
        }
        _ => {
            let from = b.sources(2, B32)?;
            b.lanewise(Flow::Rearrange(1), to, &from, move |[a, bits, ..]| match limit(bits) {
                0 => 0,
                bits => number(a, Type { bits, ..of }) as u64,
            })
        }
    }
}

pub fn permute(b: &mut Builder) -> Lowered {
    // For each mode, the selectors that the low two bits of the third operand stand for.
    const MODES: [(&str, [u64; 4]); 6] = [
        ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ];
    b.allow(&MODES.map(|(name, _)| name))?;
    let mode = b.choice(&MODES);
    let (to, from) = (b.target(B32)?, b.sources(3, B32)?);
    b.lanewise(Flow::Rearrange(2), to, &from, move |[low, high, control, _]| {
        let (bytes, selectors) =
            ((high << 32 | low).to_le_bytes(), mode.map_or(control, |mode| mode[control as usize % 4]));
        u32::from_le_bytes([0, 4, 8, 12].map(|at| {
            let byte = bytes[(selectors >> at) as usize % 8];
            if selectors >> at & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        }))
        .into()
    })
}
