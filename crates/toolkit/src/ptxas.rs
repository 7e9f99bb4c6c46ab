//! Turns PTX into machine code with ptxas, reads what it says, and lists the code with nvdisasm.

use crate::log::Diagnostic;
use crate::runner::in_folder_with;
use crate::{ToolError, Toolkit, run};
use std::sync::atomic::AtomicBool;
pub use warpbook_model::validation::Resources;
use warpbook_model::{CompiledKernel, CompiledModule};
use warpbook_ptx::Header;
use warpbook_ptx::debug::kernel_name;

pub struct Cubin {
    pub bytes: Vec<u8>,
    pub log: String,
}

impl Toolkit {
    /// `target` is such as `sm_90`.
    pub fn assemble(
        &self,
        ptx: &str,
        target: &str,
        flags: &[String],
        cancel: &AtomicBool,
    ) -> Result<Cubin, ToolError> {
        let mut ptxas = self.command("ptxas")?;
        let folder = in_folder_with(&mut ptxas, "in.ptx", ptx.as_bytes())?;
        let log = run(ptxas.args(["-arch", target, "-o", "out.cubin", "in.ptx"]).args(flags), Some(cancel))?;
        Ok(Cubin { bytes: std::fs::read(folder.path().join("out.cubin"))?, log })
    }

    /// Assembles a module for its own target, with the options that it was compiled with and then `more`.
    pub fn assemble_module(
        &self,
        module: &CompiledModule,
        more: &[&str],
        cancel: &AtomicBool,
    ) -> Result<Cubin, ToolError> {
        let header = Header::of(&module.ptx);
        let own = [header.is_debug.then_some("-g"), module.relocatable.then_some("-c")].into_iter().flatten();
        let mut flags: Vec<_> = own.chain(more.iter().copied()).map(String::from).collect();
        flags.extend(module.max_registers.map(|most| format!("-maxrregcount={most}")));
        self.assemble(&module.ptx, &header.target, &flags, cancel)
    }

    /// Assembles one kernel with its line table, and reports what it uses.
    pub fn assemble_kernel(
        &self,
        kernel: &CompiledKernel,
        cancel: &AtomicBool,
    ) -> Result<(Cubin, Resources), ToolError> {
        let mut flags = vec!["-v"];
        flags.extend((!Header::of(&kernel.module.ptx).is_debug).then_some("-lineinfo"));
        if !kernel.module.relocatable {
            flags.extend(["-e", &kernel.entry]);
        }
        let cubin = self.assemble_module(&kernel.module, &flags, cancel)?;
        let missing =
            || ToolError::Machine(format!("ptxas did not count the registers of `{}`", kernel.name));
        resources(&cubin.log, &kernel.entry).ok_or_else(missing).map(|resources| (cubin, resources))
    }

    pub fn disassemble(&self, cubin: &Cubin, cancel: &AtomicBool) -> Result<String, ToolError> {
        let mut nvdisasm = self.command("nvdisasm")?;
        let _folder = in_folder_with(&mut nvdisasm, "in.cubin", &cubin.bytes)?;
        run(nvdisasm.args(["--print-code", "--print-line-info-inline", "in.cubin"]), Some(cancel))
    }
}

/// What a kernel uses, for a process that needs nothing else of the toolkit at `root`.
pub fn resources_of(kernel: &CompiledKernel, root: &std::path::Path) -> Option<Resources> {
    Some(Toolkit::open(root).ok()?.assemble_kernel(kernel, &AtomicBool::new(false)).ok()?.1)
}

/// Reads the report of `-v`, whose lines are like `Used 12 registers, 256 bytes smem`.
fn resources(log: &str, entry: &str) -> Option<Resources> {
    let frame = log.split_once(&format!("Function properties for {entry}\n"))?.1.lines().next()?;
    let usage = log
        .split_once(&format!("entry function '{entry}'"))?
        .1
        .lines()
        .find(|line| line.contains(": Used "))?;
    let number = |line: &str, unit| line.split_once(unit)?.0.split_whitespace().next_back()?.parse().ok();
    Some(Resources {
        registers: number(usage, "registers")?,
        shared_bytes: number(usage, "bytes smem").unwrap_or(0),
        stack_bytes: number(frame, "bytes stack frame").unwrap_or(0),
        spill_stores: number(frame, "bytes spill stores").unwrap_or(0),
        spill_loads: number(frame, "bytes spill loads").unwrap_or(0),
    })
}

pub const STATIC_SHARED_LIMIT: u64 = 48 << 10;

/// One of ptxas's errors.
pub struct Complaint<'a> {
    /// In the PTX, from 1.
    pub line: Option<u32>,
    pub message: &'a str,
}

impl<'a> Complaint<'a> {
    /// Reads a log whose lines are like `ptxas in.ptx, line 9; error   : Unknown symbol 'x'`.
    pub fn all_in(log: &'a str) -> impl Iterator<Item = Self> {
        log.lines().filter_map(|line| {
            let (head, message) = line.split_once(" : ")?;
            let line = head.split_once(", line ").and_then(|(_, rest)| rest.split(';').next()?.parse().ok());
            let is_error = head.contains("error") || (head.contains("fatal") && !message.contains("aborted"));
            is_error.then_some(Self { line, message })
        })
    }

    pub fn is_about_unlinked_code(&self) -> bool {
        self.message.contains(warpbook_model::UNLINKED_CODE)
    }

    pub fn is_about_a_newer_version(&self) -> bool {
        self.message.contains("Unsupported .version")
    }

    /// The entry and the error, if the complaint is of too much static shared memory.
    pub fn excess_shared_memory(&self) -> Option<(&'a str, Diagnostic)> {
        let (entry, rest) =
            self.message.strip_prefix("Entry function '")?.split_once("' uses too much shared data (0x")?;
        let (name, bytes) = (kernel_name(entry), u64::from_str_radix(rest.split(' ').next()?, 16).ok()?);
        let message = format!(
            "`{name}` declares {bytes} bytes of shared memory, and the limit is {STATIC_SHARED_LIMIT}"
        );
        Some((entry, Diagnostic::unplaced(message)))
    }
}
