//! Integer arithmetic.

use crate::code::Flow::Arithmetic;
use crate::code::{Division, Op};
use crate::decode::builder::Builder;
use crate::decode::operands::{B32, number, ones, saturate};
use crate::decode::{Lowered, UNSUPPORTED};
use crate::lanes::{Halves, LaneLoop, Rule, Value, all, vector};
use warpbook_ptx::Type;

fn add_wide() -> LaneLoop {
    vector!(|a: Halves, b: Halves| -> Halves {
        let low = a.low.wrapping_add(b.low);
        Halves { low, high: a.high.wrapping_add(b.high).wrapping_add((low < a.low).into()) }
    })
    .following(Rule::Add)
}

fn vectorised(opcode: &str, of: Type) -> Option<LaneLoop> {
    Some(match (opcode, of.bits, of.is_signed()) {
        ("add", 16 | 32, _) => vector!(|a: u32, b: u32| -> u32 { a.wrapping_add(b) }).following(Rule::Add),
        ("sub", 16 | 32, _) => {
            vector!(|a: u32, b: u32| -> u32 { a.wrapping_sub(b) }).following(Rule::Subtract)
        }
        ("neg", 16 | 32, _) => vector!(|a: u32| -> u32 { a.wrapping_neg() }),
        ("abs", 32, _) => vector!(|a: i32| -> i32 { a.wrapping_abs() }),
        ("min", 32, true) => vector!(|a: i32, b: i32| -> i32 { a.min(b) }),
        ("max", 32, true) => vector!(|a: i32, b: i32| -> i32 { a.max(b) }),
        ("min", 32, false) => vector!(|a: u32, b: u32| -> u32 { a.min(b) }),
        ("max", 32, false) => vector!(|a: u32, b: u32| -> u32 { a.max(b) }),
        ("div", 32, true) => vector!(|a: i32, b: i32| -> u32 { quotient(a.into(), b.into()) | all(b == 0) }),
        ("div", 32, false) => vector!(|a: u32, b: u32| -> u32 { quotient(a.into(), b.into()) | all(b == 0) }),
        ("rem", 32, true) => vector!(|a: i32, b: i32| -> u32 {
            (a as u32).wrapping_sub(quotient(a.into(), b.into()).wrapping_mul(b as u32)) | all(b == 0)
        }),
        ("rem", 32, false) => vector!(|a: u32, b: u32| -> u32 {
            a.wrapping_sub(quotient(a.into(), b.into()).wrapping_mul(b)) | all(b == 0)
        }),
        ("add", 64, _) => add_wide(),
        ("sub", 64, _) => vector!(|a: Halves, b: Halves| -> Halves {
            let high = a.high.wrapping_sub(b.high).wrapping_sub((a.low < b.low).into());
            Halves { low: a.low.wrapping_sub(b.low), high }
        })
        .following(Rule::Subtract),
        _ => return None,
    })
}

