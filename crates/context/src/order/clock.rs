//! Vector clocks: which commands a command comes after.

use warpbook_model::command::StreamId;

/// Commands that run one after another. A stream has one such sequence, and more while it runs a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence {
    pub stream: StreamId,
    pub branch: u32,
}

/// A command's place in its sequence. Ticks grow with every command, in whichever sequence.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub sequence: Sequence,
    pub tick: u64,
}

/// For each sequence, the latest of its commands that has to finish first. They are sorted by sequence.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<Moment>);

impl Clock {
    fn find(&self, sequence: Sequence) -> Result<usize, usize> {
        self.0.binary_search_by_key(&sequence, |moment| moment.sequence)
    }

    pub(super) fn moments(&self) -> &[Moment] {
        &self.0
    }

    pub(crate) fn is_after(&self, moment: Moment) -> bool {
        self.find(moment.sequence).is_ok_and(|index| self.0[index].tick >= moment.tick)
    }

    pub(super) fn add(&mut self, moment: Moment) {
        match self.find(moment.sequence) {
            Ok(index) => self.0[index].tick = self.0[index].tick.max(moment.tick),
            Err(index) => self.0.insert(index, moment),
        }
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|&moment| self.add(moment));
    }

    /// Leaves out the commands that have finished.
    pub(super) fn forget(&mut self, is_finished: impl Fn(Moment) -> bool) {
        self.0.retain(|&moment| !is_finished(moment));
    }
}
