//! Conversions between number types.

use super::float::Finish;
use crate::code::Flow::Arithmetic;
use crate::decode::builder::Builder;
use crate::decode::operands::{B32, number, ones, saturate, words};
use crate::decode::{Lowered, UNSUPPORTED};
use crate::float::{Format, Rounding, single::saturated};
use crate::lanes::{LaneLoop, vector};
use warpbook_ptx::{Class, Type};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer(Type),
    Float(Format),
}

/// The kind of a type's elements, and the type of the register that holds one or two of them.
fn kind_of(modifier: &str) -> Option<(Kind, Type)> {
    let byte_pair = Type { class: Class::Bits, bits: 8, paired: true };
    Some(match modifier {
        "tf32" => (Kind::Float(Format::Tensor), B32),
        "e4m3x2" => (Kind::Float(Format::E4M3), byte_pair),
        "e5m2x2" => (Kind::Float(Format::E5M2), byte_pair),
        _ => match Type::named(modifier).filter(|of| of.bits <= 64)? {
            of if of.is_float() => (Kind::Float(Format::of(of)), of),
            of => (Kind::Integer(of), of),
        },
    })
}

fn vectorised(name: &str) -> Option<LaneLoop> {
    Some(match name {
        "cvt.f32.f32" => vector!(|a: u32| -> u32 { a }),
        "cvt.rn.f32.s32" => vector!(|a: i32| -> f32 { a as f32 }),
        "cvt.rn.f32.u32" => vector!(|a: u32| -> f32 { a as f32 }),
        "cvt.rn.f32.u16" => vector!(|a: u32| -> f32 { (a as u16).into() }),
        "cvt.rn.f64.s32" => vector!(|a: i32| -> f64 { a.into() }),
        "cvt.rzi.s32.f32" => {
            vector!(|a: f32| -> u32 { saturated(a.trunc(), i32::MIN.into(), i32::MAX.into()) })
        }
        "cvt.rzi.u32.f32" => vector!(|a: f32| -> u32 { saturated(a.trunc(), 0.0, u32::MAX.into()) }),
        "cvt.rni.s32.f32" => {
            vector!(|a: f32| -> u32 { saturated(a.round_ties_even(), i32::MIN.into(), i32::MAX.into()) })
        }
        "cvt.rni.f32.f32" => vector!(|a: f32| -> f32 { a.round_ties_even() }),
        "cvt.rmi.f32.f32" => vector!(|a: f32| -> f32 { a.floor() }),
        "cvt.rzi.f32.f32" => vector!(|a: f32| -> f32 { a.trunc() }),
        "cvt.sat.f32.f32" => vector!(|a: f32| -> f32 { if a > 0.0 { a.min(1.0) } else { 0.0 } }),
        "cvt.f64.f32" => vector!(|a: f32| -> f64 { a.into() }),
        "cvt.rn.f32.f64" => vector!(|a: f64| -> u32 { (a as f32).to_bits() }),
        _ => return None,
    })
}

/// `cvt.pack`, which saturates two integers and shifts them into a word.
fn pack(b: &mut Builder) -> Lowered {
    let narrow = b.instruction.modifiers().find_map(|modifier| {
        let class = [('u', Class::Unsigned), ('s', Class::Signed)]
            .into_iter()
            .find(|(c, _)| modifier.starts_with(*c))?
            .1;
        Some(Type::new(class, modifier[1..].parse().ok().filter(|bits| (2..=16).contains(bits))?))
    });
    let narrow = narrow.ok_or(UNSUPPORTED)?;
    let (to, from) = (b.target(B32)?, b.sources(if narrow.bits == 16 { 2 } else { 3 }, B32)?);
    b.lanewise(Arithmetic, to, &from, move |[a, b, c, _]| {
        let field = |raw: u64| saturate((raw as i32).into(), narrow) as u64 & ones(narrow.bits);
        (c << narrow.bits | field(a)) << narrow.bits | field(b)
    })
}

