//! Floating-point arithmetic.
//!
//! An approximate instruction gives the correctly rounded result, or nearly, which is within its stated error.

use crate::code::Flow::{self, Arithmetic};
use crate::decode::builder::Builder;
use crate::decode::operands::{PREDICATE, ones};
use crate::decode::{Lowered, UNSUPPORTED};
use crate::float::{self, Format, Rounding, single};
use crate::lanes::{Halves, LaneLoop, Value, vector};
use warpbook_ptx::Type;

/// The modifiers that shape an instruction's sources and result.
#[derive(Clone, Copy)]
pub struct Finish {
    pub format: Format,
    pub rounding: Rounding,
    pub flushes: bool,
    pub saturates: bool,
    pub rectifies: bool,
}

impl Finish {
    pub fn new(b: &Builder, format: Format) -> Self {
        Self {
            format,
            rounding: b.rounding(),
            flushes: b.has("ftz"),
            saturates: b.has("sat"),
            rectifies: b.has("relu"),
        }
    }

    fn is_plain(self) -> bool {
        self.rounding == Rounding::Nearest && !(self.flushes || self.saturates || self.rectifies)
    }

    pub fn read(self, bits: u64) -> f64 {
        self.format.widen(if self.flushes { self.format.flush(bits) } else { bits })
    }

    pub fn write(self, value: f64) -> u64 {
        let value = match value {
            _ if self.saturates => {
                if value > 0.0 {
                    value.min(1.0)
                } else {
                    0.0
                }
            }
            _ if self.rectifies && value <= 0.0 => 0.0,
            _ => value,
        };
        let (format, bits) = (self.format, self.format.narrow(value, self.rounding));
        // A result is flushed even if it is only the subnormals' coarser steps that round it up to a normal one.
        let is_tiny = || format.widen(format.narrow(2.0 * value, self.rounding)).abs() < 2.0 * format.min();
        if self.flushes && is_tiny() { bits & format.sign_bit() } else { bits }
    }
}

/// Applies `element` to the operands, or to both halves of each.
fn each_element(
    b: &mut Builder,
    of: Type,
    from: &[Value],
    element: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static,
) -> Lowered {
    let to = b.target(of)?;
    b.lanewise(Arithmetic, to, from, move |raw| {
        let half = |shift: u32| element(raw.map(|raw| raw >> shift & ones(of.bits))) << shift;
        half(0) | if of.paired { half(16) } else { 0 }
    })
}

fn vectorised(opcode: &str, format: Format) -> Option<LaneLoop> {
    macro_rules! for_type {
        ($float:ty) => {
            match opcode {
                "add" => vector!(|a: $float, b: $float| -> $float { a + b }),
                "sub" => vector!(|a: $float, b: $float| -> $float { a - b }),
                "mul" => vector!(|a: $float, b: $float| -> $float { a * b }),
                "div" => vector!(|a: $float, b: $float| -> $float { a / b }),
                "fma" | "mad" => vector!(|a: $float, b: $float, c: $float| -> $float { a.mul_add(b, c) }),
                "sqrt" => vector!(|a: $float| -> $float { a.sqrt() }),
                "rcp" => vector!(|a: $float| -> $float { 1.0 / a }),
                _ => return None,
            }
        };
    }
    Some(match format {
        Format::Single => for_type!(f32),
        Format::Double => for_type!(f64),
        _ => return None,
    })
}

/// The commonest forms for `float`, without the step that gives a NaN the bits that it has on a GPU.
fn with_any_nan(opcode: &str) -> Option<LaneLoop> {
    Some(match opcode {
        "add" => vector!(|a: f32, b: f32| -> u32 { (a + b).to_bits() }),
        "sub" => vector!(|a: f32, b: f32| -> u32 { (a - b).to_bits() }),
        "mul" => vector!(|a: f32, b: f32| -> u32 { (a * b).to_bits() }),
        "fma" => vector!(|a: f32, b: f32, c: f32| -> u32 { a.mul_add(b, c).to_bits() }),
        _ => return None,
    })
}

