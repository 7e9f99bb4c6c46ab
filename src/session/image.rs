//! The prelude's `Module::load` and `Kernel::cubin`.
//!
//! ptxas is the driver's own compiler, so its verdict on PTX stands for both devices.

use super::Session;
use crate::image::{self, Kind};
use std::fs::{self, File};
use std::process::Command;
use warpbook_ipc::cell::Reply;
use warpbook_model::{CompiledModule, ErrorCode, Failure};

const MOST_COMPLAINTS: usize = 5;

impl Session {
    pub(super) fn read_image(&mut self, bytes: &[u8]) -> Result<Reply, Failure> {
        let device = self.open_device()?;
        let (image, entries) = match image::kind_of(bytes)? {
            Kind::Cubin => image::from_cubin(bytes, device.compute_capability)?,
            Kind::Ptx(text) => {
                self.judge(text, device.compute_capability, device.driver_version)?;
                image::from_ptx(text, device.is_simulator)?
            }
        };
        Ok(Reply::Image(image, entries))
    }

    fn judge(
        &mut self,
        text: &str,
        capability: (u32, u32),
        driver: Option<(u32, u32)>,
    ) -> Result<(), Failure> {
        let toolkit = self.look_up("ptxas", |compiler| Ok(compiler.toolkit().clone()))?;
        // A driver that is newer than the toolkit knows more than ptxas does, and gives its own verdict.
        if driver > Some(toolkit.version()) || !toolkit.architectures().contains(&capability) {
            return Ok(());
        }
        let own = format!("sm_{}{}", capability.0, capability.1);
        let named = Some(warpbook_ptx::Header::of(text).target);
        let architecture = named.filter(|named| named.trim_end_matches(['a', 'f']) == own).unwrap_or(own);
        self.ptxas(text, &[format!("-arch={architecture}"), "-O0".into()]).map(drop)
    }

    pub(super) fn assemble(&mut self, module: &CompiledModule) -> Result<Reply, Failure> {
        let target = warpbook_ptx::Header::of(&module.ptx);
        let mut flags = vec![format!("-arch={}", target.target)];
        flags.extend(target.is_debug.then(|| "-g".into()));
        flags.extend(module.relocatable.then(|| "-c".into()));
        flags.extend(module.max_registers.map(|most| format!("-maxrregcount={most}")));
        Ok(Reply::Cubin(self.ptxas(&module.ptx, &flags)?.into()))
    }

    fn ptxas(&mut self, text: &str, flags: &[String]) -> Result<Vec<u8>, Failure> {
        let cannot_run = |why: &dyn std::fmt::Display| {
            Failure::new(ErrorCode::OPERATING_SYSTEM, format!("ptxas cannot be run: {why}"))
        };
        let io = |error: std::io::Error| cannot_run(&error);
        let ptxas = self.look_up("ptxas", |compiler| Ok(compiler.toolkit().ptxas()))?;
        let mut command = Command::new(ptxas.ok_or_else(|| cannot_run(&"the toolkit has none"))?);
        let folder = tempfile::Builder::new().prefix("warpbook-ptxas").tempdir().map_err(io)?;
        let path = |name| folder.path().join(name);
        fs::write(path("PTX"), text).map_err(io)?;
        let log = File::create(path("log")).map_err(io)?;
        command.current_dir(folder.path()).args(flags).args(["-o", "cubin", "PTX"]);
        command.stdout(log.try_clone().map_err(io)?).stderr(log);
        let status = self.await_process(&mut command).map_err(|error| cannot_run(&error.value))?;
        if status.success() {
            return fs::read(path("cubin")).map_err(io);
        }
        Err(refusal(&String::from_utf8_lossy(&fs::read(path("log")).map_err(io)?)))
    }
}

/// Words ptxas's log, whose lines are like `ptxas PTX, line 9; error   : Unknown symbol 'x'`.
fn refusal(log: &str) -> Failure {
    let complaints = log.lines().filter_map(|line| {
        let (head, complaint) = line.split_once(" : ")?;
        let place = head.split_once(", ").and_then(|(_, rest)| rest.split_once(';'));
        let place = place.map_or(String::new(), |(line, _)| format!("{line}: "));
        (!head.contains("warning") && !complaint.contains("aborted"))
            .then(|| format!("\n  {place}{complaint}"))
    });
    let complaints: String = complaints.take(MOST_COMPLAINTS).collect();
    if log.contains("Unsupported .version") {
        let message =
            format!("the PTX was compiled with a toolkit that is too new for this device.{complaints}");
        Failure::new(ErrorCode::UNSUPPORTED_PTX_VERSION, message)
    } else {
        Failure::new(ErrorCode::INVALID_PTX, format!("the PTX does not compile.{complaints}"))
    }
}
