//! The one device: its attributes and limits, waiting for it, and resetting it.

use super::hints::MOST_WINDOW_BYTES;
use super::{Fault, Runtime, Spectator, textures};
use crate::codes::{PEER_ACCESS_NOT_ENABLED, PEER_ACCESS_UNSUPPORTED};
use crate::host::{Call, Result};
use warpbook_model::device::Limit;
use warpbook_model::{ErrorCode, Failure};
use warpbook_simulator::hardware;
use warpbook_worker::Embedded;

/// Every `cudaDeviceAttr` is below this.
pub const MOST_ATTRIBUTES: u32 = 256;

const MOST_PERSISTING_BYTES: u32 = hardware::L2_BYTES / 8 * 5;
const PCI_BUS_ID: &str = "0000:00:00.0";

/// What the simulator lacks, such as a clock, is 0.
fn attribute(number: u32) -> u32 {
    hardware::attribute(number).or(textures::attribute(number)).unwrap_or(match number {
        // The largest pitch.
        11 => i32::MAX as u32,

        108 => MOST_PERSISTING_BYTES,
        109 => MOST_WINDOW_BYTES,
        // Overlapping copies, mapped memory, concurrent kernels, a copy engine, priorities, managed memory (also
        // beside a kernel), registered memory and `cudaMallocAsync`.
        15 | 19 | 31 | 40 | 78 | 83 | 89 | 99 | 115 => 1,
        _ => 0,
    })
}

fn limit(number: u64) -> Result<Limit> {
    Ok(match number as u32 {
        0 => Limit::StackSize,
        1 => Limit::PrintfFifoSize,
        2 => Limit::MallocHeapSize,
        4 => Limit::DevRuntimePendingLaunchCount,
        3 => {
            let message = "`cudaLimitDevRuntimeSyncDepth` went with a kernel's `cudaDeviceSynchronize`, which CUDA 12 \
                removed. Leave the call out";
            return Err(Failure::new(ErrorCode::UNSUPPORTED_LIMIT, message).into());
        }
        _ => return Err(Failure::invalid_value("there is no such `cudaLimit`").into()),
    })
}

/// The name, the first value and the largest of a limit that only advises the L2 cache.
fn cache_limit(number: u64) -> Option<(&'static str, u32, u32)> {
    match number as u32 {
        5 => Some(("cudaLimitMaxL2FetchGranularity", 64, 128)),
        6 => Some(("cudaLimitPersistingL2CacheSize", 0, MOST_PERSISTING_BYTES)),
        _ => None,
    }
}

