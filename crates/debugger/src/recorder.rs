//! Writes down the steps of one block for the viewer, until they would take too much room.

use crate::arrays::{Array, Arrays};
use crate::replay::{DeviceMemory, Launched, Run, Step as ReplayStep, unless_failed};
use crate::stacks::{Call, Change, Stacks};
use crate::value::{Part, load, parts, text_in};
use crate::view::{Access, ArrayView, Assignment, Column, FrameView, LaunchView, LeftOut, Step, TraceView};
use crate::{Result, rank, rank_asked_for, refuse};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;
use warpbook_model::finding::MemoryKind;
use warpbook_model::profile::Action;
use warpbook_model::{Dim3, Finding};
use warpbook_simulator::Monitor;
use warpbook_simulator::follow::{
    ActiveLanes, BlockId, Event, Follower, Home, MemoryAccess, Region, first_lane, lanes_in,
};

/// About how many bytes of JSON the steps of a view may take, and what a record and a cell's number take of them.
const ROOM: usize = 1_500_000;
const RECORD_BYTES: usize = 90;
const CELL_BYTES: usize = 7;
/// Of more launches than this, the first and the last few are shown.
const MOST_LAUNCHES: usize = 8;
/// The elements and fields of one variable that have columns.
const MOST_PARTS: usize = 32;

pub fn view(
    memory: DeviceMemory,
    steps: &[ReplayStep],
    block: Option<Dim3>,
    monitor: &mut dyn Monitor,
) -> Result<TraceView> {
    let launches: Vec<&Launched> = steps.iter().filter_map(ReplayStep::launched).collect();
    let launch_count = launches.len();
    let is_shown = |index: usize| index < MOST_LAUNCHES / 2 || index + MOST_LAUNCHES / 2 >= launch_count;
    let asked =
        |launched: &Launched| block.map(|block| rank_asked_for("block", block, launched.launch.shape.grid));
    if let Some(Err(why)) = launches.iter().filter_map(|it| asked(it)).reduce(|found, next| found.or(next)) {
        return refuse(why);
    }
    let (mut run, mut view, mut index) =
        (memory.start(), TraceView { launch_count, ..TraceView::default() }, 0);
    let mut best = (false, false);
    for step in steps {
        match step.launched().filter(|_| is_shown(index)) {
            Some(launched) => {
                let suspect =
                    if launched.has_faulted { launched.findings.last() } else { launched.findings.first() };
                let suspect =
                    suspect.and_then(|finding| rank(finding.thread?.block, launched.launch.shape.grid));
                let chosen = asked(launched).map_or(suspect, |asked| asked.ok());
                let merit = (chosen.is_some(), launched.has_faulted);
                if merit > best {
                    (best, view.opens_at) = (merit, view.launches.len());
                }
                let room = ROOM / launch_count.min(MOST_LAUNCHES);
                view.launches.push(record(
                    &mut run,
                    launched,
                    (index + 1, chosen.unwrap_or(0)),
                    room,
                    monitor,
                )?);
            }
            None => run.take(step, monitor)?,
        }
        index += usize::from(step.launched().is_some());
    }
    Ok(view)
}

fn record(
    run: &mut Run,
    launched: &Launched,
    (number, block): (usize, u64),
    room: usize,
    monitor: &mut dyn Monitor,
) -> Result<LaunchView> {
    let (launch, grid) = (&launched.launch, launched.launch.shape.grid);
    let warps = launch.shape.block.volume().div_ceil(32) as usize;
    let mut recorder = Recorder {
        block: BlockId { grid: 0, index: block },
        room: vec![room / warps; warps],
        ..Recorder::default()
    };
    let extent = launched.extent_for(block);
    if extent.blocks.end - extent.blocks.start < grid.volume() {
        recorder.leave_out(LeftOut::OtherBlocks);
    }
    let replayed = unless_failed(run.launch(launch, extent, Some(&mut recorder), monitor))?;
    if recorder.steps.is_empty() && replayed.outcome.error.is_some() {
        recorder.leave_out(LeftOut::Block);
    } else if replayed.ran_out_of_budget && replayed.outcome.error.is_none() {
        recorder.leave_out(LeftOut::LaterSteps);
    }
    let findings = replayed.outcome.findings.into_iter().map(|finding| {
        let step = recorder.step_of(&finding);
        (finding, step)
    });
    let (x, y) = (u64::from(grid.x), u64::from(grid.y));
    Ok(LaunchView {
        number,
        kernel: launch.name.clone(),
        shape: launch.shape,
        block: Dim3::new((block % x) as u32, (block / x % y) as u32, (block / x / y) as u32),
        findings: findings.collect(),
        arrays: recorder.arrays.all.iter().zip(recorder.initial).map(array_view).collect(),
        lines: recorder.stacks.lines.all,
        columns: recorder.columns,
        frames: recorder.frames,
        steps: recorder.steps,
        left_out: recorder.left_out,
    })
}

