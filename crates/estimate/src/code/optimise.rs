//! The optimisations of ptxas that change a kernel's time most. The limits are read from its output.

use super::{Body, Operation, Role, VectorPart};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use warpbook_ptx::{Instruction, Operand};

/// A branch over no more instructions than this becomes a predicate on each of them.
const MOST_PREDICATED: f64 = 8.0;
/// A counted loop of no more instructions than this is unrolled.
const MOST_UNROLLED: f64 = 23.0;
const UNROLLING: u32 = 4;

/// Where each register is written and read.
#[derive(Default)]
struct Uses {
    writers: FxHashMap<u32, Vec<usize>>,
    readers: FxHashMap<u32, Vec<usize>>,
}

impl Uses {
    fn of(body: &Body) -> Self {
        let mut uses = Self::default();
        for (index, step) in body.steps.iter().enumerate() {
            step.writes.iter().for_each(|&register| uses.writers.entry(register).or_default().push(index));
            step.reads.iter().for_each(|&register| uses.readers.entry(register).or_default().push(index));
        }
        uses
    }

    fn writers(&self, register: u32) -> &[usize] {
        self.writers.get(&register).map_or(&[], Vec::as_slice)
    }

    fn readers(&self, register: u32) -> &[usize] {
        self.readers.get(&register).map_or(&[], Vec::as_slice)
    }

    fn writers_in(&self, register: u32, steps: &Range<usize>) -> Vec<usize> {
        self.writers(register).iter().copied().filter(|index| steps.contains(index)).collect()
    }
}

pub fn as_ptxas_would(body: &mut Body, is_debug_build: bool) {
    let (uses, loops) = (Uses::of(body), loops(body));
    mark_indirect(body, &uses);
    if !is_debug_build {
        fuse(body, &uses);
        reuse_reciprocals(body, &uses, &loops);
        vectorise(body);
        predicate(body);
    }
    for steps in &loops {
        let is_outermost = !loops.iter().any(|it| it.start < steps.start && it.end >= steps.end);
        close_loop(body, &uses, steps, is_outermost, !is_debug_build);
    }
}

fn target(body: &Body, branch: usize) -> Option<usize> {
    match (body.instructions[branch].opcode(), body.instructions[branch].operands.first()) {
        ("bra", Some(Operand::Name(label))) => body.labels.get(&**label).copied(),
        _ => None,
    }
}

/// The steps from the target of each backward branch to that branch.
fn loops(body: &Body) -> Vec<Range<usize>> {
    let closed_by = |end| target(body, end).filter(|&start| start <= end).map(|start| start..end + 1);
    (0..body.steps.len()).filter_map(closed_by).collect()
}

fn slots(body: &Body, steps: Range<usize>) -> f64 {
    let slots = |step: &super::Step| match step.operation {
        Operation::Free => 0.0,
        operation if operation.is_division() => 8.0,
        Operation::Other => 1.0,
        _ => step.count,
    };
    body.steps[steps].iter().map(slots).sum()
}

/// Finds the accesses whose addresses depend on something that was loaded.
fn mark_indirect(body: &mut Body, uses: &Uses) {
    let is_access = |index: &usize| matches!(body.steps[*index].role, Role::Access(_));
    let mut pending: Vec<usize> = (0..body.steps.len()).filter(is_access).collect();
    let mut loaded = FxHashSet::default();
    while let Some(index) = pending.pop() {
        for &register in body.steps[index].writes.iter().filter(|&&register| loaded.insert(register)) {
            pending.extend(uses.readers(register));
        }
    }
    for step in &mut body.steps {
        if let Role::Access(kind) = &mut step.role {
            kind.is_indirect = step.reads.first().is_some_and(|address| loaded.contains(address));
        }
    }
}

/// Whether one machine instruction does the work of both.
fn is_fusible(first: &Instruction, second: &Instruction) -> bool {
    let is_float = first.types().any(|of| of.is_float());
    match (first.opcode(), second.opcode()) {
        ("mul", "add" | "sub") if is_float => !first.has("rn") && !second.has("rn"),
        ("mul" | "shl" | "add" | "sub", "add" | "sub") => !is_float && !first.has("hi"),
        ("and" | "or" | "xor", "and" | "or" | "xor") => !first.has("pred"),
        ("and", "setp") => second.operands.last() == Some(&Operand::Integer(0)),
        _ => false,
    }
}

