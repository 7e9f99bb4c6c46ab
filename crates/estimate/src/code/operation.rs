//! What one PTX instruction becomes in machine code, and what that costs.

use crate::card::{Card, Timing};
use warpbook_model::estimate::Unit;
use warpbook_ptx::{Class, Instruction, Operand, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It leaves no instruction behind.
    Free,
    /// A sum or a left shift, which the compiler gives to whichever integer pipe has less to do.
    Sum,
    Integer,
    IntegerProduct,
    Single,
    Half,
    Double,
    Special,
    /// A special function whose operand and result are scaled, in case one is subnormal.
    ScaledSpecial,
    SingleDivision,
    SingleRoot,
    DoubleDivision,
    DoubleRoot,
    IntegerDivision,
    /// By a divisor whose reciprocal is known already.
    RepeatedDivision,
    LongDivision,
    Shuffle,
    Vote,
    WarpSum,
    Tensor,
    /// A load, a store, a barrier or the like, which takes a slot to issue and is costed elsewhere.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Price {
    /// How many instructions are issued.
    pub slots: f64,
    pub unit: Unit,
    pub interval: f64,
    pub latency: f64,
}

impl Operation {
    pub fn is_division(self) -> bool {
        self.has_branch() || matches!(self, Self::IntegerDivision | Self::RepeatedDivision)
    }

    /// Whether it tests for a rare case, so that no instruction can be moved across it.
    pub fn has_branch(self) -> bool {
        use Operation::*;
        matches!(self, SingleDivision | SingleRoot | DoubleDivision | DoubleRoot | LongDivision)
    }

    /// Of doing it `count` times. The lengths of the sequences are those that `nvdisasm` shows.
    pub fn price(self, count: f64, card: &Card) -> Price {
        let (times, after) = (&card.operations, |latency| Timing { interval: 0.0, latency });
        let (slots, unit, timing) = match self {
            Self::Free => (0.0, Unit::Issue, after(0.0)),
            Self::Sum | Self::Other => (1.0, Unit::Issue, after(times.integer.latency)),
            Self::Integer => (1.0, Unit::Integer, times.integer),
            Self::IntegerProduct => (1.0, Unit::IntegerProduct, times.integer_product),
            Self::Single => (1.0, Unit::Single, times.single),
            Self::Half => (1.0, Unit::Single, times.half_precision),
            Self::Double => (1.0, Unit::Double, times.double_precision),
            Self::Special => (1.0, Unit::Special, times.special),
            Self::ScaledSpecial => {
                let latency = times.special.latency + 5.0 * times.single.latency;
                (4.0, Unit::Special, Timing { latency, ..times.special })
            }
            Self::SingleDivision => (10.0, Unit::Special, times.single_division),
            Self::SingleRoot => (10.0, Unit::Special, times.single_root),
            Self::DoubleDivision => (18.0, Unit::Double, times.double_division),
            Self::DoubleRoot => (18.0, Unit::Double, times.double_root),
            Self::IntegerDivision => (20.0, Unit::Special, times.integer_division),
            Self::RepeatedDivision => {
                let Timing { interval, latency } = times.integer;
                (7.0, Unit::Integer, Timing { interval: 4.0 * interval, latency: 9.0 * latency })
            }
            Self::LongDivision => (80.0, Unit::Integer, times.long_division),
            Self::Shuffle => (1.0, Unit::L1, Timing { interval: 1.0, latency: card.l1.shared_latency }),
            Self::Vote => (1.0, Unit::Integer, times.vote),
            Self::WarpSum => (1.0, Unit::Special, times.warp_sum),
            Self::Tensor => (2.0, Unit::Tensor, times.tensor),
        };
        let latency = timing.latency + (count - 1.0).max(0.0) * timing.interval;
        Price { slots: slots * count, unit, interval: timing.interval * count, latency }
    }
}

fn float(instruction: &Instruction, of: Type) -> (Operation, f64) {
    let is_approximate = instruction.has("approx") || instruction.has("full");
    let operation = match (instruction.opcode(), of.bits) {
        ("neg" | "abs", _) => Operation::Free,
        ("rsqrt", 64) if !instruction.has("ftz") => Operation::DoubleRoot,
        ("div" | "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2", 32)
            if is_approximate && !instruction.has("ftz") =>
        {
            Operation::ScaledSpecial
        }
        ("div" | "rcp" | "sqrt" | "rsqrt", _) if is_approximate => Operation::Special,
        ("sin" | "cos" | "ex2" | "lg2" | "tanh", _) => Operation::Special,
        ("div", 64) => Operation::DoubleDivision,
        ("sqrt" | "rcp", 64) => Operation::DoubleRoot,
        ("div", _) => Operation::SingleDivision,
        ("sqrt" | "rcp", _) => Operation::SingleRoot,
        (_, 64) => Operation::Double,
        (_, 16) => Operation::Half,
        ("add" | "sub" | "mul" | "fma" | "mad", _) => Operation::Single,
        _ => Operation::Integer,
    };
    (operation, 1.0)
}

