//! Each thread's calls, the line that each call is on, and the values of its variables.

use crate::shadow::Shadow;
use crate::value::load;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use warpbook_model::SourceLine;
use warpbook_model::profile::Action;
use warpbook_simulator::follow::{
    ActiveLanes, BlockId, Event, Home, LaneMask, MemoryAccess, Region, SourceFunction, SourceVariable,
    first_lane, lanes_in,
};

/// For an inlined function of a library's.
const NO_LINE: u32 = u32::MAX;

/// The learner's lines, without their columns, numbered as they are met.
#[derive(Default)]
pub struct Lines {
    pub all: Vec<SourceLine>,
    by_id: FxHashMap<u64, Option<u32>>,
}

impl Lines {
    pub fn number(&mut self, line: &SourceLine) -> u32 {
        let line = SourceLine { column: 0, ..line.clone() };
        self.all.iter().position(|known| *known == line).unwrap_or_else(|| {
            self.all.push(line);
            self.all.len() - 1
        }) as u32
    }

    pub fn current(&mut self, lanes: &dyn ActiveLanes) -> Option<u32> {
        if let Some(&known) = self.by_id.get(&lanes.line_id()) {
            return known;
        }
        let number = lanes.source_line().map(|line| self.number(&line));
        self.by_id.insert(lanes.line_id(), number);
        number
    }

    /// Another launch gives the same ids to other lines.
    pub fn begin_launch(&mut self) {
        self.by_id.clear();
    }
}

/// A call of one of the learner's functions that is not inlined.
pub struct Call {
    /// Its place on the thread's stack, where the libraries' functions count too.
    pub depth: usize,
    pub function: Arc<SourceFunction>,
    pub scope: usize,
    /// The line that it is on, and then that of each inlined function that it is inside.
    lines: Vec<u32>,
    registers: Vec<Option<u64>>,
    /// For each byte of its local memory, up to the last that is written.
    written: Vec<bool>,
}

/// A call as the source has it, inlined or not.
pub struct Frame<'a> {
    pub name: &'a str,
    pub line: Option<SourceLine>,
    pub call: &'a Call,
    /// The indices of those in scope, the outer scopes' first.
    pub variables: Vec<usize>,
}

/// A scope, and then those around it.
fn outwards(function: &SourceFunction, scope: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(scope), |&scope| function.scopes.get(scope)?.parent)
}

/// How many inlined calls a scope is inside.
pub fn inlining_depth(function: &SourceFunction, scope: usize) -> usize {
    let is_inlined = |scope: &usize| function.scopes.get(*scope).is_some_and(|it| it.inlined.is_some());
    outwards(function, scope).filter(is_inlined).count()
}

impl Call {
    /// The innermost first. Those of a library's inlined functions are left out.
    pub fn frames(&self, lines: &Lines) -> Vec<Frame<'_>> {
        let function = &*self.function;
        let (mut frames, mut variables) = (Vec::new(), Vec::new());
        let mut line = self.lines.last().and_then(|&line| lines.all.get(line as usize).cloned());
        for scope in outwards(function, self.scope) {
            variables.splice(
                ..0,
                (0..function.variables.len()).filter(|&it| function.variables[it].scope == scope),
            );
            if let Some((name, called_at)) = &function.scopes[scope].inlined {
                let line = std::mem::replace(&mut line, called_at.clone());
                frames.push(Frame { name, line, call: self, variables: std::mem::take(&mut variables) });
            }
        }
        frames.push(Frame { name: &function.name, line, call: self, variables });
        frames.retain(|frame| frame.line.is_some());
        frames
    }

    pub fn place(&self, variable: usize) -> Place {
        match self.function.variables[variable].home {
            Home::Registers => self.registers[variable].map_or(Place::Unset, |bits| Place::Held(bits.into())),
            Home::Local(offset) => Place::Memory(Region::local_address(self.depth, offset)),
            Home::Fixed(address) => Place::Memory(address),
            Home::Constant(bits) => Place::Held(bits.into()),
            Home::Unknown => Place::Unknown,
        }
    }

    /// Unsets the variables of the scopes that it leaves, and calls `unset` with each.
    fn move_to(&mut self, scope: usize, mut unset: impl FnMut(usize, &SourceVariable)) {
        let (function, old) = (&*self.function, std::mem::replace(&mut self.scope, scope));
        for left in outwards(function, old).take_while(|&it| outwards(function, scope).all(|kept| kept != it))
        {
            for (index, variable) in function.variables.iter().enumerate().filter(|(_, it)| it.scope == left)
            {
                self.registers[index] = None;
                if let Home::Local(offset) = variable.home {
                    self.written
                        .iter_mut()
                        .skip(offset as usize)
                        .take(variable.data_type.size() as usize)
                        .for_each(|it| *it = false);
                }
                unset(index, variable);
            }
        }
    }
}