fn fuse(body: &mut Body, uses: &Uses) {
    let mut has_absorbed = vec![false; body.steps.len()];
    for (index, &instruction) in body.instructions.iter().enumerate() {
        let is_fixed = |operand: &Operand| {
            matches!(operand, Operand::Address(parts) if matches!(&parts[..],
                [Operand::Name(name) | Operand::Offset(name, _)] if !name.starts_with('%')))
        };
        let step = &mut body.steps[index];
        // A constant at a fixed address is an operand, and a comparison can take a predicate to combine with.
        if instruction.has("const") && instruction.operands.iter().any(is_fixed) || instruction.has("pred") {
            (step.operation, step.role) = (Operation::Free, Role::Compute);
        }
        let (&[result], false) = (&step.writes[..], has_absorbed[index]) else { continue };
        let readers = uses.readers(result);
        let is_address = instruction.opcode() == "mul" && instruction.has("wide");
        let takes_it =
            |&reader: &usize| !has_absorbed[reader] && is_fusible(instruction, body.instructions[reader]);
        if !(readers.len() == 1 || is_address)
            || uses.writers(result).len() > 1
            || !readers.iter().all(takes_it)
        {
            continue;
        }
        let (operation, count) = (std::mem::replace(&mut step.operation, Operation::Free), step.count);
        for &reader in readers {
            has_absorbed[reader] = true;
            if operation == Operation::IntegerProduct {
                (body.steps[reader].operation, body.steps[reader].count) = (operation, count);
            }
        }
    }
}

/// Most of an integer division finds the divisor's reciprocal, which is done once for each divisor.
fn reuse_reciprocals(body: &mut Body, uses: &Uses, loops: &[Range<usize>]) {
    let mut divisors = FxHashSet::default();
    for (index, step) in body.steps.iter_mut().enumerate() {
        let (Operation::IntegerDivision, Some(&divisor)) = (step.operation, step.reads.last()) else {
            continue;
        };
        let innermost = loops.iter().filter(|steps| steps.contains(&index)).min_by_key(|steps| steps.len());
        let is_invariant = innermost.is_some_and(|steps| uses.writers_in(divisor, steps).is_empty());
        let is_number = matches!(body.instructions[index].operands.last(), Some(Operand::Integer(_)));
        if !divisors.insert(divisor) || is_invariant || is_number {
            step.operation = Operation::RepeatedDivision;
        }
    }
}

/// The base and the offset of a plain load or store of one word in shared memory.
fn shared_word(instruction: &Instruction) -> Option<(&str, i64)> {
    let is_plain =
        instruction.modifiers().count() == 2 && instruction.has("shared") && instruction.guard.is_none();
    let address = instruction
        .operands
        .iter()
        .find_map(|it| if let Operand::Address(parts) = it { parts.first() } else { None });
    match address.filter(|_| is_plain && instruction.types().all(|of| of.bits == 32))? {
        Operand::Name(base) => Some((base, 0)),
        Operand::Offset(base, offset) => Some((base, *offset)),
        _ => None,
    }
}

/// Joins neighbouring words of shared memory that are loaded, or stored, with nothing in between to forbid it.
fn vectorise(body: &mut Body) {
    let starts: FxHashSet<usize> = body.labels.values().copied().collect();
    let (mut stretch, mut latest) = (0, "");
    let mut words = FxHashMap::default();
    for (index, instruction) in body.instructions.iter().enumerate() {
        let is_obstacle = match body.steps[index].role {
            Role::Compute => false,
            Role::Access(_) => {
                instruction.has("shared") && std::mem::replace(&mut latest, instruction.opcode()) != latest
            }
            _ => true,
        };
        stretch += usize::from(is_obstacle || starts.contains(&index));
        if let Some((base, offset)) = shared_word(instruction) {
            words.entry((stretch, base, offset)).or_insert(index);
        }
    }
    for (&(stretch, base, offset), &index) in &words {
        let vector = |bytes: i64| {
            let start = offset - offset.rem_euclid(bytes);
            let parts = (start..start + bytes).step_by(4).map(|at| words.get(&(stretch, base, at)).copied());
            let first = parts.collect::<Option<Vec<_>>>()?.into_iter().min()?;
            Some(VectorPart {
                bytes: bytes as u32,
                offset: (offset - start) as u32,
                is_first: first == index,
            })
        };
        if let Role::Access(kind) = &mut body.steps[index].role {
            kind.vector = vector(16).or_else(|| vector(8));
        }
    }
}