/// The forms for `float` that `expf`, `rsqrtf` and the intrinsics of fast math are made of.
fn vectorised_by_name(name: &str) -> Option<LaneLoop> {
    use single::{flush, narrow_and_flush};
    macro_rules! approximate {
        (|$a:ident| $wide:expr) => {
            match name.contains(".ftz") {
                true => vector!(|$a: f32| -> f32 {
                    let $a = flush($a);
                    narrow_and_flush($wide)
                }),
                false => vector!(|$a: f32| -> f32 { $wide as f32 }),
            }
        };
    }
    Some(match name.strip_suffix(".f32")? {
        "rsqrt.approx" => vector!(|a: f32| -> f32 { single::inverse_root(a) }),
        "rsqrt.approx.ftz" => vector!(|a: f32| -> f32 { single::inverse_root(flush(a)) }),
        "ex2.approx" | "ex2.approx.ftz" => approximate!(|a| single::exp2(a)),
        "lg2.approx" | "lg2.approx.ftz" => approximate!(|a| single::log2(a)),
        "sin.approx" | "sin.approx.ftz" => approximate!(|a| single::sine(a, 0.0)),
        "cos.approx" | "cos.approx.ftz" => approximate!(|a| single::sine(a, 1.0)),
        "rcp.approx.ftz" => vector!(|a: f32| -> f32 { narrow_and_flush(1.0 / f64::from(flush(a))) }),
        "sqrt.approx.ftz" => vector!(|a: f32| -> f32 { flush(a).sqrt() }),
        "add.ftz" => vector!(|a: f32, b: f32| -> f32 { flush(flush(a) + flush(b)) }),
        "sub.ftz" => vector!(|a: f32, b: f32| -> f32 { flush(flush(a) - flush(b)) }),
        "mul.ftz" => {
            vector!(|a: f32, b: f32| -> f32 { narrow_and_flush(f64::from(flush(a)) * f64::from(flush(b))) })
        }
        "fma.rm" => vector!(|a: f32, b: f32, c: f32| -> f32 { single::multiply_add_down(a, b, c) }),
        _ => return None,
    })
}

/// A double's NaN passes through arithmetic, where every narrower format has just one.
fn keep_nan(result: f64, sources: &[f64]) -> f64 {
    match sources.iter().find(|source| source.is_nan()) {
        _ if !result.is_nan() => result,
        Some(source) => f64::from_bits(source.to_bits() | 1 << 51),
        None => f64::from_bits(Format::Double.nan()),
    }
}

/// An optimised build has fused its products with the sums that use them, where the program allows that. Doing
/// the same for a `-G` build makes it compute what the real launch does. Returns whether it has emitted the sum.
fn contract(b: &mut Builder, of: Type, from: &[Value]) -> Lowered<bool> {
    let factors = |value: Value| b.products.iter().find(|product| product[0] == value).copied();
    let (is_first, [_, x, y], other) = match (factors(from[0]), factors(from[1])) {
        (Some(product), _) => (true, product, from[1]),
        (_, Some(product)) => (false, product, from[0]),
        _ => return Ok(false),
    };
    macro_rules! for_type {
        ($float:ty) => {
            match (b.instruction.opcode(), is_first) {
                ("add", _) => vector!(|a: $float, b: $float, c: $float| -> $float { a.mul_add(b, c) }),
                (_, true) => vector!(|a: $float, b: $float, c: $float| -> $float { a.mul_add(b, -c) }),
                (_, false) => vector!(|a: $float, b: $float, c: $float| -> $float { (-a).mul_add(b, c) }),
            }
        };
    }
    let (lane_loop, to) = (if of.bits == 32 { for_type!(f32) } else { for_type!(f64) }, b.target(of)?);
    b.vector(lane_loop, Arithmetic, to, &[x, y, other]).map(|()| true)
}

