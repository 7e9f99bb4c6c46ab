//! Folds copies of constants away, and packs virtual rows into a frame and the scratch rows.
//!
//! Most registers live within one stretch of straight code that cannot wait. Those share the scratch rows, with
//! each other and with every other warp's, so that a block's working set stays in the host's cache.

use super::{Context, Lowered, malformed};
use crate::code::{Constant, Flow, Function, Op, Role, SCRATCH_ROWS, SPARE_ROWS};
use crate::lanes::{Reg, Value};

/// What is known of a whole register, kept at the index of its first row.
#[derive(Clone, Copy, Default)]
struct Usage {
    reads: u32,
    writes: u32,
}

pub(super) fn first_row(registers: &[Value], value: &Value) -> Option<usize> {
    (!value.reg.is_common()).then(|| registers[value.reg.row()].reg.row())
}

fn usage(function: &mut Function, registers: &[Value]) -> Vec<Usage> {
    let mut usage = vec![Usage::default(); registers.len()];
    for op in &mut function.ops {
        op.operands(|value, role| match (first_row(registers, value), role) {
            (Some(first), Role::Read) => usage[first].reads += 1,
            (Some(first), Role::Write) => usage[first].writes += 1,
            (None, _) => {}
        });
    }
    // The caller reads and writes these too.
    for value in function.parameters.iter().chain(&function.results) {
        usage[value.reg.row()] = Usage { reads: 2, writes: 2 };
    }
    usage
}

pub fn fold_constants(function: &mut Function, registers: &[Value], context: &mut Context) {
    let usage = usage(function, registers);
    let mut folded: Vec<Option<Reg>> = vec![None; registers.len()];
    if !context.module.debug {
        let garbage =
            context.constant(Constant::Bits(u64::from_ne_bytes([crate::memory::GARBAGE; 8])), 2).reg;
        for (row, register) in registers.iter().enumerate() {
            if register.reg.row() == row && register.words <= 2 && usage[row].writes == 0 {
                folded[row] = Some(garbage);
            }
        }
    }
    let substitute = |value: &mut Value, folded: &[Option<Reg>]| {
        if let Some(first) = first_row(registers, value)
            && let Some(constant) = folded[first]
        {
            value.reg = constant.plus((value.reg.row() - first) as u32);
        }
    };
    for op in &mut function.ops {
        match op {
            // A follower must see a parameter or a constant pass through its variable.
            Op::Compute(copy) if copy.flow == Flow::Copy && !context.is_annotated => {
                substitute(&mut copy.from[0], &folded);
                let row = copy.to.reg.row();
                if copy.from[0].reg.is_common() && registers[row] == copy.to && usage[row].writes == 1 {
                    folded[row] = Some(copy.from[0].reg);
                    *op = Op::Nothing;
                }
            }
            Op::Atomic(atomic)
                if atomic.to.words > 0
                    && first_row(registers, &atomic.to).is_some_and(|row| usage[row].reads == 0) =>
            {
                atomic.to = Value::default();
            }
            _ => {}
        }
    }
    function.ops.iter_mut().for_each(|op| op.operands(|value, _| substitute(value, &folded)));
}

#[derive(Clone, Copy)]
enum Life {
    Unused,
    /// Written first, and used only in one stretch, up to this op.
    Brief {
        stretch: usize,
        last: usize,
    },
    Lasting,
}

/// For each op, a number for the stretch of straight code that it lies in.
pub fn stretches(ops: &mut [Op]) -> Vec<usize> {
    let mut is_target = vec![false; ops.len()];
    ops.iter_mut().flat_map(Op::targets).for_each(|target| is_target[*target as usize] = true);
    let mut next = 0;
    let number = |(op, is_target): (&mut Op, bool)| {
        let current = next + usize::from(is_target);
        next = current + usize::from(op.can_wait() || !op.targets().is_empty() || !op.falls_through());
        current
    };
    ops.iter_mut().zip(is_target).map(number).collect()
}

fn lives(function: &mut Function, registers: &[Value]) -> Vec<Life> {
    let stretches = stretches(&mut function.ops);
    let mut lives = vec![Life::Unused; registers.len()];
    for value in function.parameters.iter().chain(&function.results) {
        lives[value.reg.row()] = Life::Lasting;
    }
    for (index, op) in function.ops.iter_mut().enumerate() {
        let (waits, current) = (op.can_wait(), stretches[index]);
        op.operands(|value, role| {
            let Some(first) = first_row(registers, value) else { return };
            lives[first] = match (lives[first], role) {
                _ if waits || registers[first].words > 2 => Life::Lasting,
                (Life::Unused, Role::Write) => Life::Brief { stretch: current, last: index },
                (Life::Brief { stretch, .. }, _) if stretch == current => {
                    Life::Brief { stretch, last: index }
                }
                _ => Life::Lasting,
            };
        });
    }
    lives
}

pub fn pack(function: &mut Function, registers: &[Value], context: &Context) -> Lowered {
    let lives = lives(function, registers);
    let mut places: Vec<Option<Reg>> = vec![None; registers.len()];
    let mut frame_rows = 0;
    // For each scratch row, the first op that may take it.
    let mut free_from = [0; (SCRATCH_ROWS - SPARE_ROWS) as usize];
    let mut place = |value: &mut Value, index: usize| {
        let Some(first) = first_row(registers, value) else { return };
        let words = registers[first].words as usize;
        let reg = *places[first].get_or_insert_with(|| {
            if let Life::Brief { last, .. } = lives[first]
                && let Some(row) =
                    free_from.windows(words).position(|rows| rows.iter().all(|&from| from <= index))
            {
                free_from[row..row + words].fill(last + 1);
                return Reg::common(row as u32);
            }
            frame_rows += words as u32;
            Reg::frame(frame_rows - words as u32)
        });
        value.reg = reg.plus((value.reg.row() - first) as u32);
    };
    function.parameters.iter_mut().chain(&mut function.results).for_each(|value| place(value, 0));
    for (index, op) in function.ops.iter_mut().enumerate() {
        op.operands(|value, _| place(value, index));
    }
    function.frame_rows = frame_rows;

    // The executor reaches rows without checks, on the strength of this one.
    let constants = SCRATCH_ROWS as usize + 2 * context.decoded.constants.len();
    let mut is_sound = true;
    for op in &mut function.ops {
        op.operands(|value, role| {
            let end = match (value.reg.is_common(), role) {
                (false, _) => frame_rows as usize,
                (true, Role::Read) if value.reg.is_constant() => constants,
                (true, _) => SCRATCH_ROWS as usize,
            };
            is_sound &= value.reg.row() + value.words as usize <= end;
        });
    }
    if is_sound { Ok(()) } else { malformed(format!("an operand in `{}` has the wrong size", function.name)) }
}