fn array_view((array, initial): (&Array, Vec<(u64, String)>)) -> ArrayView {
    ArrayView {
        name: array.name.clone(),
        is_shared: matches!(array.memory, MemoryKind::Shared | MemoryKind::DynamicShared),
        c_type: array.element.to_string(),
        dimensions: array.dimensions.clone(),
        fields: array.fields.iter().map(|field| field.path.clone()).collect(),
        initial,
    }
}

/// One text stands for several that are the same.
fn shortened(mut texts: Vec<String>) -> Vec<String> {
    if texts.iter().all(|text| *text == texts[0]) {
        texts.truncate(1);
    }
    texts
}

/// A variable's first column, and the part of it that each of its columns shows.
type VariableColumns = (u32, Rc<[Part]>);

#[derive(Default)]
struct Recorder {
    block: BlockId,
    stacks: Stacks,
    arrays: Arrays,
    /// The bytes that each warp has left. Warps run one after the other, and the first must not take them all.
    room: Vec<usize>,
    /// Set at the first barrier that a warp with no room has passed, or at a fault.
    has_ended: bool,
    barriers: u32,
    steps: Vec<Step>,
    columns: Vec<Column>,
    /// By the call's depth, its function and the variable.
    columns_of: FxHashMap<(usize, usize, usize), VariableColumns>,
    /// The warps and columns that have had a value.
    assigned: FxHashSet<(u32, u32)>,
    frames: Vec<FrameView>,
    /// By the function and scope of each call.
    frame_numbers: FxHashMap<Vec<(usize, usize)>, u32>,
    /// For each array.
    initial: Vec<Vec<(u64, String)>>,
    touched: FxHashSet<(usize, u64)>,
    /// Each with the step of this block that it followed.
    findings: Vec<(Finding, Option<usize>)>,
    is_latest_event_ours: bool,
    left_out: Vec<LeftOut>,
}

impl Follower for Recorder {
    fn barrier_passed(&mut self, block: BlockId) {
        if block == self.block {
            self.barriers += 1;
            self.has_ended |= self.room.contains(&0);
        }
    }

    fn event(&mut self, lanes: &dyn ActiveLanes, event: Event) -> ControlFlow<()> {
        if lanes.block_id().grid > 0 {
            self.leave_out(LeftOut::ChildLaunches);
        }
        let is_ours = lanes.block_id() == self.block && !self.has_ended;
        if is_ours || self.is_latest_event_ours {
            self.note_findings(lanes);
        }
        self.is_latest_event_ours = is_ours && !self.has_ended && self.room[lanes.warp_index() as usize] > 0;
        if self.is_latest_event_ours {
            self.record(lanes, &event);
        }
        ControlFlow::Continue(())
    }
}

impl Recorder {
    fn leave_out(&mut self, what: LeftOut) {
        if !self.left_out.contains(&what) {
            self.left_out.push(what);
        }
    }

    fn note_findings(&mut self, lanes: &dyn ActiveLanes) {
        for finding in lanes.findings_since(self.findings.len()) {
            // Other threads run on after a fault only to be counted.
            self.has_ended |= finding.severity() == warpbook_model::Severity::Error;
            self.findings
                .push((finding, self.steps.len().checked_sub(1).filter(|_| self.is_latest_event_ours)));
        }
    }

    /// A finding that no event followed was made in the last step.
    fn step_of(&self, finding: &Finding) -> Option<usize> {
        let is_same = |seen: &Finding| seen.kind() == finding.kind() && seen.locations == finding.locations;
        match self.findings.iter().find(|(seen, _)| is_same(seen)) {
            Some(&(_, step)) => step,
            None => self.steps.len().checked_sub(1).filter(|_| self.is_latest_event_ours),
        }
    }

