//! The first launch of a graph on a GPU, which `stub/gpu/graphs.cpp` makes node by node.

use super::Follower;
use crate::branches::Branches;
use crate::calls::Stream;
use warpbook_model::device::Check;

impl Follower {
    /// Returns whether the stub is to launch it node by node.
    pub fn begin_graph(&mut self, stream: Stream) -> bool {
        if self.context.check() == Check::Off {
            return false;
        }
        let stream = self.stream(Some(stream));
        let start = self.context.stream_clock(stream);
        self.graphs.insert(self.program.caller.thread, Branches::new(stream, start));
        true
    }

    /// The thread's next command waits for these earlier steps, and for no others.
    pub fn begin_step(&mut self, after: &[usize]) {
        if let Some(branches) = self.graphs.get_mut(&self.program.caller.thread) {
            branches.begin_step(&mut self.context, after);
        }
    }

    pub fn end_graph(&mut self) {
        if let Some(mut branches) = self.graphs.remove(&self.program.caller.thread) {
            branches.join(&mut self.context);
        }
    }
}
