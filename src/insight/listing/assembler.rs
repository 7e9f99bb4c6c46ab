//! The commands that have ptxas assemble one kernel and nvdisasm list it, and what they leave behind.

use anyhow::{Context, Result, bail};
use regex::Regex;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use warpbook_model::CompiledKernel;

/// What a kernel takes of a multiprocessor.
#[derive(Debug, PartialEq)]
pub struct Resources {
    pub target: String,
    pub registers: u32,
    pub shared_bytes: u32,
    pub stack_bytes: u32,
    pub spill_stores: u32,
    pub spill_loads: u32,
    /// From `__launch_bounds__`, or else the hardware's limit.
    pub most_threads: u32,
}

pub struct Assembly<'a> {
    kernel: &'a CompiledKernel,
    toolkit: &'a Path,
    folder: TempDir,
    target: String,
    is_debug: bool,
}

fn capture<'t>(pattern: &str, text: &'t str) -> Option<&'t str> {
    Some(Regex::new(pattern).ok()?.captures(text)?.get(1)?.as_str())
}

impl<'a> Assembly<'a> {
    pub fn new(kernel: &'a CompiledKernel, toolkit: &'a Path) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("warpbook-ptxas").tempdir()?;
        fs::write(folder.path().join("kernel.ptx"), &kernel.module.ptx)?;
        let line = capture(r"(?m)^\.target\s+(.*)", &kernel.module.ptx).context("the PTX names no target")?;
        let target = line.split([',', ' ']).next().unwrap_or(line).to_owned();
        Ok(Self { kernel, toolkit, folder, target, is_debug: line.contains("debug") })
    }

    /// Both of the tool's outputs go to a file of its name.
    fn tool(&self, name: &str) -> Result<Command> {
        let path: PathBuf = self.toolkit.join("bin").join(name);
        if !path.is_file() {
            bail!("the toolkit at {} has no `{name}`. `warpbook setup` fetches one", self.toolkit.display());
        }
        let (mut command, output) = (Command::new(path), File::create(self.folder.path().join(name))?);
        command.current_dir(self.folder.path()).stdout(output.try_clone()?).stderr(output);
        Ok(command)
    }

    pub fn ptxas(&self) -> Result<Command> {
        let (mut command, module) = (self.tool("ptxas")?, &self.kernel.module);
        command.args(["-v", "-arch", &self.target, "-o", "kernel.cubin", "kernel.ptx"]);
        command.arg(if self.is_debug { "-g" } else { "-lineinfo" });
        command.args(if module.relocatable { vec!["-c"] } else { vec!["-e", &self.kernel.entry] });
        command.args(module.max_registers.map(|most| format!("-maxrregcount={most}")));
        Ok(command)
    }

    /// Follows `ptxas`.
    pub fn nvdisasm(&self) -> Result<Command> {
        let mut command = self.tool("nvdisasm")?;
        command.args(["--print-code", "--print-line-info-inline", "kernel.cubin"]);
        Ok(command)
    }

    /// What the tool of that name wrote.
    pub fn output(&self, name: &str, succeeded: bool) -> Result<String> {
        let output = String::from_utf8_lossy(&fs::read(self.folder.path().join(name))?).into_owned();
        if succeeded { Ok(output) } else { bail!("{name} failed: {}", output.trim()) }
    }

    pub fn resources(&self, log: &str) -> Result<Resources> {
        let entry = &self.kernel.entry;
        let after = |mark: String| log.split_once(&mark).map(|(_, rest)| rest).context("ptxas left it out");
        let frame = after(format!("Function properties for {entry}\n"))?.lines().next().unwrap_or_default();
        let usage = after(format!("entry function '{entry}'"))?.lines().find(|line| line.contains(": Used "));
        let usage = usage.context("ptxas did not count its registers")?;
        let number = |text, unit| capture(&format!(r"(\d+) {unit}"), text).and_then(|n| n.parse().ok());
        let head = format!(r"\.entry {}\([^{{]*?\.(?:max|req)ntid ([\d, ]+)", regex::escape(entry));
        let bound = capture(&head, &self.kernel.module.ptx).map(|sides| {
            sides.split(',').filter_map(|side| side.trim().parse().ok()).fold(1, u32::saturating_mul)
        });
        Ok(Resources {
            target: self.target.clone(),
            registers: number(usage, "registers").context("ptxas did not count its registers")?,
            shared_bytes: number(usage, "bytes smem").unwrap_or(0),
            stack_bytes: number(frame, "bytes stack frame").unwrap_or(0),
            spill_stores: number(frame, "bytes spill stores").unwrap_or(0),
            spill_loads: number(frame, "bytes spill loads").unwrap_or(0),
            most_threads: bound.map_or(1024, |bound| bound.clamp(1, 1024)),
        })
    }
}