    fn spend(&mut self, lanes: &dyn ActiveLanes, texts: &[String], cells: usize) {
        let bytes =
            RECORD_BYTES + cells * CELL_BYTES + texts.iter().map(|text| text.len() + 3).sum::<usize>();
        let room = &mut self.room[lanes.warp_index() as usize];
        *room = room.saturating_sub(bytes);
        if *room == 0 {
            self.leave_out(LeftOut::LaterSteps);
        }
    }

    fn record(&mut self, lanes: &dyn ActiveLanes, event: &Event) {
        let update = self.stacks.update(lanes, event);
        let latest = self
            .steps
            .last()
            .filter(|step| step.warp == lanes.warp_index() && step.barriers == self.barriers);
        let goes_on = latest.is_some_and(|step| lanes.mask() & !step.lanes == 0);
        let has_narrowed = goes_on && latest.is_some_and(|step| step.lanes != lanes.mask());
        let begins_step = match event {
            Event::Entered => true,
            Event::Statement { .. } => update.arrived | update.returned != 0 || has_narrowed,
            Event::Access(access)
                if matches!(
                    Region::of(access.addresses[first_lane(access.lanes)]),
                    Region::Global | Region::Shared
                ) =>
            {
                !goes_on
            }
            _ => !goes_on && !update.changes.is_empty(),
        };
        if begins_step {
            self.begin_step(lanes);
        }
        update.changes.iter().for_each(|change| self.assign(lanes, change));
        if let Event::Access(access) = event {
            self.access(lanes, access);
        }
    }

    fn begin_step(&mut self, lanes: &dyn ActiveLanes) {
        let Some(line) = self.stacks.line(lanes) else { return };
        let (frame, barriers) = (self.frame(lanes), self.barriers);
        let (assignments, accesses) = Default::default();
        self.steps.push(Step {
            warp: lanes.warp_index(),
            lanes: lanes.mask(),
            line,
            frame,
            barriers,
            assignments,
            accesses,
        });
        self.spend(lanes, &[], 0);
    }

    fn frame(&mut self, lanes: &dyn ActiveLanes) -> u32 {
        let stacks = std::mem::take(&mut self.stacks);
        let calls = &stacks.thread(lanes, first_lane(lanes.mask())).calls;
        let key: Vec<_> = calls.iter().map(|call| (Arc::as_ptr(&call.function).addr(), call.scope)).collect();
        let number = self.frame_numbers.get(&key).copied().unwrap_or_else(|| {
            let (mut stack, mut columns) = (Vec::new(), Vec::new());
            for call in calls {
                let frames = call.frames(&stacks.lines);
                stack.extend(frames.iter().rev().map(|frame| frame.name.to_owned()));
                if frames.is_empty() {
                    stack.push(call.function.name.clone());
                }
            }
            if let Some(call) = calls.last() {
                let parameters = || {
                    (0..call.function.variables.len())
                        .filter(|&it| call.function.variables[it].scope == 0)
                        .collect()
                };
                for variable in
                    call.frames(&stacks.lines).into_iter().next().map_or_else(parameters, |it| it.variables)
                {
                    let (first, parts) = self.columns_of(call, variable);
                    columns.extend(first..first + parts.len() as u32);
                }
            }
            self.spend(lanes, &stack, columns.len());
            self.frames.push(FrameView { stack, columns });
            self.frames.len() as u32 - 1
        });
        self.frame_numbers.insert(key, number);
        self.stacks = stacks;
        number
    }

    fn columns_of(&mut self, call: &Call, variable: usize) -> VariableColumns {
        let key = (call.depth, Arc::as_ptr(&call.function).addr(), variable);
        if let Some(known) = self.columns_of.get(&key) {
            return known.clone();
        }
        let declared = &call.function.variables[variable];
        let mut parts = parts(&declared.data_type, MOST_PARTS + 1);
        if declared.scope == usize::MAX {
            parts.clear();
        } else if declared.home == Home::Unknown {
            parts.clear();
            self.leave_out(LeftOut::Variable(declared.name.clone()));
        } else if parts.len() > MOST_PARTS {
            parts.pop();
            self.leave_out(LeftOut::Parts { variable: declared.name.clone(), shown: MOST_PARTS });
        }
        let first = self.columns.len() as u32;
        self.columns.extend(parts.iter().map(|part| Column {
            name: format!("{}{}", declared.name, part.path),
            c_type: part.data_type.to_string(),
            is_parameter: declared.is_parameter && call.depth == 0 && declared.scope == 0,
        }));
        self.columns_of.entry(key).or_insert((first, parts.into())).clone()
    }

