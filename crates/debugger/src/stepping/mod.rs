//! Stops a launch at breakpoints and faults, and moves it as a debug adapter says.
//!
//! The launch runs on a copy of the memory, before the device gets it. While it is stopped, the simulator waits inside
//! a follower's call. Going back, or to a thread that has had its turn, starts it again on a new copy.

mod breakpoints;
mod connection;
mod inspect;
pub mod protocol;
mod search;

use crate::Result;
use crate::replay::{DebugLaunch, DeviceMemory};
use crate::stacks::Update;
use breakpoints::Breakpoints;
use connection::Connection;
use inspect::{Inspector, ThreadScope};
use protocol::{Answer, Movement, Order, Question, Reason, Report};
use search::{Moment, Position, Searcher, Thread};
use std::ops::ControlFlow;
use warpbook_model::{DeviceError, Dim3, SimulatorError};
use warpbook_simulator::follow::{ActiveLanes, Event, Follower, Replayed, first_lane};
use warpbook_simulator::{Monitor, Progress, Unwatched};

/// The statements between two looks for an order.
const POLL_INTERVAL: u64 = 1 << 10;

/// A run with no follower pauses no later than after this many warp instructions, since it must be run again.
const FARTHEST_PAUSE: u64 = 1_000_000;

/// It exists while the debugger is on.
pub struct Debugger(Connection);

/// Where a run is to stop next.
#[derive(Clone, Debug)]
enum Goal {
    Breakpoint,
    Pause,
    /// The thread's next line, from `level` calls deep.
    Step {
        thread: Thread,
        movement: Movement,
        level: usize,
    },
    Moment(Moment, Reason),
}

/// Why a follower has ended its run.
enum Exit {
    Restart(Goal),
    /// The launch is left to the device.
    Done,
    Interrupted,
}

impl Debugger {
    pub fn connect() -> Option<Self> {
        Connection::open().map(Self)
    }

    /// Runs a launch under the debugger, and changes nothing. With no breakpoint in its code, it only looks for a
    /// fault within `budget` warp instructions, under `monitor`.
    pub fn debug(
        &mut self,
        memory: DeviceMemory,
        launch: &DebugLaunch,
        budget: u64,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        self.0.send(&Report::Launching);
        let result = loop {
            match self.0.receive() {
                Ok(Order::Start(wanted)) => {
                    let searcher = Searcher { memory, launch, first_block: 0 };
                    let (connection, breakpoints) =
                        (&mut self.0, Breakpoints::place(&wanted, &launch.program));
                    let (position, goal) = (Position::default(), Goal::Breakpoint);
                    break Stepper { connection, searcher, breakpoints, position, goal, exit: None }
                        .run(budget, monitor);
                }
                Ok(Order::Cancel) => break Err(DeviceError::Interrupted),
                // It was meant for an earlier launch.
                Ok(_) => {}
                Err(_) => break Ok(()),
            }
        };
        self.0.send(&Report::Finished);
        result
    }
}

/// Watches a run that has no follower, and ends it when an order comes.
struct Listening<'a> {
    connection: &'a mut Connection,
    monitor: &'a mut dyn Monitor,
    order: Option<std::io::Result<Order>>,
}

impl Monitor for Listening<'_> {
    fn proceed(&mut self, progress: Progress) -> bool {
        self.order = self.order.take().or_else(|| self.connection.poll().transpose());
        self.order.is_none() && self.monitor.proceed(progress)
    }
}

struct Stepper<'a> {
    connection: &'a mut Connection,
    searcher: Searcher<'a>,
    breakpoints: Breakpoints,
    position: Position,
    goal: Goal,
    exit: Option<Exit>,
}

