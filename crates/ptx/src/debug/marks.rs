//! Finds where a `-G` build begins each statement of its source, and where it assigns each variable.
//!
//! DWARF says which register holds a variable between two labels, in the order of the text. That is wrong wherever
//! control does not follow the text. But the compiler gives each assignment a register of its own, which one
//! instruction writes. So a variable's value is that of its latest such write, and the copies that merely carry it to
//! where two paths join are no assignments.

use super::{Function, Storage};
use crate::{Instruction, Operand, Position, Statement};
use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark<'a> {
    /// A statement begins, or goes on after a call or a branch.
    Statement { position: Position, scope: usize, begins_loop: bool },
    /// The variable with this index has just been given the register's value.
    Assigned { variable: usize, register: &'a str },
}

/// Each mark, with the index in `body` that it comes before, in order.
pub fn marks<'a>(body: &'a [Statement], function: &Function) -> Vec<(usize, Mark<'a>)> {
    let mut marks = assignments(body, function);
    marks.extend(statements(body, function));
    marks.sort_by_key(|&(index, _)| index);
    marks
}

pub(super) fn instructions(body: &[Statement]) -> impl Iterator<Item = (usize, &Instruction)> {
    body.iter().enumerate().filter_map(|(index, statement)| match statement {
        Statement::Instruction(instruction) => Some((index, instruction)),
        _ => None,
    })
}

pub(super) fn names(operand: &Operand) -> Vec<&str> {
    match operand {
        Operand::Name(name) => vec![name],
        Operand::Vector(parts) => parts.iter().flat_map(names).collect(),
        Operand::Pair(first, second) => [names(first), names(second)].concat(),
        _ => Vec::new(),
    }
}

pub(super) fn written_registers(instruction: &Instruction) -> Vec<&str> {
    let only_reads = match instruction.opcode() {
        "bar" | "barrier" => !instruction.has("red"),
        opcode => matches!(opcode, "bra" | "brx" | "call" | "nanosleep"),
    };
    instruction.operands.first().filter(|_| !only_reads).map(names).unwrap_or_default()
}

pub(super) fn copied_from(instruction: &Instruction) -> Option<&str> {
    match (instruction.opcode(), &instruction.operands[..]) {
        ("mov", [Operand::Name(_), Operand::Name(source)]) => Some(source),
        _ => None,
    }
}

/// One instruction that writes a register.
#[derive(Clone, Copy)]
struct Write<'a> {
    index: usize,
    copied_from: Option<&'a str>,
}

pub(super) fn registers_of(storage: &Storage) -> &[String] {
    if let Storage::Registers(all) = storage { all } else { &[] }
}

fn assignments<'a>(body: &'a [Statement], function: &Function) -> Vec<(usize, Mark<'a>)> {
    let mut writes = HashMap::<&str, Vec<Write>>::new();
    for (index, instruction) in instructions(body) {
        let copied_from = copied_from(instruction);
        for register in written_registers(instruction) {
            writes.entry(register).or_default().push(Write { index, copied_from });
        }
    }
    // Registers such as `%tid.x` are never written either, but have no number.
    let is_undefined = |register: &str| register.starts_with('%') && register.ends_with(char::is_numeric);
    let named: HashSet<&str> =
        function.variables.iter().flat_map(|it| registers_of(&it.storage)).map(String::as_str).collect();

    let mut marks = Vec::new();
    for (variable, declared) in function.variables.iter().enumerate() {
        let own: HashSet<&str> = registers_of(&declared.storage).iter().map(String::as_str).collect();
        let carries_own_value = |source: &str| match writes.get(source).map(Vec::as_slice) {
            None => is_undefined(source),
            Some([_]) if named.contains(source) => own.contains(source),
            Some(all) => all.iter().all(|write| write.copied_from.is_some_and(|from| own.contains(from))),
        };
        for (&register, all) in writes.iter().filter(|(register, _)| own.contains(**register)) {
            let assigns = |write: &&Write| {
                write.copied_from.is_none_or(|source| all.len() == 1 && !carries_own_value(source))
            };
            let mark = Mark::Assigned { variable, register };
            marks.extend(all.iter().filter(assigns).map(|write| (write.index + 1, mark)));
        }
    }
    marks
}

fn statements<'a>(body: &[Statement], function: &Function) -> Vec<(usize, Mark<'a>)> {
    let mut labels = HashMap::new();
    for (index, statement) in body.iter().enumerate() {
        if let Statement::Label(name) = statement {
            labels.insert(name.as_str(), index);
        }
    }
    // For each label that is jumped to, whether a jump comes from further down.
    let mut targets = HashMap::<usize, bool>::new();
    for (index, jump) in instructions(body).filter(|(_, instruction)| instruction.opcode() == "bra") {
        for &target in jump.operands.iter().flat_map(names).filter_map(|name| labels.get(name)) {
            *targets.entry(target).or_default() |= target < index;
        }
    }
    // An inner scope comes later, and so takes its part from the outer one.
    let mut scopes = vec![0; body.len()];
    for (scope, declared) in function.scopes.iter().enumerate() {
        if let Some((start, end)) = &declared.labels
            && let (Some(&start), Some(&end)) = (labels.get(start.as_str()), labels.get(end.as_str()))
        {
            scopes[start..end.max(start)].fill(scope);
        }
    }

    let (mut marks, mut place) = (Vec::new(), None);
    let (mut is_new, mut is_resumed, mut begins_loop) = (false, false, false);
    for (index, statement) in body.iter().enumerate() {
        match statement {
            // Line 0 belongs to no statement, and column 0 is the code that receives the parameters.
            Statement::Source(position, _) => {
                (place, is_new) = (Some(*position).filter(|it| it.line != 0 && it.column != 0), true);
            }
            Statement::Label(_) if let Some(is_loop) = targets.get(&index) => {
                (is_resumed, begins_loop) = (true, begins_loop || *is_loop);
            }
            Statement::Instruction(instruction) => {
                // The copies and jumps that join paths have no line, and only seem to have the previous one.
                let has_line = is_new || is_resumed && !matches!(instruction.opcode(), "mov" | "bra");
                if let Some(position) = place.filter(|_| has_line) {
                    marks.push((index, Mark::Statement { position, scope: scopes[index], begins_loop }));
                    (is_new, is_resumed, begins_loop) = (false, false, false);
                }
                is_resumed |= instruction.opcode() == "call";
                begins_loop &= instruction.opcode() != "bra" || instruction.guard.is_none();
            }
            _ => {}
        }
    }
    marks
}