    fn assign(&mut self, lanes: &dyn ActiveLanes, change: &Change) {
        let stacks = std::mem::take(&mut self.stacks);
        let call = |lane: usize| stacks.thread(lanes, lane).call_at(change.depth);
        let (first, parts) = call(first_lane(change.lanes))
            .map(|call| self.columns_of(call, change.variable))
            .unwrap_or_default();
        for (column, part) in (first..).zip(&*parts).filter(|(_, part)| part.overlaps(&change.bytes)) {
            let text = |lane: usize| {
                let place = call(lane)?.place(change.variable).plus(part.offset);
                Some(text_in(
                    lanes,
                    stacks.read(lanes, lane, place, part.data_type.size()).ok()?,
                    &part.data_type,
                ))
            };
            let texts =
                shortened(lanes_in(change.lanes).map(|lane| text(lane).unwrap_or_default()).collect());
            let key = (lanes.warp_index(), column);
            if texts != [""] || self.assigned.contains(&key) {
                self.assigned.insert(key);
                self.spend(lanes, &texts, 0);
                self.steps.last_mut().into_iter().for_each(|step| {
                    step.assignments.push(Assignment { column, lanes: change.lanes, texts: texts.clone() })
                });
            }
        }
        self.stacks = stacks;
    }

    fn access(&mut self, lanes: &dyn ActiveLanes, access: &MemoryAccess) {
        // A record for each array, and for each of the cells that one lane covers.
        let mut records: Vec<(usize, Access)> = Vec::new();
        for lane in lanes_in(access.lanes) {
            let address = access.addresses[lane];
            let is_in_array = matches!(Region::of(address), Region::Global | Region::Shared);
            let Some(index) = is_in_array.then(|| self.arrays.find(lanes, address, access.bytes)).flatten()
            else {
                continue;
            };
            self.initial.resize_with(self.arrays.all.len(), Vec::new);
            for (ordinal, cell) in self.arrays.all[index].cells(address, access.bytes).enumerate() {
                let (array, action) = (index as u32, access.action);
                let known =
                    records.iter().position(|(place, record)| (*place, record.array) == (ordinal, array));
                let place = known.unwrap_or_else(|| {
                    records.push((
                        ordinal,
                        Access { array, action, lanes: 0, cells: Vec::new(), texts: Vec::new() },
                    ));
                    records.len() - 1
                });
                let record = &mut records[place].1;
                record.lanes |= 1 << lane;
                record.cells.push(cell);
                record.texts.extend(self.touch(lanes, index, cell, action));
            }
        }
        for (_, mut record) in records {
            record.texts = shortened(record.texts);
            self.spend(lanes, &record.texts, record.cells.len());
            self.steps.last_mut().into_iter().for_each(|step| step.accesses.push(record.clone()));
        }
    }

    /// Returns what a write has left in the cell. The first read of a buffer's cell gives its initial value.
    fn touch(&mut self, lanes: &dyn ActiveLanes, index: usize, cell: u64, action: Action) -> Option<String> {
        let array = &self.arrays.all[index];
        let (bytes, data_type) = (array.bytes_of(cell), &array.field(cell).data_type);
        let text = || {
            load(lanes, 0, bytes.start, data_type.size())
                .map_or(String::new(), |bits| text_in(lanes, bits, data_type))
        };
        let is_first = Region::of(bytes.start) == Region::Global && self.touched.insert((index, cell));
        if action != Action::Read {
            return Some(text());
        }
        if is_first {
            let text = if lanes.is_written(bytes.start, data_type.size()) { text() } else { String::new() };
            let room = &mut self.room[lanes.warp_index() as usize];
            *room = room.saturating_sub(text.len() + 2 * CELL_BYTES);
            self.initial[index].push((cell, text));
        }
        None
    }
}
