//! Passes on to the kernel process what the context has to tell, and what kernels print.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use warpbook_context::Client;
use warpbook_explain::Language;
use warpbook_ipc::link::Link;
use warpbook_ipc::wire;
use warpbook_model::device::{Effect, Report, RunProgress};
use warpbook_model::error::Remark;
use warpbook_model::validation::Resources;
use warpbook_model::{CompiledKernel, Finding};

/// Asks ptxas what a kernel takes of a multiprocessor.
pub type Assembler = Box<dyn Fn(&CompiledKernel) -> Option<Resources> + Send>;

pub struct KernelProcess {
    /// Only its flags are read here.
    pub link: Link,
    pub reports: UnixStream,
    pub assembler: Assembler,
}

impl KernelProcess {
    /// If the kernel process is gone, so is the link, and that ends the worker.
    fn send(&mut self, report: &Report) {
        let _ = wire::send(&mut self.reports, report);
    }
}

impl Client for KernelProcess {
    fn finding(&mut self, finding: Finding) {
        self.send(&Report::Finding(finding.into()));
    }

    fn remark(&mut self, remark: Remark) {
        self.send(&Report::Note(warpbook_explain::remark(&remark, Language::Rust)));
    }

    fn progress(&mut self, progress: RunProgress) {
        self.send(&Report::Progress(progress));
    }

    fn work(&mut self, work: Effect) {
        self.send(&Report::Effect(work));
    }

    fn print(&mut self, text: &[u8]) {
        // A kernel's result must not depend on whether anyone still reads its output.
        let mut stdout = io::stdout().lock();
        let _ = stdout.write_all(text).and_then(|()| stdout.flush());
    }

    fn resources(&mut self, kernel: &CompiledKernel) -> Option<Resources> {
        (self.assembler)(kernel)
    }

    fn is_gone(&self) -> bool {
        self.link.is_closed()
    }

    fn is_interrupted(&self) -> bool {
        self.link.is_hurried()
    }
}

/// Silences `printf` while it lives. The driver writes that straight to standard output, which this holds.
pub struct MutedOutput(OwnedFd);

impl MutedOutput {
    pub fn new() -> io::Result<Self> {
        let real = io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        Ok(Self(real))
    }
}

impl Drop for MutedOutput {
    fn drop(&mut self) {
        // It cannot fail, since both descriptors are open.
        let _ = rustix::stdio::dup2_stdout(&self.0);
    }
}
