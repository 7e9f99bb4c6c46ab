//! Launches that run, print, are refused, or fault on the bare device.

use crate::client::*;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::device::{Check, Report};
use warpbook_model::{CompiledModule, DeviceAddress, Dim3, ErrorCode, FindingKind, ModuleId, Place, Shape};

#[test]
fn printf_arrives_once_and_before_the_reply() {
    let mut client = Client::new(Check::On);
    let greet = client.define("int* x", r#"printf("hello %d", *x);"#);
    let x = client.buffer(&[7]);
    assert_eq!(client.run(greet, shape(1, 1), &[x]), Reply::Done);
    assert_eq!(client.output(), "hello 7");
    client.post(Request::Post(launch(greet, shape(1, 1), &[x])));
    client.read(x, 1);
    assert_eq!(client.output(), "hello 7hello 7");
}

#[test]
fn an_invalid_launch_says_what_to_change() {
    let mut client = Client::new(Check::Off);
    let source = "extern \"C\" __global__ void __launch_bounds__(128) test(int* x) {
        __shared__ int s[256]; s[threadIdx.x] = 1; __syncthreads(); *x = s[*x]; }";
    let (kernel, x) = (client.load(module(source, &[], &[])), client.buffer(&[0]));
    let shapes = [
        shape(0, 32),
        shape(1 << 31, 32),
        Shape { grid: Dim3::new(1, 70_000, 1), ..shape(1, 32) },
        shape(1, 0),
        shape(1, 2048),
        shape(256, 4096),
        Shape { block: Dim3::new(64, 64, 1), ..shape(1, 1) },
        Shape { block: Dim3::new(1, 1, 65), ..shape(1, 1) },
        shape(1, 256),
        Shape { shared_bytes: 48 << 10, ..shape(1, 32) },
    ];
    let refusals = shapes.map(|shape| {
        client.post(Request::BeginCell(Check::Off));
        let launch = launch(kernel, shape, &[x]);
        let failure = failed(client.ask(Request::Submit(launch.clone())));
        let [finding] = client.findings().try_into().unwrap();
        assert_eq!((failure.code, finding.kind()), (ErrorCode::INVALID_VALUE, FindingKind::InvalidLaunch));
        assert_eq!(finding.locations[0].place, Place::Host(launch.site));
        format!("{}\n  {}", worded(&finding).message, worded(&finding).cause.unwrap())
    });
    insta::assert_snapshot!(refusals.join("\n"));
    assert_eq!(client.run(kernel, Shape { shared_bytes: 47 << 10, ..shape(1, 1) }, &[x]), Reply::Done);
    assert_eq!(client.read(x, 1), [1]);
}

#[test]
fn only_a_gpu_runs_out_of_registers_and_a_cap_on_them_cures_it() {
    let mut client = Client::new(Check::Off);
    let source = "extern \"C\" __global__ void test(volatile int* x) {
        int held[120];
        _Pragma(\"unroll\") for (int i = 0; i < 120; ++i) held[i] = x[i];
        _Pragma(\"unroll\") for (int i = 119; i >= 0; --i) x[120] = held[i]; }";
    let (greedy, x) = (module(source, &[], &[]), client.buffer(&[3; 121]));
    let capped = client.load(CompiledModule { id: ModuleId(1), max_registers: Some(32), ..greedy.clone() });
    let greedy = client.load(greedy);
    assert_eq!(client.run(capped, shape(1, 1024), &[x]), Reply::Done);
    let reply = client.run(greedy, shape(1, 1024), &[x]);
    if on_gpu() {
        assert_eq!(failed(reply).code, ErrorCode::LAUNCH_OUT_OF_RESOURCES);
        assert!(worded(&client.findings()[0]).message.contains("registers"));
    } else {
        assert_eq!(reply, Reply::Done);
    }
}

#[test]
fn malformed_ptx_is_a_failure_and_no_more() {
    let mut client = Client::new(Check::Auto);
    let good = module("extern \"C\" __global__ void test() {}", &[], &[]);
    let bad = CompiledModule { id: ModuleId(1), ptx: good.ptx.replace("ret;", "ret ] ( ;"), ..good.clone() };
    assert_eq!(failed(client.ask(Request::Load(kernel(bad)))).code, ErrorCode::INVALID_PTX);
    let good = client.load(good);
    assert_eq!(client.run(good, shape(1, 1), &[]), Reply::Done);
}

#[test]
fn a_failed_assertion_is_one_finding() {
    let mut client = Client::new(Check::Off);
    let kernel = client.define("", "assert(blockIdx.x == 0 || threadIdx.x < 29);");
    assert_eq!(faulted(client.run(kernel, shape(2, 32), &[])).code, ErrorCode::ASSERT);
    let [finding] = client.findings().try_into().unwrap();
    assert_eq!((finding.kind(), lines(&finding), finding.count), (FindingKind::Assert, vec![2], 3));
    let thread = finding.thread.unwrap();
    assert_eq!((thread.block.x, thread.thread.x), (1, 29));
    assert!(worded(&finding).message.contains("threadIdx.x < 29"), "{}", worded(&finding).message);
}

#[test]
fn a_bad_address_on_the_bare_device_comes_after_the_acknowledgement() {
    let cases = [
        (1 << 34, ErrorCode::ILLEGAL_ADDRESS, FindingKind::OutOfBounds),
        (2, ErrorCode(716), FindingKind::Misaligned),
    ];
    for (offset, code, kind) in cases {
        let mut client = Client::new(Check::Off);
        let store = client.define("char* x, long long offset", "*(int*)(x + offset) = 1;");
        let x = client.buffer(&[4, 5]);
        client.done(Request::Submit(launch(store, shape(1, 1), &[x, DeviceAddress(offset)])));
        let failure = faulted(client.ask(submit(Command::Download { from: x, bytes: 8 })));
        let reports = client.reports();
        assert_eq!(failure.code, code);
        assert!(matches!(&reports[0], Report::Finding(finding) if finding.kind() == kind), "{reports:?}");
        if on_gpu() {
            assert!(
                failure.message.contains("`test`") && failure.message.contains("`:check on`"),
                "{failure}"
            );
            assert_eq!(reports[1..], [Report::Poisoned(failure)]);
            assert!(client.process.wait().unwrap().success());
        } else {
            assert_eq!(client.read(x, 2), [4, 5]);
        }
    }
}
