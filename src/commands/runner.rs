//! The child process of [`crate::course::runner`]: a session that takes its cells from a socket.

use super::run::run_cell;
use crate::course::runner::{End, Outcome, Request};
use crate::notebook::{Cell, Kind};
use crate::session::{Session, Workspace};
use anyhow::Result;
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

fn outcome(session: &mut Session, source: String, count: u32) -> Outcome {
    let mut cell = Cell::new(Kind::Code, source, Default::default());
    let end = match run_cell(session, &mut cell, count) {
        Ok(()) => End::Succeeded,
        Err(error) => End::Failed { name: error.name, message: error.value },
    };
    Outcome {
        count,
        parts: session.parts().into(),
        outputs: cell.fields["outputs"].as_array().cloned().unwrap_or_default(),
        end,
    }
}

/// If there is no workspace, every reply says why.
pub fn run(workspace: Result<Workspace>) -> Result<()> {
    // A cell that never ends would keep this process from noticing that its socket has closed.
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    // The socket comes as standard input, which a cell's programs must not inherit.
    let socket = UnixStream::from(rustix::stdio::stdin().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let mut session = workspace.and_then(Session::start).map_err(|error| format!("{error:#}"));
    let mut count = 0;
    for line in BufReader::new(&socket).lines() {
        session.iter().for_each(|session| session.interrupt().clear());
        let reply = match (serde_json::from_str(&line?)?, &mut session) {
            (_, Err(why)) => json!(Err::<(), _>(why)),
            (Request::Begin { folder, seed }, Ok(session)) => {
                std::env::set_current_dir(folder)?;
                count = 0;
                json!(session.reset(seed).map(|device| device.name).map_err(|error| error.value))
            }
            (Request::Run(source), Ok(session)) => {
                count += 1;
                json!(outcome(session, source, count))
            }
        };
        (&socket).write_all(format!("{reply}\n").as_bytes())?;
    }
    Ok(())
}
