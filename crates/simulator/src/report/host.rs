//! Why a request from the host is refused.

use super::counted;
use crate::memory::{Memory, Owner};
use crate::{KernelInfo, hardware};
use warpbook_model::{Dim3, ErrorCode, Failure, Shape};

pub(super) fn size_text(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) if bytes.is_multiple_of(1 << shift) => format!("{} {unit}", bytes >> shift),
        Some((shift @ 20.., unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        _ => counted(bytes, "byte"),
    }
}

pub fn unsupported(feature: &str) -> Failure {
    Failure::new(ErrorCode::NOT_SUPPORTED, format!("not supported on the simulator: {feature}"))
}

pub fn out_of_memory(wanted: u64, free: u64) -> Failure {
    let message = format!(
        "{} cannot be allocated: the simulator has {} of device memory free",
        size_text(wanted),
        size_text(free)
    );
    Failure::new(ErrorCode::MEMORY_ALLOCATION, message)
}

pub fn host_out_of_memory() -> Failure {
    Failure::new(ErrorCode::MEMORY_ALLOCATION, "this computer has too little memory to simulate the launch")
}

pub fn heap_is_fixed() -> Failure {
    Failure::invalid_value(
        "the heap's size cannot be set once a kernel that uses `malloc` has been launched. Call `device_reset()` first",
    )
}

pub fn too_many_children(limit: u64) -> Failure {
    let message = format!(
        "{limit} child launches are pending already, which is the limit (`DevRuntimePendingLaunchCount`)"
    );
    Failure::new(ErrorCode::LAUNCH_PENDING_COUNT_EXCEEDED, message)
}

fn not_device_memory(memory: &Memory, address: u64) -> Failure {
    Failure::invalid_value(match memory.nearest_freed(address) {
        Some(freed) if freed.allocation.holds(address) => {
            format!("the device memory at {address:#x} has been freed")
        }
        _ if address == 0 => "the device pointer is null".into(),
        _ => format!("{address:#x} is not in any device allocation"),
    })
}

pub fn bad_host_range(memory: &Memory, address: u64, len: u64) -> Failure {
    let Some(region) = memory.region(address) else { return not_device_memory(memory, address) };
    let (offset, size) = (address - region.allocation.address.0, region.allocation.bytes);
    Failure::invalid_value(match offset {
        0 => {
            format!("{} do not fit in a device allocation of {}", counted(len, "byte"), counted(size, "byte"))
        }
        _ => format!(
            "{} from byte {offset} run past the end of a device allocation of {}",
            counted(len, "byte"),
            counted(size, "byte")
        ),
    })
}

pub fn bad_host_free(memory: &Memory, address: u64) -> Failure {
    let Some(region) = memory.region(address) else { return not_device_memory(memory, address) };
    Failure::invalid_value(match region.owner {
        Owner::Heap => "memory from `malloc` in a kernel can be freed only by `free` in a kernel".into(),
        Owner::Module => "a `__device__` or `__constant__` variable cannot be freed".into(),
        _ => format!(
            "the pointer is {} into a device allocation, not at its start",
            counted(address - region.allocation.address.0, "byte")
        ),
    })
}

pub fn bad_shape(
    name: &str,
    shape: Shape,
    kernel: &KernelInfo,
    most_shared: u32,
    cooperative: bool,
) -> Option<Failure> {
    let Shape { grid, block, shared_bytes } = shape;
    let exceeds = |size: Dim3, most: Dim3| size.x > most.x || size.y > most.y || size.z > most.z;
    let (threads, shared) = (block.volume(), u64::from(shared_bytes) + u64::from(kernel.shared_bytes));
    let reason = if grid.volume() == 0 {
        format!("its grid {grid} has no blocks")
    } else if threads == 0 {
        format!("its block {block} has no threads")
    } else if threads > hardware::MAX_BLOCK_THREADS.into() {
        format!("its block has {threads} threads, and the most is {}", hardware::MAX_BLOCK_THREADS)
    } else if exceeds(block, hardware::MAX_BLOCK) {
        format!("its block is {block}, and the largest is {}", hardware::MAX_BLOCK)
    } else if exceeds(grid, hardware::MAX_GRID) {
        format!("its grid is {grid}, and the largest is {}", hardware::MAX_GRID)
    } else if let Some(most) = kernel.max_threads.filter(|&most| threads > most) {
        format!("its block has {threads} threads, and its `__launch_bounds__` allow {most}")
    } else if let Some(required) = kernel.required_block.filter(|&required| required != block) {
        format!("its block is {block}, and it requires {required}")
    } else if kernel.shared_bytes > hardware::SHARED_BYTES || shared > most_shared.into() {
        let most =
            if kernel.shared_bytes > hardware::SHARED_BYTES { hardware::SHARED_BYTES } else { most_shared };
        format!(
            "it needs {} of shared memory in each block, and the most is {}",
            size_text(shared),
            size_text(most.into())
        )
    } else {
        let room = hardware::resident_blocks(shape, kernel.shared_bytes);
        let message = || {
            format!(
                "`{name}` cannot be launched cooperatively: only {room} of its {} blocks can run at once",
                grid.volume()
            )
        };
        return (cooperative && grid.volume() > room)
            .then(|| Failure::new(ErrorCode::COOPERATIVE_LAUNCH_TOO_LARGE, message()));
    };
    Some(Failure::invalid_value(format!("`{name}` cannot be launched: {reason}")))
}
