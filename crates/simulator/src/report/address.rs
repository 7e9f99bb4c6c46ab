//! Words a bad address: what is wrong with it, and what most likely led there.

use super::host::size_text;
use super::names::{Object, Space};
use super::{Subject, counted};
use crate::code::Access;
use crate::execute::{Action, Running, Step, Stop, stop};
use crate::lanes::{LaneMask, first_lane, lanes};
use crate::memory::address::{self, Window};
use crate::memory::{GARBAGE, Owner};
use warpbook_model::device::Limit;
use warpbook_model::{ErrorCode, FindingKind, Location, Place};

/// An address this far from an array is no longer put down to an index into it.
const INDEX_REACH: u64 = 1 << 35;

/// On a GPU, this much after each allocation belongs to no other.
const GPU_GAP: u64 = 512;

struct Diagnosis {
    kind: FindingKind,
    /// What was accessed, and what is wrong with that.
    what: String,
    but: String,
    cause: Option<String>,
    elsewhere: Option<Location>,
}

fn diagnosis(
    kind: FindingKind,
    what: impl Into<String>,
    but: impl Into<String>,
    cause: Option<String>,
) -> Diagnosis {
    Diagnosis { kind, what: what.into(), but: but.into(), cause, elsewhere: None }
}

fn looks_like_host_memory(address: u64) -> bool {
    (address::GLOBAL + (1 << address::GLOBAL_BITS)..1 << 48).contains(&address)
}

impl Running<'_, '_, '_, '_> {
    fn overrun_cause(&self, object: &Object, access: &Access, bad: LaneMask) -> Option<String> {
        let (size, lane) = (u64::from(access.bytes), first_lane(bad));
        let is_near = |other| {
            self.address(access, other).abs_diff(self.address(access, lane)) < object.stride().unwrap_or(size)
        };
        let (shape, title) = (self.executor.grid.shape, object.title());
        let stride = object.stride().unwrap_or(size);
        let (index, count) = (object.offset.div_euclid(stride as i64), (object.bytes / stride) as i64);
        let (block_threads, thread) = (shape.block.volume(), self.thread(lane));
        let threads = block_threads.saturating_mul(shape.grid.volume());
        let global_index = i64::from(thread.block.x) * i64::from(shape.block.x) + i64::from(thread.thread.x);
        let is_global = matches!(object.space, Space::Global | Space::Heap);
        Some(match object.space {
            Space::DynamicShared if object.bytes == 0 => format!(
                "{title} is `extern __shared__`, so the launch gives its size, and this launch gave none. \
                 Pass the size in bytes as the third value: `<<<grid, block, bytes>>>`."
            ),
            _ if index as i32 == i32::from_ne_bytes([GARBAGE; 4]) => "The index is the garbage that uninitialised memory holds.".into(),
            _ if ((1 << 32) - (1 << 20)..1 << 32).contains(&index) => format!(
                "The index is {} wrapped around: `threadIdx` and `blockIdx` are unsigned, so a difference that should be \
                 negative overflows. Test for the first thread before subtracting.",
                index - (1 << 32)
            ),
            _ if index < -(1 << 24) => "The index overflowed: an `int` holds at most 2147483647. Compute it as a `size_t`.".into(),
            _ if index < 0 => "The index is negative. Threads at the edge have no neighbour on that side, and need a guard.".into(),
            Space::DynamicShared if object.bytes.is_multiple_of(block_threads) && object.bytes < block_threads * stride => format!(
                "The launch gave {} of dynamic shared memory. That size is in bytes, not elements: multiply it by {stride}.",
                counted(object.bytes, "byte")
            ),
            Space::DynamicShared => format!(
                "The third value of the launch sets the size of {title}, and it was only {}.",
                counted(object.bytes, "byte")
            ),
            _ if is_global && count == 1 && threads > 1 && index < threads as i64 => format!(
                "The launch has {threads} threads, and {title} has room for one element. \
                 Check that its size was multiplied by the number of elements."
            ),
            _ if is_global && index == global_index && threads > count as u64 => format!(
                "The launch has {threads} threads for {}, and the extra threads run this line too. \
                 Guard it with `if (i < n)`, and check that `n` is {count}.",
                counted(count as u64, "element")
            ),
            _ if is_global && shape.block.y > 1 && threads > count as u64 && (index as u64) < threads.saturating_mul(2) => format!(
                "The launch has {threads} threads for {}. Guard both the row and the column: `if (row < height && column < width)`.",
                counted(count as u64, "element")
            ),
            Space::Shared if index == i64::from(thread.thread.x) && i64::from(shape.block.x) > count => {
                format!("The block is {} threads wide, and {title} has room for {count}.", shape.block.x)
            }
            Space::Heap if object.offset as u64 + size <= object.bytes * size && object.stride().is_none() && size > 1 => {
                "`malloc` takes a size in bytes. Check that the count was multiplied by the `sizeof` of an element.".into()
            }
            _ if index == count && count > 0 && object.stride().is_some() && lanes(bad).all(is_near) => format!(
                "The last valid index is {}. Look for a `<=` that should be `<`, or a `+ 1` with no guard.",
                count - 1
            ),
            _ if is_global && bad.count_ones() > 1 => format!("The index runs well past the end. Check how it is computed, and that {title} is as large as the kernel assumes."),
            _ => return None,
        })
    }

