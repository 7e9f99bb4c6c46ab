//! What a program's pointers point to, and what is wrong with a copy or a `cudaFree` that is given them.

use crate::host::Frames;
use std::collections::{BTreeMap, VecDeque};
use warpbook_model::FindingKind;

const FREED_REMEMBERED: usize = 1024;
/// An address this close to 0 comes from a null pointer.
pub const NULL_REACH: u64 = 1 << 16;

/// The values of `cudaMemcpyKind`.
pub const HOST_TO_DEVICE: u32 = 1;
pub const DEVICE_TO_HOST: u32 = 2;
pub const DEVICE_TO_DEVICE: u32 = 3;
pub const INFERRED: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Device,
    /// A `__device__` or `__constant__` variable.
    Variable,
    Managed,
    Pinned,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub start: u64,
    pub bytes: u64,
    pub memory: Memory,
    pub allocated: Frames,
    pub freed: Option<Frames>,
}

impl Block {
    pub fn end(&self) -> u64 {
        self.start + self.bytes
    }

    pub fn is_device_only(&self) -> bool {
        matches!(self.memory, Memory::Device | Memory::Variable)
    }

    /// The lines where it was allocated and freed.
    pub fn history(&self) -> impl Iterator<Item = (Frames, String)> {
        let allocated = (self.allocated.clone(), format!("{} bytes were allocated here", self.bytes));
        self.freed.clone().map(|freed| (freed, "it was freed here".into())).into_iter().chain([allocated])
    }
}

pub struct Mistake {
    /// Set if it is one of the bugs that a kernel could also have.
    pub kind: Option<FindingKind>,
    pub message: String,
    /// With a label each. The one to blame comes first.
    pub places: Vec<(Frames, String)>,
    pub fix: String,
}

impl Mistake {
    pub fn new(kind: Option<FindingKind>, at: &Frames, message: String, fix: impl Into<String>) -> Self {
        Self { kind, message, places: vec![(at.clone(), String::new())], fix: fix.into() }
    }

    pub fn about(mut self, block: &Block) -> Self {
        self.places.extend(block.history());
        self
    }
}

/// A range that a call is about to use.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    pub at: &'a Frames,
    /// Such as "the source".
    pub role: &'a str,
    pub start: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Pointers {
    blocks: BTreeMap<u64, Block>,
    freed: VecDeque<u64>,
}

impl Pointers {
    pub fn insert(&mut self, start: u64, bytes: u64, memory: Memory, allocated: Frames) {
        while let Some((&old, block)) = self.blocks.range(..start + bytes).next_back()
            && block.end() > start
        {
            self.blocks.remove(&old);
        }
        if bytes > 0 {
            self.blocks.insert(start, Block { start, bytes, memory, allocated, freed: None });
        }
    }

    pub fn device_bytes(&self) -> u64 {
        let live =
            self.blocks.values().filter(|block| block.freed.is_none() && block.memory != Memory::Pinned);
        live.map(|block| block.bytes).sum()
    }

