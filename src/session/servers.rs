//! Serving the programs that a cell starts: their input, and what their runtime has to tell.

use super::Session;
use super::program::{Programs, socket_in};
use crate::output::{Output, Typed};
use crate::programs::server::{self, Message, Surroundings};
use crate::programs::tools::Tools;
use crate::programs::{Target, Told, present};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::process::Command;
use warpbook_ipc::wire;
use warpbook_model::{Severity, device};

/// A program that asks for this many lines may be reading until its input ends.
const LINES_BEFORE_ADVICE: u32 = 3;

impl Session {
    /// Gives a command the learner's environment, our `nvcc`, and the way to the input box and to this kernel.
    pub(super) fn prepare_command(&mut self, command: &mut Command) -> anyhow::Result<()> {
        self.environment.restore(command);
        let target = self.open_device().ok().map(|properties| Target::of(&properties));
        self.programs.lines_asked = 0;
        let Programs { folder, open_folder, .. } = &self.programs;
        let inherited = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path);
        let path = Tools(folder.clone()).path(inherited.unwrap_or_default(), target)?;
        let surroundings = Surroundings { socket: socket_in(open_folder), check: self.check, target };
        command
            .env("PATH", path)
            .env(server::VARIABLE, serde_json::to_string(&surroundings)?)
            .env(warpbook_api::INPUT_VARIABLE, folder.join("input"))
            .envs(self.compiler.iter().map(|compiler| ("WARPBOOK_CUDA", compiler.toolkit().root())))
            .envs(self.programs.trace.iter().flat_map(|request| request.to_environment()))
            .envs(
                (self.programs.trace.is_some() || self.debugger.is_on())
                    .then_some((warpbook_api::DEBUGGED_VARIABLE, "1")),
            )
            .envs(self.programs.is_profiled.then_some((warpbook_api::PROFILED_VARIABLE, "1")))
            .stdin(File::open(folder.join("input"))?);
        Ok(())
    }

    pub(super) fn serve_programs(&mut self) {
        while let Ok((socket, _)) = self.programs.listener.accept() {
            self.programs.servers.push((socket, Vec::new()));
        }
        let mut servers = std::mem::take(&mut self.programs.servers);
        servers.retain_mut(|(socket, unread)| self.serve_program(socket, unread).unwrap_or(false));
        self.programs.servers = servers;
    }

    fn announce_program(&mut self, is_simulator: bool) {
        match self.open_device() {
            Ok(properties) if properties.is_simulator == is_simulator => self.announce_device(&properties),
            _ if is_simulator => self.output.note("This program runs on the simulator."),
            _ => self.output.note("This program runs on the GPU."),
        }
    }

    /// Returns whether the server is still there.
    fn serve_program(&mut self, socket: &mut UnixStream, unread: &mut Vec<u8>) -> io::Result<bool> {
        socket.set_nonblocking(true)?;
        let is_open =
            socket.read_to_end(unread).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        socket.set_nonblocking(false)?;
        while let Some(message) = wire::take(unread)? {
            let mut input = Vec::new();
            match message {
                Message::Started { is_simulator } => self.announce_program(is_simulator),
                Message::Input => input = self.read_input(),
                Message::Notice(notice) => {
                    self.programs.trace.take_if(|_| matches!(*notice, warpbook_api::Notice::Trace(_)));
                    present(*notice, &mut self.sources).into_iter().for_each(|told| self.tell(told))
                }
            }
            wire::send(socket, &input)?;
        }
        Ok(is_open)
    }

    fn read_input(&mut self) -> Vec<u8> {
        self.programs.lines_asked += 1;
        if self.programs.lines_asked == LINES_BEFORE_ADVICE {
            self.output.note("To end the program's input, type `^D` on a line of its own.");
        }
        match self.output.ask(&|| self.interrupt.is_raised()) {
            // JupyterLab has no key for the end of the input.
            Typed::Line(line) if line.trim_ascii().eq_ignore_ascii_case(b"^D") => {}
            Typed::Line(line) => return line,
            Typed::End => {}
            Typed::Unavailable => {
                self.output.note(
                    "The program asked for input, and this client has no input box, so it was given none.",
                );
            }
        }
        Vec::new()
    }

    fn tell(&mut self, told: Told) {
        match (told, &mut self.programs.verdict) {
            (Told::Error(name, report), Some(verdict)) => verdict.errors.push((name, report)),
            (Told::Error(_, report), _) => self.output.emit(Output::Display(report.to_bundle())),
            (Told::Shown(bundles), _) => {
                bundles.into_iter().for_each(|it| self.output.emit(Output::Display(it)))
            }
            (Told::Device(report), verdict) => {
                if let (device::Report::Finding(finding), Some(verdict)) = (&report, verdict) {
                    verdict.has_error_finding |= finding.severity() == Severity::Error;
                }
                self.show_report(report, warpbook_explain::Language::C);
            }
        }
    }
}
