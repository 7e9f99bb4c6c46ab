//! Finds threads that give `curand_init` the same arguments.

use crate::execute::Running;
use crate::lanes::{Value, lanes};
use rustc_hash::FxHashMap;
use warpbook_model::{Bug, FindingKind, ThreadId};

/// The first thread to use each seed, sequence and offset.
#[derive(Default)]
pub struct Generators(FxHashMap<[u64; 3], ThreadId>);

impl Generators {
    pub fn seeded(&mut self, at: &Running, arguments: [Value; 3]) {
        for lane in lanes(at.path.mask) {
            let values = arguments.map(|argument| at.registers.lane(argument, lane));
            let other = *self.0.entry(values).or_insert(at.thread(lane));
            if other != at.thread(lane) {
                let finding = || at.finding(Bug::SameGenerator { other }, 1 << lane);
                at.warn(FindingKind::Suspicious, [at.line(); 2], 1, finding);
            }
        }
    }
}
