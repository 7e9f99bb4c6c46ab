//! Finds what is legal in a kernel, and usually a mistake. It watches rehearsals, as it needs a `-G` build.

mod aliases;
mod generators;
mod indices;
mod not_finite;
mod partial_sums;
mod same_elements;

use super::{Observer, of_block};
use crate::code::{Op, Probe};
use crate::execute::{BlockEvent, BlockState, Executor, Running, Step, WarpEvent};

#[derive(Default)]
struct BlockNotes {
    not_finite: not_finite::NotFinite,
    aliases: aliases::Aliases,
    partial_sums: partial_sums::PartialSums,
    same_elements: same_elements::SameElements,
}

#[derive(Default)]
pub struct Notes {
    blocks: Vec<BlockNotes>,
    formats: not_finite::Formats,
    columns: indices::Columns,
    generators: generators::Generators,
}

impl Observer for Notes {
    const IS_CHECK: bool = false;

    fn fork(&self, _threads: usize) -> Option<Vec<Self>> {
        None
    }

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        if matches!(
            event,
            WarpEvent::Op(Op::Probe(_) | Op::Collective(_)) | WarpEvent::Access(_) | WarpEvent::Exiting
        ) {
            self.observe(at, event);
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, _: &Executor, block: &BlockState, event: BlockEvent) -> Step {
        if let BlockEvent::Started(_) = event {
            *of_block(&mut self.blocks, block) = BlockNotes::default();
        }
        Ok(())
    }
}

impl Notes {
    #[inline(never)]
    fn observe(&mut self, at: &Running, event: WarpEvent) {
        let block = &mut self.blocks[at.block.slot];
        match event {
            WarpEvent::Op(Op::Probe(probe)) => match &**probe {
                Probe::Computed { operation, operands, result } => {
                    block.not_finite.computed(at, operation, operands, *result)
                }
                Probe::Given(float) => block.not_finite.given(at, *float),
                Probe::Signed { operator, operands } => indices::check_overflow(at, *operator, *operands),
                Probe::Row { start, bytes } => self.columns.expect(at, *start, *bytes),
                Probe::DynamicArray(array) => block.aliases.expect(*array),
                Probe::Seeding(arguments) => self.generators.seeded(at, *arguments),
            },
            WarpEvent::Op(Op::Collective(_)) => block.same_elements.worked_together(),
            WarpEvent::Access(access) => {
                block.not_finite.accessed(at, access, &mut self.formats);
                self.columns.accessed(at, access);
                block.aliases.accessed(at, access);
                block.partial_sums.accessed(at, access);
                block.same_elements.accessed(at, access);
            }
            WarpEvent::Exiting if at.block.live_threads == at.path.mask.count_ones() => {
                block.partial_sums.block_ends(at);
                block.same_elements.block_ends(at);
            }
            _ => {}
        }
    }
}
