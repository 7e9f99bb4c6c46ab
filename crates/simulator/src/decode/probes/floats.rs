//! The probes that show where a NaN or an infinity comes from.

use crate::code::{Callee, Float, Op, Probe};
use crate::decode::builder::Builder;
use crate::float::Format;
use crate::lanes::Value;
use warpbook_model::finding::Operation;
use warpbook_ptx::debug::source_name;
use warpbook_ptx::{Class, Operand, Type};

/// The functions that can make a NaN or an infinity from finite arguments, as they are named for a `double`.
const FUNCTIONS: [&str; 24] = [
    "exp",
    "exp2",
    "exp10",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "rsqrt",
    "rcbrt",
    "pow",
    "acos",
    "asin",
    "acosh",
    "atanh",
    "sinh",
    "cosh",
    "fmod",
    "remainder",
    "tgamma",
    "lgamma",
    "fma",
    "fdivide",
];
/// Parts of the names of the functions that give a NaN or an infinity on request.
const MAKERS: [&str; 5] = ["_as_float", "_as_double", "infinity", "NaN", "nanf"];

/// A register of a `float` or a `double`.
fn sized(value: Value) -> Float {
    Float { value, format: if value.words == 1 { Format::Single } else { Format::Double } }
}

impl Builder<'_, '_> {
    /// If the instruction just lowered is a call of a library's function: its signature, arguments and one result.
    fn library_call(&self) -> Option<(String, Vec<Value>, Value)> {
        let Some(Op::Call(call)) = self.function.ops.last() else { return None };
        let (Callee::Direct(index), &[result]) = (call.callee, &call.results[..]) else { return None };
        let symbol = &self.context.module.functions[index as usize].name;
        (result.words <= 2).then(|| (source_name(symbol), call.arguments.clone(), result))
    }

    pub(super) fn given_float(&mut self) -> Option<Probe> {
        let instruction = self.instruction;
        let constant = instruction.operands.iter().find_map(|operand| match *operand {
            Operand::Single(bits) if !f32::from_bits(bits).is_finite() => Some((bits.into(), 1)),
            Operand::Double(bits) if !f64::from_bits(bits).is_finite() => Some((bits, 2)),
            _ => None,
        });
        let value = match (instruction.name.as_str(), &instruction.operands[..]) {
            _ if let Some((bits, words)) = constant => self.bits(bits, words),
            ("ld.param.f32" | "ld.param.f64", [Operand::Name(to), Operand::Address(from)])
                if self.function.is_kernel
                    && matches!(&from[..], [Operand::Name(it) | Operand::Offset(it, _)] if it.contains("_param_")) =>
            {
                self.register(to).ok()?
            }
            _ => self.library_call().filter(|(name, ..)| MAKERS.iter().any(|part| name.contains(part)))?.2,
        };
        Some(Probe::Given(sized(value)))
    }

    fn called_function(&self) -> Option<Probe> {
        let (signature, arguments, result) = self.library_call()?;
        let (name, parameters) = signature.split_once('(').unwrap_or((&signature, ""));
        let name = name.rsplit("::").next()?;
        let operands: Vec<_> = arguments.into_iter().map(sized).collect();
        if matches!(name, "__float2half" | "__float2half_rn") {
            let result = Float { value: result, format: Format::Half };
            return Some(Probe::Computed { operation: Operation::Conversion, operands, result });
        }
        let plain = name.trim_start_matches("__");
        let is_known =
            [Some(plain), plain.strip_suffix('f')].iter().flatten().any(|it| FUNCTIONS.contains(it));
        let takes_floats =
            parameters.split([',', ' ', ')']).all(|word| matches!(word, "" | "float" | "double"));
        let operation = Operation::Function(name.into());
        (is_known && takes_floats).then(|| Probe::Computed { operation, operands, result: sized(result) })
    }

    pub(super) fn computed_float(&mut self) -> Option<Probe> {
        let instruction = self.instruction;
        let is_plain = |of: &Type| of.class == Class::Float && of.bits >= 32 && !of.paired;
        let operation = match instruction.opcode() {
            "call" => return self.called_function(),
            _ if !instruction.types().all(|of| is_plain(&of)) => return None,
            "add" => Operation::Operator('+'),
            "sub" | "neg" => Operation::Operator('-'),
            "mul" => Operation::Operator('*'),
            "div" => Operation::Operator('/'),
            "cvt" => Operation::Conversion,
            name @ ("fma" | "sqrt" | "rcp" | "abs") => Operation::Function(name.into()),
            _ => return None,
        };
        let [to, from @ ..] = &instruction.operands[..] else { return None };
        if from.contains(to) {
            return None;
        }
        let result = sized(self.source(0, instruction.types().next()?).ok()?);
        let of = instruction.types().last()?;
        let operands =
            (1..=from.len()).map(|index| self.source(index, of).ok().map(sized)).collect::<Option<_>>()?;
        Some(Probe::Computed { operation, operands, result })
    }
}
