//! Shuffles, votes and the other instructions in which the lanes of a mask meet.
//!
//! As on Volta and later, the lanes may come from different places in the code. Each waits until every lane of its
//! mask that has not exited is at the same kind of instruction, with the same mask.

use super::atomic::update_integer;
use super::{BlockEvent, BlockState, Executor, Running, Step, Wait, Warp, WarpEvent};
use crate::code::{Collective, Exchange, Op};
use crate::lanes::{LaneMask, Row, WARP, all, first_lane, lanes};
use warpbook_ptx::{Class, Type};

/// What the lanes bring to a meeting.
#[derive(Default)]
struct Inputs {
    members: Row,
    values: [Row; 2],
    selectors: Row,
    clamps: Row,
}

/// What they take away.
#[derive(Default)]
struct Results {
    values: Row,
    predicates: Row,
    /// For a shuffle, the lane that each read.
    sources: Option<Row>,
    /// The lanes that read one which took no part.
    stray: LaneMask,
}

fn shuffle(exchange: Exchange, inputs: &Inputs, present: LaneMask) -> Results {
    let (mut results, mut sources) = (Results::default(), Row::ZERO);
    for lane in lanes(present) {
        let (own, selector, clamp) =
            (lane as i32, inputs.selectors[lane] as i32 & 31, inputs.clamps[lane] as i32);
        let segment = clamp >> 8 & 31;
        let bound = own & segment | clamp & 31 & !segment;
        let source = match exchange {
            Exchange::ShuffleUp => own - selector,
            Exchange::ShuffleDown => own + selector,
            Exchange::ShuffleXor => own ^ selector,
            _ => own & segment | selector & !segment,
        };
        let is_inside = if exchange == Exchange::ShuffleUp { source >= bound } else { source <= bound };
        let source = if is_inside { source as usize % WARP } else { lane };
        // The hardware mostly gives zero for a lane that is not there.
        let is_present = present >> source & 1 == 1;
        results.values[lane] = if is_present { inputs.values[0][source] } else { 0 };
        results.predicates[lane] = all(is_inside);
        results.stray |= u32::from(!is_present) << lane;
        sources[lane] = source as u32;
    }
    Results { sources: Some(sources), ..results }
}

/// The outcome for the lanes of `present`, which all name each other.
fn meet(exchange: Exchange, inputs: &Inputs, present: LaneMask) -> Results {
    let [low, high] = &inputs.values;
    let truths = low.signs() & present;
    let peers =
        |lane: usize| present & Row::select(|other| low[other] == low[lane] && high[other] == high[lane]);
    let same = |value: u32| Results { values: Row::splat(value), ..Results::default() };
    match exchange {
        Exchange::Sync | Exchange::Converge => Results::default(),
        Exchange::All => same(all(truths == present)),
        Exchange::Any => same(all(truths != 0)),
        Exchange::Uniform => same(all(truths == 0 || truths == present)),
        Exchange::Ballot => same(truths),
        Exchange::MatchAny => Results { values: Row::from_fn(peers), ..Results::default() },
        Exchange::MatchAll => {
            let agree = all(peers(first_lane(present)) == present);
            Results { predicates: Row::splat(agree), ..same(present & agree) }
        }
        Exchange::Reduce(update, signed) => {
            let of = Type::new(if signed { Class::Signed } else { Class::Unsigned }, 32);
            let total = lanes(present)
                .map(|lane| u64::from(low[lane]))
                .reduce(|a, b| update_integer(update, of, a, b, 0));
            same(total.unwrap_or(0) as u32)
        }
        Exchange::Elect => {
            let leader = first_lane(present);
            Results { predicates: Row::of_mask(1 << leader), ..same(leader as u32) }
        }
        _ => shuffle(exchange, inputs, present),
    }
}