pub fn arithmetic(b: &mut Builder) -> Lowered {
    b.allow(&["sat", "relu"])?;
    let [of] = b.types()?;
    let (opcode, to) = (b.instruction.opcode(), b.target(of)?);
    if opcode == "add" && of.bits == 64 && b.array_address(to) {
        return Ok(());
    }
    let (count, operation): (usize, fn(i128, i128, i128) -> i128) = match opcode {
        "add" => (2, |a, b, _| a + b),
        "sub" => (2, |a, b, _| a - b),
        "min" => (2, |a, b, _| a.min(b)),
        "max" => (2, |a, b, _| a.max(b)),
        // The ISA leaves division by zero open. This is what the hardware gives.
        "div" => (2, |a, b, _| a.checked_div(b).unwrap_or(-1)),
        "rem" => (2, |a, b, _| a.checked_rem(b).unwrap_or(-1)),
        "abs" => (1, |a, _, _| a.abs()),
        "neg" => (1, |a, _, _| -a),
        _ => (3, |a, b, c| (a - b).abs() + c),
    };
    let from = b.sources(count, of)?;
    if matches!(opcode, "div" | "rem")
        && b.is_debug_build()
        && b.known_bits(from[1]).is_none_or(|divisor| divisor == 0)
    {
        b.emit(Op::Dividing(Division { divisor: from[1], bits: of.bits, is_remainder: opcode == "rem" }));
    }
    let (saturates, rectifies) = (b.has("sat"), b.has("relu"));
    if let Some(lane_loop) = vectorised(opcode, of).filter(|_| !(saturates || rectifies || of.paired)) {
        return b.vector(lane_loop, Arithmetic, to, &from);
    }
    b.lanewise(Arithmetic, to, &from, move |raw| {
        let element = |shift: u32| {
            let [a, b, c, _] = raw.map(|raw| number(raw >> shift, of));
            let exact = operation(a, b, c);
            let result = if saturates { saturate(exact, of) } else { exact };
            (if rectifies { result.max(0) } else { result } as u64 & ones(of.bits)) << shift
        };
        element(0) | if of.paired { element(16) } else { 0 }
    })
}

/// Both halves of a product, which may not fit a signed 128-bit number.
fn product(a: u64, b: u64, of: Type) -> u128 {
    number(a, of).wrapping_mul(number(b, of)) as u128
}

fn multiply_wide(b: &mut Builder, to: Value, from: &[Value], signed: bool) -> Lowered {
    // Most of these scale an index by an element's size.
    if let Some(factor) =
        b.known_bits(from[1]).filter(|factor| factor.is_power_of_two() && (2..1 << 31).contains(factor))
    {
        let lane_loop = match signed {
            true => vector!(|a: i32, by: u32| -> Halves {
                Halves { low: (a as u32).wrapping_shl(by), high: a.wrapping_shr(by.wrapping_neg()) as u32 }
            }),
            false => vector!(|a: u32, by: u32| -> Halves {
                Halves { low: a.wrapping_shl(by), high: a.wrapping_shr(by.wrapping_neg()) }
            }),
        };
        let by = b.bits(factor.ilog2().into(), 1);
        return b.vector(lane_loop.following(Rule::ShiftWide(signed)), Arithmetic, to, &[from[0], by]);
    }
    let lane_loop = match signed {
        true => vector!(|a: i32, b: i32| -> i64 { i64::from(a) * i64::from(b) }),
        false => vector!(|a: u32, b: u32| -> u64 { u64::from(a) * u64::from(b) }),
    };
    b.vector(lane_loop.following(Rule::MultiplyWide(signed)), Arithmetic, to, from)
}

