//! Breakpoints, placed on the lines of one program that have code.

use super::inspect::ThreadScope;
use super::protocol::{Breakpoint, Reason, is_in};
use crate::Expression;
use crate::stacks::Stacks;
use warpbook_simulator::Program;
use warpbook_simulator::follow::{ActiveLanes, LaneMask, SourceFunction, first_lane, lanes_in};

struct Placed {
    file: String,
    line: u32,
    condition: Option<Result<Expression, String>>,
}

#[derive(Default)]
pub struct Breakpoints(Vec<Placed>);

/// The line itself if it has code, or else the next one in the function that it is inside.
fn line_with_code(program: &Program, &Breakpoint { ref file, line, .. }: &Breakpoint) -> Option<u32> {
    let next = |function: &SourceFunction| {
        let next = function.lines.iter().find(|it| is_in(it, file) && it.line >= line)?.line;
        (next == line || is_in(&function.start, file) && function.start.line <= line).then_some(next)
    };
    program.source_functions().filter_map(next).min()
}

impl Breakpoints {
    pub fn place(wanted: &[Breakpoint], program: &Program) -> Self {
        let place = |it: &Breakpoint| {
            let condition = it.condition.as_deref().map(Expression::parse);
            Some(Placed { file: it.file.clone(), line: line_with_code(program, it)?, condition })
        };
        Self(wanted.iter().filter_map(place).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first of the lanes that have come to this line at which a breakpoint stops.
    pub fn hit(
        &self,
        stacks: &mut Stacks,
        lanes: &dyn ActiveLanes,
        arrived: LaneMask,
    ) -> Option<(usize, Reason)> {
        let line = stacks.lines.current(lanes).filter(|_| arrived != 0)?;
        let (stacks, line) = (&*stacks, &stacks.lines.all[line as usize]);
        self.0.iter().filter(|it| it.line == line.line && is_in(line, &it.file)).find_map(|placed| {
            let Some(condition) = &placed.condition else {
                return Some((first_lane(arrived), Reason::Breakpoint));
            };
            lanes_in(arrived).find_map(|lane| {
                let scope = ThreadScope { stacks, lanes, lane, frame: 0 };
                match condition.as_ref().map_err(String::clone).and_then(|condition| condition.holds(&scope))
                {
                    Ok(holds) => holds.then_some((lane, Reason::Breakpoint)),
                    Err(why) => Some((lane, Reason::BadCondition(why))),
                }
            })
        })
    }
}
