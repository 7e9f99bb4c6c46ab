//! Makes a finding of a race, and picks its likely cause.

use super::shadow::Kind;
use crate::code::{Access, Op};
use crate::execute::{Action, Line, Running};
use crate::memory::address::SHARED_SLOT_BITS;
use warpbook_model::finding::RaceCause;
use warpbook_model::{Bug, FindingKind, Label};

/// An access by the running warp, and an earlier one that nothing orders before it.
pub struct Race {
    pub lane: usize,
    pub action: Action,
    pub kind: Kind,
    /// How many lanes race.
    pub count: u32,
    pub earlier_block: u64,
    pub earlier_thread: u32,
    pub earlier_line: Line,
    pub earlier_kind: Kind,
    pub earlier_wrote: bool,
    pub is_shared: bool,
    /// Whether the kernel uses atomics, and the block has passed no `__threadfence()`.
    pub lacks_fence: bool,
}

impl Race {
    fn cause(&self, at: &Running, access: &Access) -> RaceCause {
        let (grid, is_shared) = (at.executor.grid, self.is_shared);
        let lines = [self.earlier_line, at.line()].map(|line| grid.source_line(line).map(|at| at.line));
        let writes = self.action != Action::Read;
        let is_same_block = self.earlier_block == at.block.index;
        let is_same_warp = is_same_block && self.earlier_thread / 32 == at.warp.index;
        let (is_one_line, is_atomic) =
            (lines[0] == lines[1], self.kind.is_strong() || self.earlier_kind.is_strong());
        let (read_line, write_line) = if writes { (lines[0], lines[1]) } else { (lines[1], lines[0]) };
        let address = at.address(access, self.lane);
        let sharers =
            crate::lanes::lanes(at.path.mask).filter(|&lane| at.address(access, lane) == address).count();
        // Lanes that all updated one address would have raced within their own block first.
        let is_one_address = at.path.mask.count_ones() == 1 || sharers > 1 && (writes || is_same_block);

        let aliases = grid
            .shared
            .iter()
            .filter(|slot| slot.address >> SHARED_SLOT_BITS == address as u32 >> SHARED_SLOT_BITS);
        match () {
            () if is_shared && writes && self.earlier_wrote && !is_one_line && aliases.count() > 1 => {
                RaceCause::AliasedDynamicShared
            }
            () if !is_same_block && self.earlier_kind == Kind::Initial => RaceCause::SetInSameLaunch,
            () if is_atomic && writes != self.earlier_wrote && !is_shared => RaceCause::PlainReadOfAtomic,
            () if !is_same_block && [self.kind, self.earlier_kind].contains(&Kind::BlockAtomic) => {
                RaceCause::BlockScopeAtomic
            }
            () if is_one_line
                && !is_atomic
                && writes
                && self.earlier_wrote
                && self.earlier_line == at.line() =>
            {
                RaceCause::SamePlaceWritten
            }
            () if is_one_line && !is_atomic && is_one_address && (!is_shared || writes) => {
                RaceCause::LostUpdate
            }
            () if !is_same_block && self.lacks_fence && !is_atomic => RaceCause::MissingFence,
            () if !is_same_block => RaceCause::AcrossBlocks,
            () if is_same_warp && (self.kind == Kind::Volatile || self.earlier_kind == Kind::Volatile) => {
                RaceCause::VolatileWarp
            }
            () if !is_shared && grid.shape.grid.volume() > 1 => RaceCause::InPlaceInGlobalMemory,
            () if is_one_line => RaceCause::InPlaceOnOneLine,
            () if at.block.barriers.passes(0) > 0
                && writes != self.earlier_wrote
                && is_shared
                && (writes || read_line > write_line)
                && self.loops_back(at) =>
            {
                RaceCause::MissingSecondBarrier
            }
            () => RaceCause::MissingBarrier,
        }
    }

    /// Whether the write belongs to a later step than the read, given that a barrier has been passed.
    fn loops_back(&self, at: &Running) -> bool {
        let sources = at.function.ops.iter().zip(&at.function.sources);
        let (read, write) = if self.action == Action::Read {
            (at.line(), self.earlier_line)
        } else {
            (self.earlier_line, at.line())
        };
        let place = |line: Line| {
            sources.clone().position(|(op, source)| source.line == line.id && op.access().is_some())
        };
        let is_barrier = |op: &Op| matches!(op, Op::Barrier(_));
        match (place(write), place(read)) {
            (Some(write), Some(read)) if write < read => at.function.ops[write..read].iter().any(is_barrier),
            _ => self.action != Action::Read,
        }
    }

    #[cold]
    pub fn report(&self, at: &Running, access: &Access) {
        let (grid, places) = (at.executor.grid, [self.earlier_line, at.line()]);
        if at.is_library_code(places) {
            return;
        }
        at.warn(FindingKind::Race, places, self.count, || {
            let earlier = match self.earlier_kind {
                _ if !self.earlier_wrote => Action::Read,
                Kind::Sum | Kind::Swap | Kind::BlockAtomic => Action::Atomic,
                _ => Action::Write,
            };
            let thread = at.thread(self.lane);
            let bug = Bug::Race {
                accesses: [
                    (grid.thread(self.earlier_block, self.earlier_thread), earlier),
                    (thread, self.action),
                ],
                element: at.element(access, self.lane),
                cause: self.cause(at, access),
            };
            grid.finding(bug, thread, places.into_iter().zip([Label::EarlierAccess, Label::Bug]))
        });
    }
}
