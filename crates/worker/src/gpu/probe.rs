//! Finds a card that can run what the toolkit compiles, or says why there is none. It creates no context.

use super::driver::{self, Card, CardAttribute as Attribute};
use warpbook_model::device::Properties;
use warpbook_model::{Dim3, ErrorCode, Failure};

/// The first driver with every call that the worker makes.
const OLDEST_DRIVER: (u32, u32) = (12, 8);
const OLDEST_CARD: (u32, u32) = (7, 5);
const COMPUTE_PROHIBITED: u32 = 2;

/// Why the GPU cannot be used.
pub struct Obstacle {
    code: ErrorCode,
    pub cause: String,
}

impl From<Obstacle> for Failure {
    fn from(Obstacle { code, cause }: Obstacle) -> Self {
        Self::new(
            code,
            format!(
                "{cause}. The simulator needs no GPU: switch with `:device sim`, or set WARPBOOK_DEVICE=sim"
            ),
        )
    }
}

/// Explains what the driver said when it was started, or asked for a context.
impl From<Failure> for Obstacle {
    fn from(Failure { code, message }: Failure) -> Self {
        let cause = match code {
            ErrorCode::NO_DEVICE | ErrorCode::INVALID_DEVICE => {
                match std::env::var_os("CUDA_VISIBLE_DEVICES") {
                    Some(list) => {
                        format!("CUDA_VISIBLE_DEVICES is `{}`, which leaves no GPU visible", list.display())
                    }
                    None => "the NVIDIA driver finds no GPU".into(),
                }
            }
            ErrorCode::DEVICES_UNAVAILABLE => {
                "the GPU is busy: another process has it to itself, and `nvidia-smi` shows which".into()
            }
            ErrorCode::MEMORY_ALLOCATION => {
                "the GPU is busy: other processes have filled its memory, and `nvidia-smi` shows which".into()
            }
            ErrorCode::SYSTEM_DRIVER_MISMATCH => "the NVIDIA driver's library and its kernel module have \
                different versions, which a reboot usually cures"
                .into(),
            _ => format!("the NVIDIA driver cannot start: {message} (error {})", code.0),
        };
        Self { code, cause }
    }
}

pub fn find(toolkit_version: Option<(u32, u32)>) -> Result<(Card, Properties), Obstacle> {
    let driver_version = check_driver(driver::version(), toolkit_version)?;
    let card = Card::first()?;
    let properties = describe(card, driver_version)?;
    check_card(&properties.name, properties.compute_capability)?;
    if card.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)? == COMPUTE_PROHIBITED {
        let cause = format!("the compute mode of the {} is set to prohibited", properties.name);
        return Err(Obstacle { code: ErrorCode::DEVICES_UNAVAILABLE, cause });
    }
    Ok((card, properties))
}

fn check_driver(driver: Option<(u32, u32)>, toolkit: Option<(u32, u32)>) -> Result<(u32, u32), Obstacle> {
    let code = ErrorCode::INSUFFICIENT_DRIVER;
    let driver = driver.ok_or(Obstacle { code, cause: "no NVIDIA driver is installed".into() })?;
    let (who, needed) = match toolkit {
        Some(toolkit) if toolkit >= OLDEST_DRIVER => ("the toolkit's code", toolkit),
        _ => ("warpbook", OLDEST_DRIVER),
    };
    if driver < needed {
        let cause = format!(
            "the NVIDIA driver supports CUDA {}.{}, but {who} needs CUDA {}.{}, so the GPU needs a newer driver",
            driver.0, driver.1, needed.0, needed.1
        );
        return Err(Obstacle { code, cause });
    }
    Ok(driver)
}

fn check_card(name: &str, (major, minor): (u32, u32)) -> Result<(), Obstacle> {
    if (major, minor) >= OLDEST_CARD {
        return Ok(());
    }
    let cause = format!(
        "the {name} has compute capability {major}.{minor}, and the oldest that CUDA 13 compiles for is {}.{}",
        OLDEST_CARD.0, OLDEST_CARD.1
    );
    Err(Obstacle { code: ErrorCode::NO_KERNEL_IMAGE_FOR_DEVICE, cause })
}

fn describe(card: Card, driver_version: (u32, u32)) -> Result<Properties, Failure> {
    use Attribute::*;
    let get = |attribute| card.attribute(attribute);
    Ok(Properties {
        name: card.name()?,
        is_simulator: false,
        compute_capability: (
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        driver_version: Some(driver_version),
        total_memory: card.total_memory()?,
        multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        warp_size: get(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
        max_threads_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_threads_per_multiprocessor: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        max_block: Dim3::new(
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ),
        max_grid: Dim3::new(
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ),
        shared_memory_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?,
        shared_memory_per_multiprocessor: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
        registers_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?,
        constant_memory: get(CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY)?,
        l2_cache: get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
        clock_khz: get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
        memory_clock_khz: get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?,
        memory_bus_bits: get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_obstacle_names_its_cause_and_offers_the_simulator() {
        let obstacles = [
            check_driver(None, Some((13, 0))).err(),
            check_driver(Some((12, 4)), Some((13, 0))).err(),
            check_driver(Some((12, 4)), None).err(),
            check_card("Tesla V100", (7, 0)).err(),
            Some(Failure::new(ErrorCode::DEVICES_UNAVAILABLE, "").into()),
            Some(Failure::new(ErrorCode::MEMORY_ALLOCATION, "").into()),
        ];
        insta::assert_snapshot!(
            obstacles.map(|obstacle| Failure::from(obstacle.unwrap()).to_string()).join("\n")
        );
    }

    #[test]
    fn the_oldest_supported_driver_and_card_pass() {
        assert!(check_driver(Some((13, 0)), Some((13, 0))).is_ok());
        assert!(check_card("Tesla T4", (7, 5)).is_ok());
    }
}