    fn in_object(&self, object: &Object, access: &Access, bad: LaneMask) -> Diagnosis {
        let (size, lane) = (u64::from(access.bytes), first_lane(bad));
        let element = object.element(size);
        if (object.offset as u64) < object.bytes && !self.address(access, lane).is_multiple_of(size) {
            let but =
                format!(" as one value of {size} bytes, which needs an address that is a multiple of {size}");
            let cause = format!(
                "A pointer was cast to a wider type at an address that is {} past such a multiple. \
                 Start at an aligned element, or access the elements one by one.",
                counted(self.address(access, lane) % size, "byte")
            );
            return diagnosis(FindingKind::Misaligned, element, but, Some(cause));
        }
        let starts_inside =
            (object.offset as u64) < object.bytes && object.stride().is_none_or(|stride| size > stride);
        let what = if starts_inside { format!("{size} bytes from {element}") } else { element };
        let subject = match &object.name {
            None if object.space == Space::Local => "they".into(),
            None => "it".into(),
            Some(_) => object.title(),
        };
        diagnosis(
            FindingKind::OutOfBounds,
            what,
            format!(", but {subject} {}", object.extent()),
            self.overrun_cause(object, access, bad),
        )
    }

    fn null(&self, access: &Access, address: u64) -> Diagnosis {
        let grid = self.executor.grid;
        let (refusals, heap) = (grid.memory().heap_refusals, grid.device.limits[Limit::MallocHeapSize]);
        let (what, cause) = match self.parameter_behind(access, address, address::NULL_REACH) {
            Some((name, _)) => (
                format!("through `{name}`, which is a null pointer"),
                Some("Pass a device buffer for it.".into()),
            ),
            None if refusals > 0 => (
                "through a null pointer".into(),
                Some(format!(
                    "`malloc` returned null because the device heap, of {}, is full. Check what `malloc` returns, and free \
                     what is no longer needed or raise the limit `MallocHeapSize` before the first launch.",
                    size_text(heap)
                )),
            ),
            None => ("through a null pointer".into(), None),
        };
        diagnosis(FindingKind::NullPointer, what, "", cause)
    }

