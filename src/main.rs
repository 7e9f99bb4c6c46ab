//! The `warpbook` program. Besides its commands it is every helper process, so that it is one file to install.

mod commands;
mod course;
mod debug_adapter;
mod digest;
mod explain;
mod folders;
mod guard;
mod image;
mod insight;
mod installation;
mod interrupt;
mod lessons;
mod notebook;
mod output;
mod programs;
mod rust;
mod scratch;
mod session;
mod syntax;
mod trace;
mod wake;

use clap::Parser;
use std::process::ExitCode;

/// rust-analyzer spends a fifth of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // SAFETY: no thread has been started.
    let result = rust::shim::run_if_called()
        .or_else(|| unsafe { programs::tools::run_if_called() })
        .unwrap_or_else(|| unsafe { commands::Command::parse().run() });
    result.unwrap_or_else(|error| {
        eprintln!("warpbook: {error:#}");
        ExitCode::FAILURE
    })
}
