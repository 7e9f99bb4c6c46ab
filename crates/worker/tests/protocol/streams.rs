//! Streams and events.

use crate::client::*;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::ErrorCode;
use warpbook_model::device::{Check, EventId, Launch, Report, StreamId};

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
    client.post(Request::RecordEvent(start, first));
    client.post(Request::Launch(Launch { stream: first, ..launch(slow, shape(1, 1), &[x]) }));
    client.post(Request::RecordEvent(end, first));
    client.done(Request::AwaitEvent(second, end));
    client.post(Request::Launch(Launch { stream: second, ..launch(double, shape(1, 1), &[x]) }));
    client.done(Request::Synchronize(Some(second)));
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
    client.done(Request::SynchronizeEvent(event));
    client.done(Request::AwaitEvent(stream, event));
    let unrecorded = client.ask(Request::Elapsed { start: event, end: event });
    client.post(Request::DestroyStream(stream));
    client.post(Request::DestroyEvent(event));
    for reply in [
        unrecorded,
        client.ask(Request::Synchronize(Some(stream))),
        client.ask(Request::SynchronizeEvent(event)),
    ] {
        assert_eq!(failed(reply).code, ErrorCode::INVALID_RESOURCE_HANDLE);
    }
}