fn integer(instruction: &Instruction, of: Type) -> (Operation, f64) {
    let is_long = of.bits == 64;
    let words = if is_long { 2.0 } else { 1.0 };
    match instruction.opcode() {
        "div" | "rem" if is_long => (Operation::LongDivision, 1.0),
        "div" | "rem" => (Operation::IntegerDivision, 1.0),
        "mul" | "mad" if is_long => {
            (Operation::IntegerProduct, if instruction.has("hi") { 8.0 } else { 4.0 })
        }
        "mul" | "mad" | "mul24" | "mad24" | "dp4a" | "dp2a" => (Operation::IntegerProduct, 1.0),
        "popc" | "clz" | "brev" | "bfind" => (Operation::Special, words),
        "add" | "sub" | "shl" | "neg" => (Operation::Sum, words),
        "not" => (Operation::Free, 1.0),
        _ => (Operation::Integer, words),
    }
}

fn conversion(instruction: &Instruction) -> (Operation, f64) {
    let types: Vec<_> = instruction.types().collect();
    let operation = match types[..] {
        [to, from] if !to.is_float() && !from.is_float() => {
            if to.bits > from.bits && from.is_signed() {
                Operation::Sum
            } else {
                Operation::Free
            }
        }
        [to, from] if to.bits == 32 && to.is_float() && from.bits == 32 && !from.is_float() => {
            Operation::Integer
        }
        [to, from] if to.is_float() && from.is_float() && to.bits.max(from.bits) <= 32 => {
            if to == from && !instruction.has("sat") { Operation::Special } else { Operation::Integer }
        }
        _ => Operation::Special,
    };
    (operation, 1.0)
}

/// In products of 16 by 16 by 16 halves. Wider elements take longer in proportion.
fn tensor_work(instruction: &Instruction) -> f64 {
    let size = |shape: &str| {
        let sides = shape.strip_prefix('m')?.split(['n', 'k']).map(|side| side.parse::<f64>().ok());
        sides.product::<Option<f64>>()
    };
    let width = |modifier| match modifier {
        "f64" => Some(16.0),
        "tf32" => Some(2.0),
        "s8" | "u8" | "e4m3" | "e5m2" => Some(0.5),
        _ => None,
    };
    let find = |read: &dyn Fn(&str) -> Option<f64>| instruction.modifiers().find_map(read);
    find(&size).map_or(1.0, |products| products / 4096.0)
        * instruction.modifiers().find_map(width).unwrap_or(1.0)
}

/// The operation, and how many times it is done.
pub fn classify(instruction: &Instruction) -> (Operation, f64) {
    let once = |operation| (operation, 1.0);
    let is_index = |name: &str| ["%tid", "%ctaid", "%laneid"].iter().any(|index| name.starts_with(index));
    match (instruction.opcode(), instruction.types().next()) {
        ("mov", _) if matches!(instruction.operands.get(1), Some(Operand::Name(name)) if is_index(name)) => {
            once(Operation::Other)
        }
        ("mov" | "cvta", _) => once(Operation::Free),
        ("ld" | "st", _) if instruction.modifiers().any(|it| it.starts_with("param")) => {
            once(Operation::Free)
        }
        ("cvt", _) => conversion(instruction),
        ("mma", _) => (Operation::Tensor, tensor_work(instruction)),
        ("wmma", _) if instruction.has("mma") => (Operation::Tensor, tensor_work(instruction)),
        ("shfl", _) => once(Operation::Shuffle),
        ("vote" | "activemask", _) => once(Operation::Vote),
        ("redux" | "match", _) => once(Operation::WarpSum),
        // A branch that is taken leaves the next slot empty.
        ("bra" | "brx", _) => (Operation::Other, 2.0),
        ("ld" | "ldu" | "st" | "atom" | "red" | "wmma" | "ldmatrix" | "mbarrier", _) | (_, None) => {
            once(Operation::Other)
        }
        ("selp", Some(of)) => (Operation::Integer, f64::from(of.bits.div_ceil(32))),
        (_, Some(of)) if of.class == Class::Predicate => once(Operation::Integer),
        (_, Some(of)) if of.is_float() => float(instruction, of),
        (_, Some(of)) => integer(instruction, of),
    }
}
