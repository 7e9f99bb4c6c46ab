//! The one device: its attributes and limits, and resetting it.

use super::hints::MOST_WINDOW_BYTES;
use super::{Runtime, textures};
use crate::calls::{Address, Pointer};
use crate::channel::{Result, check_flags, fail, invalid};
use std::collections::HashMap;
use warpbook_context::{SimulatedDevice, hardware};
use warpbook_model::ErrorCode;
use warpbook_model::device::{LIMIT_NUMBERS, Limit};

/// Every `cudaDeviceAttr` is below this.
pub const MOST_ATTRIBUTES: usize = 256;
/// The last `cudaDeviceAttr` of CUDA 13.0.
const LAST_ATTRIBUTE: u32 = 147;
const MOST_PERSISTING_BYTES: u32 = hardware::L2_BYTES / 8 * 5;
const PCI_BUS_ID: &[u8] = b"0000:00:00.0\0";

/// `cudaDeviceScheduleMask`, `cudaDeviceMapHost` and `cudaDeviceMask`.
const SCHEDULES: u32 = 7;
const MAP_HOST: u32 = 8;
const DEVICE_FLAGS: u32 = 0xff;

/// The values of `cudaLimit` that are no [`Limit`].
const SYNC_DEPTH: u32 = 3;
const FETCH_GRANULARITY: u32 = 5;
const PERSISTING_BYTES: u32 = 6;

/// What the program has set and can ask for again, and that changes nothing here.
#[derive(Default)]
pub struct Preferences {
    flags: u32,
    pub cache: u32,
    /// By kernel, the percentage of shared memory that it prefers.
    pub carveouts: HashMap<Address, i32>,
    fetch_granularity: Option<u64>,
    persisting_bytes: u64,
}

/// What the simulator lacks is 0.
fn attribute(number: u32) -> u32 {
    hardware::attribute(number).or(textures::attribute(number)).unwrap_or(match number {
        // The largest pitch.
        11 => i32::MAX as u32,
        // An H100's clock and its memory's clock in kHz, and its bus in bits, since events give an H100's times.
        13 => 1_980_000,
        36 => 2_619_000,
        37 => 5120,
        108 => MOST_PERSISTING_BYTES,
        109 => MOST_WINDOW_BYTES,
        // Overlapping copies, mapped memory, concurrent kernels, a copy engine, priorities, managed memory (also
        // beside a kernel), registered memory and `cudaMallocAsync`.
        15 | 19 | 31 | 40 | 78 | 83 | 89 | 99 | 115 => 1,
        // An L1 cache for global and local memory, preemption, and host pointers to registered memory.
        79 | 80 | 90 | 91 => 1,
        // How many times faster `float` is than `double`.
        87 => 2,
        _ => 0,
    })
}

fn device_limit(number: u32) -> Result<Limit> {
    if number == SYNC_DEPTH {
        let message = "`cudaLimitDevRuntimeSyncDepth` went with a kernel's `cudaDeviceSynchronize`, which CUDA 12 \
                       removed. Leave the call out";
        return fail(ErrorCode::UNSUPPORTED_LIMIT, message);
    }
    LIMIT_NUMBERS
        .iter()
        .find(|it| it.1 == number)
        .map_or_else(|| invalid("there is no such `cudaLimit`"), |it| Ok(it.0))
}

impl Runtime {
    pub fn check_device(&self, number: i32) -> Result<()> {
        if number != 0 {
            return fail(
                ErrorCode::INVALID_DEVICE,
                format!("there is no device {number}: the simulator is device 0, and the only one"),
            );
        }
        Ok(())
    }

    pub fn device_flags(&self) -> u32 {
        self.preferences.flags | MAP_HOST
    }

    pub fn set_device_flags(&mut self, flags: u32) -> Result<()> {
        if (flags & SCHEDULES).count_ones() > 1 {
            return invalid("only one of the `cudaDeviceSchedule` flags can be set");
        }
        check_flags(flags, DEVICE_FLAGS).map(|()| self.preferences.flags = flags)
    }

    pub fn refuse_peer(&self, device: i32, peer: i32, code: ErrorCode) -> Result<()> {
        self.check_device(device)
            .and(self.check_device(peer))
            .and(fail(code, "a device cannot be its own peer"))
    }

    pub fn describe_device(
        &self,
        attributes: Pointer<[u32; MOST_ATTRIBUTES]>,
        memory: Pointer<u64>,
    ) -> Result<()> {
        let (channel, properties) = (self.channel(), self.context.properties());
        channel.give(attributes, std::array::from_fn(|number| attribute(number as u32)))?;
        channel.give(memory, properties.total_memory)
    }

    pub fn attribute(&self, number: u32, device: i32) -> Result<u32> {
        self.check_device(device)?;
        if (1..=LAST_ATTRIBUTE).contains(&number) {
            Ok(attribute(number))
        } else {
            invalid("there is no such `cudaDeviceAttr`")
        }
    }

    pub fn bus_id(&self, room: i32, device: i32) -> Result<&'static [u8]> {
        self.check_device(device)?;
        if room < PCI_BUS_ID.len() as i32 {
            invalid("a PCI bus id needs room for 13 characters")
        } else {
            Ok(PCI_BUS_ID)
        }
    }

    pub fn limit(&self, number: u32) -> Result<u64> {
        Ok(match number {
            FETCH_GRANULARITY => self.preferences.fetch_granularity.unwrap_or(64),
            PERSISTING_BYTES => self.preferences.persisting_bytes,
            _ => self.context.limit(device_limit(number)?)?,
        })
    }

    pub fn set_limit(&mut self, number: u32, value: u64) -> Result<()> {
        let at_most = |name, most: u32| {
            if value > most.into() { invalid(format!("`{name}` can be at most {most}")) } else { Ok(value) }
        };
        match number {
            FETCH_GRANULARITY => {
                self.preferences.fetch_granularity = Some(at_most("cudaLimitMaxL2FetchGranularity", 128)?)
            }
            PERSISTING_BYTES => {
                self.preferences.persisting_bytes =
                    at_most("cudaLimitPersistingL2CacheSize", MOST_PERSISTING_BYTES)?
            }
            _ => self.context.set_limit(device_limit(number)?, value)?,
        }
        Ok(())
    }

    pub(super) fn reset(&mut self) -> Result<()> {
        self.program.reset();
        self.release_all()?;
        self.context.track_reset(self.program.caller.site);
        let device = self.context.device();
        *device = SimulatedDevice::new(self.settings, device.library_folder.take());
        self.graphs.clear();
        (self.pools, self.textures, self.instances, self.captures, self.hints, self.preferences) =
            Default::default();
        self.restore_managed_variables()
    }
}
