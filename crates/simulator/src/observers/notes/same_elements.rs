//! Finds a loop that every thread runs in full, as when a CPU's loop is pasted into a kernel.
//!
//! Its threads all write the same values, which is no race. Threads that work together may also all store the result
//! of each step, so a block that has made any access with a lane's own address, or any shuffle, is left alone.

use crate::execute::{Action, ArrayAccess, Backing, Line, Pattern, Running};
use crate::lanes::first_lane;
use rustc_hash::FxHashMap;
use warpbook_model::finding::ArrayElement;
use warpbook_model::{Bug, FindingKind, Label, ThreadId};

/// One store of one warp must reach this many elements by the block's end.
const FEWEST_ELEMENTS: u32 = 4;
/// With this many it is reported at once, as a rehearsal may not see the end.
const ENOUGH_ELEMENTS: u32 = 64;

struct Store {
    line: Line,
    thread: ThreadId,
    first: Option<ArrayElement>,
    latest: u64,
    elements: u32,
}

#[derive(Default)]
pub struct SameElements {
    has_divided_work: bool,
    /// By the id of the access, and the warp.
    stores: FxHashMap<(u32, u32), Store>,
}

impl SameElements {
    pub fn worked_together(&mut self) {
        self.has_divided_work = true;
    }

    pub fn accessed(&mut self, at: &Running, &ArrayAccess { access, located, action, .. }: &ArrayAccess) {
        if self.has_divided_work || matches!(located.backing, Backing::Local | Backing::Parameters) {
            return;
        }
        self.has_divided_work = located.mask != at.warp.live
            || located.mask.count_ones() == 1
            || action == Action::Atomic
            || located.pattern(access.bytes) != Pattern::Uniform;
        if self.has_divided_work || action != Action::Write || located.backing == Backing::Shared {
            return;
        }
        let lane = first_lane(located.mask);
        let (address, line) = (at.address(access, lane), at.line());
        let first = || Store {
            line,
            thread: at.thread(lane),
            first: at.element(access, lane),
            latest: address,
            elements: 1,
        };
        let store = self.stores.entry((access.id, at.warp.index)).or_insert_with(first);
        if std::mem::replace(&mut store.latest, address) != address {
            store.elements += 1;
        }
        if store.elements == ENOUGH_ELEMENTS {
            self.block_ends(at);
        }
    }

    pub fn block_ends(&mut self, at: &Running) {
        let loops = self.stores.iter().filter(|(_, store)| store.elements >= FEWEST_ELEMENTS);
        if let Some((_, Store { line, thread, first: Some(element), .. })) =
            loops.min_by_key(|(key, _)| **key)
            && !std::mem::replace(&mut self.has_divided_work, true)
            && !at.is_library_code([*line; 2])
        {
            let bug = || Bug::SameElementsWritten { element: element.clone() };
            let finding = || at.executor.grid.finding(bug(), *thread, [(*line, Label::Bug)]);
            at.warn(FindingKind::Suspicious, [*line; 2], 1, finding);
        }
    }
}
