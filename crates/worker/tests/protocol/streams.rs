//! Streams and events.

use crate::client::*;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::ErrorCode;
use warpbook_model::device::{Check, Report};

fn stream(client: &mut Client) -> StreamId {
    let Reply::Stream(stream) = client.ask(Request::CreateStream) else { panic!() };
    stream
}

fn event(client: &mut Client) -> EventId {
    let Reply::Event(event) = client.ask(Request::CreateEvent) else { panic!() };
    event
}

#[test]
fn an_event_orders_two_streams_and_times_them() {
    let mut client = Client::new(Check::Auto);
    let slow = client.define("volatile int* x", "for (int i = 0; i < 20000; ++i) *x += 1;");
    let double = client.define("int* x", r#"printf("%d", *x *= 2);"#);
    let x = client.buffer(&[0]);
    let ([first, second], [start, end]) =
        ([(); 2].map(|()| stream(&mut client)), [(); 2].map(|()| event(&mut client)));
    client.post(Request::Post(in_stream(first, Command::Record(start))));
    client.post(Request::Post(Submission { stream: first, ..launch(slow, shape(1, 1), &[x]) }));
    client.post(Request::Post(in_stream(first, Command::Record(end))));
    client.done(Request::Submit(in_stream(second, Command::Await(end))));
    client.post(Request::Post(Submission { stream: second, ..launch(double, shape(1, 1), &[x]) }));
    client.done(Request::Wait(Wait::Stream(second)));
    assert_eq!(client.output(), "40000");

    let forwards = client.ask(Request::Elapsed { start, end });
    let Reply::Milliseconds(time) = forwards else { panic!("{forwards:?}") };
    assert!(time > 0.0);
    assert_eq!(client.ask(Request::Elapsed { start: end, end: start }), Reply::Milliseconds(-time));
    let notes = client.reports().iter().filter(|report| matches!(report, Report::Note(_))).count();
    assert_eq!(notes, usize::from(!on_gpu()));
}

#[test]
fn an_unrecorded_event_has_no_time_and_a_destroyed_handle_is_refused() {
    let mut client = Client::new(Check::Auto);
    let (stream, event) = (stream(&mut client), event(&mut client));
    client.done(Request::Wait(Wait::Event(event)));
    client.done(Request::Submit(in_stream(stream, Command::Await(event))));
    let unrecorded = client.ask(Request::Elapsed { start: event, end: event });
    client.post(Request::Destroy(Handle::Stream(stream)));
    client.post(Request::Destroy(Handle::Event(event)));
    for reply in [
        unrecorded,
        client.ask(Request::Wait(Wait::Stream(stream))),
        client.ask(Request::Wait(Wait::Event(event))),
    ] {
        assert_eq!(failed(reply).code, ErrorCode::INVALID_RESOURCE_HANDLE);
    }
}
