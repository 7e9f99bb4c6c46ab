//! Whether the values in memory can change which addresses a kernel uses, or how much work it does.
//!
//! It follows loaded values through registers, whatever the order of the code, and errs towards "they can".

use crate::{Instruction, Operand, Statement};
use std::collections::HashSet;

/// Their time depends on their operands.
const UNEVEN: [&str; 5] = ["div", "rem", "rcp", "sqrt", "nanosleep"];
/// They read the carry flag, which has no name to follow.
const CARRYING: [&str; 3] = ["addc", "subc", "madc"];

fn names(operand: &Operand) -> Vec<&str> {
    match operand {
        Operand::Name(name) | Operand::Offset(name, _) | Operand::Not(name) | Operand::Negated(name) => {
            name.split('.').take(1).collect()
        }
        Operand::Address(parts) | Operand::Vector(parts) | Operand::List(parts) => {
            parts.iter().flat_map(names).collect()
        }
        Operand::Pair(first, second) => [names(first), names(second)].concat(),
        Operand::Integer(_) | Operand::Single(_) | Operand::Double(_) => Vec::new(),
    }
}

fn is_address(operand: &Operand) -> bool {
    matches!(operand, Operand::Address(_))
}

fn holds_data(operand: &Operand, data: &HashSet<&str>) -> bool {
    names(operand).iter().any(|name| data.contains(name))
}

/// The registers that may hold something computed from memory.
fn data_registers<'p>(code: &[&'p Instruction]) -> HashSet<&'p str> {
    let mut data = HashSet::new();
    loop {
        let known = data.len();
        for instruction in code {
            let Some((result, sources)) = instruction.operands.split_first() else { continue };
            let is_source = sources.iter().any(is_address) && !instruction.has("param")
                || CARRYING.contains(&instruction.opcode());
            if !is_address(result) && (is_source || sources.iter().any(|it| holds_data(it, &data))) {
                data.extend(names(result));
            }
        }
        if data.len() == known {
            return data;
        }
    }
}

pub fn addresses_depend_on_data(ptx: &str, entry: &str) -> bool {
    steers(ptx, entry, &[])
}

pub fn is_steered_by_data(ptx: &str, entry: &str) -> bool {
    steers(ptx, entry, &UNEVEN)
}

/// Whether data can reach an address, a condition, a call, or an operand of one of the `opcodes`.
fn steers(ptx: &str, entry: &str, opcodes: &[&str]) -> bool {
    let module = crate::parse(ptx).unwrap_or_default();
    let Some(body) = module.function(entry).and_then(|kernel| kernel.body.as_ref()) else { return true };
    let code: Vec<_> = body
        .iter()
        .filter_map(|it| if let Statement::Instruction(it) = it { Some(it) } else { None })
        .collect();
    let data = data_registers(&code);
    code.iter().any(|instruction| {
        let all_matter = instruction.opcode() == "brx" || opcodes.contains(&instruction.opcode());
        let steering = instruction.operands.iter().filter(|operand| all_matter || is_address(operand));
        instruction.opcode() == "call" || steering.chain(&instruction.guard).any(|it| holds_data(it, &data))
    })
}