pub fn multiply(b: &mut Builder) -> Lowered {
    b.allow(&["lo", "hi", "wide", "sat"])?;
    let [of] = b.types()?;
    let opcode = b.instruction.opcode();
    let (is_high, is_wide, saturates, adds) =
        (b.has("hi"), b.has("wide"), b.has("sat"), opcode.starts_with("mad"));
    if of.paired || of.bits > if is_wide { 32 } else { 64 } {
        return Err(UNSUPPORTED);
    }
    let result = Type { bits: of.bits << u32::from(is_wide), ..of };
    let (to, mut from) = (b.target(result)?, vec![b.source(1, of)?, b.source(2, of)?]);
    if adds {
        from.push(b.source(3, result)?);
    }
    let lane_loop = match (opcode, of.bits, is_high, is_wide) {
        ("mul", 16 | 32, false, false) => vector!(|a: u32, b: u32| -> u32 { a.wrapping_mul(b) }),
        ("mad", 16 | 32, false, false) => {
            vector!(|a: u32, b: u32, c: u32| -> u32 { a.wrapping_mul(b).wrapping_add(c) })
        }
        ("mul", 64, false, _) => vector!(|a: u64, b: u64| -> u64 { a.wrapping_mul(b) }),
        ("mad", 64, false, _) => {
            vector!(|a: u64, b: u64, c: u64| -> u64 { a.wrapping_mul(b).wrapping_add(c) })
        }
        ("mul", 32, true, _) if of.is_signed() => {
            vector!(|a: i32, b: i32| -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 })
        }
        ("mul", 32, true, _) => {
            vector!(|a: u32, b: u32| -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 })
        }
        ("mul", 32, _, true) => return multiply_wide(b, to, &from, of.is_signed()),
        ("mad", 32, _, true) => {
            let product = b.fresh(2);
            multiply_wide(b, product, &from, of.is_signed())?;
            return b.vector(add_wide(), Arithmetic, to, &[product, from[2]]);
        }
        _ => {
            let (factor, high) =
                if opcode.ends_with("24") { (Type { bits: 24, ..of }, 16) } else { (of, of.bits) };
            return b.lanewise(Arithmetic, to, &from, move |[a, b, c, _]| {
                let part = (product(a, b, factor) >> if is_high { high } else { 0 }) as u64;
                let sum = number(part, result) + number(c, result);
                (if saturates { saturate(sum, result) } else { sum }) as u64
            });
        }
    };
    let rule = match (is_high, adds) {
        (true, _) => Rule::None,
        (false, true) => Rule::MultiplyAdd,
        (false, false) => Rule::Multiply,
    };
    b.vector(lane_loop.following(rule), Arithmetic, to, &from)
}

/// `add.cc`, `addc` and the other instructions with a carry.
/// As in the hardware, the flag of a subtraction is set when there is no borrow.
pub fn with_carry(b: &mut Builder) -> Lowered {
    b.allow(&["cc", "lo", "hi"])?;
    let [of] = b.types()?;
    if !matches!(of.width(), 32 | 64) {
        return Err(UNSUPPORTED);
    }
    let opcode = b.instruction.opcode();
    let (multiplies, subtracts, is_high) =
        (opcode.starts_with("mad"), opcode.starts_with("sub"), b.has("hi"));
    let to = b.target(of)?;
    let mut from = b.sources(2 + usize::from(multiplies), of)?;
    if multiplies {
        let part =
            move |[a, b, ..]: [u64; 4]| (product(a, b, of) >> if is_high { of.bits } else { 0 }) as u64;
        from = vec![b.derive(to.words, &from[..2], part)?, from[2]];
    }
    from.push(if opcode.ends_with('c') { b.carry() } else { b.bits(subtracts.into(), 1) });
    let sum = move |[a, b, carry, _]: [u64; 4]| {
        u128::from(a) + u128::from(if subtracts { !b & ones(of.bits) } else { b }) + u128::from(carry & 1)
    };
    let result = b.derive(to.words, &from, move |raw| sum(raw) as u64)?;
    if b.has("cc") {
        let carry = b.carry();
        b.lanewise(Arithmetic, carry, &from, move |raw| (sum(raw) >> of.bits) as u64)?;
    }
    b.copy(to, result)
}

pub fn dot_product(b: &mut Builder) -> Lowered {
    b.allow(&["lo", "hi"])?;
    let [left, right] = b.types()?;
    let (count, skipped) =
        if b.instruction.opcode() == "dp4a" { (4, 0) } else { (2, 2 * u32::from(b.has("hi"))) };
    let (left, right) = (Type { bits: 32 / count, ..left }, Type { bits: 8, ..right });
    let (to, from) = (b.target(B32)?, b.sources(3, B32)?);
    b.lanewise(Arithmetic, to, &from, move |[a, b, c, _]| {
        let term =
            |index: u32| number(a >> (index * left.bits), left) * number(b >> (8 * (skipped + index)), right);
        c.wrapping_add((0..count).map(term).sum::<i128>() as u64)
    })
}

/// Of two 32-bit integers. Doubles give it exactly, and the host can divide several of those at once.
#[inline(always)]
fn quotient(a: f64, b: f64) -> u32 {
    crate::float::single::low_bits((a / b).trunc())
}
