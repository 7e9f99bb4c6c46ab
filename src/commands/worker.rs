//! This program as the device worker. Its standard input is the socket for its reports.

use anyhow::Result;
use std::os::fd::AsFd;
use std::path::PathBuf;
use warpbook_toolkit::ptxas::resources_of;

#[derive(clap::Args)]
pub struct Arguments {
    choice: String,
    link: PathBuf,
    #[arg(long, num_args = 2)]
    toolkit: Vec<u32>,
    #[arg(long)]
    device_runtime: Option<PathBuf>,
    #[arg(long)]
    toolkit_root: Option<PathBuf>,
}

pub fn run(Arguments { choice, link, toolkit, device_runtime, toolkit_root }: Arguments) -> Result<()> {
    Ok(warpbook_worker::serve(warpbook_worker::Options {
        choice: serde_json::from_str(&choice)?,
        link,
        reports: std::io::stdin().as_fd().try_clone_to_owned()?.into(),
        device_runtime,
        assembler: Box::new(move |kernel| resources_of(kernel, toolkit_root.as_ref()?)),
        toolkit_version: toolkit.first_chunk().map(|&[major, minor]| (major, minor)),
    })?)
}