/// Removes short forward branches. What they skip waits for their condition, and what follows does not.
fn predicate(body: &mut Body) {
    for index in (0..body.steps.len()).rev() {
        let Some(skipped) = target(body, index).filter(|&end| end > index).map(|end| index + 1..end) else {
            continue;
        };
        let is_movable = |at: usize| {
            let step = &body.steps[at];
            matches!(step.role, Role::Compute | Role::Access(_))
                && !step.operation.is_division()
                && target(body, at).is_none_or(|end| end > at)
        };
        let is_short = skipped.len() < 32 && slots(body, skipped.clone()) <= MOST_PREDICATED;
        if is_short && skipped.clone().all(is_movable) {
            let condition =
                body.instructions[index].guard.as_ref().and(body.steps[index].reads.last().copied());
            (body.steps[index].operation, body.steps[index].role) = (Operation::Free, Role::Compute);
            body.steps[skipped].iter_mut().for_each(|step| step.reads.extend(condition));
        }
    }
}

/// The comparison that ends a loop, if it compares integers: as its last branch has it, or the one before that.
fn comparison(body: &Body, uses: &Uses, steps: &Range<usize>) -> Option<usize> {
    let branch = steps.clone().rev().take(2).find(|&index| body.instructions[index].guard.is_some())?;
    let &[index] = &uses.writers_in(*body.steps[branch].reads.last()?, steps)[..] else { return None };
    let instruction = body.instructions[index];
    (instruction.opcode() == "setp" && !instruction.types().any(|of| of.is_float())).then_some(index)
}

fn close_loop(body: &mut Body, uses: &Uses, steps: &Range<usize>, is_outermost: bool, may_unroll: bool) {
    let (end, comparison) = (steps.end - 1, comparison(body, uses, steps));
    body.steps[end].role = Role::Loop { unrolled: 1 };
    let Some(comparison) = comparison else { return };
    body.steps[comparison].counted_loop = is_outermost.then(|| steps.clone());

    let adds_number = |index: usize| {
        let instruction = body.instructions[index];
        instruction.opcode() == "add" && matches!(instruction.operands.last(), Some(Operand::Integer(_)))
    };
    // The compiler often counts with one sum, and compares a second sum that is made from it.
    let counts = |index: usize| {
        adds_number(index)
            || body.instructions[index].opcode() == "add"
                && body.steps[index].reads.iter().flat_map(|&it| uses.writers_in(it, steps)).all(adds_number)
    };
    let changing: Vec<_> =
        body.steps[comparison].reads.iter().flat_map(|&it| uses.writers_in(it, steps)).collect();
    let is_counted = matches!(changing[..], [index] if counts(index));
    let is_simple = (steps.start..end).all(|index| {
        matches!(body.steps[index].role, Role::Compute | Role::Access(_))
            && !matches!(body.instructions[index].opcode(), "bra" | "atom" | "red" | "wmma")
    });
    let is_small = slots(body, steps.clone()) <= MOST_UNROLLED;
    if may_unroll && is_counted && is_simple && is_small && !body.rolled.contains(&steps.start) {
        let overhead: Vec<_> =
            steps.clone().filter(|&it| adds_number(it) || changing.contains(&it)).collect();
        for index in overhead.into_iter().chain([comparison, end]) {
            body.steps[index].count /= f64::from(UNROLLING);
        }
        body.steps[end].role = Role::Loop { unrolled: UNROLLING };
    }
}