    pub fn free(&mut self, start: u64, at: &Frames) {
        let Some(block) = self.blocks.get_mut(&start) else { return };
        block.freed = Some(at.clone());
        self.freed.push_back(start);
        if self.freed.len() > FREED_REMEMBERED
            && let Some(oldest) = self.freed.pop_front()
            && self.blocks.get(&oldest).is_some_and(|block| block.freed.is_some())
        {
            self.blocks.remove(&oldest);
        }
    }

    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values().filter(|block| block.freed.is_none())
    }

    /// The block, live or freed, that holds the address or ends at most `slack` bytes before it.
    pub fn near(&self, address: u64, slack: u64) -> Option<&Block> {
        let (_, block) = self.blocks.range(..=address).next_back()?;
        (address < block.end() + slack).then_some(block)
    }

    pub fn holding(&self, address: u64) -> Option<&Block> {
        self.near(address, 0).filter(|block| block.freed.is_none())
    }

    /// Checks a range that must be reachable by the device if `is_on_device`, and may be anywhere otherwise.
    pub fn check(&self, Use { at, role, start, bytes }: Use, is_on_device: bool) -> Result<(), Mistake> {
        let mistake = |kind, message, fix| Mistake::new(kind, at, message, fix);
        // A buffer of the host's own may start right where pinned memory ends.
        let slack = if is_on_device { 1 << 20 } else { 0 };
        match self.near(start, slack) {
            _ if bytes == 0 => Ok(()),
            Some(block) if block.freed.is_some() => Err(mistake(
                Some(FindingKind::UseAfterFree),
                format!("{role} has been freed"),
                "Free memory only after its last use.",
            )
            .about(block)),
            Some(block) if start.saturating_add(bytes) <= block.end() => Ok(()),
            Some(block) => {
                let offset = start - block.start;
                let from = if offset == 0 { String::new() } else { format!(" from byte {offset} on") };
                Err(mistake(
                    Some(FindingKind::OutOfBounds),
                    format!("this goes past the end of {role}: it takes {bytes} bytes{from}, but the allocation has {}", block.bytes),
                    "Sizes are in bytes, both here and where memory is allocated: `n * sizeof(float)`, not `n`.",
                )
                .about(block))
            }
            None if start < NULL_REACH => Err(mistake(
                Some(FindingKind::NullPointer),
                format!("{role} is a null pointer"),
                "It was never allocated, or its allocation failed. A function that allocates for its caller needs the \
                 pointer's address.",
            )),
            None if is_on_device => Err(mistake(
                None,
                format!("{role} should be device memory, but it is not in any allocation of the device"),
                "Pass the pointer that `cudaMalloc` gave, with no `&` before it. For a `__device__` or `__constant__` \
                 variable, use `cudaMemcpyToSymbol` or `cudaGetSymbolAddress`.",
            )),
            None => Ok(()),
        }
    }

    /// Whether the pointers are the opposite way round to the direction.
    pub fn swapped(&self, at: &Frames, to: u64, from: u64, direction: u32) -> Option<Mistake> {
        let (on_device, on_host, said, found, other) = match direction {
            HOST_TO_DEVICE => (to, from, "HostToDevice", "the device to the host", "DeviceToHost"),
            DEVICE_TO_HOST => (from, to, "DeviceToHost", "the host to the device", "HostToDevice"),
            _ => return None,
        };
        let is_host = on_device >= NULL_REACH
            && self.near(on_device, 0).is_none_or(|block| block.memory == Memory::Pinned);
        (is_host && self.holding(on_host).is_some_and(Block::is_device_only)).then(|| {
            Mistake::new(
                None,
                at,
                format!("the arguments of this copy look swapped: its direction is `cudaMemcpy{said}`, but its pointers go from {found}"),
                format!("The destination comes first, as in an assignment. Swap the two pointers, or use `cudaMemcpy{other}`."),
            )
        })
    }

    pub fn check_copy(&self, to: Use, from: Use, direction: u32) -> Result<(), Mistake> {
        self.check(to, matches!(direction, HOST_TO_DEVICE | DEVICE_TO_DEVICE))
            .and_then(|()| self.check(from, matches!(direction, DEVICE_TO_HOST | DEVICE_TO_DEVICE)))
            .map_err(|mistake| self.swapped(to.at, to.start, from.start, direction).unwrap_or(mistake))
    }

    /// Checks what `cudaFreeHost`, if `is_pinned`, or else `cudaFree` is given.
    pub fn check_free(&self, at: &Frames, address: u64, is_pinned: bool) -> Result<&Block, Mistake> {
        let mistake =
            |message: &str, fix| Mistake::new(Some(FindingKind::InvalidFree), at, message.into(), fix);
        let pairs = "`cudaFree` frees what `cudaMalloc` and `cudaMallocManaged` gave, `cudaFreeHost` what \
                     `cudaMallocHost` gave, and `free` what `malloc` gave.";
        let Some(block) = self.near(address, 0) else {
            return Err(mistake("this pointer did not come from any of CUDA's allocating functions", pairs));
        };
        let (message, fix) = match block.memory {
            _ if block.freed.is_some() => {
                ("this memory has been freed already", "Free each allocation once.")
            }
            _ if block.start != address => (
                "this pointer is not the start of its allocation",
                "Keep the original pointer, and free that.",
            ),
            Memory::Variable => ("this is a variable, which cannot be freed", pairs),
            Memory::Pinned if !is_pinned => ("this is pinned host memory", pairs),
            Memory::Device | Memory::Managed if is_pinned => ("this is not pinned host memory", pairs),
            _ => return Ok(block),
        };
        Err(mistake(message, fix).about(block))
    }
}
