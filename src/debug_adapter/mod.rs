//! Speaks the Debug Adapter Protocol, with Jupyter's additions, for the launches of cells and programs.
//!
//! Requests come on Jupyter's control thread, while the session's thread runs the cell. The launch itself is stopped
//! in the worker or in a program's server, and this passes orders and questions on to it.

mod cells;
mod launches;
mod requests;

use crate::interrupt::Interrupt;
use cells::{Cells, Position};
use launches::{Launch, Listener};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use warpbook_debugger::stepping::protocol::{Breakpoint, Order};

/// The id of whichever thread the launch has stopped in. The lanes of its warp have the next 32.
const CHOSEN_THREAD: u64 = 1;
/// How long an interrupted launch gets to end by itself, and then how long its error gets to reach the cell.
const TIME_TO_END: Duration = Duration::from_secs(1);
const TIME_TO_REPLY: Duration = Duration::from_millis(50);

/// Sends an event to every front end.
pub type Events = Box<dyn Fn(Value) + Send>;

/// A breakpoint as a front end has set it.
struct CellBreakpoint {
    line: u32,
    condition: Option<String>,
    position: Position,
}

struct State {
    folder: PathBuf,
    cells: Cells,
    /// By the path of their cell or file.
    breakpoints: BTreeMap<String, Vec<CellBreakpoint>>,
    /// Present while the debugger is on.
    listener: Option<Listener>,
    launch: Option<Launch>,
    latest_end: Option<Instant>,
    interrupted: Option<Instant>,
    /// For the cell's output, since JupyterLab shows none of the protocol's messages.
    notes: Vec<String>,
    /// JupyterLab shows a variable's type in place of its value, unless the type is one of Python's.
    is_jupyterlab: bool,
    events: Option<Events>,
    sequence: u64,
}

impl State {
    fn next_in_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    fn announce(&mut self, event: &str, body: Value) {
        let event = json!({"seq": self.next_in_sequence(), "type": "event", "event": event, "body": body});
        self.events.iter().for_each(|send| send(event.clone()));
    }

    fn placed_breakpoints(&self) -> Vec<Breakpoint> {
        let placed = |it: &CellBreakpoint| {
            let (file, line) = it.position.clone().ok()?;
            Some(Breakpoint { file, line, condition: it.condition.clone() })
        };
        self.breakpoints.values().flatten().filter_map(placed).collect()
    }

    fn stopped_launch(&mut self) -> Result<&mut Launch, String> {
        self.launch.as_mut().filter(|launch| launch.stop.is_some()).ok_or("no launch is stopped".into())
    }
}

/// Clones share one state.
#[derive(Clone)]
pub struct DebugAdapter {
    state: Arc<Mutex<State>>,
    /// Signalled when a launch answers or ends.
    changed: Arc<Condvar>,
    interrupt: Interrupt,
}

impl DebugAdapter {
    /// `folder` is the kernel's private one. The debugger is off until a front end asks for it.
    pub fn new(folder: &Path, interrupt: Interrupt) -> Self {
        let state = State {
            folder: folder.into(),
            cells: Cells::new(folder),
            breakpoints: BTreeMap::new(),
            listener: None,
            launch: None,
            latest_end: None,
            interrupted: None,
            notes: Vec::new(),
            is_jupyterlab: false,
            events: None,
            sequence: 0,
        };
        Self { state: Arc::new(state.into()), changed: Arc::default(), interrupt }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_on(&self) -> bool {
        self.state().listener.is_some()
    }

    /// Takes the text of a cell that is about to run, since a later launch may stop in it.
    pub fn begin_cell(&self, code: &str) {
        let mut state = self.state();
        if ["cuda", "%%"].iter().any(|word| code.contains(word)) {
            state.cells.add(code);
        }
        if state.listener.take_if(|listener| listener.is_lost()).is_some() {
            state.listener = Listener::open(&state.folder, self.clone()).ok();
        }
        let own = state.breakpoints.get(&state.cells.path_of(code)).into_iter().flatten();
        let refused = own.filter_map(|it| {
            Some(format!("The breakpoint on line {} is ignored: {}.", it.line, it.position.as_ref().err()?))
        });
        (state.notes, state.interrupted) = (refused.collect(), None);
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.state().notes)
    }

    /// Ends the launch that is being debugged, which has changed nothing yet.
    ///
    /// Returns whether to wait for that, and not yet end the work in a way that loses memory.
    pub fn interrupt_launch(&self) -> bool {
        let state = &mut *self.state();
        if let (Some(launch), None) = (&mut state.launch, state.interrupted) {
            launch.send(&Order::Interrupt);
            state.interrupted = Some(Instant::now());
        }
        let is_ending =
            state.launch.is_some() || state.latest_end.is_some_and(|end| end.elapsed() < TIME_TO_REPLY);
        is_ending && state.interrupted.is_some_and(|since| since.elapsed() < TIME_TO_END)
    }
}
