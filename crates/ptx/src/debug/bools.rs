//! Finds the registers of `bool` variables that the debug information leaves out.
//!
//! When a comparison is kept for later, the compiler turns its predicate into a byte with `selp.u16`, and often does
//! not say whose byte that is. It belongs to the variable that it is copied into, or else to the one that its line
//! declares. Otherwise it is a new value for some variable, and those that it may be for are marked as unknown.

use super::marks::{copied_from, instructions, names, registers_of, written_registers};
use super::{Function, ScopedVariable, Storage};
use crate::{Instruction, Operand, Statement};
use std::collections::BTreeMap;
use warpbook_model::{DataType, Scalar};

/// The number of a `.file`, and a line of it.
type Line = (u32, u32);

struct Body<'a>(Vec<(Line, &'a Instruction)>);

impl<'a> Body<'a> {
    fn new(statements: &'a [Statement]) -> Self {
        let line_at = |index: usize| {
            statements[..index].iter().rev().find_map(|statement| match statement {
                Statement::Source(at, _) if at.line != 0 => Some((at.file, at.line)),
                _ => None,
            })
        };
        Self(instructions(statements).map(|(index, it)| (line_at(index).unwrap_or_default(), it)).collect())
    }

    /// The lines of the instructions after `start` that name a register.
    fn uses(&self, register: &str, start: usize) -> impl Iterator<Item = Line> {
        let has_it = move |it: &Instruction| it.operands.iter().any(|it| names(it).contains(&register));
        self.0[start + 1..].iter().filter(move |(_, it)| has_it(it)).map(|&(line, _)| line)
    }

    /// The register, and those that it is copied into where paths join.
    fn copies(&self, register: &'a str) -> Vec<&'a str> {
        let (mut found, mut next) = (vec![register], 0);
        while let Some(&source) = found.get(next) {
            let joins = self.0.iter().filter(|(_, it)| it.has("u16") && copied_from(it) == Some(source));
            let new: Vec<_> =
                joins.flat_map(|(_, it)| written_registers(it)).filter(|it| !found.contains(it)).collect();
            found.extend(new);
            next += 1;
        }
        found
    }
}

fn made_byte(instruction: &Instruction) -> Option<&str> {
    match &instruction.operands[..] {
        [Operand::Name(to), Operand::Integer(1), Operand::Integer(0), _]
            if instruction.name == "selp.u16" =>
        {
            Some(to)
        }
        _ => None,
    }
}

fn holds(variable: &ScopedVariable, register: &str) -> bool {
    registers_of(&variable.storage).iter().any(|own| own == register)
}

fn add_register(variable: &mut ScopedVariable, register: &str) {
    variable.storage = Storage::Registers([registers_of(&variable.storage), &[register.into()]].concat());
}

impl Function {
    /// The same function, with what its code tells of its `bool` variables.
    pub fn with_bools(&self, statements: &[Statement]) -> Self {
        let (body, mut function) = (Body::new(statements), self.clone());
        let is_in_registers = |it: &&mut ScopedVariable| {
            it.data_type == DataType::Scalar(Scalar::Bool)
                && matches!(it.storage, Storage::Registers(_) | Storage::Constant(_) | Storage::Unknown)
        };
        let mut bools: Vec<_> = function.variables.iter_mut().filter(is_in_registers).collect();

        let mut unclaimed = BTreeMap::<Line, Vec<(usize, &str)>>::new();
        for (index, &(line, instruction)) in body.0.iter().enumerate() {
            let is_named = |register: &&str| self.variables.iter().any(|it| holds(it, register));
            let Some(register) = made_byte(instruction).filter(|it| !is_named(it)) else { continue };
            let (copies, uses) = (body.copies(register), Vec::from_iter(body.uses(register, index)));
            let is_temporary = copies.len() == 1 && !uses.is_empty() && uses.iter().all(|&at| at == line);
            match bools.iter_mut().find(|variable| copies.iter().any(|copy| holds(variable, copy))) {
                Some(variable) => add_register(variable, register),
                None if is_temporary => {}
                None => unclaimed.entry(line).or_default().push((index, register)),
            }
        }

        let mut lost = Vec::new();
        for (line, bytes) in unclaimed {
            let declared: Vec<_> = bools.iter_mut().filter(|it| (it.file, it.line) == line).collect();
            if declared.len() == bytes.len() {
                declared.into_iter().zip(bytes).for_each(|(it, (_, register))| add_register(it, register));
            } else {
                lost.extend(bytes.into_iter().map(|(index, _)| (line, index)));
            }
        }
        for variable in bools {
            // A variable whose old value is still used after the byte is made has not been given that byte.
            let may_be_given = |&((file, line), index): &(Line, usize)| {
                let is_used = |own: &String| body.uses(own, index).next().is_some();
                file == variable.file
                    && variable.line <= line
                    && !registers_of(&variable.storage).iter().any(is_used)
            };
            if lost.iter().any(may_be_given) {
                variable.storage = Storage::Unknown;
            }
        }
        function
    }
}
