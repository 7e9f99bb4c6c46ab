//! The wording of an estimate: what limits a launch, and what would help most.

use warpbook_model::estimate::{Bottleneck, Estimate, Gap, Placement, Stall, Unit};
use warpbook_model::wording::counted;

pub const NOT_ESTIMATED: &str = "not known, since the simulator could not run every kernel";

pub const LIBRARY: &str = "NVIDIA's library, whose code is closed. Its estimate comes from recordings";

/// "an H100".
pub fn card_name(card: &str) -> String {
    let starts_with_vowel_sound = card.starts_with(|letter| "AEFHILMNORSX".contains(letter));
    format!("{} {card}", if starts_with_vowel_sound { "an" } else { "a" })
}

pub fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Issue => "instruction issue",
        Unit::Single => "FP32 pipe",
        Unit::Double => "FP64 pipe",
        Unit::Integer => "integer pipe",
        Unit::IntegerProduct => "integer multiplier",
        Unit::Special => "special functions",
        Unit::Tensor => "tensor cores",
        Unit::Barriers => "barriers",
        Unit::L1 => "L1 cache and shared memory",
        Unit::Constant => "constant cache",
        Unit::Link => "path from L1 to L2",
        Unit::L2 => "L2 cache",
        Unit::Dram => "DRAM",
        Unit::Atomics => "atomics in the L2 cache",
        Unit::Heap => "heap",
        Unit::BlockStarts => "starting blocks",
    }
}

const REUSE: &str = "Move fewer bytes: keep what is used again in registers or shared memory, use narrower types, or \
                     join this kernel with the next.";

fn busy(unit: Unit) -> (&'static str, &'static str) {
    match unit {
        Unit::Issue => (
            "the multiprocessors issue instructions about as fast as they can",
            "Only fewer instructions will help. Give each thread several elements, so that they share its indexing and \
             its loads.",
        ),
        Unit::Single => (
            "single-precision arithmetic keeps the FP32 pipe busy",
            "Most instructions are the arithmetic itself. A large gain now needs less arithmetic, or tensor cores.",
        ),
        Unit::Double => (
            "double-precision arithmetic keeps the FP64 pipe busy",
            "Use `float` where it is exact enough. A constant without an `f`, such as `0.5`, makes its whole expression \
             a `double`.",
        ),
        Unit::Integer => (
            "comparisons, shifts and logic keep the integer pipe busy",
            "These run at half the rate of `float` arithmetic. Move what does not change out of loops, and test bounds \
             once and not at each step.",
        ),
        Unit::IntegerProduct => (
            "integer multiplications keep their pipe busy",
            "A product of 64-bit integers takes four instructions. Use 32 bits where they are enough.",
        ),
        Unit::Special => (
            "roots, sines, exponentials and conversions keep the special-function units busy",
            "These run at an eighth of the rate of `float` arithmetic. Compute each once and reuse it, and keep values \
             in one type.",
        ),
        Unit::Tensor => {
            ("matrix products keep the tensor cores busy", "This is near the limit of `wmma` and `mma`.")
        }
        Unit::Barriers => (
            "the warps pass one barrier after another",
            "Do more between two barriers, or use shuffles for the steps that stay within a warp.",
        ),
        Unit::L1 => (
            "loads, stores and shuffles keep the L1 cache busy",
            "Even a load that hits the cache takes a cycle of it. Use each value more than once after it is loaded: \
             give each thread several results, or work on tiles in shared memory.",
        ),
        Unit::Constant => (
            "loads from constant memory keep its cache busy",
            "Each is an instruction of its own when its index is not known. Unroll the loop, so that the indices are \
             constants.",
        ),
        Unit::Link | Unit::L2 => ("the L2 cache moves data about as fast as it can", REUSE),
        Unit::Dram => ("DRAM moves data about as fast as it can", REUSE),
        Unit::Atomics => (
            "atomics on the same few addresses take turns",
            "Combine values within the warp or in shared memory first, and then let one thread of each block do the \
             atomic. Fewer blocks that each do more will help too.",
        ),
        Unit::Heap => (
            "calls of `malloc` and `free` take turns",
            "Allocate once, from the host, and give each thread a part.",
        ),
        Unit::BlockStarts => (
            "blocks end faster than the card can start new ones",
            "Give each block more to do: more threads, or several elements for each thread.",
        ),
    }
}

fn idle_multiprocessors(&Placement { blocks, multiprocessors, .. }: &Placement) -> (String, String) {
    let subject = if blocks == 1 { "one block leaves".into() } else { format!("{blocks} blocks leave") };
    let idle = u64::from(multiprocessors).saturating_sub(blocks);
    let advice = format!(
        "A block runs on one multiprocessor. Spread the work over at least {multiprocessors} blocks, and better several \
         times as many."
    );
    (format!("{subject} {idle} of {multiprocessors} multiprocessors idle"), advice)
}

