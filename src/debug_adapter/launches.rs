//! The socket that the worker and the programs' servers connect to, and the one launch that is being debugged.

use super::{DebugAdapter, State};
use serde_json::json;
use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};
use warpbook_debugger::stepping::protocol::{Answer, Order, Question, Reason, Report, socket_in};
use warpbook_explain::Language;
use warpbook_ipc::wire;

/// A question may need the launch to be run again. Interrupts wait behind it, so it has a limit.
const LONGEST_ANSWER: Duration = Duration::from_secs(20);

/// Accepts connections until it is dropped.
pub struct Listener {
    folder: File,
    is_open: Arc<AtomicBool>,
}

impl Listener {
    pub fn open(folder: &Path, adapter: DebugAdapter) -> io::Result<Self> {
        let (folder, is_open) = (File::open(folder)?, Arc::new(AtomicBool::new(true)));
        let (socket, is_still_open) = (UnixListener::bind(socket_in(&folder))?, is_open.clone());
        std::thread::spawn(move || {
            for connection in
                socket.incoming().map_while(Result::ok).take_while(|_| is_still_open.load(SeqCst))
            {
                let adapter = adapter.clone();
                std::thread::spawn(move || adapter.serve(connection));
            }
        });
        Ok(Self { folder, is_open })
    }

    /// Whether a cleaner of temporary files has removed the socket.
    pub fn is_lost(&self) -> bool {
        !socket_in(&self.folder).exists()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A connection wakes the thread, which then ends.
        self.is_open.store(false, SeqCst);
        let _ = UnixStream::connect(socket_in(&self.folder));
        let _ = std::fs::remove_file(socket_in(&self.folder));
    }
}

pub struct Launch {
    socket: UnixStream,
    pub stop: Option<Reason>,
    /// The questions that have been sent and not answered. Only the last one's answer is still wanted.
    unanswered: u32,
    answer: Option<Answer>,
}

impl Launch {
    /// If the process has gone, the thread that reads its reports sees that.
    pub fn send(&mut self, order: &Order) {
        let _ = wire::send(&mut self.socket, order);
    }

    /// Lets it run on with no debugger.
    pub fn release(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// The kind of a stop in the protocol's words, and what the learner is to be told of it.
pub fn describe(reason: &Reason) -> (&'static str, Option<String>) {
    match reason {
        Reason::Breakpoint => ("breakpoint", None),
        Reason::BadCondition(why) => {
            ("breakpoint", Some(format!("A breakpoint's condition has no value: {why}.")))
        }
        Reason::Step => ("step", None),
        Reason::Pause => ("pause", None),
        Reason::Fault(finding) => {
            ("exception", Some(warpbook_explain::finding(finding, Language::Rust).message))
        }
    }
}

impl State {
    fn stopped(&mut self, reason: Reason) {
        let (kind, text) = describe(&reason);
        self.notes.extend(text.iter().map(|text| format!("The debugger has stopped. {text}")));
        self.launch.iter_mut().for_each(|launch| launch.stop = Some(reason.clone()));
        let mut body = json!({"reason": kind, "threadId": super::CHOSEN_THREAD, "allThreadsStopped": true});
        if let Some(text) = text {
            (body["text"], body["description"]) = (text.clone().into(), text.into());
        }
        self.announce("stopped", body);
    }

    /// Tells the front ends that the launch, if it was stopped, is no longer.
    pub fn continued(&mut self) {
        if self.launch.as_mut().and_then(|launch| launch.stop.take()).is_some() {
            self.announce(
                "continued",
                json!({"threadId": super::CHOSEN_THREAD, "allThreadsContinued": true}),
            );
        }
    }
}

impl DebugAdapter {
    /// Serves one process until it goes, or until the debugger is off.
    fn serve(&self, mut socket: UnixStream) -> io::Result<()> {
        while let Report::Launching = wire::receive(&mut socket)? {
            // Programs that run side by side take turns.
            let waiting = self.changed.wait_while(self.state(), |state| state.launch.is_some());
            let mut state = waiting.unwrap_or_else(PoisonError::into_inner);
            if state.listener.is_none() {
                break;
            }
            let mut launch = Launch { socket: socket.try_clone()?, stop: None, unanswered: 0, answer: None };
            launch.send(&if self.interrupt.is_raised() {
                Order::Cancel
            } else {
                Order::Start(state.placed_breakpoints())
            });
            state.launch = Some(launch);
            drop(state);

            let followed = self.follow(&mut socket);
            let mut state = self.state();
            state.continued();
            (state.launch, state.latest_end) = (None, Some(Instant::now()));
            self.changed.notify_all();
            followed?;
        }
        Ok(())
    }

    /// Takes the reports of one launch.
    fn follow(&self, socket: &mut UnixStream) -> io::Result<()> {
        loop {
            match wire::receive(socket)? {
                Report::Stopped(reason) => self.state().stopped(reason),
                Report::Answer(answer) => {
                    if let Some(launch) = &mut self.state().launch {
                        (launch.unanswered, launch.answer) =
                            (launch.unanswered.saturating_sub(1), Some(answer));
                    }
                    self.changed.notify_all();
                }
                Report::Launching | Report::Finished => return Ok(()),
            }
        }
    }

    pub(super) fn ask(&self, question: Question) -> Result<Answer, String> {
        let mut state = self.state();
        let launch = state.stopped_launch()?;
        launch.send(&Order::Ask(question));
        launch.unanswered += 1;
        let is_waiting =
            |state: &mut State| state.launch.as_ref().is_some_and(|launch| launch.unanswered > 0);
        let waited = self.changed.wait_timeout_while(state, LONGEST_ANSWER, is_waiting);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let launch = state.launch.as_mut().ok_or("the launch has ended")?;
        match launch.answer.take().filter(|_| launch.unanswered == 0) {
            Some(Answer::Refused(why)) => Err(why),
            answer => answer.ok_or("the launch is too large to answer that in time".into()),
        }
    }
}
