//! Running notebooks in a child process, one after another, with limits on each cell.
//!
//! A session takes seconds to start and a moment to reset, so one process serves many notebooks. Whatever a cell
//! does to that process, the next notebook gets a good one.

use super::usage::Usage;
use crate::explain::{FINDING_MIME_TYPE, shows_bug, without_colours};
use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const TICK: Duration = Duration::from_millis(100);
/// A cell that sleeps or waits uses no processor time, so the clock bounds it too, at this many times its limit.
const CLOCK_FACTOR: u32 = 10;
/// How long a cell that was interrupted gets to end.
const GRACE: Duration = Duration::from_secs(30);
const MOST_MEMORY: u64 = 4 << 30;
/// Enough to build the prelude.
const START_LIMIT: Duration = Duration::from_secs(300);

/// Each is a line of JSON, answered by one: `Result<String, String>` with the device's name, or an [`Outcome`].
#[derive(Serialize, Deserialize)]
pub enum Request {
    Begin { folder: PathBuf, seed: u64 },
    Run(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Succeeded,
    Failed {
        name: String,
        message: String,
    },
    /// It met a limit, or took the process down with it.
    Stopped(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub count: u32,
    /// As a notebook keeps them.
    pub outputs: Vec<Value>,
    pub end: End,
    /// Of a check that gives points for each case.
    pub parts: Vec<crate::session::PartMark>,
}

impl Outcome {
    pub fn error_name(&self) -> Option<&str> {
        if let End::Failed { name, .. } = &self.end { Some(name) } else { None }
    }

    /// The text of each finding.
    pub fn findings(&self) -> impl Iterator<Item = String> {
        let findings = self
            .outputs
            .iter()
            .map(|output| &output["data"])
            .filter(|data| !data[FINDING_MIME_TYPE].is_null());
        findings.filter_map(|data| data["text/plain"].as_str().map(String::from))
    }

    pub fn has_finding(&self) -> bool {
        self.outputs.iter().any(|output| shows_bug(output["data"].get(FINDING_MIME_TYPE)))
    }

    /// All that the cell showed, as plain text.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for output in &self.outputs {
            let plain = [&output["text"], &output["data"]["text/plain"], &output["ename"]];
            for part in plain.into_iter().chain(output["traceback"].as_array().into_iter().flatten()) {
                text.extend(part.as_str().map(|part| format!("{}\n", part.trim_end())));
            }
        }
        if let End::Stopped(why) = &self.end {
            text += &format!("{why}\n");
        }
        without_colours(&text)
    }
}

struct RunnerProcess {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Drop for RunnerProcess {
    fn drop(&mut self) {
        // Its cleanup process ends what it started.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl RunnerProcess {
    fn start() -> Result<Self> {
        let (near, far) = UnixStream::pair()?;
        near.set_read_timeout(Some(TICK))?;
        let mut command = Command::new(crate::installation::executable()?);
        command.arg("runner").stdin(OwnedFd::from(far)).stdout(Stdio::null()).stderr(Stdio::null());
        // Speculating on several threads would spend a cell's processor time on work that is thrown away.
        command.env("WARPBOOK_SIM_THREADS", "1");
        Ok(Self { child: command.spawn().context("cannot start a process")?, socket: BufReader::new(near) })
    }

    /// The reply, and the limit that was met on the way. After an error the process is of no more use.
    fn ask<T: serde::de::DeserializeOwned>(
        &mut self,
        request: &Request,
        limit: Duration,
    ) -> Result<(T, Option<String>)> {
        let (started, before) = (Instant::now(), Usage::of_tree(self.child.id()));
        let crashed = "it crashed the kernel";
        writeln!(self.socket.get_mut(), "{}", serde_json::to_string(request)?).context(crashed)?;
        let (mut line, mut excess) = (Vec::new(), None::<(String, Instant)>);
        while let Err(error) = self.socket.read_until(b'\n', &mut line) {
            if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
                || self.child.try_wait()?.is_some()
            {
                bail!(crashed);
            }
            let usage = Usage::of_tree(self.child.id());
            if usage.resident_bytes > MOST_MEMORY {
                bail!("it used more than {} GiB of memory", MOST_MEMORY >> 30);
            }
            let why = if usage.processor.saturating_sub(before.processor) > limit {
                format!("it was stopped after {} s of processor time", limit.as_secs())
            } else if excess.is_some() || started.elapsed() > limit * CLOCK_FACTOR {
                format!("it was stopped after waiting for {} s", (limit * CLOCK_FACTOR).as_secs())
            } else {
                continue;
            };
            let (why, since) = excess.get_or_insert_with(|| (why, Instant::now()));
            if since.elapsed() > GRACE {
                bail!("{why}");
            }
            kill_process(Pid::from_child(&self.child), Signal::INT).context(crashed)?;
        }
        Ok((serde_json::from_slice(&line).ok().context(crashed)?, excess.map(|(why, _)| why)))
    }
}

#[derive(Default)]
pub struct Runner {
    process: Option<RunnerProcess>,
    folder: Option<TempDir>,
}

impl Runner {
    /// Starts a notebook, in an empty folder with a copy of `data`. Returns the name of the device.
    pub fn begin(&mut self, data: Option<&Path>, seed: u64) -> Result<String> {
        let folder = crate::scratch::private_folder("warpbook-notebook-")?;
        if let Some(data) = data {
            crate::folders::copy(data, &folder.path().join("data"))
                .with_context(|| format!("cannot copy {}", data.display()))?;
        }
        let request = Request::Begin { folder: std::path::absolute(folder.path())?, seed };
        let used = self.process.take();
        let mut begin_in = |mut process: RunnerProcess| -> Result<String> {
            let (device, _): (Result<String, String>, _) =
                process.ask(&request, START_LIMIT).context("a kernel cannot be started")?;
            let device = device.map_err(anyhow::Error::msg)?;
            self.process = Some(process);
            Ok(device)
        };
        let device = match used {
            Some(process) => begin_in(process).or_else(|_| begin_in(RunnerProcess::start()?)),
            None => begin_in(RunnerProcess::start()?),
        };
        self.folder = Some(folder);
        device
    }

    /// Runs a cell, for at most `limit` of processor time.
    pub fn run(&mut self, source: &str, limit: Duration) -> Outcome {
        let process = self.process.as_mut().context("an earlier cell crashed the kernel");
        match process.and_then(|process| process.ask::<Outcome>(&Request::Run(source.into()), limit)) {
            Ok((outcome, Some(why))) if outcome.end != End::Succeeded => {
                Outcome { end: End::Stopped(why), ..outcome }
            }
            Ok((outcome, _)) => outcome,
            Err(why) => {
                self.process = None;
                Outcome {
                    count: 0,
                    outputs: Vec::new(),
                    parts: Vec::new(),
                    end: End::Stopped(why.to_string()),
                }
            }
        }
    }
}

/// Does `work` for every item, with up to `jobs` runners at once. The results are in the items' order.
pub fn run_each<I: Sync, T: Send>(
    items: &[I],
    jobs: usize,
    work: impl Fn(&I, &mut Runner) -> T + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let mut runner = Runner::default();
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .map_while(|index| Some((index, items.get(index)?)));
        turns.map(|(index, item)| (index, work(item, &mut runner))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..jobs.min(items.len())).map(|_| scope.spawn(take_turns)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
