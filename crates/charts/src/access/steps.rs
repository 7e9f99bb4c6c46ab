//! Sorts the requests on one array into steps: what the threads do when each runs the same instruction once.

use super::canvas::{Touch, Touches};
use crate::wording::counted;
use std::collections::{BTreeMap, HashMap};
use warpbook_model::profile::{Action, FEW_THREADS, Profile, WarpRequest};

/// Of a longer loop, the first two turns are drawn, and then all of them together.
const FEW_TURNS: usize = 4;

/// The threads that are drawn.
pub struct Cast {
    pub title: String,
    pub threads: u64,
    pub is_everyone: bool,
    /// Whether the trace ends before they do.
    pub is_unfinished: bool,
    block: u64,
    block_threads: u64,
}

impl Cast {
    pub fn of(profile: &Profile) -> Self {
        let (blocks, block_threads) = (profile.shape.grid.volume(), profile.shape.block.volume());
        let block = profile.trace.iter().map(|request| request.block).min().unwrap_or(0);
        let is_everyone = blocks == 1 || blocks.saturating_mul(block_threads) <= FEW_THREADS;
        let threads = if is_everyone { blocks * block_threads } else { block_threads };
        let title = match (is_everyone, blocks) {
            (true, 1) => counted(threads as usize, "thread"),
            (true, _) => format!("{blocks} blocks of {}", counted(block_threads as usize, "thread")),
            (false, _) => format!("Block {block}"),
        };
        let is_unfinished = !profile.trace_is_whole;
        Self { title, threads, is_everyone, is_unfinished, block, block_threads }
    }

    /// Each block has shared memory of its own, so only one block's is drawn.
    fn includes(&self, request: &WarpRequest, is_shared: bool) -> bool {
        request.block == self.block || self.is_everyone && !is_shared
    }

    fn thread(&self, request: &WarpRequest, lane: u8) -> u64 {
        let before = if self.is_everyone { request.block * self.block_threads } else { 0 };
        before + u64::from(request.warp) * 32 + u64::from(lane)
    }
}

pub struct Step {
    pub phase: u32,
    /// Such as "line 7 reads" or, if the line reads the array several times, "line 7 reads, 2nd".
    pub label: String,
    /// Whether it is the union of many turns.
    pub is_summary: bool,
    pub touches: Touches,
}

fn add(touches: &mut Touches, element: u64, touch: Touch) {
    let merge = |earlier: &mut Touch| {
        earlier.is_crowded |= touch.is_crowded || earlier.thread != touch.thread;
        earlier.thread = earlier.thread.min(touch.thread);
    };
    touches.entry(element).and_modify(merge).or_insert(touch);
}

fn union<'a>(turns: impl Iterator<Item = &'a Touches>) -> Touches {
    let mut all = Touches::new();
    turns.flatten().for_each(|(&element, &touch)| add(&mut all, element, touch));
    all
}

/// One line's accesses of one kind in one phase, by how often the instruction had run and then by instruction.
type Turns = BTreeMap<(u32, u32), Touches>;

pub fn of(profile: &Profile, cast: &Cast, index: usize) -> Vec<Step> {
    let array = &profile.arrays[index];
    let (size, is_shared) = (array.element_bytes(), array.space == super::Space::Shared);
    let mut groups: Vec<((u32, usize, Action), Turns)> = Vec::new();
    let mut runs = HashMap::new();
    for request in profile.trace.iter().filter(|r| r.array == index && cast.includes(r, is_shared)) {
        let key = (request.phase, request.line, request.action);
        let at = groups.iter().rposition(|(known, _)| *known == key).unwrap_or_else(|| {
            groups.push((key, Turns::new()));
            groups.len() - 1
        });
        for &(lane, offset) in &request.lanes {
            let thread = cast.thread(request, lane);
            let run: &mut u32 = runs.entry((thread, request.phase, request.instruction)).or_default();
            let touches = groups[at].1.entry((*run, request.instruction)).or_default();
            *run += 1;
            for element in offset / size..=(offset + u64::from(request.width.max(1)) - 1) / size {
                add(touches, element, Touch { writes: request.action != Action::Read, ..Touch::by(thread) });
            }
        }
    }
    groups.sort_by_key(|((phase, ..), _)| *phase);
    groups.into_iter().flat_map(|(key, turns)| spell_out(profile, key, turns, cast.is_unfinished)).collect()
}

fn spell_out(
    profile: &Profile,
    (phase, line, action): (u32, usize, Action),
    turns: Turns,
    is_unfinished: bool,
) -> Vec<Step> {
    let label = profile.lines[line].does(action);
    let step = |turn: &str, is_summary, touches| Step {
        phase,
        label: format!("{label}{turn}"),
        is_summary,
        touches,
    };
    let (all, count) = (union(turns.values()), turns.len());
    // The two sides of `s[t] + s[t + half]` are one idea.
    let is_one_sum = count == 2
        && turns.keys().all(|(run, _)| *run == 0)
        && turns.values().map(Touches::len).sum::<usize>() == all.len();
    if count == 1 || is_one_sum {
        return vec![step("", false, all)];
    }
    let ordinals =
        [", 1st", ", 2nd", ", 3rd", ", 4th"].into_iter().take(if count > FEW_TURNS { 2 } else { count });
    let mut steps: Vec<_> =
        ordinals.zip(turns.into_values()).map(|(turn, touches)| step(turn, false, touches)).collect();
    if count > FEW_TURNS {
        steps.push(step(&format!(", {} {count}", if is_unfinished { "first" } else { "all" }), true, all));
    }
    steps
}

/// At most `most` steps, ending with a phase if any does, and a remark on the others.
pub fn first_phases(steps: &[Step], most: usize) -> (&[Step], Option<String>) {
    let (Some(next), Some(last)) = (steps.get(most), steps.last()) else { return (steps, None) };
    let shown = steps[..most].iter().rposition(|step| step.phase != next.phase).map_or(most, |end| end + 1);
    let until = if last.phase > 0 { format!(", to barrier {}", last.phase) } else { String::new() };
    (&steps[..shown], Some(format!("… and {}{until}", counted(steps.len() - shown, "more step"))))
}