pub fn arithmetic(b: &mut Builder) -> Lowered {
    b.allow(&["rn", "rz", "rm", "rp", "ftz", "sat", "relu", "approx", "full"])?;
    let [of] = b.types()?;
    let (opcode, finish) = (b.instruction.opcode(), Finish::new(b, Format::of(of)));
    // The ISA has no such forms. The assembler lets some through for bfloat16, with results that ignore a modifier.
    if of.bits == 16 && finish.rounding != Rounding::Nearest {
        return Err(UNSUPPORTED);
    }
    let from = b.sources(if matches!(opcode, "fma" | "mad") { 3 } else { 2 }, of)?;
    let may_fuse = b.context.module.debug && of.bits >= 32 && b.instruction.modifiers().count() == 1;
    if may_fuse && matches!(opcode, "add" | "sub") && contract(b, of, &from)? {
        return Ok(());
    }
    let plain = vectorised(opcode, finish.format).filter(|_| finish.is_plain() && !b.has("approx"));
    if let Some(lane_loop) = plain.or_else(|| vectorised_by_name(&b.instruction.name)) {
        let to = b.target(of)?;
        b.vector(lane_loop, Arithmetic, to, &from)?;
        if let Some(quicker) =
            with_any_nan(opcode).filter(|_| plain.is_some() && finish.format == Format::Single)
        {
            b.quicker_loops.push((b.function.ops.len() - 1, quicker));
        }
        if may_fuse && opcode == "mul" && !from.contains(&to) {
            b.products.push([to, from[0], from[1]]);
        }
        return Ok(());
    }
    let operation: fn(Format, [f64; 3], Rounding) -> f64 = match opcode {
        "add" => |format, [a, b, _], rounding| format.add(a, b, rounding),
        "sub" => |format, [a, b, _], rounding| format.add(a, -b, rounding),
        "mul" => |format, [a, b, _], rounding| format.multiply(a, b, rounding),
        // It multiplies by a reciprocal, which is zero where it would be subnormal.
        "div" if b.has("approx") => {
            |_, [a, b, _], _| if b.abs() > 2f64.powi(126) { a * 0f64.copysign(b) } else { a / b }
        }
        "div" => |format, [a, b, _], rounding| format.divide(a, b, rounding),
        _ => |format, [a, b, c], rounding| format.multiply_add(a, b, c, rounding),
    };
    each_element(b, of, &from, move |[a, b, c, _]| {
        let sources = [a, b, c].map(|bits| finish.read(bits));
        finish.write(keep_nan(operation(finish.format, sources, finish.rounding), &sources))
    })
}

pub fn extreme(b: &mut Builder) -> Lowered {
    b.allow(&["ftz", "NaN", "xorsign", "abs"])?;
    let [of] = b.types()?;
    let (finish, larger) = (Finish::new(b, Format::of(of)), b.instruction.opcode() == "max");
    let (keeps_nan, mixes_signs) = (b.has("NaN"), b.has("xorsign"));
    if b.operand_count() > 3 {
        return Err(UNSUPPORTED);
    }
    let from = b.sources(2, of)?;
    if finish.format == Format::Single && b.instruction.modifiers().count() == 1 {
        // Equal values differ at most in the sign of a zero.
        let lane_loop = match larger {
            true => vector!(|a: f32, b: f32| -> f32 {
                if a == b { f32::from_bits(a.to_bits() & b.to_bits()) } else { a.max(b) }
            }),
            false => vector!(|a: f32, b: f32| -> f32 {
                if a == b { f32::from_bits(a.to_bits() | b.to_bits()) } else { a.min(b) }
            }),
        };
        let to = b.target(of)?;
        return b.vector(lane_loop, Arithmetic, to, &from);
    }
    each_element(b, of, &from, move |[a, b, ..]| {
        let (a, b) = (finish.read(a), finish.read(b));
        finish.write(match () {
            () if keeps_nan && (a.is_nan() || b.is_nan()) => f64::NAN,
            () if mixes_signs && a.is_sign_negative() != b.is_sign_negative() => {
                -float::extreme(a.abs(), b.abs(), larger)
            }
            () if mixes_signs => float::extreme(a.abs(), b.abs(), larger),
            () => keep_nan(float::extreme(a, b, larger), &[b, a]),
        })
    })
}

