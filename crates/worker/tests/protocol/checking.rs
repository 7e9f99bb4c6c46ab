//! Rehearsals, and how their findings are merged.

use crate::client::*;
use serde_json::Value;
use std::path::Path;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::FindingKind::{OutOfBounds, Race, Uninitialized, UseAfterFree};
use warpbook_model::device::{Check, Report};
use warpbook_model::{CompiledModule, ErrorCode, Shape};

#[test]
fn a_proven_error_stops_the_launch_and_loses_nothing() {
    let mut client = Client::new(Check::Auto);
    let fill = client.define("int* x", "x[blockIdx.x * blockDim.x + threadIdx.x] = 1;");
    let (x, neighbour) = (client.buffer(&vec![0; (1 << 20) - 128]), client.buffer(&[0; 128]));
    let launch = launch(fill, shape(4096, 256), &[x]);
    for _ in 0..3 {
        assert_eq!(failed(client.ask(Request::Submit(launch.clone()))).code, ErrorCode::ILLEGAL_ADDRESS);
    }
    assert_eq!(client.blamed(), [(OutOfBounds, 2)]);
    assert_eq!((client.read(x, 1), client.read(neighbour, 1)), (vec![0], vec![0]));
}

#[test]
fn a_stale_pointer_is_found_though_its_size_was_allocated_again() {
    let mut client = Client::new(Check::Auto);
    let store = client.define("int* x", "*x = 1;");
    let stale = client.buffer(&[0]);
    client.post(Request::Free(stale));
    client.buffer(&[0]);
    failed(client.run(store, shape(1, 1), &[stale]));
    assert_eq!(client.blamed(), [(UseAfterFree, 2)]);
}

#[test]
fn a_warning_comes_once_in_a_cell_and_the_launches_go_on() {
    let mut client = Client::new(Check::Auto);
    let racy =
        client.define("int* x, int* launches", "*x = threadIdx.x;\nif (threadIdx.x == 0) ++*launches;");
    let (x, launches) = (client.buffer(&[0]), client.buffer(&[0]));
    for (check, expected) in
        [(Check::Auto, vec![(Race, 2)]), (Check::On, vec![(Race, 2)]), (Check::Off, vec![])]
    {
        client.post(Request::BeginCell(check));
        for _ in 0..50 {
            client.post(Request::Post(launch(racy, shape(1, 64), &[x, launches])));
        }
        client.done(Request::Wait(Wait::Device));
        assert_eq!(client.blamed(), expected);
    }
    assert_eq!(client.read(launches, 1), [150]);
}

#[test]
fn what_is_initialised_follows_writes_copies_and_launches() {
    let mut client = Client::new(Check::On);
    let half = client.define("int* x", "x[threadIdx.x] = 1;");
    let test = client.define("const int* x, int* out", "if (x[threadIdx.x] == 7) out[threadIdx.x] = 1;");
    let out = client.buffer(&[0; 8]);
    let is_flagged = |client: &mut Client, x, threads| {
        client.post(Request::BeginCell(Check::On));
        assert_eq!(client.run(test, shape(1, threads), &[x, out]), Reply::Done);
        client.blamed() == [(Uninitialized, 2)]
    };
    let [written, copied, computed, unchecked] = [(); 4].map(|()| client.uninit(8));
    assert_eq!(client.write(written, &[1; 4]), Reply::Done);
    client.done(submit(Command::Copy { to: copied, from: written, bytes: 32 }));
    assert_eq!(client.run(half, shape(1, 4), &[computed]), Reply::Done);
    for x in [written, copied, computed] {
        assert_eq!([4, 5].map(|threads| is_flagged(&mut client, x, threads)), [false, true]);
    }
    client.post(Request::BeginCell(Check::Off));
    assert_eq!(client.run(half, shape(1, 8), &[unchecked]), Reply::Done);
    assert!(!is_flagged(&mut client, unchecked, 8));
}

#[test]
fn check_on_says_when_a_launch_goes_unrehearsed() {
    let mut client = Client::new(Check::Auto);
    let empty = module("extern \"C\" __global__ void test() {}", &[], &[]);
    let bare = client.load(CompiledModule { debug_ptx: None, ..empty });
    let Reply::Event(event) = client.ask(Request::CreateEvent) else { panic!() };
    for check in [Check::Auto, Check::On] {
        client.post(Request::BeginCell(check));
        for _ in 0..2 {
            assert_eq!(client.run(bare, shape(1, 1), &[]), Reply::Done);
            client.post(Request::Post(in_stream(StreamId::DEFAULT, Command::Record(event))));
        }
    }
    let note = |report| if let Report::Note(note) = report { Some(note) } else { None };
    insta::assert_snapshot!(client.reports().into_iter().filter_map(note).collect::<Vec<_>>().join("\n"));
}

/// Runs a case of the corpus, and says how the findings differ from its record.
fn disagreement(client: &mut Client, case: &Path) -> Option<String> {
    let source = std::fs::read_to_string(case).unwrap();
    let record: Value = serde_json::from_slice(&std::fs::read(case.with_extension("json")).unwrap()).unwrap();
    let setting = |name: &str| -> u32 {
        let mut words = source.lines().nth(1).unwrap().split(' ');
        words.find_map(|word| word.strip_prefix(name)).unwrap().parse().unwrap()
    };
    let xorshift = |&x: &u32| {
        Some([13, -17, 5].iter().fold(x, |x, &by: &i32| x ^ if by > 0 { x << by } else { x >> -by }))
    };
    let input = std::iter::successors(Some(0x9E37_79B9), xorshift).skip(1).take(setting("in=") as usize);
    let input = client.buffer(&input.map(u32::cast_signed).collect::<Vec<_>>());
    let out = client.buffer(&vec![0; setting("out=") as usize]);
    let kernel = client.load(module(&source, &[], &[]));
    let shape = Shape { shared_bytes: setting("shared="), ..shape(setting("grid="), setting("block=")) };
    let reply = client.run(kernel, shape, &[input, out]);
    let findings = client.findings();
    let agrees = match (record["expect"].as_str(), &findings[..]) {
        (_, _) if matches!(reply, Reply::Poisoned(_)) => false,
        (Some(kind), [_, ..]) => findings.iter().all(|finding| {
            finding.kind().name() == kind
                && record["lines"].as_array().unwrap().contains(&lines(finding)[0].into())
        }),
        (None, []) => {
            let words = client.read(out, setting("out=") as usize);
            reply == Reply::Done
                && Value::from_iter(words.into_iter().map(i32::cast_unsigned)) == record["out"]
        }
        _ => false,
    };
    let found: Vec<_> = findings.iter().map(|finding| (finding.kind(), lines(finding))).collect();
    (!agrees).then(|| format!("{}: {reply:?}, {found:?}", case.display()))
}

#[test]
fn the_corpus_s_faults_are_found_and_no_twin_is_flagged() {
    let files =
        std::fs::read_dir("../../tests/conformance/faults").unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "cu")).collect();
    assert!(cases.len() >= 30);
    let run = |case: &std::path::PathBuf| disagreement(&mut Client::new(Check::Auto), case);
    let wrong: Vec<_> = cases.iter().filter_map(run).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
