//! Names what limits a launch, and the lines that it comes from.

use crate::code::Step;
use crate::demand::{PER_CARD, PER_MULTIPROCESSOR, PIPES};
use crate::grid::{Layout, Schedule};
use crate::replay::{Costs, StepCost};
use crate::request::Space;
use crate::{Card, Kernel};
use warpbook_model::SourceLine;
use warpbook_model::estimate::{Bottleneck, Estimate, Gap, Stall, Unit};
use warpbook_model::profile::Action;

/// A unit that works for this share of the time limits the launch.
const BUSY: f64 = 0.6;
/// An arrangement of blocks is to blame if a better one would leave only this share of the time.
const IMPROVED: f64 = 0.7;

/// If this share of the instructions are FP32 arithmetic, there are few others to save.
const MOSTLY: f64 = 0.8;

/// Adds up the amounts of equal keys. The largest sum is first.
fn ranked<K: PartialEq>(amounts: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut sums: Vec<(K, f64)> = Vec::new();
    for (key, amount) in amounts.filter(|(_, amount)| *amount > 0.0) {
        match sums.iter_mut().find(|(known, _)| *known == key) {
            Some((_, sum)) => *sum += amount,
            None => sums.push((key, amount)),
        }
    }
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums
}

/// Why a step keeps a unit busy.
fn cause(unit: Unit, step: &Step, cost: &StepCost) -> Bottleneck {
    let is_wasteful = 2 * cost.wasteful_requests > cost.requests;
    // A cache may make good what a single request wastes.
    let reaches_unit = match unit {
        Unit::Link | Unit::L2 => cost.fate.wastes_l2,
        Unit::Dram => cost.fate.wastes_dram,
        _ => true,
    };
    match cost.access.filter(|_| !PIPES.contains(&unit)) {
        Some((Space::Shared, Action::Atomic)) => Bottleneck::SharedAtomics,
        Some((Space::Shared, _)) if is_wasteful => Bottleneck::BankConflicts,
        Some((Space::Shared, _)) => Bottleneck::SharedMemory,
        Some((Space::Local, _)) => Bottleneck::LocalMemory,
        Some((Space::Constant, _)) if is_wasteful => Bottleneck::ScatteredConstants,
        Some((Space::Global, _)) if is_wasteful && reaches_unit => Bottleneck::Uncoalesced(unit),
        None if step.operation.is_division() => Bottleneck::Division,
        _ => Bottleneck::Busy(unit),
    }
}

fn stall(cost: &StepCost) -> Stall {
    match cost.access {
        Some((Space::Global | Space::Local, _)) => Stall::GlobalMemory,
        Some((Space::Shared, _)) => Stall::SharedMemory,
        _ => Stall::Arithmetic,
    }
}

fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

pub fn explain(
    kernel: Kernel,
    layout: &Layout,
    schedule: &Schedule,
    costs: &Costs,
    active_lanes: f64,
    mut gaps: Vec<Gap>,
    card: &Card,
) -> Estimate {
    let steps = || kernel.code.steps.iter().zip(&costs.steps).filter(|(_, cost)| cost.executions > 0);
    let units = PIPES.into_iter().chain(PER_MULTIPROCESSOR).chain(PER_CARD);
    let busy = ranked(units.map(|unit| (unit, schedule.busy[unit] / schedule.cycles)));
    let limiting = busy.first().filter(|(_, share)| *share >= BUSY).map(|&(unit, _)| unit);
    let used = layout.busy_multiprocessors / f64::from(card.multiprocessors);

    let of_unit = |unit: Unit| {
        let causes = steps().map(|(step, cost)| (cause(unit, step, cost), cost.demand[unit]));
        let causes = ranked(causes.chain([(Bottleneck::Spills, costs.spills[unit])]));
        causes.first().map_or(Bottleneck::Busy(unit), |&(cause, _)| cause)
    };
    let bottleneck = match limiting {
        _ if schedule.cycles < card.control.launch => Bottleneck::Launch,
        Some(unit) if PER_CARD.contains(&unit) => of_unit(unit),
        _ if used < IMPROVED => Bottleneck::IdleMultiprocessors,
        _ if schedule.if_even < IMPROVED * schedule.cycles => Bottleneck::UnevenBlocks,
        _ if schedule.if_full < IMPROVED * schedule.if_even => Bottleneck::LastWave,
        Some(unit) if PIPES.contains(&unit) && active_lanes < 16.0 => Bottleneck::IdleLanes,
        Some(Unit::Issue) if schedule.busy[Unit::Single] > MOSTLY * schedule.busy[Unit::Issue] => {
            of_unit(Unit::Single)
        }
        Some(unit) => of_unit(unit),
        None => {
            let stalls = ranked(steps().map(|(_, cost)| (stall(cost), cost.stalls)));
            Bottleneck::Latency(stalls.first().map_or(Stall::Arithmetic, |&(stall, _)| stall))
        }
    };

    let weight = |cost: &StepCost| match (limiting, cost.access) {
        (Some(Unit::Atomics), Some((Space::Global, Action::Atomic))) => cost.requests as f64,
        (Some(Unit::BlockStarts) | None, _) => cost.stalls + cost.demand[Unit::Issue],
        (Some(unit), _) => cost.demand[unit],
    };
    let total: f64 =
        steps().map(|(_, cost)| weight(cost)).sum::<f64>() + limiting.map_or(0.0, |it| costs.spills[it]);
    let lines = ranked(steps().filter_map(|(step, cost)| Some((step.line.as_ref()?, weight(cost) / total))));
    let cycles = schedule.cycles + card.control.launch;
    let of_card = |&(unit, share): &(Unit, f64)| {
        (unit, share * schedule.cycles / cycles * if PER_CARD.contains(&unit) { 1.0 } else { used })
    };
    gaps.extend(steps().filter_map(|(step, _)| step.gap));
    Estimate {
        card: card.name.clone(),
        microseconds: rounded(cycles / card.megahertz, 4),
        bottleneck,
        placement: layout.placement.clone(),
        busy: ranked(busy.iter().map(of_card)),
        lines: lines.into_iter().map(|(line, share)| (SourceLine::clone(line), share)).collect(),
        active_lanes,
        gaps: ranked(gaps.into_iter().map(|gap| (gap, 1.0))).into_iter().map(|(gap, _)| gap).collect(),
    }
}
