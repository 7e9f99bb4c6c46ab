//! Finds a card that can run what the toolkit compiles, or says why there is none.

use crate::driver::{self, Card};
use warpbook_context::Result;
use warpbook_model::device::{Attribute, Properties, Version};
use warpbook_model::error::NoGpu;
use warpbook_model::{DeviceError, ErrorCode};

/// The first driver with every call that is made here.
const OLDEST_DRIVER: Version = (12, 8);
const OLDEST_CARD: Version = (7, 5);
const COMPUTE_PROHIBITED: u32 = 2;

/// Describes the GPU that would be used. Only a context shows whether it is busy, so this makes and destroys one.
pub fn probe(toolkit_version: Option<Version>) -> Result<Properties> {
    let (card, properties) = find(toolkit_version)?;
    card.enter().and_then(|()| card.leave()).map_err(refused)?;
    Ok(properties)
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
    check_card(&properties.name, properties.compute_capability)?;
    if mode == COMPUTE_PROHIBITED {
        return Err(DeviceError::NoGpu(NoGpu::Prohibited { name: properties.name }));
    }
    Ok((card, properties))
}

fn check_driver(driver: Option<Version>, toolkit: Option<Version>) -> Result<Version> {
    let has = driver.ok_or(DeviceError::NoGpu(NoGpu::NoDriver))?;
    let needed = toolkit.unwrap_or_default().max(OLDEST_DRIVER);
    if has < needed {
        return Err(DeviceError::NoGpu(NoGpu::OldDriver {
            has,
            needed,
            for_toolkit: toolkit == Some(needed),
        }));
    }
    Ok(has)
}

fn check_card(name: &str, has: Version) -> Result<()> {
    if has < OLDEST_CARD {
        return Err(DeviceError::NoGpu(NoGpu::OldCard { name: name.into(), has, needed: OLDEST_CARD }));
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
            check_driver(Some((12, 4)), None).err(),
            check_card("Tesla V100", (7, 0)).err(),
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
        assert!(check_card("Tesla T4", (7, 5)).is_ok());
    }
}
