//! Finds the registers that [lockstep](crate::execute) may be able to keep as formulas, and gives each a slot.
//!
//! It need only be a good guess. Whether a formula holds is decided while the kernel runs.

use super::allocate::first_row;
use crate::code::{Function, Op, Role, Special};
use crate::lanes::{Rule, Value};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

/// A register or a constant that may have a formula.
#[derive(Clone)]
pub struct Slot {
    pub value: Value,
    /// The ops at which it may hold something that is still to be read.
    pub life: RangeInclusive<u32>,
}

/// The slots of one op's operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SlotUse {
    /// The first is the address of a load or a store.
    pub sources: [u16; 4],
    pub result: u16,
    /// Whether any is a register's.
    pub has_any: bool,
}

impl SlotUse {
    /// The slot of an operand that is always in its rows. It never has a formula.
    pub const ROWS: u16 = 0;
    /// The slot of an operand that is absent. It always has one.
    pub const ABSENT: u16 = 1;
}

/// What a register may hold, from the narrowest to the widest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Uniform,
    Affine,
    Any,
}

/// The first row of the register that an operand is in, unless it is absent or a constant.
fn row_of(registers: &[Value], value: &Value) -> Option<usize> {
    (value.words > 0).then(|| first_row(registers, value))?
}

fn operands(op: &mut Op, wanted: Role) -> Vec<Value> {
    let mut values = Vec::new();
    op.operands(|value, role| values.extend((role == wanted).then_some(*value)));
    values
}

/// In the order of [`SlotUse::sources`]. An address or a copy may take the low word of a wide register, and needs only
/// the low words of its formula. So that counts as reading all of it.
fn sources(op: &mut Op, registers: &[Value]) -> Vec<Value> {
    let (mut sources, is_copy) = match op {
        Op::Compute(op) => (op.from.to_vec(), op.lane_loop.rule == Rule::Copy),
        _ => (operands(op, Role::Read), false),
    };
    if let Some(first) = sources.first_mut().filter(|_| is_copy || op.access().is_some())
        && row_of(registers, first) == Some(first.reg.row())
    {
        *first = registers[first.reg.row()];
    }
    sources
}

fn result_class(op: &Op, sources: &[Class]) -> Class {
    let widest = sources.iter().copied().max().unwrap_or(Class::Uniform);
    match op {
        Op::Special(_, Special::Thread(0 | 1)) => Class::Affine,
        Op::Special(_, Special::Lane | Special::Warp | Special::ActiveMask) => Class::Any,
        Op::Special(..) => Class::Uniform,
        Op::Load(access) if widest == Class::Uniform && access.bytes == 4 && !access.is_shared => {
            Class::Uniform
        }
        Op::Compute(_) if widest != Class::Affine => widest,
        Op::Compute(op) => match op.lane_loop.rule {
            Rule::None | Rule::And | Rule::Or => Class::Any,
            Rule::Multiply | Rule::MultiplyAdd | Rule::MultiplyWide(_) if sources[0] == sources[1] => {
                if sources[0] == Class::Affine {
                    Class::Any
                } else {
                    Class::Affine
                }
            }
            // Most guards let a whole block through.
            Rule::Compare(..) | Rule::CompareWide(_) => Class::Uniform,
            _ => Class::Affine,
        },
        _ => Class::Any,
    }
}

/// The class of each register, at the index of its first row.
fn classify(ops: &mut [Op], registers: &[Value]) -> Vec<Class> {
    let mut classes = vec![Class::Uniform; registers.len()];
    let all: Vec<_> = ops.iter_mut().map(|op| [sources(op, registers), operands(op, Role::Write)]).collect();
    // A formula is for a whole register, and an op has slots for four sources.
    for (index, value) in all.iter().flatten().flat_map(|values| values.iter().enumerate()) {
        if let Some(row) = row_of(registers, value)
            && (*value != registers[row] || value.words > 2 || index >= 4)
        {
            classes[row] = Class::Any;
        }
    }
    let (mut has_changed, mut source_classes) = (true, Vec::new());
    while std::mem::take(&mut has_changed) {
        for (op, [sources, results]) in ops.iter().zip(&all) {
            source_classes.clear();
            source_classes.extend(
                sources.iter().map(|it| row_of(registers, it).map_or(Class::Uniform, |row| classes[row])),
            );
            let class = result_class(op, &source_classes);
            for row in results.iter().filter_map(|value| first_row(registers, value)) {
                has_changed |= class > classes[row];
                classes[row] = classes[row].max(class);
            }
        }
    }
    classes
}

/// Comes before the rows are packed.
pub fn assign(function: &mut Function, registers: &[Value]) {
    let classes = classify(&mut function.ops, registers);
    let Function { ops, slots, slot_uses, .. } = function;
    let mut numbers = FxHashMap::default();
    slots.resize(2, Slot { value: Value::default(), life: 0..=0 });
    for (pc, op) in (0..).zip(ops) {
        let mut has_any = false;
        let mut slot_of = |value: &Value| {
            let is_known = numbers.contains_key(&(value.reg, value.words));
            match row_of(registers, value) {
                _ if value.words == 0 => return SlotUse::ABSENT,
                _ if !is_known && slots.len() > u16::MAX.into() => return SlotUse::ROWS,
                Some(row) if classes[row] == Class::Any => return SlotUse::ROWS,
                register => has_any |= register.is_some(),
            }
            let number = *numbers.entry((value.reg, value.words)).or_insert_with(|| {
                slots.push(Slot { value: *value, life: pc + 1..=pc });
                slots.len() - 1
            });
            slots[number].life = *slots[number].life.start()..=pc;
            number as u16
        };
        let from = sources(op, registers);
        let sources = std::array::from_fn(|index| from.get(index).map_or(SlotUse::ABSENT, &mut slot_of));
        let result = operands(op, Role::Write).first().map_or(SlotUse::ROWS, slot_of);
        slot_uses.push(SlotUse { sources, result, has_any });
    }
}

/// Comes after the rows are packed.
pub fn locate(Function { ops, slots, slot_uses, .. }: &mut Function) {
    for (op, used) in ops.iter_mut().zip(&*slot_uses).filter(|(_, used)| used.result != SlotUse::ROWS) {
        let slot = &mut slots[usize::from(used.result)];
        slot.value = operands(op, Role::Write)[0];
        // Only a temporary is confined to the ops between its first and its last use.
        if !slot.value.reg.is_common() {
            slot.life = 0..=u32::MAX;
        }
    }
}
