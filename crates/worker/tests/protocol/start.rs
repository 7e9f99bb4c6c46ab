//! How a worker starts and ends, and the administrator's caps.

use crate::client::*;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::ErrorCode;
use warpbook_model::device::{Check, Limit, Report};

const NO_CARDS: (&str, &str) = ("CUDA_VISIBLE_DEVICES", "");

#[test]
fn it_reports_the_device_and_ends_with_the_link() {
    let mut client = Client::new(Check::Auto);
    let Report::Ready { properties, no_gpu: None } = &client.first_report else { panic!() };
    assert_eq!((properties.is_simulator, properties.warp_size), (!on_gpu(), 32));
    client.buffer(&vec![1; 1 << 20]);
    client.owner = None;
    assert!(client.process.wait().unwrap().success());
}

#[test]
fn a_missing_gpu_is_an_error_unless_the_choice_is_automatic() {
    let client = Client::with_environment(&[("WARPBOOK_DEVICE", "gpu"), NO_CARDS]);
    let Report::Unavailable(failure) = &client.first_report else { panic!("{:?}", client.first_report) };
    assert!(failure.message.contains("`:device sim`"), "{failure}");

    let client = Client::with_environment(&[("WARPBOOK_DEVICE", "auto"), NO_CARDS]);
    let Report::Ready { properties, no_gpu: Some(cause) } = &client.first_report else { panic!() };
    assert!(properties.is_simulator && failure.message.starts_with(cause));
}

#[test]
fn the_probe_agrees_with_the_worker() {
    let client = Client::with_environment(&[("WARPBOOK_DEVICE", "gpu")]);
    let probed = warpbook_worker::probe_gpu(Some((13, 0)));
    let expected =
        probed.map_or_else(Report::Unavailable, |(properties, _)| Report::Ready { properties, no_gpu: None });
    assert_eq!(client.first_report, expected);
    assert_eq!(warpbook_worker::probe_gpu(Some((99, 0))).err().unwrap().code, ErrorCode::INSUFFICIENT_DRIVER);
}

#[test]
fn a_bad_cap_is_named() {
    let caps =
        [("WARPBOOK_MEMORY_LIMIT", "lots"), ("WARPBOOK_LAUNCH_TIMEOUT", "-1"), ("WARPBOOK_SIM_THREADS", "0")];
    let refusals = caps.map(|cap| match &Client::with_environment(&[cap]).first_report {
        Report::Unavailable(failure) => failure.to_string(),
        other => panic!("{other:?}"),
    });
    insta::assert_snapshot!(refusals.join("\n"));
}

#[test]
fn memory_is_capped() {
    let mut client = Client::with_environment(&[("WARPBOOK_MEMORY_LIMIT", "64M")]);
    let first = client.uninit(10 << 20);
    let failure =
        failed(client.ask(Request::Allocate { bytes: 40 << 20, element: INT, site: Default::default() }));
    assert_eq!(failure.code, ErrorCode::MEMORY_ALLOCATION);
    assert!(
        failure.message.contains("free of 64 MiB (the cap that WARPBOOK_MEMORY_LIMIT sets)"),
        "{failure}"
    );
    let heap = client.ask(Request::SetLimit(Limit::MallocHeapSize, 40 << 20));
    assert_eq!(failed(heap).code, ErrorCode::MEMORY_ALLOCATION);
    client.post(Request::Free(first));
    assert_ne!(client.uninit(10 << 20).0, 0);
}

#[test]
fn an_endless_launch_times_out() {
    let mut client = Client::with_environment(&[("WARPBOOK_LAUNCH_TIMEOUT", "2.5")]);
    client.post(Request::BeginCell(Check::Off));
    let count = client.define("volatile int* x", "while (x[0] == 0) x[1] += 1;");
    let (stop, go) = (client.buffer(&[1, 0]), client.buffer(&[0, 0]));
    for _ in 0..300 {
        client.post(Request::Post(launch(count, shape(1, 1), &[stop])));
    }
    assert_eq!(client.ask(Request::Wait(Wait::Device)), Reply::Done);
    let failure = faulted(client.run(count, shape(1, 1), &[go]));
    assert_eq!(failure.code, ErrorCode::LAUNCH_TIMEOUT);
    assert!(failure.message.contains("more than 2.5 s"), "{failure}");

    let finished = |report: &Report| {
        if let Report::Progress(progress) = report { Some(progress.finished) } else { None }
    };
    let mut progress: Vec<_> = client.reports().iter().filter_map(finished).collect();
    progress.dedup();
    assert_eq!(progress, if on_gpu() { vec![] } else { vec![false, true] });
    client.owner = None;
    assert!(client.process.wait().unwrap().success());
}