/// What becomes of one element.
fn element(b: &Builder, to: Kind, from: Kind) -> impl Fn(u64) -> u64 + Send + Sync + use<> {
    let finish = |kind| {
        let format = if let Kind::Float(format) = kind { format } else { Format::Double };
        Finish { flushes: b.has("ftz") && format == Format::Single, ..Finish::new(b, format) }
    };
    let (mut source, result) = (finish(from), finish(to));
    source.flushes &= to != Kind::Float(Format::Half);
    let (to_whole, stays_finite) =
        (["rni", "rzi", "rmi", "rpi"].iter().any(|mode| b.has(mode)), b.has("satfinite"));
    move |raw| match (to, from) {
        (Kind::Integer(to), Kind::Integer(from)) => saturate(number(raw, from), to) as u64,
        (Kind::Float(format), Kind::Integer(from)) => {
            result.write(format.integer(number(raw, from), result.rounding))
        }
        (Kind::Integer(to), Kind::Float(from)) => match result.rounding.to_integer(source.read(raw)) {
            value if !value.is_nan() => saturate(value as i128, to) as u64,
            _ if to.bits == 64 || from == Format::Double => number(1 << (to.bits - 1), to) as u64,
            _ => 0,
        },
        (Kind::Float(format), Kind::Float(from)) => match source.read(raw) {
            value if value.is_nan() && !result.saturates => match (format, from) {
                (Format::Single, Format::Double) => (value as f32).to_bits().into(),
                (Format::Single, Format::Brain) if !result.flushes => raw << 16,
                (Format::Half, Format::Double) => raw >> 48 & 0x8000 | 0x7E00 | raw >> 42 & 0x3FF,
                (Format::Brain, Format::Double) => raw >> 48 & 0x8000 | 0x7FC0 | raw >> 45 & 0x7F,
                (Format::Tensor, _) if result.rounding == Rounding::NearestAway => {
                    ((raw >> 13) - u64::from(stays_finite)) << 13
                }
                (Format::Double, _) => value.to_bits() | 1 << 51,
                _ => format.nan(),
            },
            value if to_whole => {
                Finish { rounding: Rounding::Nearest, ..result }.write(result.rounding.to_integer(value))
            }
            value if stays_finite => result.write(value.clamp(-format.max(), format.max())),
            value => result.write(value),
        },
    }
}

pub fn convert(b: &mut Builder) -> Lowered {
    if b.has("pack") {
        return pack(b);
    }
    b.allow(&[
        "rn",
        "rna",
        "rz",
        "rm",
        "rp",
        "rni",
        "rzi",
        "rmi",
        "rpi",
        "ftz",
        "sat",
        "relu",
        "satfinite",
        "tf32",
        "e4m3x2",
        "e5m2x2",
    ])?;
    let [(to_kind, result), (from_kind, source)] =
        b.instruction.modifiers().filter_map(kind_of).collect::<Vec<_>>()[..]
    else {
        return Err(UNSUPPORTED);
    };
    let joins_two = result.paired && !source.paired;
    let (to, from) =
        (b.destination(b.operand(0)?, words(result))?, b.sources(1 + usize::from(joins_two), source)?);
    if matches!((to_kind, from_kind), (Kind::Integer(_), Kind::Integer(_))) && !b.has("sat") {
        if result.bits <= source.bits {
            return b.extend(to, from[0].part(0, words(result)), result);
        }
        if to.words == words(result) && result.bits >= 32 {
            return b.extend(to, from[0], source);
        }
        let extended = b.fresh(words(result));
        b.extend(extended, from[0], source)?;
        return b.extend(to, extended, result);
    }
    if let Some(lane_loop) = vectorised(&b.instruction.name).filter(|_| to.words == words(result)) {
        return b.vector(lane_loop, Arithmetic, to, &from);
    }
    let element = element(b, to_kind, from_kind);
    b.lanewise(Arithmetic, to, &from, move |[a, b, ..]| {
        let one = |raw: u64| element(raw & ones(source.bits));
        match result.paired {
            false => one(a),
            true if joins_two => one(a) << result.bits | one(b),
            true => one(a >> source.bits) << result.bits | one(a),
        }
    })
}
