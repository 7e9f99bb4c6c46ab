//! `warpbook kernel`: a session, as Jupyter's protocol sees it.

use crate::debug_adapter::{DebugAdapter, Events};
use crate::interrupt::Interrupt;
use crate::output::{CellError, Frontend, Output, Typed};
use crate::session::{Session, Workspace};
use crate::syntax;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use warpbook_jupyter::{
    Broadcast, Client, Completeness, Connection, ControlHandler, Data, Error, Handler, Input, KernelInfo,
};

struct JupyterFrontend {
    client: Client,
    execution_count: u32,
}

impl Frontend for JupyterFrontend {
    fn emit(&mut self, output: Output) {
        let (metadata, execution_count) = (Data::new(), self.execution_count);
        self.client.publish(match output {
            Output::Text(stream, text) => Broadcast::Stream { name: stream.name(), text },
            Output::Display(bundle) => {
                Broadcast::DisplayData { data: bundle.0, metadata, transient: Data::new() }
            }
            Output::Value(bundle) => Broadcast::ExecuteResult { data: bundle.0, metadata, execution_count },
            Output::Live { id, bundle, is_first } => {
                let (data, transient) = (bundle.0, Data::from_iter([("display_id".into(), id.into())]));
                match is_first {
                    true => Broadcast::DisplayData { data, metadata, transient },
                    false => Broadcast::UpdateDisplayData { data, metadata, transient },
                }
            }
        });
    }

    fn ask(&mut self, is_interrupted: &dyn Fn() -> bool) -> Typed {
        match self.client.read_line(is_interrupted) {
            Input::Line(line) => Typed::Line(format!("{line}\n").into()),
            Input::End => Typed::End,
            Input::Unavailable => Typed::Unavailable,
        }
    }
}

/// Passes on a cell's value, and nothing else.
struct ValueOnly(mpsc::Sender<Data>);

impl Frontend for ValueOnly {
    fn emit(&mut self, output: Output) {
        if let Output::Value(bundle) = output {
            let _ = self.0.send(bundle.0);
        }
    }
}

fn jupyter_error(CellError { name, value, traceback }: CellError) -> Error {
    Error { ename: name, evalue: value, traceback: traceback.lines().map(String::from).collect() }
}

impl Handler for Session {
    fn execute(&mut self, code: &str, count: u32, client: Client) -> Result<(), Error> {
        let frontend = JupyterFrontend { client, execution_count: count };
        Session::execute(self, code, count, Box::new(frontend)).map_err(jupyter_error)
    }

    fn evaluate(&mut self, expression: &str, count: u32) -> Result<Data, Error> {
        let (sender, values) = mpsc::channel();
        Session::execute(self, expression, count, Box::new(ValueOnly(sender))).map_err(jupyter_error)?;
        Ok(values.try_iter().last().unwrap_or_default())
    }

    fn is_complete(&mut self, code: &str) -> Completeness {
        self.note_draft(code);
        match syntax::is_complete(&syntax::normalise(code)) {
            Some(true) => Completeness::Complete,
            Some(false) => Completeness::Incomplete { indent: "    " },
            None => Completeness::Invalid,
        }
    }

    fn complete(&mut self, code: &str, cursor: usize) -> (Vec<String>, Range<usize>) {
        self.note_draft(code);
        Session::complete(self, code, cursor)
    }

    fn inspect(&mut self, code: &str, cursor: usize) -> Option<Data> {
        self.describe(code, cursor).map(|bundle| bundle.0)
    }
}

struct SessionControl {
    interrupt: Interrupt,
    debugger: DebugAdapter,
    scratch: PathBuf,
}

impl ControlHandler for SessionControl {
    fn info(&self) -> KernelInfo {
        let (version, language_info) = (env!("CARGO_PKG_VERSION"), crate::notebook::language_info());

        let banner = format!("warpbook {version}: Rust and CUDA in one cell. Type :help for help.");
        KernelInfo { implementation: "warpbook", implementation_version: version, language_info, banner }
    }

    fn interrupt(&self) {
        self.interrupt.raise();
    }

    fn clear_interrupt(&self) {
        self.interrupt.clear();
    }

    fn debug(&self, request: &serde_json::Value, events: Events) -> serde_json::Value {
        self.debugger.respond(request, events)
    }

    fn shut_down(&self) {
        crate::scratch::clear(&self.scratch);
    }
}

pub fn run(connection_file: &Path, workspace: Workspace) -> anyhow::Result<()> {
    let (connection, session) = (Connection::read(connection_file)?, Session::start(workspace)?);
    let control = SessionControl {
        interrupt: session.interrupt(),
        debugger: session.debugger(),
        scratch: session.scratch_folder().into(),
    };
    warpbook_jupyter::serve(&connection, session, control)
}
