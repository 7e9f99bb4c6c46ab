//! Finds a use of shared memory that a `cp.async` may still be filling.
//!
//! The simulator does such a copy at once. On a GPU it is done only when the thread that started it has waited.

use super::{Observer, of_block};
use crate::code::{CopyGroup, Op};
use crate::execute::{
    ArrayAccess, Backing, BlockEvent, BlockState, Executor, Line, Running, Step, WarpEvent,
};
use crate::lanes::lanes;
use rustc_hash::FxHashMap;
use warpbook_model::{Bug, FindingKind, Label};

#[derive(Clone, Copy)]
struct StartedCopy {
    thread: u32,
    /// How many groups its thread had committed before it.
    group: u32,
    line: Line,
}

#[derive(Clone, Copy, Default)]
struct Groups {
    committed: u32,
    awaited: u32,
}

#[derive(Default)]
struct BlockCopies {
    /// The latest copy to each word.
    words: FxHashMap<usize, StartedCopy>,
    /// By thread.
    groups: FxHashMap<u32, Groups>,
}

#[derive(Default)]
pub struct AsyncCopies {
    /// Empty until the first copy.
    blocks: Vec<BlockCopies>,
}

impl Observer for AsyncCopies {
    const IS_CHECK: bool = true;

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        match event {
            WarpEvent::Op(Op::CopyGroup(step)) => self.step(at, *step),
            WarpEvent::Access(event) if event.access.is_asynchronous => self.start(at, event),
            WarpEvent::Access(event) if !self.blocks.is_empty() => self.check(at, event),
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, _: &Executor, block: &BlockState, event: BlockEvent) -> Step {
        if let (BlockEvent::Started(_), Some(copies)) = (event, self.blocks.get_mut(block.slot)) {
            copies.words.clear();
            copies.groups.clear();
        }
        Ok(())
    }
}

fn words(event: &ArrayAccess, lane: usize) -> impl Iterator<Item = usize> {
    (event.located.offset(lane) / 4..).take(event.access.words())
}

impl AsyncCopies {
    #[inline(never)]
    fn step(&mut self, at: &Running, step: CopyGroup) {
        for lane in lanes(at.path.mask) {
            let groups = of_block(&mut self.blocks, at.block).groups.entry(at.rank(lane)).or_default();
            match step {
                CopyGroup::Commit => groups.committed += 1,
                CopyGroup::Wait { leaving } => {
                    groups.awaited = groups.awaited.max(groups.committed.saturating_sub(leaving))
                }
                CopyGroup::WaitForAll => {
                    *groups = Groups { committed: groups.committed + 1, awaited: groups.committed + 1 }
                }
            }
        }
    }

    #[inline(never)]
    fn start(&mut self, at: &Running, event: &ArrayAccess) {
        let copies = of_block(&mut self.blocks, at.block);
        for lane in lanes(event.located.mask) {
            let thread = at.rank(lane);
            let group = copies.groups.entry(thread).or_default().committed;
            let copy = StartedCopy { thread, group, line: at.line() };
            copies.words.extend(words(event, lane).map(|word| (word, copy)));
        }
    }

    #[inline(never)]
    fn check(&mut self, at: &Running, event: &ArrayAccess) {
        if event.located.backing != Backing::Shared {
            return;
        }
        let copies = of_block(&mut self.blocks, at.block);
        let is_pending = |copy: &&StartedCopy| copy.group >= copies.groups[&copy.thread].awaited;
        let mut early = lanes(event.located.mask).filter_map(|lane| {
            Some((lane, words(event, lane).filter_map(|word| copies.words.get(&word)).find(is_pending)?))
        });
        let Some((lane, copy)) = early.next().filter(|(_, copy)| !at.is_library_code([copy.line, at.line()]))
        else {
            return;
        };
        at.warn(FindingKind::Race, [copy.line, at.line()], 1 + early.count() as u32, || {
            let bug = Bug::CopyNotAwaited { action: event.action, element: at.element(event.access, lane) };
            let lines = [(at.line(), Label::Bug), (copy.line, Label::EarlierAccess)];
            at.executor.grid.finding(bug, at.thread(lane), lines)
        });
    }
}