impl Follower for Stepper<'_> {
    fn event(&mut self, lanes: &dyn ActiveLanes, event: Event) -> ControlFlow<()> {
        if let Some(update) = self.position.advance(lanes, &event) {
            self.exit = self.at_statement(lanes, &update).break_value();
        }
        if self.exit.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Stepper<'_> {
    fn run(&mut self, budget: u64, monitor: &mut dyn Monitor) -> Result<()> {
        loop {
            self.position = Position::default();
            let replayed = match self.breakpoints.is_empty() && matches!(self.goal, Goal::Breakpoint) {
                true => self.look_for_fault(budget, monitor),
                false => {
                    let searcher = self.searcher;
                    searcher.launch(u64::MAX, Some(self), &mut Unwatched)
                }
            };
            let last_block = self.searcher.launch.last_block();
            self.goal = match (self.exit.take(), replayed.outcome.error) {
                (Some(Exit::Restart(goal)), _) => goal,
                (Some(Exit::Interrupted), _) => return Err(DeviceError::Interrupted),
                (None, Some(SimulatorError::Fault(finding, _)))
                    if let Some(moment) =
                        finding.thread.and_then(|it| self.searcher.fault(&finding.kernel, it)) =>
                {
                    Goal::Moment(moment, Reason::Fault(finding))
                }
                (None, None)
                    if let Some(last) = last_block
                        .filter(|&it| replayed.ran_out_of_budget && self.searcher.first_block < it) =>
                {
                    self.searcher.first_block = last;
                    Goal::Breakpoint
                }
                // What else can go wrong is for the rehearsal and the device to report.
                _ => return Ok(()),
            };
        }
    }

    /// Runs with no follower, which is much quicker. An order makes it start again with one.
    fn look_for_fault(&mut self, budget: u64, monitor: &mut dyn Monitor) -> Replayed {
        let mut listening = Listening { connection: self.connection, monitor, order: None };
        let replayed = self.searcher.launch(budget, None, &mut listening);
        self.exit = listening.order.map(|order| match self.obey(order) {
            ControlFlow::Break(exit) => exit,
            ControlFlow::Continue(Some(Order::Pause)) => {
                let moment = self.searcher.last_within(replayed.instructions.min(FARTHEST_PAUSE));
                Exit::Restart(moment.map_or(Goal::Pause, |moment| Goal::Moment(moment, Reason::Pause)))
            }
            ControlFlow::Continue(_) => Exit::Restart(Goal::Breakpoint),
        });
        replayed
    }

    /// Takes an order that may come at any time.
    fn obey(&mut self, order: std::io::Result<Order>) -> ControlFlow<Exit, Option<Order>> {
        match order {
            Err(_) => return ControlFlow::Break(Exit::Done),
            Ok(Order::Interrupt) => return ControlFlow::Break(Exit::Interrupted),
            Ok(Order::SetBreakpoints(all)) => {
                self.breakpoints = Breakpoints::place(&all, &self.searcher.launch.program)
            }
            Ok(other) => return ControlFlow::Continue(Some(other)),
        }
        ControlFlow::Continue(None)
    }

    fn at_statement(&mut self, lanes: &dyn ActiveLanes, update: &Update) -> ControlFlow<Exit> {
        if self.position.statements.is_multiple_of(POLL_INTERVAL)
            && let Some(order) = self.connection.poll().transpose()
            && let Some(Order::Pause) = self.obey(order)?
        {
            self.goal = Goal::Pause;
        }
        match self.arrival(lanes, update) {
            Some((lane, reason)) => self.stop(lanes, lane, reason),
            None => ControlFlow::Continue(()),
        }
    }

    /// The lane in which the goal is reached.
    fn arrival(&mut self, lanes: &dyn ActiveLanes, update: &Update) -> Option<(usize, Reason)> {
        let stacks = &mut self.position.stacks;
        match self.goal {
            Goal::Breakpoint => self.breakpoints.hit(stacks, lanes, update.arrived),
            Goal::Pause => Some((first_lane(lanes.mask()), Reason::Pause)),
            Goal::Moment(moment, ref reason) => {
                (moment.statements == self.position.statements).then(|| (moment.lane, reason.clone()))
            }
            Goal::Step { thread, movement, level } => {
                let lane = thread.among(lanes, update.arrived | update.returned)?;
                let (now, own) = (stacks.thread(lanes, lane).level(), update.arrived & 1 << lane);
                let has_arrived = match movement {
                    Movement::StepOver => now < level || now == level && own != 0,
                    Movement::StepOut => now < level,
                    _ => true,
                };
                if has_arrived {
                    Some((lane, Reason::Step))
                } else {
                    self.breakpoints.hit(stacks, lanes, own)
                }
            }
        }
    }

    /// Serves orders until the launch is to go on.
    fn stop(&mut self, lanes: &dyn ActiveLanes, mut lane: usize, mut reason: Reason) -> ControlFlow<Exit> {
        // The answers borrow the stacks, while orders change the rest.
        let position = std::mem::take(&mut self.position);
        let is_at_fault = matches!(reason, Reason::Fault(_));
        self.goal = loop {
            self.connection.send(&Report::Stopped(reason));
            let at = ThreadScope { stacks: &position.stacks, lanes, lane, frame: 0 };
            match self.await_goal(at, position.moment(lane))? {
                Goal::Moment(to, why) if to.statements == position.statements => {
                    (lane, reason) = (to.lane, why)
                }
                goal @ Goal::Moment(to, _) if to.statements < position.statements => {
                    return ControlFlow::Break(Exit::Restart(goal));
                }
                Goal::Breakpoint | Goal::Step { .. } if is_at_fault => return ControlFlow::Break(Exit::Done),
                goal => break goal,
            }
        };
        self.position = position;
        ControlFlow::Continue(())
    }

    fn await_goal(&mut self, at: ThreadScope, now: Moment) -> ControlFlow<Exit, Goal> {
        let mut inspector = Inspector::new(at);
        loop {
            let order = self.connection.receive();
            let (answer, goal) = match self.obey(order)? {
                Some(Order::Move(movement, lane)) => {
                    let lane = lane.map_or(at.lane, |lane| usize::from(lane) % 32);
                    return ControlFlow::Continue(self.goal_of(movement, ThreadScope { lane, ..at }, now));
                }
                Some(Order::Ask(Question::Evaluate(text, _)))
                    if let Some((block, thread)) = thread_command(&text) =>
                {
                    match self.searcher.same_place(at, now, block, thread) {
                        Ok((to, thread)) => {
                            (Answer::Thread(at.lanes.shape(), thread), Some(Goal::Moment(to, Reason::Step)))
                        }
                        Err(why) => (Answer::Refused(why), None),
                    }
                }
                Some(Order::Ask(question)) => (inspector.answer(question), None),
                _ => continue,
            };
            self.connection.send(&Report::Answer(answer));
            if let Some(goal) = goal {
                return ControlFlow::Continue(goal);
            }
        }
    }

    /// With nothing earlier to go back to, the launch stays where it is.
    fn goal_of(&self, movement: Movement, at: ThreadScope, now: Moment) -> Goal {
        let (thread, level) = (Thread::of(at.lanes, at.lane), at.stacks.thread(at.lanes, at.lane).level());
        match movement {
            Movement::Continue => Goal::Breakpoint,
            Movement::StepBack => {
                Goal::Moment(self.searcher.previous_line(now, thread, level).unwrap_or(now), Reason::Step)
            }
            Movement::ReverseContinue => Goal::Moment(
                self.searcher.previous_hit(now, &self.breakpoints).unwrap_or(now),
                Reason::Breakpoint,
            ),
            _ => Goal::Step { thread, movement, level },
        }
    }
}

/// Reads `thread 5`, `block (1, 2)` or both, in either order, as the block and the thread.
fn thread_command(text: &str) -> Option<(Option<Dim3>, Option<Dim3>)> {
    let mut words =
        text.split([' ', ',', '(', ')', '\n']).filter(|word| !["", "cuda", "of"].contains(word)).peekable();
    let (mut block, mut thread) = (None, None);
    while let Some(word) = words.next() {
        let mut numbers =
            std::iter::from_fn(|| words.next_if(|word| word.parse::<u32>().is_ok())?.parse().ok());
        let index = Dim3::new(numbers.next()?, numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        match word {
            "block" => block = Some(index),
            "thread" => thread = Some(index),
            _ => return None,
        }
    }
    block.or(thread).map(|_| (block, thread))
}
