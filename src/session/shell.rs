//! `!command`, `%cd`, `%%time` and `%%writefile`, as IPython has them.

use super::Session;
use crate::output::{CellError, Output, Stream};
use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process_group};
use std::io::Write;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};

impl Session {
    /// Runs a process with the cell's output as its own. An interrupt ends it, its children and nothing else.
    pub(super) fn run_process(&mut self, command: &mut Command) -> Result<ExitStatus, CellError> {
        let [stdout, stderr] = self.output.writers().map(|writer| writer.try_clone());
        command.stdout(stdout.map_err(anyhow::Error::from)?).stderr(stderr.map_err(anyhow::Error::from)?);
        self.await_process(command)
    }

    /// As `run_process`, for a command that has been told where its output goes.
    pub(super) fn await_process(&mut self, command: &mut Command) -> Result<ExitStatus, CellError> {
        let child = command.process_group(0).spawn();
        let mut child =
            child.with_context(|| format!("{} cannot be run", command.get_program().display()))?;
        let (group, waker) = (Pid::from_child(&child), self.interrupt.waker.clone());
        let (ended, ending) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let _ = ended.send(child.wait());
            waker.wake();
        });
        let status = loop {
            if let Ok(status) = ending.try_recv() {
                break status;
            }
            if self.interrupt.is_raised() {
                let _ = kill_process_group(group, Signal::KILL);
            }
            self.serve();
        };
        self.status_id = None;
        if self.interrupt.is_raised() {
            return Err(CellError::interrupted("Nothing was lost."));
        }
        Ok(status.map_err(anyhow::Error::from)?)
    }

    pub(super) fn run_shell(&mut self, line: &str) -> Result<(), CellError> {
        let mut shell =
            Command::new(crate::installation::find_program("bash").unwrap_or_else(|| "/bin/sh".into()));
        self.prepare_command(shell.arg("-c").arg(line))?;
        let status = self.run_process(&mut shell)?;
        if !status.success() {
            self.output.note(&format!("The command failed ({status})."));
        }
        Ok(())
    }

    pub(super) fn change_folder(&mut self, line: &Range<usize>, words: &[String]) -> Result<(), CellError> {
        let (typed, home) = (words.join(" "), std::env::home_dir().unwrap_or_default());
        let folder = match typed.strip_prefix('~') {
            _ if typed.is_empty() => home,
            Some(rest) if rest.is_empty() || rest.starts_with('/') => home.join(rest.trim_start_matches('/')),
            _ => typed.into(),
        };
        let entered = std::env::set_current_dir(&folder).and_then(|()| std::env::current_dir());
        let entered = entered.map_err(|error| {
            self.refuse(line, format!("`{}` cannot be entered: {}", folder.display(), error.kind()))
        })?;
        self.output.emit(Output::Text(Stream::Stdout, format!("{}\n", entered.display())));
        self.new_folder = Some(entered);
        Ok(())
    }

    /// Runs the cell with spaces in place of this line, so that the rest keeps its lines and columns.
    pub(super) fn run_timed(&mut self, line: Range<usize>) -> Result<(), CellError> {
        let mut text = self.cell.text.clone();
        text.replace_range(line.clone(), &" ".repeat(line.len()));
        self.cell = crate::explain::Source { origin: self.cell.origin.clone(), text }.into();
        let started = std::time::Instant::now();
        let result = self.run_cell();
        let time = warpbook_charts::wording::duration(1e6 * started.elapsed().as_secs_f64(), 3);
        self.output
            .note(&format!("Wall time: {time}, with the time to compile. `bench` times kernels alone."));
        result
    }

    pub(super) fn write_file(
        &mut self,
        line: &Range<usize>,
        arguments: &[String],
        body: Range<usize>,
    ) -> Result<(), CellError> {
        let (append, path) = match arguments {
            [path] => (false, path),
            [flag, path] | [path, flag] if flag == "-a" || flag == "--append" => (true, path),
            _ => return Err(self.refuse(line, "`%%writefile` takes one file name, and `-a` to append")),
        };
        let verb = match (std::path::Path::new(path).exists(), append) {
            (false, _) => "Writing",
            (true, false) => "Overwriting",
            (true, true) => "Appending to",
        };
        let text = &self.cell.text[body];
        let text = format!("{text}{}", if text.ends_with('\n') { "" } else { "\n" });
        let file =
            std::fs::File::options().create(true).write(true).append(append).truncate(!append).open(path);
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(|error| self.refuse(line, format!("`{path}` cannot be written: {error}")))?;
        self.output.emit(Output::Text(Stream::Stdout, format!("{verb} {path}\n")));
        Ok(())
    }
}
