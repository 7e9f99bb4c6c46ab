//! Lists the values that one thread assigns to one variable.

use crate::replay::{DeviceMemory, Step, unless_failed};
use crate::stacks::{Stacks, inlining_depth};
use crate::value::{Number, Part, parts};
use crate::{Result, rank_asked_for, refuse};
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use warpbook_model::Dim3;
use warpbook_simulator::follow::{ActiveLanes, BlockId, Event, Follower, Home, SourceVariable};
use warpbook_simulator::{Monitor, Program};

/// The elements and fields of one variable that can be asked for.
const MOST_PARTS: usize = 1 << 12;

/// The part of the variable that `name` is, as `p.x` is of `p`.
fn named_part(variable: &SourceVariable, name: &str) -> Option<Part> {
    let path =
        name.strip_prefix(&variable.name).filter(|path| path.is_empty() || path.starts_with(['.', '[']))?;
    parts(&variable.data_type, MOST_PARTS).into_iter().find(|part| part.path == path)
}

struct Collector<'a> {
    name: &'a str,
    block: BlockId,
    thread: u64,
    stacks: Stacks,
    /// Each with how many calls deep its variable is.
    values: Vec<(usize, f64)>,
}

impl Follower for Collector<'_> {
    fn event(&mut self, lanes: &dyn ActiveLanes, event: Event) -> ControlFlow<()> {
        if lanes.block_id() != self.block || u64::from(lanes.warp_index()) != self.thread / 32 {
            return ControlFlow::Continue(());
        }
        let lane = self.thread as usize % 32;
        for change in self.stacks.update(lanes, &event).changes {
            // At a statement, variables only go out of scope.
            if change.lanes >> lane & 1 == 1
                && !matches!(event, Event::Statement { .. })
                && let Some(call) = self.stacks.thread(lanes, lane).call_at(change.depth)
                && let variable = &call.function.variables[change.variable]
                && let Some(part) =
                    named_part(variable, self.name).filter(|part| part.overlaps(&change.bytes))
                && let place = call.place(change.variable).plus(part.offset)
                && let Ok(bits) = self.stacks.read(lanes, lane, place, part.data_type.size())
            {
                let depth = change.depth + inlining_depth(&call.function, variable.scope);
                self.values.push((depth, Number::of(bits, &part.data_type).to_f64()));
            }
        }
        ControlFlow::Continue(())
    }
}

fn check_name(program: &Program, kernel: &str, name: &str) -> Result<()> {
    let all = || {
        program
            .source_functions()
            .flat_map(|function| &function.variables)
            .filter(|it| it.scope != usize::MAX)
    };
    let found: Vec<_> = all().filter(|variable| named_part(variable, name).is_some()).collect();
    if found.iter().any(|variable| variable.home != Home::Unknown) {
        return Ok(());
    }
    let stem = name.split(['.', '[']).next().unwrap_or_default();
    refuse(match all().find(|it| it.name == stem).and_then(|it| Some((it, parts(&it.data_type, 1).pop()?))) {
        _ if !found.is_empty() => {
            format!("the compiler does not say where it keeps `{name}`, so its values cannot be given")
        }
        Some((variable, first)) => {
            format!(
                "`{stem}` is of type `{}`. Ask for one number, such as `{stem}{}`",
                variable.data_type, first.path
            )
        }
        None => {
            let names: BTreeSet<_> = all().map(|variable| format!("`{}`", variable.name)).collect();
            let names = Vec::from_iter(names).join(", ");
            format!("`{kernel}` has no parameter or local variable `{name}`. It has {names}")
        }
    })
}

/// Of variables that have one name, those in the outermost function count.
pub fn values(
    memory: DeviceMemory,
    steps: &[Step],
    name: &str,
    (block, thread): (Dim3, Dim3),
    monitor: &mut dyn Monitor,
) -> Result<Vec<f64>> {
    let last = steps.iter().enumerate().rev().find_map(|(index, step)| Some((index, step.launched()?)));
    let Some((last, launched)) = last else { return Ok(Vec::new()) };
    let (launch, name) = (&launched.launch, name.trim());
    check_name(&launch.program, &launch.name, name)?;
    let index = rank_asked_for("block", block, launch.shape.grid).or_else(refuse)?;
    let thread = rank_asked_for("thread", thread, launch.shape.block).or_else(refuse)?;

    let mut run = memory.start();
    steps[..last].iter().try_for_each(|step| run.take(step, monitor))?;
    let block = BlockId { grid: 0, index };
    let mut collector = Collector { name, block, thread, stacks: Stacks::default(), values: Vec::new() };
    let replayed =
        unless_failed(run.launch(launch, launched.extent_for(index), Some(&mut collector), monitor))?;
    if replayed.ran_out_of_budget && replayed.outcome.error.is_none() {
        return refuse(format!(
            "a single block of `{}` runs for too long to be traced to its end",
            launch.name
        ));
    }
    let outermost = collector.values.iter().map(|&(depth, _)| depth).min();
    Ok(collector
        .values
        .into_iter()
        .filter(|&(depth, _)| Some(depth) == outermost)
        .map(|(_, value)| value)
        .collect())
}
