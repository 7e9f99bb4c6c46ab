//! Turns the executor's events into a follower's.

use super::{ActiveLanes, Annotation, BlockId, Event, MemoryAccess, Register};
use crate::code::{Callee, Exchange, Op, SCRATCH_ROWS, Update};
use crate::execute::{
    Action, ArrayAccess, BlockEvent, BlockState, Executor, Frame, Running, Step, WarpEvent, fail,
};
use crate::lanes::Value;
use crate::observers::Observer;
use warpbook_model::SimulatorError;

/// Stands for what a lane has offered to a shuffle, since its partners may come from elsewhere in the code.
const OFFERED: Register = SCRATCH_ROWS..SCRATCH_ROWS + 1;

/// It has no state, as the follower is kept with the launch.
#[derive(Default)]
pub struct Forwarder;

fn register(value: Value, frame: &Frame) -> Register {
    let row = value.reg.row() as u32;
    match value.reg.is_common() {
        true if row >= SCRATCH_ROWS => 0..0,
        true => row..row + value.words,
        false => OFFERED.end + frame.first_row + row..OFFERED.end + frame.first_row + row + value.words,
    }
}

fn tell(at: &Running, event: Event) -> Step {
    match &at.executor.launch.follower {
        Some(follower) if follower.borrow_mut().event(at as &dyn ActiveLanes, event).is_break() => {
            fail(SimulatorError::Cancelled)
        }
        _ => Ok(()),
    }
}

fn annotation(at: &Running, annotation: Annotation) -> Step {
    match annotation {
        Annotation::Entered => tell(at, Event::Entered),
        Annotation::Statement { scope, begins_loop } => {
            tell(at, Event::Statement { scope: scope as usize, begins_loop })
        }
        Annotation::Assigned { variable, value } => {
            let values = &std::array::from_fn(|lane| at.registers.lane(value, lane));
            let register = register(value, &at.path.frame);
            tell(at, Event::Assigned { variable: variable as usize, values, register })
        }
    }
}

fn op(at: &Running, op: &Op) -> Step {
    let own = |value: Value| register(value, &at.path.frame);
    let compute = |to: Value, from: &[Register]| tell(at, Event::Computing { to: own(to), from });
    let combine = |to: Value, from: &[Register]| tell(at, Event::Combining { to: own(to), from });
    match op {
        Op::Annotation(it) => annotation(at, *it),
        _ if !at.warp.is_watched() => Ok(()),
        Op::Compute(op) => compute(op.to, &op.from.map(own)),
        Op::Special(to, _) | Op::Undefined(to) | Op::LocalAddress { to, .. } => compute(*to, &[]),
        Op::Barrier(op) => combine(op.to, &[own(op.predicate)]),
        Op::Call(call) if matches!(call.callee, Callee::Runtime(_)) => {
            call.results.iter().try_for_each(|&result| compute(result, &[]))
        }
        Op::Collective(op) => match op.exchange {
            Exchange::ShuffleUp | Exchange::ShuffleDown | Exchange::ShuffleXor | Exchange::ShuffleIndex => {
                tell(at, Event::Computing { to: OFFERED, from: &[own(op.from[0])] })?;
                compute(op.predicate, &[])
            }
            _ => combine(op.to, &[own(op.from[0])]),
        },
        Op::Matrix(op) => {
            let [sources @ .., result] = &op.fragments;
            let from: Vec<_> = sources.iter().flat_map(|it| &it.values).map(|&value| own(value)).collect();
            result.values.iter().try_for_each(|&to| combine(to, &from))
        }
        _ => Ok(()),
    }
}

fn access(at: &Running, &ArrayAccess { access, located, action, update, .. }: &ArrayAccess) -> Step {
    let own = |value: Value| register(value, &at.path.frame);
    let mut data = access.data.map(|reg| own(Value { reg, words: 1 }));
    let (mut words, mut result) = (access.words(), 0..0);
    if let (Action::Atomic, Op::Atomic(atomic)) = (action, &at.function.ops[at.path.frame.pc as usize]) {
        result = own(atomic.to);
        if atomic.update == Update::CompareAndSwap {
            (data[0], words) = (own(atomic.replacement), 1);
        }
    }
    let access = MemoryAccess {
        action,
        lanes: located.mask,
        addresses: &std::array::from_fn(|lane| at.address(access, lane)),
        bytes: access.bytes,
        data: &data[..words],
        result,
        is_update: update.is_some_and(|update| update != Update::Exchange),
    };
    tell(at, Event::Access(&access))
}

/// Arguments or results go from the running frame to another, word by word.
fn pass(at: &Running, from: &[Value], to: &[Value], frame: &Frame) -> Step {
    for (from, to) in from.iter().zip(to).filter(|_| at.warp.is_watched()) {
        for word in 0..from.words.min(to.words) {
            let from = [register(from.word(word), &at.path.frame)];
            tell(at, Event::Computing { to: register(to.word(word), frame), from: &from })?;
        }
    }
    Ok(())
}

#[inline(never)]
fn forward(at: &Running, event: WarpEvent) -> Step {
    match event {
        WarpEvent::Op(it) => op(at, it),
        WarpEvent::Access(it) => access(at, it),
        WarpEvent::Calling { arguments, callee, frame } => pass(at, arguments, &callee.parameters, frame),
        WarpEvent::Returning { to, caller } => pass(at, &at.function.results, to, caller),
        WarpEvent::Shuffled { to, sources, .. } => {
            let to = register(Value { reg: to, words: 1 }, &at.path.frame);
            tell(at, Event::Shuffled { to, from: OFFERED, sources })
        }
        _ => Ok(()),
    }
}

impl Observer for Forwarder {
    const IS_CHECK: bool = false;

    fn fork(&self, _threads: usize) -> Option<Vec<Self>> {
        None
    }

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        forward(at, event)
    }

    #[inline(always)]
    fn block_event(&mut self, executor: &Executor, block: &BlockState, event: BlockEvent) -> Step {
        let Some(follower) = &executor.launch.follower else { return Ok(()) };
        let id = BlockId { grid: executor.launch.grids_started - 1, index: block.index };
        match event {
            BlockEvent::Started(started) if follower.borrow_mut().block_started(id) => {
                started.warps.iter().for_each(|warp| warp.watch_ops());
            }
            BlockEvent::BarrierPassed => follower.borrow_mut().barrier_passed(id),
            _ => {}
        }
        Ok(())
    }
}