fn latency(stall: Stall, placement: &Placement) -> (String, String) {
    let (awaited, more_at_once) = match stall {
        Stall::GlobalMemory => (
            "global memory",
            "Have each thread load several values before it uses any: give it several elements, or load `float4`s.",
        ),
        Stall::SharedMemory => {
            ("shared memory", "Keep values in registers, and do more between two barriers.")
        }
        Stall::Arithmetic => (
            "their own earlier instructions",
            "Give each thread several independent computations, and unroll short loops.",
        ),
    };
    let &Placement { resident_warps, most_warps, .. } = placement;
    let more_warps = match &*placement.limit {
        _ if 4 * resident_warps >= 3 * most_warps => "",
        _ if placement.waves() < 1.0 => "More threads would hide the waits. ",
        "registers" => "Registers limit how many blocks fit, and more would hide the waits. ",
        "shared memory" => "Shared memory limits how many blocks fit, and more would hide the waits. ",
        "blocks" => "Blocks of 64 threads or more would let more warps fit, to hide the waits. ",
        _ => "Blocks of 128 or 256 threads would let more warps fit, to hide the waits. ",
    };
    let warps = counted(resident_warps.into(), "warp");
    let statement =
        format!("threads wait for {awaited}, and {warps} on a multiprocessor cannot hide that latency");
    (statement, format!("{more_warps}{more_at_once}"))
}

/// What limits the launch, and what would help most.
pub fn bottleneck(estimate: &Estimate) -> (String, String) {
    let placement = &estimate.placement;
    let (statement, advice) = match estimate.bottleneck {
        Bottleneck::IdleMultiprocessors => return idle_multiprocessors(placement),
        Bottleneck::Latency(stall) => return latency(stall, placement),
        Bottleneck::LastWave => {
            let statement = format!(
                "{} blocks do not divide evenly among {} multiprocessors, so most are idle in the last wave",
                placement.blocks, placement.multiprocessors
            );
            let advice =
                "Use more and smaller blocks, or a number that is a multiple of the multiprocessors.";
            return (statement, advice.into());
        }
        Bottleneck::IdleLanes => {
            let statement = format!(
                "only {:.0} of a warp's 32 lanes work in the average instruction",
                estimate.active_lanes
            );
            let advice = "An instruction costs the same however few lanes run it. Fill each warp, and give its threads \
                          work that takes the same branches and the same time.";
            return (statement, advice.into());
        }
        Bottleneck::Uncoalesced(unit) => {
            let busy = if unit == Unit::Dram { "DRAM".into() } else { format!("the {}", unit_name(unit)) };
            let advice = "Have neighbouring threads (`threadIdx.x`) take neighbouring elements, if need be by way of a \
                          tile in shared memory.";
            let busy = if unit == Unit::L1 { "the L1 cache" } else { &busy };
            return (format!("uncoalesced accesses to global memory keep {busy} busy"), advice.into());
        }
        Bottleneck::Busy(unit) => busy(unit),
        Bottleneck::Launch => (
            "the launch itself takes most of the time",
            "So little work hides any difference between kernels. Give a launch more, or join several into one.",
        ),
        Bottleneck::UnevenBlocks => (
            "the slowest block runs long after the others have ended",
            "Cut the work into more and smaller pieces, so that no thread has much more to do than the rest.",
        ),
        Bottleneck::BankConflicts => (
            "bank conflicts keep shared memory busy",
            "Have the lanes of a warp use different banks: let neighbouring threads take neighbouring words, or pad the \
             rows.",
        ),
        Bottleneck::SharedMemory => (
            "loads and stores keep shared memory busy",
            "Use each value more than once after it is loaded: give each thread several results, and keep them in \
             registers.",
        ),
        Bottleneck::SharedAtomics => (
            "atomics in shared memory take turns",
            "Lanes with the same address or bank wait for each other, and an atomic on a `float` retries in a loop. \
             Count in integers, or combine values within the warp first.",
        ),
        Bottleneck::LocalMemory => (
            "an array of each thread's own is in local memory, which is as slow as global memory",
            "An array stays in registers only if every index is a constant. Unroll its loops, or do without the array.",
        ),
        Bottleneck::Spills => (
            "registers spill to local memory, which is as slow as global memory",
            "Allow more registers (`__launch_bounds__`, `-maxrregcount`), or keep fewer values at a time.",
        ),
        Bottleneck::ScatteredConstants => (
            "lanes read different addresses of constant memory, which serves one at a time",
            "Keep a table that each lane looks up for itself in shared or global memory.",
        ),
        Bottleneck::Division => (
            "divisions and square roots take ten or more instructions each",
            "Multiply by a reciprocal that is computed once, compare squares, or make the divisor a constant. `rsqrtf` \
             and `__fdividef` are quicker and a little less exact.",
        ),
    };
    (statement.into(), advice.into())
}

pub fn gap(gap: Gap) -> &'static str {
    match gap {
        Gap::Extrapolated => {
            "A block was too long to simulate, so its time is scaled up from the first part of its loop."
        }
        Gap::Unfinished => {
            "A block was too long to simulate, and nothing told how much was left. The estimate is too low."
        }
        Gap::Registers => "ptxas could not count the registers, so the estimate assumes 32 and no spills.",
        Gap::ChildKernels => "The estimate leaves out the kernels that this one launches.",
        Gap::Printing => "The estimate leaves out `printf`, which is slow on a GPU.",
    }
}
