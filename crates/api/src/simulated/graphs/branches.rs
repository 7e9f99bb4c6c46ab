//! The order among the steps of one launch of a graph. They run one at a time here, but only their dependencies count.

use super::store::Step;
use warpbook_context::{Clock, Context, SimulatedDevice};
use warpbook_model::command::StreamId;

pub struct Branches {
    stream: StreamId,
    /// What the whole graph comes after.
    start: Clock,
    /// Whether each step waits for the one before it, so that the stream's own order is the graph's.
    is_chain: bool,
    /// For each step that has run, its branch and all that it comes after.
    finished: Vec<(u32, Clock)>,
    /// For each branch, its latest step. Branch 0 is the stream's own, and is not used.
    ends: Vec<Option<usize>>,
}

impl Branches {
    pub fn new(stream: StreamId, start: Clock, steps: &[Step]) -> Self {
        let is_chain =
            steps.iter().enumerate().skip(1).all(|(index, step)| step.after.contains(&(index - 1)));
        Self { stream, start, is_chain, finished: Vec::new(), ends: vec![None] }
    }

    /// A step continues the branch of one that it waits for, unless another has done so already.
    pub fn begin_step(&mut self, context: &mut Context<SimulatedDevice>, step: &Step) -> u32 {
        let mut clock = self.start.clone();
        step.after.iter().for_each(|&earlier| clock.join(&self.finished[earlier].1));
        let mut earlier = step.after.iter().map(|&index| (index, self.finished[index].0));
        let branch = match earlier.find(|&(index, branch)| self.ends[branch as usize] == Some(index)) {
            _ if self.is_chain => 0,
            Some((_, branch)) => branch,
            None => {
                self.ends.push(None);
                self.ends.len() as u32 - 1
            }
        };
        context.continue_after(self.stream, branch, clock);
        branch
    }

    pub fn end_step(&mut self, context: &mut Context<SimulatedDevice>, branch: u32) {
        self.ends[branch as usize] = Some(self.finished.len());
        self.finished.push((branch, context.stream_clock(self.stream)));
    }

    /// Has the stream go on after every step so far, and returns its clock.
    pub fn join(&self, context: &mut Context<SimulatedDevice>) -> Clock {
        let mut clock = self.start.clone();
        self.ends.iter().flatten().for_each(|&end| clock.join(&self.finished[end].1));
        context.continue_after(self.stream, 0, clock.clone());
        clock
    }
}