/// Where a value is.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Held(u128),
    Memory(u64),
    Unset,
    Unknown,
}

impl Place {
    pub fn plus(self, bytes: u64) -> Self {
        match self {
            Self::Held(bits) => Self::Held(bits.checked_shr(8 * bytes.min(16) as u32).unwrap_or(0)),
            Self::Memory(address) => Self::Memory(address.wrapping_add(bytes)),
            other => other,
        }
    }
}

/// Why a value cannot be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Unset,
    /// The compiler does not say where it is.
    Unknown,
    InvalidAddress,
}

#[derive(Default)]
pub struct Thread {
    pub calls: Vec<Call>,
    /// The level of its latest statement.
    level: usize,
    /// Whether it has been at the start of a loop since it came to its line.
    has_looped: bool,
}

impl Thread {
    /// How many calls it is inside, inlined ones included.
    pub fn level(&self) -> usize {
        self.calls.iter().map(|call| call.lines.len()).sum()
    }

    pub fn call_at(&self, depth: usize) -> Option<&Call> {
        self.calls.iter().rfind(|call| call.depth == depth)
    }

    /// The running call, once those that have returned are dropped.
    fn running(&mut self, depth: usize) -> Option<&mut Call> {
        while self.calls.pop_if(|call| call.depth > depth).is_some() {}
        self.calls.last_mut().filter(|call| call.depth == depth)
    }
}

/// Some bytes of a variable that have been assigned, or have gone out of scope.
#[derive(PartialEq, Eq)]
pub struct Change {
    pub depth: usize,
    pub variable: usize,
    pub bytes: Range<u64>,
    pub lanes: LaneMask,
}

/// What an event has done.
#[derive(Default)]
pub struct Update {
    /// The lanes that have come to a line, or go round a loop on it again.
    pub arrived: LaneMask,
    /// Those that are back from a call, on the line that made it.
    pub returned: LaneMask,
    pub changes: Vec<Change>,
}

impl Update {
    fn change(&mut self, depth: usize, variable: usize, bytes: Range<u64>, lanes: LaneMask) {
        match self
            .changes
            .iter_mut()
            .find(|it| (it.depth, it.variable, &it.bytes) == (depth, variable, &bytes))
        {
            Some(same) => same.lanes |= lanes,
            None => self.changes.push(Change { depth, variable, bytes, lanes }),
        }
    }
}

#[derive(Default)]
struct Block {
    id: Option<BlockId>,
    threads: Vec<Thread>,
    shared_written: Shadow<bool>,
}

/// Must be given every event of a block, or none.
#[derive(Default)]
pub struct Stacks {
    pub lines: Lines,
    /// By slot.
    blocks: Vec<Block>,
}

fn rank(lanes: &dyn ActiveLanes, lane: usize) -> usize {
    32 * lanes.warp_index() as usize + lane
}

impl Stacks {
    pub fn thread(&self, lanes: &dyn ActiveLanes, lane: usize) -> &Thread {
        &self.blocks[lanes.slot()].threads[rank(lanes, lane)]
    }

    /// The learner's line that the lanes are on. A library's inlined code has none, and counts as their latest.
    pub fn line(&mut self, lanes: &dyn ActiveLanes) -> Option<u32> {
        self.lines.current(lanes).or_else(|| {
            let call =
                self.blocks[lanes.slot()].threads[rank(lanes, first_lane(lanes.mask()))].calls.last()?;
            let latest = call.lines.iter().copied().rfind(|&line| line != NO_LINE);
            Some(latest.unwrap_or_else(|| self.lines.number(&call.function.start)))
        })
    }

    pub fn update(&mut self, lanes: &dyn ActiveLanes, event: &Event) -> Update {
        self.blocks.resize_with(self.blocks.len().max(lanes.slot() + 1), Block::default);
        let (block, id) = (&mut self.blocks[lanes.slot()], Some(lanes.block_id()));
        if block.id != id {
            let count = lanes.shape().block.volume().next_multiple_of(32) as usize;
            *block =
                Block { id, threads: (0..count).map(|_| Thread::default()).collect(), ..Block::default() };
        }
        let (threads, mut update) = (&mut block.threads[rank(lanes, 0)..], Update::default());
        match *event {
            Event::Entered => enter(threads, lanes, &mut update),
            Event::Statement { scope, begins_loop } if let Some(line) = self.lines.current(lanes) => {
                begin_statement(threads, lanes, (line, scope, begins_loop), &mut update)
            }
            Event::Assigned { variable, values, .. } => {
                for lane in lanes_in(lanes.mask()) {
                    if let Some(call) = threads[lane].running(lanes.depth()) {
                        call.registers[variable] = Some(values[lane]);
                    }
                }
                update.change(lanes.depth(), variable, 0..8, lanes.mask());
            }
            Event::Access(access) if access.action != Action::Read => {
                store(threads, &mut block.shared_written, access, &mut update)
            }
            _ => {}
        }
        update
    }

