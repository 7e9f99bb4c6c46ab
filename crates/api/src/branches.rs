//! The order among the steps of one launch of a graph. They run one at a time, but only their dependencies count.

use warpbook_context::{Clock, Context, DeviceView};
use warpbook_model::command::StreamId;

pub struct Branches {
    stream: StreamId,
    /// What the whole graph comes after.
    start: Clock,
    /// For each step that has run, all that it comes after.
    finished: Vec<Clock>,
    is_in_step: bool,
    /// For each branch, its latest step. Their numbers start at 1, as branch 0 is the stream's own.
    ends: Vec<usize>,
}

impl Branches {
    pub fn new(stream: StreamId, start: Clock) -> Self {
        Self { stream, start, finished: Vec::new(), is_in_step: false, ends: Vec::new() }
    }

    /// `after` has the indices of the earlier steps that the next one waits for. It continues the branch of one of
    /// them, unless another step has done so already.
    pub fn begin_step<D: DeviceView>(&mut self, context: &mut Context<D>, after: &[usize]) {
        self.end_step(context);
        let mut clock = self.start.clone();
        after.iter().for_each(|&earlier| clock.join(&self.finished[earlier]));
        let branch = self.ends.iter().position(|end| after.contains(end)).unwrap_or_else(|| {
            self.ends.push(0);
            self.ends.len() - 1
        });
        self.ends[branch] = self.finished.len();
        self.is_in_step = true;
        context.continue_after(self.stream, branch as u32 + 1, clock);
    }

    fn end_step<D: DeviceView>(&mut self, context: &mut Context<D>) {
        if std::mem::take(&mut self.is_in_step) {
            self.finished.push(context.stream_clock(self.stream));
        }
    }

    /// Has the stream go on after every step so far, and returns its clock.
    pub fn join<D: DeviceView>(&mut self, context: &mut Context<D>) -> Clock {
        self.end_step(context);
        let mut clock = self.start.clone();
        self.ends.iter().for_each(|&end| clock.join(&self.finished[end]));
        context.continue_after(self.stream, 0, clock.clone());
        clock
    }
}
