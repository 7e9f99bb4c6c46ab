//! Tells a thread that skips a barrier and carries on from one that exits before it, which is correct.
//!
//! Only a `-G` build has the shape of its source, and so only there can the two be told apart. Wherever the shape
//! is not plain it errs towards "exits".

use crate::code::{Callee, Function, Op};

/// Gives each `return` of a kernel an op of its own, so that where a thread exits shows the way that it came.
pub fn separate_returns(function: &mut Function) {
    function.end = function.sources.last().map_or(0, |source| source.position);
    for index in 0..function.ops.len() {
        if let Op::Jump(target) = function.ops[index]
            && let Some(Op::Return) = function.ops[target as usize..]
                .iter()
                .find(|op| !matches!(op, Op::Nothing | Op::Annotation(_)))
        {
            function.ops[index] = Op::Return;
        }
    }
}

fn targets(op: &Op) -> &[u32] {
    match op {
        Op::Jump(target) | Op::Branch { target, .. } => std::slice::from_ref(target),
        Op::Switch { targets, .. } => targets,
        _ => &[],
    }
}

/// The op at which the way through `barrier` meets a way round it, if the code from there on does anything.
/// A thread that exits at or after that op has passed it, and the threads at the barrier have yet to.
pub fn tail_after(function: &Function, barrier: u32) -> Option<u32> {
    let ops = &function.ops;
    let jumps = || (0..).zip(ops).flat_map(|(from, op)| targets(op).iter().map(move |&to| (from, to)));
    let mut tail = barrier + 1;
    while let Some(beyond) = jumps()
        .filter_map(|(from, to)| match () {
            () if from < tail && to > tail => Some(to),
            () if from >= tail && to < tail => Some(from + 1),
            () => None,
        })
        .max()
    {
        tail = beyond;
    }
    let (mut seen, mut next) = (vec![false; ops.len()], vec![barrier]);
    while let Some(at) = next.pop() {
        if at < tail && !std::mem::replace(&mut seen[at as usize], true) {
            let op = &ops[at as usize];
            if matches!(op, Op::Return | Op::Exit) {
                return None;
            }
            next.extend(targets(op).iter().copied().chain(op.falls_through().then_some(at + 1)));
        }
    }
    let has_way_round = jumps().any(|(from, to)| from < barrier && to > barrier);
    let does_something = |op: &Op| match op {
        Op::Call(call) => matches!(call.callee, Callee::Runtime(_)),
        op => matches!(op, Op::Store(_) | Op::Atomic(_) | Op::Branch { .. }),
    };
    (has_way_round && ops.get(tail as usize..)?.iter().any(does_something)).then_some(tail)
}
