//! Allocations and the host's copies.

use crate::client::*;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::device::Check;
use warpbook_model::{DeviceAddress, ErrorCode};

#[test]
fn more_than_the_link_holds_goes_up_and_down() {
    let mut client = Client::new(Check::Auto);
    let values: Vec<i32> = (0..5_000_003).collect();
    let (from, to) = (client.buffer(&values), client.uninit(values.len()));
    client.done(submit(Command::Copy { to, from, bytes: 4 * values.len() as u64 }));
    assert!(client.read(to, values.len()) == values);
}

#[test]
fn any_pattern_fills_exactly_its_range() {
    let mut client = Client::new(Check::Auto);
    let patterns: [&[u8]; 7] =
        [&[7], &[1, 2], &[1, 2, 3], &[1, 2, 3, 4], &[5; 8], &[1, 2, 3, 4, 1, 2, 3, 4], b"twelve bytes"];
    for (pattern, (offset, count)) in patterns.iter().flat_map(|&p| [(4, 6), (2, 7)].map(|place| (p, place)))
    {
        let buffer = client.buffer(&[0; 24]);
        client.done(submit(Command::Fill {
            to: buffer.offset(offset),
            count,
            pattern: pattern.to_vec().into(),
        }));
        let mut expected = [vec![0; offset as usize], pattern.repeat(count as usize)].concat();
        expected.resize(96, 0);
        let bytes: Vec<_> = client.read(buffer, 24).iter().flat_map(|word| word.to_le_bytes()).collect();
        assert_eq!(bytes, expected);
    }
}

#[test]
fn a_bad_copy_says_why_and_changes_nothing() {
    let mut client = Client::new(Check::Auto);
    let (buffer, freed) = (client.buffer(&[1, 2, 3, 4]), client.buffer(&[0]));
    client.post(Request::Free(freed));
    let refusals = [
        client.write(buffer.offset(8), &[9, 9, 9]),
        client.ask(submit(Command::Download { from: buffer, bytes: u64::MAX })),
        client.ask(submit(Command::Download { from: DeviceAddress(0), bytes: 4 })),
        client.ask(submit(Command::Download { from: freed, bytes: 4 })),
        client.ask(submit(Command::Download { from: DeviceAddress(0x1234_5678), bytes: 4 })),
        client.ask(submit(Command::Fill { to: buffer, count: 5, pattern: vec![0; 4].into() })),
        client.ask(submit(Command::Copy { to: buffer.offset(4), from: buffer, bytes: 8 })),
    ];
    insta::assert_snapshot!(refusals.map(|reply| failed(reply).to_string()).join("\n"));
    assert_eq!(client.read(buffer, 4), [1, 2, 3, 4]);
}

#[test]
fn nothing_and_too_much() {
    let mut client = Client::new(Check::Auto);
    let null = client.buffer(&[]);
    assert_eq!((null.0, client.read(null, 0)), (0, vec![]));
    client.post(Request::Free(null));
    for bytes in [1 << 50, u64::MAX] {
        assert_eq!(
            failed(client.ask(Request::Allocate { bytes, element: INT, site: Default::default() })).code,
            ErrorCode::MEMORY_ALLOCATION
        );
    }
    let all = client.number(Request::FreeMemory);
    assert_eq!(
        failed(client.ask(Request::Allocate { bytes: 2 * all, element: INT, site: Default::default() }))
            .code
            .0,
        2
    );
    client.done(Request::Wait(Wait::Device));
}

#[test]
fn a_failure_with_no_reply_answers_the_next_request_in_its_place() {
    let mut client = Client::new(Check::Off);
    let increment = client.define("int* x", "*x += 1;");
    let (kept, twice) = (client.buffer(&[1]), client.buffer(&[0]));
    client.post(Request::Free(twice));
    client.post(Request::Free(twice));
    client.post(Request::Post(launch(increment, shape(1, 1), &[kept])));
    assert!((0..5000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        client.link.alarm()
    }));
    assert!(failed(client.write(kept, &[7])).message.starts_with("cannot free"));
    assert!(!client.link.alarm());
    assert_eq!(client.read(kept, 1), [1]);
}

#[test]
fn a_queued_launch_still_sees_freed_memory() {
    let mut client = Client::new(Check::Off);
    let sum = client.define(
        "volatile int* x, int* out",
        "int s = 0; for (int i = 0; i < 50000; ++i) s += x[i]; *out = s;",
    );
    let (input, out) = (client.buffer(&vec![2; 5 << 20]), client.buffer(&[0]));
    client.post(Request::Post(launch(sum, shape(1, 1), &[input, out])));
    client.post(Request::Free(input));
    let next = client.uninit(5 << 20);
    assert_eq!(client.write(next, &[9; 1000]), Reply::Done);
    assert_eq!(client.read(out, 1), [100_000]);
}
