//! Finds a card that can run what the toolkit compiles, or says why there is none.

use crate::driver::{self, Card};
use crate::memory::Allocator;
use warpbook_context::Result;
use warpbook_model::device::{Attribute, Properties, Version};
use warpbook_model::error::NoGpu;
use warpbook_model::{DeviceError, ErrorCode};

/// The oldest that the set-up has compilers for.
const OLDEST_DRIVER: Version = (12, 2);
const OLDEST_CARD: Version = (5, 0);
const OLDEST_CARD_FOR_CUDA_13: Version = (7, 5);
const COMPUTE_PROHIBITED: u32 = 2;

/// What this GPU cannot do that others can.
pub struct Restrictions {
    /// It drives a display, and so ends a kernel that runs for some seconds.
    pub has_watchdog: bool,
    /// The host may not use managed memory while a kernel runs.
    pub limits_managed_memory: bool,
    /// Its memory cannot be kept over a restart.
    pub loses_memory: bool,
}

/// Describes the GPU that would be used. Only a context shows whether it is busy, so this makes and destroys one.
pub fn probe(toolkit_version: Option<Version>) -> Result<(Properties, Restrictions)> {
    let (card, properties) = find(toolkit_version)?;
    card.enter().map_err(refused)?;
    let restrictions = Restrictions {
        has_watchdog: card.attribute(Attribute::KernelExecTimeout)? != 0,
        limits_managed_memory: card.attribute(Attribute::ConcurrentManagedAccess)? == 0,
        loses_memory: Allocator::lasting(card).save().is_none(),
    };
    card.leave().map(|()| (properties, restrictions))
}

/// Whether [`Gpu::open`](crate::Gpu::open) would succeed.
pub fn is_present(toolkit_version: Option<Version>) -> bool {
    find(toolkit_version).is_ok()
}

/// What the driver said when it was started, or asked for a context, as the reason that there is no GPU.
pub fn refused(error: DeviceError) -> DeviceError {
    DeviceError::NoGpu(match error {
        DeviceError::Driver(ErrorCode::NO_DEVICE | ErrorCode::INVALID_DEVICE, _) => {
            NoGpu::NoCard(std::env::var_os("CUDA_VISIBLE_DEVICES").map(|list| list.display().to_string()))
        }
        DeviceError::Driver(code, text) => NoGpu::Refused(code, text),
        other => return other,
    })
}

/// Creates no context.
pub fn find(toolkit_version: Option<Version>) -> Result<(Card, Properties)> {
    let driver_version = check_driver(driver::version(), toolkit_version)?;
    let describe = |card: Card| {
        let properties =
            Properties::of_gpu(card.name()?, driver_version, card.total_memory()?, |it| card.attribute(it))?;
        Ok((card, properties, card.attribute(Attribute::ComputeMode)?))
    };
    let (card, properties, mode) = Card::first().and_then(describe).map_err(refused)?;
    check_card(&properties.name, properties.compute_capability, toolkit_version)?;
    if mode == COMPUTE_PROHIBITED {
        return Err(DeviceError::NoGpu(NoGpu::Prohibited { name: properties.name }));
    }
    Ok((card, properties))
}

fn check_driver(driver: Option<Version>, toolkit: Option<Version>) -> Result<Version> {
    let has = driver.ok_or(DeviceError::NoGpu(NoGpu::NoDriver))?;
    let for_toolkit = has >= OLDEST_DRIVER;
    let needed = toolkit.filter(|_| for_toolkit).unwrap_or(OLDEST_DRIVER);
    if has < needed {
        return Err(DeviceError::NoGpu(NoGpu::OldDriver { has, needed, for_toolkit }));
    }
    Ok(has)
}

fn check_card(name: &str, has: Version, toolkit: Option<Version>) -> Result<()> {
    let for_toolkit = has >= OLDEST_CARD && toolkit >= Some((13, 0));
    let needed = if for_toolkit { OLDEST_CARD_FOR_CUDA_13 } else { OLDEST_CARD };
    if has < needed {
        return Err(DeviceError::NoGpu(NoGpu::OldCard { name: name.into(), has, needed, for_toolkit }));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpbook_explain::{Language, failure};

    #[test]
    fn each_obstacle_names_its_cause_and_offers_the_simulator() {
        let obstacles = [
            check_driver(None, Some((13, 0))).err(),
            check_driver(Some((12, 4)), Some((13, 0))).err(),
            check_driver(Some((11, 8)), Some((13, 0))).err(),
            check_card("Tesla V100", (7, 0), Some((13, 0))).err(),
            check_card("Tesla K80", (3, 7), Some((13, 0))).err(),
            Some(refused(DeviceError::Driver(ErrorCode::DEVICES_UNAVAILABLE, String::new()))),
            Some(refused(DeviceError::Driver(ErrorCode::MEMORY_ALLOCATION, String::new()))),
        ];
        insta::assert_snapshot!(
            obstacles.map(|obstacle| failure(&obstacle.unwrap(), Language::Rust).to_string()).join("\n")
        );
    }

    #[test]
    fn the_oldest_supported_driver_and_card_pass() {
        assert!(check_driver(Some((13, 0)), Some((13, 0))).is_ok());
        assert!(check_driver(Some((12, 2)), Some((12, 2))).is_ok());
        assert!(check_card("Tesla T4", (7, 5), Some((13, 0))).is_ok());
        assert!(check_card("GeForce GTX 750", (5, 0), Some((12, 9))).is_ok());
    }
}