pub fn sign(b: &mut Builder) -> Lowered {
    b.allow(&["ftz"])?;
    let [of] = b.types()?;
    let (opcode, finish) = (b.instruction.opcode(), Finish::new(b, Format::of(of)));
    let (to, from) = (b.target(of)?, b.sources(1 + usize::from(opcode == "copysign"), of)?);
    let lane_loop = match (opcode, finish.format) {
        ("copysign", Format::Double) => vector!(|sign: Halves, a: Halves| -> Halves {
            Halves { high: sign.high & 1 << 31 | a.high & !0 >> 1, ..a }
        }),
        ("copysign", _) => vector!(|sign: u32, a: u32| -> u32 { sign & 1 << 31 | a & !0 >> 1 }),
        ("abs", Format::Single) if !finish.flushes => vector!(|a: f32| -> f32 { a.abs() }),
        ("neg", Format::Single) if !finish.flushes => vector!(|a: f32| -> f32 { -a }),
        _ => {
            let negates = opcode == "neg";
            return each_element(b, of, &from, move |[a, ..]| {
                let a = finish.read(a);
                finish.write(keep_nan(if negates { -a } else { a.abs() }, &[a]))
            });
        }
    };
    b.vector(lane_loop, Flow::Arithmetic, to, &from)
}

pub fn function(b: &mut Builder) -> Lowered {
    b.allow(&["rn", "rz", "rm", "rp", "ftz", "approx"])?;
    let [of] = b.types()?;
    let (opcode, finish) = (b.instruction.opcode(), Finish::new(b, Format::of(of)));
    let from = b.sources(1, of)?;
    let plain = vectorised(opcode, finish.format).filter(|_| finish.is_plain());
    if let Some(lane_loop) = plain.or_else(|| vectorised_by_name(&b.instruction.name)) {
        let to = b.target(of)?;
        return b.vector(lane_loop, Arithmetic, to, &from);
    }
    let function: fn(Format, f64, Rounding) -> f64 = match opcode {
        "rcp" => |format, a, rounding| format.divide(1.0, a, rounding),
        "sqrt" => Format::square_root,
        "rsqrt" => |_, a, _| 1.0 / a.sqrt(),
        "sin" => |_, a, _| libm::sin(a),
        "cos" => |_, a, _| libm::cos(a),
        "lg2" => |_, a, _| libm::log2(a),
        "ex2" => |_, a, _| libm::exp2(a),
        _ => |_, a, _| libm::tanh(a),
    };
    // The coarse approximations of a double read and write only its high word.
    let is_coarse = finish.format == Format::Double && finish.flushes && b.has("approx");
    let finish =
        Finish { flushes: finish.flushes && (is_coarse || finish.format != Format::Double), ..finish };
    let kept = if is_coarse { !0 << 32 } else { !0 };
    each_element(b, of, &from, move |[a, ..]| {
        let a = finish.read(a & kept);
        match function(finish.format, a, finish.rounding) {
            result if is_coarse && result.is_nan() => 0x7FFF_FFFF << 32,
            result => finish.write(keep_nan(result, &[a])) & kept,
        }
    })
}

pub fn classify(b: &mut Builder) -> Lowered {
    type Test = fn(f64, bool) -> bool;
    const TESTS: [(&str, Test); 6] = [
        ("finite", |value, _| value.is_finite()),
        ("infinite", |value, _| value.is_infinite()),
        ("number", |value, _| !value.is_nan()),
        ("notanumber", |value, _| value.is_nan()),
        ("normal", |value, is_subnormal| value.is_finite() && !is_subnormal),
        ("subnormal", |_, is_subnormal| is_subnormal),
    ];
    let ([of], test) = (b.types()?, b.choice(&TESTS).ok_or(UNSUPPORTED)?);
    let (format, to, from) = (Format::of(of), b.target(PREDICATE)?, b.sources(1, of)?);
    b.lanewise(Arithmetic, to, &from, move |[a, ..]| {
        u64::from(test(format.widen(a), format.flush(a) != a)).wrapping_neg()
    })
}