impl Runtime {
    /// Returns whether the call is one of this file's.
    pub(super) fn device_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, fourth, ..] = call.words;
        let preference = |name| self.preferences.get(name).copied().unwrap_or(0);
        match call.name.as_str() {
            "cudaDeviceSynchronize" => self.wait()?,
            "cudaDeviceReset" => self.reset(call)?,
            "version" => self.give_int(first, second as u32)?,
            "cudaGetDeviceCount" => self.give_int(first, 1)?,
            "cudaGetDevice" | "cudaChooseDevice" => self.give_int(first, 0)?,
            "cudaSetDevice" | "cudaInitDevice" => self.check_device(first)?,
            "cudaSetValidDevices" => (0..u64::from(second as u32)).try_for_each(|index| {
                self.check_device(self.take_int(first.wrapping_add(4 * index))?.into())
            })?,
            "cudaDeviceEnablePeerAccess" | "cudaDeviceGetP2PAttribute" => {
                let devices =
                    if call.name == "cudaDeviceGetP2PAttribute" { [third, fourth] } else { [first, 0] };
                devices.into_iter().try_for_each(|device| self.check_device(device))?;
                let code = if call.name.contains("Enable") {
                    PEER_ACCESS_UNSUPPORTED
                } else {
                    ErrorCode::INVALID_DEVICE
                };
                return Err(Failure::new(code, "a device cannot be its own peer").into());
            }
            "cudaDeviceDisablePeerAccess" => {
                self.check_device(first)?;
                return Err(Failure::new(PEER_ACCESS_NOT_ENABLED, "the device has no peer").into());
            }
            "cudaDeviceGetPCIBusId" => {
                self.check_device(third)?;
                if second as i32 <= PCI_BUS_ID.len() as i32 {
                    return Err(Failure::invalid_value("a PCI bus id needs room for 13 characters").into());
                }
                self.give_bytes(first, format!("{PCI_BUS_ID}\0").as_bytes())?;
            }
            "cudaDeviceCanAccessPeer" => {
                self.check_device(second).and(self.check_device(third))?;
                self.give_int(first, 0)?;
            }
            "cudaGetDeviceProperties" => {
                self.check_device(second)?;
                self.give_bytes(
                    first,
                    &(0..MOST_ATTRIBUTES).flat_map(|it| attribute(it).to_ne_bytes()).collect::<Vec<_>>(),
                )?;
                self.give_bytes(third, self.device.properties().name.as_bytes())?;
                self.give_words(fourth, &[self.device.properties().total_memory])?;
            }
            "cudaDeviceGetAttribute" => {
                self.check_device(third)?;
                if !(1..MOST_ATTRIBUTES).contains(&(second as u32)) {
                    return Err(Failure::invalid_value("there is no such `cudaDeviceAttr`").into());
                }
                self.give_int(first, attribute(second as u32))?;
            }
            "cudaDeviceGetLimit" => {
                let value = match cache_limit(second) {
                    Some((name, at_first, _)) => {
                        self.preferences.get(name).copied().unwrap_or(at_first).into()
                    }
                    None => self.device.limit(limit(second)?)?,
                };
                self.give_words(first, &[value])?;
            }
            "cudaDeviceSetLimit" => match cache_limit(first) {
                Some((name, _, most)) if second > most.into() => {
                    return Err(Failure::invalid_value(format!("`{name}` can be at most {most}")).into());
                }
                Some((name, ..)) => drop(self.preferences.insert(name, second as u32)),
                None => self.device.set_limit(limit(first)?, second)?,
            },
            "cudaSetDeviceFlags" => drop(self.preferences.insert("flags", first as u32)),
            "cudaGetDeviceFlags" => self.give_int(first, preference("flags"))?,
            "cudaDeviceSetCacheConfig" => drop(self.preferences.insert("cache", first as u32)),
            "cudaDeviceGetCacheConfig" => self.give_int(first, preference("cache"))?,
            // Banks are four bytes wide on every GPU that the toolkit compiles for.
            "cudaDeviceSetSharedMemConfig" => {}
            "cudaDeviceGetSharedMemConfig" => self.give_int(first, 1)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn check_device(&self, number: u64) -> Result<()> {
        let message =
            || format!("there is no device {}: the simulator is device 0, and the only one", number as i32);
        if number as u32 == 0 {
            Ok(())
        } else {
            Err(Failure::new(ErrorCode::INVALID_DEVICE, message()).into())
        }
    }

    fn reset(&mut self, call: &Call) -> Result<()> {
        self.narrator.borrow_mut().waited();
        if let Some(Fault { failure, launch, has_surfaced }) = self.fault.take() {
            if !has_surfaced {
                self.narrator.borrow_mut().failed(None, &launch, failure);
            }
            let message = "a kernel has faulted, and as on a GPU only a new process can use the device again";
            let failure = Failure::new(ErrorCode::DEVICES_UNAVAILABLE, message);
            self.fault = Some(Fault { failure, launch, has_surfaced: true });
        }
        self.unguard()?;
        self.release_all(&call.frames)?;
        self.device = Embedded::new(Box::new(Spectator(self.narrator.clone())), self.check)?;
        self.kernels.clear();
        self.streams.clear();
        self.graphs.clear();
        (self.pools, self.textures, self.instances, self.captures) = Default::default();
        self.preferences.clear();
        self.restore_managed_variables()
    }
}