    fn in_global_memory(&self, access: &Access, address: u64, bad: LaneMask) -> Step<Diagnosis> {
        let grid = self.executor.grid;
        let root = self.sole_root(access);
        let (freed, distance) = {
            let memory = grid.memory();
            let distance =
                memory.nearest(address).map_or(u64::MAX, |region| region.allocation.distance(address));
            let freed = memory
                .nearest_freed(address)
                .filter(|freed| freed.allocation.distance(address) < distance.min(1 << 14));
            (freed.cloned(), distance)
        };
        if let Some(freed) = freed.filter(|_| root.is_none()) {
            let object = self.executor.name_in(&freed.allocation, freed.owner, address, None);
            let cause = match freed.owner {
                Owner::Heap => {
                    "Finish with the memory before `free` or `delete`, which a destructor may call."
                }
                _ => "The pointer has outlived its buffer. Keep the buffer until no kernel needs it.",
            };
            let elsewhere =
                freed.by.map(|line| Location { place: Place::Cuda(line), label: "it is freed here".into() });
            let (what, but) = (object.element(access.bytes.into()), ", but that memory has been freed");
            return Ok(Diagnosis {
                elsewhere,
                ..diagnosis(FindingKind::UseAfterFree, what, but, Some(cause.into()))
            });
        }
        if root.is_none() && (address as i64).unsigned_abs() < address::NULL_REACH {
            return Ok(self.null(access, address));
        }
        let parameter = self.parameter_behind(access, address, 1 << 32);
        let stray = parameter.clone().filter(|&(_, value)| {
            let memory = grid.memory();
            root.is_none()
                && memory.nearest(value).is_none_or(|region| region.allocation.distance(value) > 1 << 12)
        });
        let is_unlisted = self.executor.session.lender.is_some_and(|lender| lender.has_unlisted_memory());
        if is_unlisted && root.is_none() && distance > GPU_GAP {
            return stop(Stop::Unknowable("it uses memory that a kernel allocated on the GPU".into()));
        }
        // A GPU's allocations lie among the host's, so nearness says little there.
        let reach =
            if looks_like_host_memory(address) && parameter.is_none() { 1 << 20 } else { INDEX_REACH };
        if stray.is_none()
            && (root.is_some() || distance < reach)
            && let Some(object) = self.executor.object(Subject::Global { address, root })
        {
            return Ok(self.in_object(&object, access, bad));
        }
        let copy =
            "A kernel cannot use the host's memory. Copy the data to device memory and use that pointer";
        let cause = match &stray {
            _ if address >> 32 == u64::from(u32::from_ne_bytes([GARBAGE; 4])) => {
                Some("The pointer was never set: it holds garbage.".into())
            }
            Some((name, _)) if name.contains('.') => Some(format!(
                "`{name}` looks like a host pointer. {copy} in the struct: copying a struct does not copy what it points to."
            )),
            Some((name, _)) => Some(format!("`{name}` looks like a host pointer. {copy} instead.")),
            None if looks_like_host_memory(address) => Some(format!(
                "It looks like a host pointer. {copy} instead: copying a struct or an array of pointers does not copy what they point to."
            )),
            None => None,
        };
        let what = stray.map_or(format!("address {address:#x}"), |(name, _)| format!("through `{name}`"));
        Ok(diagnosis(FindingKind::OutOfBounds, what, ", which is not in device memory", cause))
    }

    #[cold]
    pub fn report_bad_address<T>(&mut self, access: &Access, action: Action, mask: LaneMask) -> Step<T> {
        let lane = first_lane(mask);
        let address = self.address(access, lane);
        let object = self.executor.object(self.subject(access, address));
        let Diagnosis { kind, what, but, cause, elsewhere } = match (address::window(address), object) {
            (Window::Global, _) => self.in_global_memory(access, address, mask)?,
            (Window::Shared, _) if address - address::SHARED < 1 << 16 => self.null(access, address),
            (_, Some(object)) => self.in_object(&object, access, mask),
            (Window::Local, None) => diagnosis(
                FindingKind::UseAfterFree,
                "a local variable of a function that has returned",
                "",
                Some("A pointer to a local variable is valid only in its own thread, and only until its function returns.".into()),
            ),
            (Window::Parameters, _) if action == Action::Read => diagnosis(FindingKind::OutOfBounds, "past the end of the kernel's parameters", "", None),
            _ => diagnosis(FindingKind::OutOfBounds, format!("address {address:#x}"), ", which is not memory that it can use", None),
        };
        let label = format!("{} {} {what}", self.who(lane), action.verb());
        let mut finding = self.finding(kind, mask, &format!("{label}{but}."), cause, label);
        finding.locations.extend(elsewhere.filter(|_| !finding.locations.is_empty()));
        self.fault(
            finding,
            if kind == FindingKind::Misaligned {
                ErrorCode::MISALIGNED_ADDRESS
            } else {
                ErrorCode::ILLEGAL_ADDRESS
            },
        )
    }

    #[cold]
    pub fn report_local_atomic(&mut self, access: &Access, mask: LaneMask) -> Step {
        let lane = first_lane(mask);
        let object = self.executor.object(self.subject(access, self.address(access, lane)));
        let what = object
            .filter(|object| object.name.is_some())
            .map_or("a variable".into(), |object| object.element(access.bytes.into()));
        let label = format!("{} atomically updates {what}", self.who(lane));
        let cause = "Atomics work only on global and shared memory. Each thread has its own copy of a local variable.";
        let finding = self.finding(
            FindingKind::OutOfBounds,
            mask,
            &format!("{label}, which is local to the thread."),
            Some(cause.into()),
            label,
        );
        self.fault(finding, ErrorCode::INVALID_ADDRESS_SPACE)
    }
}
