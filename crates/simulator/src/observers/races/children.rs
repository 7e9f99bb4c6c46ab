//! Finds races between a child grid and the grid that launched it.
//!
//! The simulator runs a child once its parent has ended, but a GPU may start it at its launch. So the parent's records
//! are kept, and the child may rely only on those that the launching thread was ordered after.

use super::shadow::{Kind, Record, Shadow};
use super::timeline::{BlockOrder, Timeline};
use super::{LineTable, RegionRecords};
use crate::code::Order;
use crate::execute::{Action, ArrayAccess, Backing, Running};
use crate::lanes::lanes;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warpbook_model::{Bug, FindingKind, Label};

/// The accesses of a grid that has ended.
struct Parent {
    name: String,
    timeline: Timeline,
    lines: LineTable,
    /// By the address of a region.
    shadows: FxHashMap<u64, Arc<Shadow>>,
}

/// What the launching thread was ordered after.
struct LaunchPoint {
    thread: u32,
    tick: u64,
    order: BlockOrder,
}

struct Origin {
    parent: Arc<Parent>,
    point: LaunchPoint,
}

impl Origin {
    fn races_with(&self, record: Record) -> bool {
        let (timeline, point) = (&self.parent.timeline, &self.point);
        // A parent whose threads count themselves with atomics may launch only once all have finished.
        let is_before = || timeline.has_atomics || timeline.is_ordered(&point.order, point.thread, record);
        record.0 != 0 && record.kind() == Kind::Plain && !(record.tick() < point.tick && is_before())
    }
}

#[derive(Default)]
pub struct Children {
    /// The name of the running grid, and the children that it has launched.
    name: String,
    launched: Vec<(u64, LaunchPoint)>,
    /// Of each child that is yet to run, by its number.
    waiting: FxHashMap<u64, Origin>,
    /// Of the running grid.
    origin: Option<Arc<Origin>>,
}

impl Children {
    pub fn launched(&mut self, at: &Running, number: u64, lane: usize, tick: u64, order: &BlockOrder) {
        self.name.clone_from(&at.executor.grid.request.name);
        self.launched.push((number, LaunchPoint { thread: at.rank(lane), tick, order: order.clone() }));
    }

    /// Takes the records of the grid that has ended, for its children.
    pub fn after_grid(self, timeline: Timeline, lines: LineTable, regions: Vec<RegionRecords>) -> Self {
        let Self { name, launched, mut waiting, .. } = self;
        let shadows = regions.into_iter().filter_map(|it| Some((it.address, it.shadow?))).collect();
        let parent = Arc::new(Parent { name, timeline, lines, shadows });
        waiting.extend(
            launched.into_iter().map(|(number, point)| (number, Origin { parent: parent.clone(), point })),
        );
        Self { waiting, ..Self::default() }
    }

    /// A block of the grid with this number starts.
    #[inline(always)]
    pub fn begin(&mut self, number: Option<u64>) {
        if let Some(origin) = number.and_then(|number| self.waiting.remove(&number)) {
            self.origin = Some(origin.into());
        }
    }

    pub fn fork(&self) -> Self {
        Self { origin: self.origin.clone(), ..Self::default() }
    }

    #[inline(always)]
    pub fn compare_with_parent(&self, at: &Running, event: &ArrayAccess) {
        if let (Some(origin), Backing::Global(index)) = (&self.origin, event.located.backing) {
            compare(origin, at, at.executor.regions[index].address, event);
        }
    }
}

#[inline(never)]
fn compare(origin: &Origin, at: &Running, region: u64, event: &ArrayAccess) {
    let (&ArrayAccess { access, located, action, changed, .. }, parent) = (event, &origin.parent);
    let Some(shadow) = parent.shadows.get(&region).filter(|_| access.order == Order::Weak) else { return };
    // A write of the value that is there already gives the same in either order.
    let (mask, planes) = if action == Action::Read { (located.mask, 1) } else { (changed, 3) };
    let mut racing = lanes(mask).filter_map(|lane| {
        let records = shadow.get_all(located.offset(lane) >> shadow.shift);
        let plane = records[..planes].iter().position(|&record| origin.races_with(record))?;
        Some((lane, records[plane], if plane == 0 { Action::Write } else { Action::Read }))
    });
    let Some((lane, record, parent_action)) = racing.next() else { return };
    let lines = [at.line(), parent.lines.line(record)];
    if !at.is_library_code(lines) {
        at.warn(FindingKind::Race, lines, 1 + racing.count() as u32, || {
            let element = at.element(access, lane);
            let bug = Bug::ChildRace { action, element, parent: parent.name.clone(), parent_action };
            at.executor.grid.finding(
                bug,
                at.thread(lane),
                lines.into_iter().zip([Label::Bug, Label::EarlierAccess]),
            )
        });
    }
}
