//! Follows the value of one element back to the inputs that it came from.
//!
//! Following every instruction of a large launch would take too much memory. So the launches are run in rounds. Each
//! round notes which block wrote each byte, and builds the [graph](graph) of only the blocks that earlier rounds
//! found to matter.
//!
//! It follows data alone. An index, or the condition of a branch, is not counted as a source of a value.

mod graph;
mod tracker;
mod tree;

use crate::Result;
use crate::replay::{DeviceMemory, Step, unless_failed};
use crate::value::{parts, text};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tracker::Tracker;
use warpbook_model::{DataType, DeviceAddress, Shape, SourceLine, ThreadId};
use warpbook_simulator::Monitor;

/// Launches that take no more warp instructions than this are followed whole, in one round.
const SMALL: u64 = 40_000;
/// After two rounds, another is begun only within this many instructions in all.
const PATIENCE: u64 = 10_000_000;
const MOST_ROUNDS: u64 = 8;
const NEW_BLOCKS_IN_ROUND: usize = 16;
/// How many branches each of the two trees may have.
const SHORT: usize = 16;
const FULL: usize = 600;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    /// As the kernels name it, if one was given its buffer.
    pub element: Option<String>,
    pub index: u64,
    /// `None` if it is unset, or if the trace has no copy of it.
    pub value: Option<String>,
    /// The writes that it has its value from, with a few branches and with many. Both are empty if there are none.
    pub short: Vec<Link>,
    pub full: Vec<Link>,
    /// Where its value is from if no launch wrote it.
    pub origin: Origin,
    /// The elements that it depends on, and that no launch wrote.
    pub inputs: Vec<Elements>,
    /// Whether every source was followed, so that `inputs` has them all.
    pub is_complete: bool,
    pub launches: Vec<Reach>,
}

/// What one launch wrote of the element's buffer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reach {
    pub kernel: String,
    pub shape: Shape,
    pub has_faulted: bool,
    /// The least and the greatest index.
    pub written: Option<(i64, i64)>,
}

/// Evenly spaced elements of one array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Elements {
    pub first: String,
    pub last: String,
    pub count: u64,
    pub step: u64,
}

/// Where a value that no followed launch wrote is from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// It was there before the trace.
    Input,
    /// The host wrote or copied it between two launches.
    Host,
    /// A launch of this kernel, which is too large to follow.
    LargeLaunch(String),
    Unset,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkKind {
    Write,
    Atomic,
    /// With an origin, it has no sources.
    Read(Option<Origin>),
    Assignment,
    Parameter,
    /// It receives a value from this lane.
    Shuffle(u32),
    /// A write by a block that was not followed. Only the block of its thread is known.
    Unfollowed,
}

/// One thing that a thread did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub kind: LinkKind,
    /// The element or the variable.
    pub subject: String,
    pub value: String,
    pub line: Option<SourceLine>,
    pub thread: ThreadId,
    /// An index into [`Cause::launches`].
    pub launch: usize,
    /// How many assignments on this line it stands for, each from the one before.
    pub times: u32,
    /// The earliest first.
    pub sources: Vec<Link>,
    /// How many more sources it has.
    pub left_out: usize,
    /// How many atomics on the same element came before it, and are not shown.
    pub earlier: usize,
    /// Whether its sources are shown elsewhere in the tree.
    pub is_repeat: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub address: DeviceAddress,
    pub element: &'a DataType,
    pub index: u64,
}

fn value_text(bytes: &[u8], element: &DataType) -> String {
    const MOST_FIELDS: usize = 16;
    let texts = parts(element, MOST_FIELDS).into_iter().map(|part| {
        let own = bytes.iter().skip(part.offset as usize).take(part.data_type.size() as usize);
        let bits = own.rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
        let value = text(bits, &part.data_type);
        if part.path.is_empty() { value } else { format!("{} = {value}", part.path) }
    });
    let joined = texts.collect::<Vec<_>>().join(", ");
    if matches!(element, DataType::Struct { .. } | DataType::Array { .. }) {
        format!("{{{joined}}}")
    } else {
        joined
    }
}

pub(crate) fn explain(
    memory: DeviceMemory,
    steps: &[Step],
    subject: Subject,
    monitor: &mut dyn Monitor,
) -> Result<Cause> {
    let cost: u64 = steps
        .iter()
        .filter_map(Step::launched)
        .map(|it| if it.is_whole { it.instructions } else { PATIENCE })
        .sum();
    let (mut followed, mut round) = ((cost > SMALL).then(BTreeSet::new), 0);
    loop {
        let (mut tracker, mut run) = (Tracker::new(subject, followed.as_ref()), memory.start());
        for (index, step) in steps.iter().enumerate() {
            tracker.begin(step);
            match step.launched().filter(|launched| launched.is_whole || index + 1 == steps.len()) {
                Some(launched) => {
                    let launch = &launched.launch;
                    unless_failed(run.launch(
                        launch,
                        launch.all_blocks(u64::MAX),
                        Some(&mut tracker),
                        monitor,
                    ))?;
                }
                None => run.take(step, monitor)?,
            }
        }
        let (roots, graph) = (tracker.writers(), &tracker.graph);
        let ends = tree::ends(graph, &roots);
        round += 1;
        let known = followed.as_ref().map_or(0, BTreeSet::len);
        let mut wanted = followed.clone().unwrap_or_default();
        wanted.extend(ends.unfollowed.iter().take(NEW_BLOCKS_IN_ROUND));
        let may_go_on = round < 2 || round < MOST_ROUNDS && (round + 1) * cost <= PATIENCE;
        if followed.is_some() && wanted.len() > known && may_go_on && !graph.is_full() {
            followed = Some(wanted);
            continue;
        }
        let contents = run.copy.read(run.view, subject.address, subject.element.size()).ok();
        let is_unset =
            contents.as_ref().is_some_and(|(_, gaps)| gaps.first() == Some(&(0..subject.element.size())));
        return Ok(Cause {
            element: tracker.name.clone(),
            index: subject.index,
            value: contents.filter(|_| !is_unset).map(|(bytes, _)| value_text(&bytes, subject.element)),
            short: tree::build(graph, &roots, SHORT),
            full: tree::build(graph, &roots, FULL),
            origin: if is_unset { Origin::Unset } else { tracker.origin(subject.address.0) },
            inputs: ends.inputs,
            is_complete: ends.is_complete,
            launches: tracker.launches,
        });
    }
}
