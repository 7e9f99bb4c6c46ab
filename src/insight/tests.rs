//! The wording of verdicts.

use super::verdicts::verdicts;
use warpbook_model::estimate::{Bottleneck, Estimate, Placement};
use warpbook_model::profile::{Action, Array, Counts, Line, Profile, Space, Traffic, WarpRequest};
use warpbook_model::trial::Launches;
use warpbook_model::{DataType, DeviceAddress, Dim3, Scalar, Shape, SourceLine};

const FLOAT: DataType = DataType::Scalar(Scalar::F32);

/// Eight warps each make the request once, on line 7. `offset` is a lane's, in bytes.
fn launches(
    space: Space,
    data_type: DataType,
    action: Action,
    cost: (u64, u64),
    offset: fn(u64) -> u64,
) -> Launches {
    let lanes = (0..32).map(|lane| (lane, offset(lane.into()))).collect();
    let worst = WarpRequest {
        array: 0,
        line: 0,
        instruction: 0,
        action,
        block: 0,
        warp: 0,
        phase: 0,
        width: 4,
        lanes,
    };
    let (address, readers, writers) = (DeviceAddress(0), Vec::new(), Vec::new());
    let profile = Profile {
        kernel: "k".into(),
        shape: Shape { grid: Dim3::new(1, 1, 1), block: Dim3::new(256, 1, 1), shared_bytes: 0 },
        blocks_run: 1,
        cut_short: false,
        busiest_thread_instructions: 1,
        lines: vec![Line {
            at: Some(SourceLine { file: "k.cu".into(), line: 7, column: 0 }),
            counts: Counts { instructions: 8, active_lanes: 256, ..Counts::default() },
            traffic: vec![Traffic { requests: 8, cost: 8 * cost.0, least: 8 * cost.1, worst: worst.clone() }],
        }],
        arrays: vec![Array {
            name: "x".into(),
            space,
            data_type,
            address,
            bytes: 4096,
            stretch: 0,
            readers,
            writers,
        }],
        trace: vec![worst],
        trace_is_whole: true,
    };
    let (estimate, estimated_microseconds) = (estimate(Bottleneck::Launch), 1.0);
    Launches {
        count: 1,
        profile,
        blocks: 1,
        blocks_run: 1,
        warps: 8,
        threads: 256,
        cut_short: false,
        estimate,
        estimated_microseconds,
    }
}

fn estimate(bottleneck: Bottleneck) -> Estimate {
    let (blocks, multiprocessors, fitting_blocks, limit) = (1, 132, 8, "warps".into());
    let placement = Placement {
        blocks,
        multiprocessors,
        fitting_blocks,
        limit,
        resident_warps: 8,
        most_warps: 64,
        registers: None,
    };
    let (busy, lines, gaps) = Default::default();
    Estimate {
        card: "H100".into(),
        microseconds: 1.0,
        bottleneck,
        placement,
        busy,
        lines,
        active_lanes: 8.0,
        gaps,
    }
}

fn divergent(lanes: impl Iterator<Item = u8>) -> Launches {
    let mut launches = launches(Space::Global, FLOAT, Action::Read, (4, 4), |lane| 4 * lane);
    launches.profile.trace[0].lanes = lanes.map(|lane| (lane, 0)).collect();
    launches.profile.lines[0].counts =
        Counts { instructions: 8, active_lanes: 128, divergent_branches: 8, ..Counts::default() };
    launches
}

#[test]
fn each_problem_has_its_verdict() {
    let read = |space, data_type, cost, offset| launches(space, data_type, Action::Read, cost, offset);
    let rows = |of| DataType::Array { of: Box::new(of), len: 32 };
    let particle = DataType::Struct { name: "Particle".into(), size: 16, fields: Vec::new() };
    let mut ragged = read(Space::Global, FLOAT, (4, 4), |lane| 4 * lane);
    ragged.profile.shape.block.x = 40;
    let short_runs = |x, y| {
        let mut launches = read(Space::Global, FLOAT, (8, 4), |lane| lane / 4 * 256 + lane % 4 * 4);
        launches.profile.shape.block = Dim3::new(x, y, 1);
        launches
    };
    let cases = [
        read(Space::Global, FLOAT, (32, 4), |lane| 128 * lane),
        read(Space::Global, FLOAT, (5, 4), |lane| 4 + 4 * lane),
        short_runs(4, 64),
        short_runs(32, 8),
        read(Space::Global, FLOAT, (30, 4), |lane| 4 * lane * lane),
        read(Space::Global, particle, (16, 4), |lane| 16 * lane),
        read(Space::Shared, FLOAT, (2, 1), |lane| 8 * lane),
        read(Space::Shared, rows(rows(FLOAT)), (32, 1), |lane| 128 * lane),
        read(Space::Constant, FLOAT, (32, 1), |lane| 4 * lane),
        launches(Space::Global, FLOAT, Action::Atomic, (1, 1), |_| 0),
        divergent((0..32).step_by(2)),
        ragged,
    ];
    let worded = cases.iter().map(|case| match &verdicts(case)[..] {
        [verdict] => format!("{}\n  {}", verdict.statement, verdict.advice),
        others => panic!("{} verdicts", others.len()),
    });
    insta::assert_snapshot!(worded.collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_padding_that_is_advised_cures_the_conflict() {
    let advice = |columns, offset| {
        let row = DataType::Array { of: Box::new(FLOAT), len: columns };
        let array = DataType::Array { of: Box::new(row), len: 8 };
        let mut launches = launches(Space::Shared, array, Action::Write, (4, 1), offset);
        launches.profile.arrays[0].bytes = 32 * columns;
        verdicts(&launches).remove(0).advice
    };
    assert!(advice(257, |i| 4 * (i % 8 * 257 + i / 8)).contains("from 257 to 260"));
    assert!(advice(256, |i| 4 * (i % 8 * 256 + i / 8)).contains("from 256 to 260"));
    assert!(advice(256, |i| 4 * (4 * i)).contains("No padding"));
}

#[test]
fn each_bottleneck_has_its_words() {
    use Bottleneck::*;
    use warpbook_model::estimate::{Stall, Unit};
    let all = [
        Launch,
        IdleMultiprocessors,
        UnevenBlocks,
        Latency(Stall::GlobalMemory),
        Busy(Unit::Dram),
        Busy(Unit::Atomics),
        Uncoalesced(Unit::L2),
        BankConflicts,
        Spills,
        IdleLanes,
    ];
    let worded = all.map(|it| warpbook_explain::estimate::bottleneck(&estimate(it)));
    insta::assert_snapshot!(worded.map(|(statement, advice)| format!("{statement}\n  {advice}")).join("\n"));
}

#[test]
fn what_cannot_be_bettered_has_none() {
    let cases = [
        launches(Space::Global, FLOAT, Action::Write, (4, 4), |lane| 4 * lane),
        launches(Space::Global, FLOAT, Action::Read, (2, 1), |lane| lane / 16 * 1024),
        launches(Space::Constant, FLOAT, Action::Read, (1, 1), |_| 0),
        divergent(0..16),
    ];
    assert!(cases.iter().all(|case| verdicts(case).is_empty()));
}
