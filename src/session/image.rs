//! The prelude's `Module::load` and `Kernel::cubin`.
//!
//! ptxas is the driver's own compiler, so its verdict on PTX stands for both devices.

use super::Session;
use crate::image::{self, Kind};
use warpbook_ipc::cell::Reply;
use warpbook_model::{CompiledModule, ErrorCode, Failure, Mistake};
use warpbook_toolkit::ToolError;
use warpbook_toolkit::ptxas::Complaint;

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
        let named = warpbook_ptx::Header::of(text).target;
        let target = if named.trim_end_matches(['a', 'f']) == own { named } else { own };
        toolkit.assemble(text, &target, &["-O0".into()], &self.interrupt.flag).map(drop).map_err(refusal)
    }

    pub(super) fn assemble(&mut self, module: &CompiledModule) -> Result<Reply, Failure> {
        let toolkit = self.look_up("ptxas", |compiler| Ok(compiler.toolkit().clone()))?;
        let cubin = toolkit.assemble_module(module, &[], &self.interrupt.flag).map_err(refusal)?;
        Ok(Reply::Cubin(cubin.bytes.into()))
    }
}

fn refusal(error: ToolError) -> Failure {
    let ToolError::Rejected(log) = error else {
        return Failure::new(ErrorCode::OPERATING_SYSTEM, format!("ptxas cannot be run: {error}"));
    };
    let word = |Complaint { line, message }| {
        format!("\n  {}{message}", line.map_or(String::new(), |line| format!("line {line}: ")))
    };
    let complaints: String = Complaint::all_in(&log).take(MOST_COMPLAINTS).map(word).collect();
    if Complaint::all_in(&log).any(|complaint| complaint.is_about_a_newer_version()) {
        let message =
            format!("the PTX was compiled with a toolkit that is too new for this device.{complaints}");
        Failure::new(ErrorCode::UNSUPPORTED_PTX_VERSION, message)
    } else {
        let is_unlinked = Complaint::all_in(&log).any(|complaint| complaint.is_about_unlinked_code());
        Failure::new(ErrorCode::INVALID_PTX, format!("the PTX does not compile.{complaints}"))
            .caused_by(is_unlinked.then_some(Mistake::UnlinkedCode))
    }
}
