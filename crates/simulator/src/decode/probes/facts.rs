//! What the registers of a `-G` build hold, as far as the instructions so far show.

use rustc_hash::FxHashMap;
use warpbook_model::{DataType, Scalar};
use warpbook_ptx::debug::{DebugInfo, Function, Storage};
use warpbook_ptx::{Instruction, Operand};

/// A constant beyond this is taken to be a hash's, and may well be unsigned in the source.
const LARGEST_PLAIN_CONSTANT: u64 = 1 << 24;

#[derive(Clone, Copy, Default)]
pub struct Pointer<'m> {
    /// The array that it was computed from.
    pub symbol: Option<&'m str>,
    /// The register that holds the start of its row, and the row's size, if it came from `a[row][column]`.
    pub row: Option<(&'m str, u64)>,
    /// What its latest index was multiplied by.
    step: u64,
    points_to_int: bool,
}

#[derive(Clone, Copy)]
enum Fact<'m> {
    Int,
    /// An index times this size.
    Scaled(u64),
    Pointer(Pointer<'m>),
    Other,
}

pub struct Facts<'m> {
    names: &'m DebugInfo,
    function: &'m Function,
    /// The type of each register that is a variable. It has none if it also holds a variable of another type.
    declared: FxHashMap<&'m str, Option<&'m DataType>>,
    written: FxHashMap<&'m str, Fact<'m>>,
}

fn is_int(data_type: &DataType) -> bool {
    *data_type.element() == DataType::Scalar(Scalar::I32)
}

impl<'m> Facts<'m> {
    pub fn new(names: &'m DebugInfo, function: &'m Function) -> Self {
        let mut declared = FxHashMap::default();
        for variable in &function.variables {
            let Storage::Registers(registers) = &variable.storage else { continue };
            for register in registers {
                let known = declared.entry(register.as_str()).or_insert(Some(&variable.data_type));
                known.take_if(|known| **known != variable.data_type);
            }
        }
        Self { names, function, declared, written: FxHashMap::default() }
    }

    pub fn is_written(&self, register: &str) -> bool {
        self.written.contains_key(register)
    }

    fn is_int(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Integer(value) => {
                let size = value.unsigned_abs();
                size <= LARGEST_PLAIN_CONSTANT || size.is_power_of_two() && size < 1 << 31
            }
            Operand::Name(name) => match self.declared.get(name.as_str()) {
                Some(declared) => declared.is_some_and(is_int),
                None => matches!(self.written.get(name.as_str()), Some(Fact::Int)),
            },
            _ => false,
        }
    }

    /// The operator, if the instruction is a sum, difference or product of `int`s. PTX itself does not say.
    pub fn int_operator(&self, instruction: &Instruction) -> Option<char> {
        let operator = match instruction.name.as_str() {
            "add.s32" => '+',
            "sub.s32" => '-',
            "mul.lo.s32" => '*',
            _ => return None,
        };
        let [Operand::Name(result), a, b] = &instruction.operands[..] else { return None };
        let gives_int =
            self.declared.get(result.as_str()).is_none_or(|declared| declared.is_some_and(is_int));
        (gives_int && self.is_int(a) && self.is_int(b)).then_some(operator)
    }

    fn pointer(&self, name: &'m str) -> Option<Pointer<'m>> {
        let found = match self.written.get(name) {
            Some(Fact::Pointer(pointer)) => Some(*pointer),
            None if !name.starts_with('%') => {
                let points_to_int = self.names.variables.get(name).is_some_and(|it| is_int(&it.data_type));
                Some(Pointer { symbol: Some(name), points_to_int, ..Pointer::default() })
            }
            _ => None,
        };
        match self.declared.get(name) {
            // A variable that points into a row may be meant to run on into the next.
            Some(Some(DataType::Pointer { to, .. })) => Some(Pointer {
                symbol: found.and_then(|it| it.symbol),
                points_to_int: is_int(to),
                ..Pointer::default()
            }),
            _ => found,
        }
    }

    /// The address of a load or a store.
    pub fn accessed(&self, instruction: &'m Instruction) -> Option<Pointer<'m>> {
        match (instruction.opcode(), &instruction.operands[..]) {
            ("ld", [_, Operand::Address(parts)]) | ("st", [Operand::Address(parts), _])
                if let [Operand::Name(name) | Operand::Offset(name, _)] = &parts[..]
                    && !instruction.has("param") =>
            {
                self.pointer(name)
            }
            _ => None,
        }
    }

    fn indexed(&self, base: &'m str, offset: &Operand) -> Option<Pointer<'m>> {
        let pointer = self.pointer(base)?;
        let step = match offset {
            Operand::Name(offset) if let Some(&Fact::Scaled(step)) = self.written.get(offset.as_str()) => {
                step
            }
            // The index of a byte is not multiplied.
            Operand::Name(_) => 1,
            _ => return Some(Pointer { row: None, step: 0, ..pointer }),
        };
        let is_column = pointer.step > step && pointer.step.is_multiple_of(step);
        Some(Pointer { row: is_column.then_some((base, pointer.step)), step, ..pointer })
    }

    /// What a load of the whole of one of the function's parameters gives.
    fn parameter(&self, address: &[Operand]) -> Option<Fact<'m>> {
        let [Operand::Name(symbol) | Operand::Offset(symbol, 0)] = address else { return None };
        let index: usize = symbol.rsplit_once("_param_")?.1.parse().ok()?;
        match &self.function.parameters.get(index)?.data_type {
            DataType::Scalar(Scalar::I32) => Some(Fact::Int),
            DataType::Pointer { to, .. } => {
                Some(Fact::Pointer(Pointer { points_to_int: is_int(to), ..Pointer::default() }))
            }
            _ => None,
        }
    }

    pub fn learn(&mut self, instruction: &'m Instruction) {
        let [Operand::Name(result), sources @ ..] = &instruction.operands[..] else { return };
        let fact = match (instruction.name.as_str(), instruction.opcode(), sources) {
            ("shl.b64", _, [_, Operand::Integer(shift @ 0..32)]) => Fact::Scaled(1 << shift),
            ("mul.lo.s64", _, [_, Operand::Integer(size @ 1..)]) => Fact::Scaled(*size as u64),
            ("add.s64" | "add.u64", _, [Operand::Name(base), offset]) => {
                Fact::Pointer(self.indexed(base, offset).unwrap_or_default())
            }
            (_, "mov", [source @ Operand::Name(_)]) if self.is_int(source) => Fact::Int,
            ("cvt.u64.u32", _, [Operand::Name(source)]) | (_, "mov" | "cvta", [Operand::Name(source)]) => {
                self.pointer(source).map_or(Fact::Other, Fact::Pointer)
            }
            (_, "ld", [Operand::Address(parts)]) if instruction.has("param") => {
                self.parameter(parts).unwrap_or(Fact::Other)
            }
            ("ld.u32" | "ld.s32", ..) if self.accessed(instruction).is_some_and(|it| it.points_to_int) => {
                Fact::Int
            }
            ("div.s32" | "rem.s32" | "shr.s32", ..) => Fact::Int,
            _ if self.int_operator(instruction).is_some() => Fact::Int,
            _ => Fact::Other,
        };
        self.written.insert(result, fact);
    }
}
