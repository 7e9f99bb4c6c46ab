//! The generators of cuRAND. Each is one of NVIDIA's host generators, whose numbers are then put on the device.

use crate::blas::refusal;
use crate::calls::{Address, Stream};
use crate::channel::{Result, Stop};
use crate::simulated::Runtime;
use warpbook_libraries::Setting;
use warpbook_model::host_bug::ArgumentRule;
use warpbook_model::routine::{Distribution, Math, Operand, Routine};
use warpbook_model::{DeviceAddress, DeviceError, Scalar};

/// The values of `curandStatus_t`.
const NOT_INITIALIZED: u32 = 101;
const LENGTH_NOT_MULTIPLE: u32 = 105;
pub const PREEXISTING_FAILURE: u32 = 202;

pub struct Generator {
    pub stream: Stream,
    numbers: warpbook_libraries::Generator,
    /// Whether it writes to the host's memory.
    is_on_host: bool,
}

fn stop(error: DeviceError) -> Stop {
    match error {
        DeviceError::Library(_, status) => Stop::Status(status, None),
        other => other.into(),
    }
}

impl Runtime {
    pub fn create_generator(&mut self, kind: u32, is_on_host: bool) -> Result<u64> {
        let numbers =
            warpbook_libraries::Generator::new(self.context.device().library_folder.as_deref(), kind);
        let handle = self.graphs.new_handle();
        self.libraries
            .generators
            .insert(handle, Generator { stream: Stream::NULL, numbers: numbers.map_err(stop)?, is_on_host });
        Ok(handle)
    }

    pub fn generator(&mut self, handle: u64) -> Result<&mut Generator> {
        let unknown =
            || refusal(NOT_INITIALIZED, "generator", 0, ArgumentRule::Handle("curandCreateGenerator".into()));
        self.libraries.generators.get_mut(&handle).ok_or_else(unknown)
    }

    pub fn destroy_generator(&mut self, handle: u64) -> Result<()> {
        self.generator(handle)?;
        self.libraries.generators.remove(&handle);
        Ok(())
    }

    pub fn set_generator(&mut self, handle: u64, setting: Setting) -> Result<()> {
        self.generator(handle)?.numbers.set(setting).map_err(stop)
    }

    pub fn generate(
        &mut self,
        handle: u64,
        to: Address,
        n: u64,
        scalar: Scalar,
        distribution: Distribution,
    ) -> Result<()> {
        let output = Operand::dense("outputPtr", DeviceAddress(to), scalar, [1, 1, n]).output();
        let (name, site) = (self.program.caller.function.to_string(), self.program.caller.site);
        let &mut Generator { stream, is_on_host, .. } = self.generator(handle)?;
        let mut routine = Routine { name, math: Math::Generated(Default::default()), operands: vec![output] };
        // A count that is far too large must be refused before that many numbers are made.
        if !is_on_host && self.context.check_operand(&routine.name, &routine.operands[0], site).is_err() {
            return self.give_routine(stream, routine);
        }
        let is_paired = matches!(distribution, Distribution::Normal { .. } | Distribution::LogNormal { .. });
        let bytes = match self.generator(handle)?.numbers.generate(distribution, scalar.size() == 8, n) {
            Err(DeviceError::Library(_, LENGTH_NOT_MULTIPLE)) if is_paired && n % 2 == 1 => {
                return Err(refusal(LENGTH_NOT_MULTIPLE, "n", n as i64, ArgumentRule::Even));
            }
            generated => generated.map_err(stop)?,
        };
        if is_on_host {
            return self.program.channel.write(to, &bytes);
        }
        routine.math = Math::Generated(bytes.into());
        self.give_routine(stream, routine)
    }
}
