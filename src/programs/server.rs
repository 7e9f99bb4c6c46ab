//! This program as a running program's CUDA runtime. Its standard input is the channel, and its standard output the
//! file for shared memory.
//!
//! Under a kernel it sends what it has to tell to that kernel's socket, and waits for each answer so that the
//! program's later output cannot overtake it. Anywhere else it prints.

use super::{Target, Told, present};
use crate::explain::{Sources, confirmed, finding_bundle, without_colours};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use warpbook_api::{Listener, Notice, PROTOCOL};
use warpbook_ipc::wire;
use warpbook_model::CompiledKernel;
use warpbook_model::device::{Check, Report};
use warpbook_toolkit::ptxas::{Resources, resources_of};

/// Holds a [`Surroundings`] as JSON.
pub const VARIABLE: &str = "WARPBOOK_KERNEL";

/// What a kernel tells the commands that it runs.
#[derive(Default, Serialize, Deserialize)]
pub struct Surroundings {
    pub socket: PathBuf,
    pub check: Check,
    /// There is none if the device does not open.
    pub target: Option<Target>,
}

impl Surroundings {
    pub fn inherited() -> Option<Self> {
        serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()
    }
}

/// The answer to each is the bytes of input, which only `Input` has any of.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The first of all. A program's device need not be the notebook's.
    Started {
        is_simulator: bool,
    },
    Notice(Box<Notice>),
    Input,
}

#[derive(clap::Args)]
pub struct Arguments {
    protocol: u32,
    device: String,
    toolkit: PathBuf,
    executable: PathBuf,
    #[arg(long)]
    libraries: Option<PathBuf>,
}

/// What a program is built to start this with, less its own path.
pub fn arguments(target: Target, toolkit: &warpbook_toolkit::Toolkit) -> Vec<String> {
    let device = if target.is_simulator { "sim" } else { "gpu" };
    let libraries = format!("--libraries={}", toolkit.library_folder().display());
    vec![
        "runtime".into(),
        libraries,
        PROTOCOL.to_string(),
        device.into(),
        toolkit.root().to_string_lossy().into(),
    ]
}

struct Relay {
    kernel: Option<UnixStream>,
    sources: Sources,
    toolkit: PathBuf,
}

impl Relay {
    fn ask(&mut self, message: &Message) -> Option<Vec<u8>> {
        let kernel = self.kernel.as_mut()?;
        wire::send(kernel, message).and_then(|()| wire::receive(kernel)).ok()
    }
}

impl Listener for Relay {
    fn hear(&mut self, notice: Notice) {
        if self.ask(&Message::Notice(notice.clone().into())).is_some() {
            return;
        }
        let (told, sources) = (present(notice, &mut self.sources), &self.sources);
        let text = match told {
            Some(Told::Error(_, report)) => without_colours(&report.to_text()),
            Some(Told::Shown(bundles)) => {
                bundles.iter().filter_map(|it| it.0["text/plain"].as_str()).collect::<Vec<_>>().join("\n")
            }
            Some(Told::Device(Report::Note(text))) => text,
            Some(Told::Device(Report::Finding(finding)))
                if let Some(finding) = confirmed((*finding).clone(), sources) =>
            {
                finding_bundle(&finding, sources, warpbook_explain::Language::C).0["text/plain"]
                    .as_str()
                    .unwrap_or_default()
                    .into()
            }
            _ => return,
        };
        // A closed pipe is no reason to stop the program.
        let _ = writeln!(std::io::stderr(), "{}", text.trim_end());
    }

    fn resources(&mut self, kernel: &CompiledKernel) -> Option<Resources> {
        resources_of(kernel, &self.toolkit)
    }

    fn input(&mut self) -> Vec<u8> {
        self.ask(&Message::Input).unwrap_or_default()
    }
}

pub fn run(Arguments { protocol, device, toolkit, executable, libraries }: Arguments) -> Result<()> {
    anyhow::ensure!(protocol == PROTOCOL, "another version of warpbook built this program. Build it again");
    let surroundings = Surroundings::inherited();
    let arena = std::io::stdout().as_fd().try_clone_to_owned()?;
    let check = surroundings.as_ref().map(|it| it.check).unwrap_or_default();
    let kernel = surroundings.and_then(|it| UnixStream::connect(it.socket).ok());
    let mut relay = Relay { sources: Sources::default(), kernel, toolkit: toolkit.clone() };
    let is_simulator = device == "sim";
    relay.ask(&Message::Started { is_simulator });
    warpbook_api::serve(warpbook_api::Options {
        channel: std::io::stdin().as_fd().try_clone_to_owned()?.into(),
        arena: is_simulator.then(|| arena.into()),
        check,
        executable,
        toolkit,
        library_folder: libraries.unwrap_or_default(),
        listener: Box::new(relay),
    });
    Ok(())
}