impl<'g> Running<'_, 'g, '_, '_> {
    fn offer(&self, op: &Collective, inputs: &mut Inputs) {
        let (active, [value, selector, clamp]) = (Row::of_mask(self.path.mask), op.from);
        inputs.members.blend(self.registers.get(op.members.reg), &active);
        let rows = inputs.values.iter_mut().zip(value.regs());
        for (row, reg) in rows.chain(
            [&mut inputs.selectors, &mut inputs.clamps].into_iter().zip(selector.regs().chain(clamp.regs())),
        ) {
            row.blend(self.registers.get(reg), &active);
        }
    }

    fn accept(&mut self, op: &Collective, results: &Results) -> Step {
        for (to, row) in [(op.to, &results.values), (op.predicate, &results.predicates)] {
            to.regs().for_each(|reg| self.registers.set(reg, row));
        }
        let Some(sources) = &results.sources else { return Ok(()) };
        self.announce(WarpEvent::Shuffled { to: op.to.reg, sources, stray: results.stray & self.path.mask })
    }

    /// Returns whether the path goes straight on, or else waits.
    pub(super) fn collective(&mut self, op: &Collective) -> Step<bool> {
        let (mask, members) = (self.path.mask, self.registers.get(op.members.reg));
        let absent = mask & Row::select(|lane| members[lane] >> lane & 1 == 0);
        if absent != 0 {
            return self.report_lane_outside_mask(op.exchange, absent, members[first_lane(absent)]);
        }
        let named = members[first_lane(mask)];
        if named & self.warp.live != mask || mask & Row::select(|lane| members[lane] != named) != 0 {
            self.path.wait = Wait::Lanes;
            return Ok(false);
        }
        let mut inputs = Inputs::default();
        self.offer(op, &mut inputs);
        self.accept(op, &meet(op.exchange, &inputs, mask))?;
        self.executor.order_lanes(self.block, self.warp, op.exchange, mask)?;
        Ok(true)
    }

    fn waited_op(&self) -> Option<&'g Collective> {
        match &self.function.ops[self.path.frame.pc as usize] {
            Op::Collective(op) if self.path.wait == Wait::Lanes => Some(op),
            _ => None,
        }
    }
}

impl Executor<'_, '_, '_> {
    fn order_lanes(&self, block: &BlockState, warp: &Warp, exchange: Exchange, mask: LaneMask) -> Step {
        if exchange != Exchange::Sync {
            return Ok(());
        }
        self.announce(block, BlockEvent::LanesSynced { warp: warp.index, mask, live: warp.live })
    }

    /// Holds each meeting whose lanes have all come.
    #[inline(never)]
    pub(super) fn gather_lanes(&mut self, block: &mut BlockState, warp: &mut Warp) -> Step {
        let (mut inputs, mut kinds, mut waiting) = (Inputs::default(), [None; WARP], 0);
        for index in 0..warp.paths.len() {
            let path = warp.paths[index].clone();
            let running = self.resume(block, warp, path);
            if let Some(op) = running.waited_op() {
                running.offer(op, &mut inputs);
                lanes(running.path.mask).for_each(|lane| kinds[lane] = Some(op.exchange));
                waiting |= running.path.mask;
            }
        }
        while waiting != 0 {
            let lane = first_lane(waiting);
            let named = inputs.members[lane] & warp.live;
            let present = waiting
                & Row::select(|other| {
                    kinds[other] == kinds[lane] && inputs.members[other] & warp.live == named
                });
            waiting &= !present;
            let Some(exchange) = kinds[lane].filter(|_| present == named) else { continue };
            let results = meet(exchange, &inputs, present);
            for mut path in std::mem::take(&mut warp.paths) {
                if path.mask & present != 0 {
                    let met = super::Path { mask: path.mask & present, ..path.clone() };
                    let mut running = self.resume(block, warp, met);
                    running.waited_op().into_iter().try_for_each(|op| running.accept(op, &results))?;
                    running.split(running.path.mask, running.path.frame.pc + 1);
                    path.mask &= !present;
                }
                if path.mask != 0 {
                    warp.park(path);
                }
            }
            self.order_lanes(block, warp, exchange, present)?;
        }
        Ok(())
    }
}
