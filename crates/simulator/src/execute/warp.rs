//! A warp's state: its registers, its local memory, and where each of its lanes is.

use super::Line;
use crate::lanes::{LaneMask, Row, WARP};
use crate::memory::Bytes;
use std::cell::Cell;
use std::cmp::Ordering;

/// One call on a thread's stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub module: u32,
    pub function: u32,
    /// In a caller, that of the call.
    pub pc: u32,
    /// Where its registers start in the warp's. Lanes in different calls can share rows, as each keeps to its column.
    pub first_row: u32,
    /// Where its local memory starts in the thread's.
    pub first_local: u32,
    /// The learner's line that led here, which is blamed for what a header does.
    pub line: Line,
    /// Stands for the source positions of all the calls that led here.
    pub chain: u32,
    /// The bytes of stack that recursion has taken.
    pub stack: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Wait {
    #[default]
    Nothing,
    /// It seems to be spinning, and lets others run first.
    Turn,
    /// At a block barrier, until that has been passed more often than this.
    Barrier { id: u8, passes: u32 },
    /// At a shuffle or the like, for the other lanes that its mask names.
    Lanes,
}

/// Lanes that are at the same place, by way of the same calls.
#[derive(Clone, Debug, Default, Hash)]
pub struct Path {
    pub mask: LaneMask,
    pub frame: Frame,
    pub callers: Vec<Frame>,
    pub wait: Wait,
}

impl Path {
    /// Earlier in the program is less. A call comes before what follows it.
    #[inline(always)]
    pub fn order(&self, other: &Self) -> Ordering {
        if self.callers.is_empty() && other.callers.is_empty() {
            return self.frame.pc.cmp(&other.frame.pc);
        }
        self.places().cmp(other.places())
    }

    fn places(&self) -> impl Iterator<Item = (u32, u32, u32)> {
        self.callers.iter().chain([&self.frame]).map(|frame| (frame.module, frame.function, frame.pc))
    }

    pub fn frame_at(&self, depth: usize) -> Option<&Frame> {
        if depth == self.callers.len() { Some(&self.frame) } else { self.callers.get(depth) }
    }
}

/// Notices a warp that keeps reading the same values from memory that others are meant to change.
#[derive(Default)]
pub struct Polling {
    recent: [u64; 4],
    pub repeats: u32,
    pub backward_jumps: u32,
    /// Whether it has read memory since it last had to give way.
    pub has_read: bool,
}

impl Polling {
    pub fn observe(&mut self, signature: u64) {
        if self.recent.contains(&signature) {
            self.repeats += 1;
        } else {
            self.recent.rotate_right(1);
            self.recent[0] = signature;
        }
    }
}

#[derive(Default)]
pub struct Warp {
    pub index: u32,
    /// The lanes that exist and have not exited.
    pub live: LaneMask,
    /// All but the one that is running.
    pub paths: Vec<Path>,
    pub registers: Vec<Row>,
    /// Word `w` of lane `l` is word `32w + l`, so that the same variable in every lane is one row.
    pub local: Bytes,
    pub(super) is_watched: Cell<bool>,
    pub polling: Polling,
}

impl Warp {
    /// Has every op of this warp announced, until its block ends. That makes it several times slower.
    pub fn watch_ops(&self) {
        self.is_watched.set(true);
    }

    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        self.is_watched.get()
    }

    /// Sets a path aside, joined to one that is at the same place if there is one.
    #[inline(always)]
    pub fn park(&mut self, path: Path) {
        if self.paths.is_empty() {
            return self.paths.push(path);
        }
        match self.paths.iter_mut().find(|other| other.wait == path.wait && other.order(&path).is_eq()) {
            Some(other) => other.mask |= path.mask,
            None => self.paths.push(path),
        }
    }

    /// Takes the earliest path that is not waiting, with any others at the same place.
    #[inline(always)]
    pub fn take_earliest(&mut self) -> Option<Path> {
        if let [only] = &self.paths[..] {
            return if only.wait == Wait::Nothing { self.paths.pop() } else { None };
        }
        let ready = self.paths.iter().enumerate().filter(|(_, path)| path.wait == Wait::Nothing);
        let (index, _) = ready.min_by(|(_, a), (_, b)| a.order(b))?;
        let mut path = self.paths.swap_remove(index);
        self.paths.retain(|other| {
            let joins = other.wait == Wait::Nothing && other.order(&path).is_eq();
            path.mask |= if joins { other.mask } else { 0 };
            !joins
        });
        Some(path)
    }

    /// The first op of `path`'s own call at which another path is ready.
    #[inline(always)]
    pub fn next_meeting(&self, path: &Path) -> u32 {
        let depth = path.callers.len();
        let is_sibling = |other: &&Path| {
            other.wait == Wait::Nothing
                && other.frame_at(depth).is_some_and(|frame| frame.function == path.frame.function)
                && other.callers[..depth] == path.callers
        };
        self.paths
            .iter()
            .filter(is_sibling)
            .filter_map(|other| other.frame_at(depth))
            .map(|frame| frame.pc)
            .min()
            .unwrap_or(u32::MAX)
    }

    /// Makes room for `bytes` of local memory in each lane. Returns false if the host has none.
    pub fn reserve_local(&mut self, bytes: u32) -> bool {
        let needed = bytes as usize * WARP;
        if needed > self.local.len() {
            let Some(local) = Bytes::zeroed(needed.next_power_of_two()) else { return false };
            local.copy_from(0, &self.local, 0, self.local.len());
            self.local = local;
        }
        true
    }

    /// Fills a new frame's local memory with garbage, for the lanes of `mask`.
    pub fn clear_local(&self, start: u32, bytes: u32, mask: LaneMask) {
        let (start, len) = (start as usize * WARP, bytes as usize * WARP);
        if mask == self.live {
            return self.local.fill(start, len, crate::memory::GARBAGE);
        }
        for row in (start..start + len).step_by(4 * WARP) {
            for lane in crate::lanes::lanes(mask) {
                self.local.set(row + 4 * lane, [crate::memory::GARBAGE; 4]);
            }
        }
    }
}