    /// Up to 16 bytes, as a lane of the running warp sees them.
    pub fn read(
        &self,
        lanes: &dyn ActiveLanes,
        lane: usize,
        place: Place,
        bytes: u64,
    ) -> Result<u128, Missing> {
        let address = match place {
            Place::Held(bits) => return Ok(bits),
            Place::Memory(address) => address,
            Place::Unset => return Err(Missing::Unset),
            Place::Unknown => return Err(Missing::Unknown),
        };
        let bits = load(lanes, lane, address, bytes).ok_or(Missing::InvalidAddress)?;
        let is_set = match Region::of(address) {
            Region::Global => lanes.is_written(address, bytes),
            Region::Shared => {
                (address..address + bytes).all(|at| self.blocks[lanes.slot()].shared_written.get(at))
            }
            Region::Local { depth, offset } => self.thread(lanes, lane).call_at(depth).is_none_or(|call| {
                call.written
                    .get(offset as usize..offset as usize + bytes as usize)
                    .is_some_and(|it| !it.contains(&false))
            }),
            Region::Other => true,
        };
        if is_set { Ok(bits) } else { Err(Missing::Unset) }
    }
}

fn enter(threads: &mut [Thread], lanes: &dyn ActiveLanes, update: &mut Update) {
    let (Some(function), depth) = (lanes.source_function(), lanes.depth()) else { return };
    for lane in lanes_in(lanes.mask()) {
        threads[lane].calls.retain(|call| call.depth < depth);
        threads[lane].calls.push(Call {
            depth,
            function: function.clone(),
            scope: 0,
            lines: Vec::new(),
            registers: vec![None; function.variables.len()],
            written: Vec::new(),
        });
    }
    let whole = |(variable, declared): (usize, &SourceVariable)| Change {
        depth,
        variable,
        bytes: 0..declared.data_type.size(),
        lanes: lanes.mask(),
    };
    update.changes.extend(function.variables.iter().enumerate().map(whole));
}

fn begin_statement(
    threads: &mut [Thread],
    lanes: &dyn ActiveLanes,
    (line, scope, begins_loop): (u32, usize, bool),
    update: &mut Update,
) {
    let depth = lanes.depth();
    let inlined = lanes.source_function().map_or(0, |function| inlining_depth(function, scope));
    for lane in lanes_in(lanes.mask()) {
        let thread = &mut threads[lane];
        let Some(call) = thread.running(depth) else { continue };
        if call.scope != scope {
            call.move_to(scope, |index, variable| {
                update.change(depth, index, 0..variable.data_type.size(), 1 << lane)
            });
        }
        call.lines.resize(inlined + 1, NO_LINE);
        let is_new = std::mem::replace(&mut call.lines[inlined], line) != line;
        let level = thread.level();
        if is_new || begins_loop && thread.has_looped {
            update.arrived |= 1 << lane;
        } else if level < thread.level {
            update.returned |= 1 << lane;
        }
        (thread.level, thread.has_looped) = (level, begins_loop || thread.has_looped && !is_new);
    }
}

fn store(threads: &mut [Thread], shared: &mut Shadow<bool>, access: &MemoryAccess, update: &mut Update) {
    for lane in lanes_in(access.lanes) {
        let (address, bytes) = (access.addresses[lane], u64::from(access.bytes));
        match Region::of(address) {
            Region::Shared => shared.fill(address..address + bytes, true),
            Region::Local { depth, offset } => {
                let Some(call) = threads[lane].calls.iter_mut().rfind(|call| call.depth == depth) else {
                    continue;
                };
                let (start, end) = (offset as u64, offset as u64 + bytes);
                call.written.resize(call.written.len().max(end as usize), false);
                call.written[start as usize..end as usize].fill(true);
                for (index, variable) in call.function.variables.iter().enumerate() {
                    if let Home::Local(first) = variable.home
                        && u64::from(first) < end
                        && start < u64::from(first) + variable.data_type.size()
                    {
                        update.change(
                            depth,
                            index,
                            start.saturating_sub(first.into())..end - u64::from(first),
                            1 << lane,
                        );
                    }
                }
            }
            _ => {}
        }
    }
}
