//! Works out which kernel parameters and variables each address is computed from.
//!
//! That names the array in a finding, catches an overrun that lands in another allocation, and shows which
//! allocations a kernel only reads. It ignores the order of the code, and errs towards "unknown".

use super::Context;
use crate::code::{Access, Constant, Flow, Function, Op, Role, Symbol};
use crate::lanes::Value;

/// Sweeps after which every register that still changes would be a sign of hostile input.
const MAX_SWEEPS: usize = 32;

struct Tracer<'a> {
    context: &'a Context<'a>,
    registers: &'a [Value],
    /// For each register, at the index of its first row.
    sets: Vec<u64>,
    roots: Vec<Constant>,
}

impl Tracer<'_> {
    fn of(&mut self, value: Value) -> u64 {
        if value.words < 2 {
            return 0;
        }
        match self.context.constant_at(value.reg) {
            None if value.reg.is_common() => 0,
            None => self.sets[self.registers[value.reg.row()].reg.row()],
            Some(Constant::Bits(_)) => 0,
            Some(Constant::Address(Symbol::Shared(_) | Symbol::Parameters, _)) => Access::PRIVATE_ROOT,
            Some(root) => match self.roots.iter().position(|&known| known == root) {
                Some(index) => 1 << index,
                None if self.roots.len() as u32 == Access::PARAMETER_ROOTS.start => Access::UNKNOWN_ROOT,
                None => {
                    self.roots.push(root);
                    1 << (self.roots.len() - 1)
                }
            },
        }
    }

    /// Returns whether that was news.
    fn add(&mut self, value: Value, set: u64) -> bool {
        let known = &mut self.sets[self.registers[value.reg.row()].reg.row()];
        std::mem::replace(known, *known | set) & set != set
    }

    fn sweep(&mut self, ops: &mut [Op]) -> bool {
        let mut changed = false;
        for op in ops {
            match op {
                // Halves that are put together may be those of any pointer.
                Op::Compute(op) if op.to.words == 1 => changed |= self.add(op.to, Access::UNKNOWN_ROOT),
                Op::Compute(op) => {
                    let sources = if op.flow == Flow::Select { &op.from[..2] } else { &op.from };
                    let set = sources.iter().fold(0, |set, &value| set | self.of(value));
                    changed |= self.add(op.to, set);
                }
                Op::LocalAddress { to, .. } => changed |= self.add(*to, Access::PRIVATE_ROOT),
                _ => op.operands(|value, role| {
                    changed |= role == Role::Write && self.add(*value, Access::UNKNOWN_ROOT)
                }),
            }
        }
        changed
    }
}

pub fn trace(function: &mut Function, registers: &[Value], context: &Context) {
    let mut tracer = Tracer { context, registers, sets: vec![0; registers.len()], roots: Vec::new() };
    let mut bits = Access::PARAMETER_ROOTS;
    for &parameter in &function.parameters {
        let bit = bits.next().filter(|_| parameter.words == 2);
        tracer.add(parameter, bit.map_or(Access::UNKNOWN_ROOT, |bit| 1 << bit));
    }
    let settled = (0..MAX_SWEEPS).any(|_| !tracer.sweep(&mut function.ops));
    for op in &mut function.ops {
        let access = match op {
            Op::Load(access) | Op::Store(access) => access,
            Op::Atomic(atomic) => &mut atomic.access,
            Op::Call(call) => {
                let roots =
                    |&argument: &Value| if settled { tracer.of(argument) } else { Access::UNKNOWN_ROOT };
                call.roots = call.arguments.iter().map(roots).collect();
                continue;
            }
            _ => continue,
        };
        access.roots = match tracer.of(access.address) {
            _ if access.is_shared => Access::PRIVATE_ROOT,
            roots if settled && roots != 0 => roots,
            _ => Access::UNKNOWN_ROOT,
        };
    }
    function.roots = tracer.roots;
}
