//! How each allocation has been used, which shows the mistakes in sizes and copies that no single call has.

mod causes;
mod copies;
mod launches;
mod leaks;

use crate::Context;
use crate::device::DeviceView;
use warpbook_model::command::{Launch, addresses_in};
use warpbook_model::{CompiledKernel, DataType, DeviceAddress, KernelId, Shape, Site};

/// The size of a pointer, which `sizeof` gives for one.
const POINTER_BYTES: u64 = 8;

/// A launch that was given an allocation.
#[derive(Clone, Copy, Debug)]
struct GivenTo {
    kernel: KernelId,
    site: Site,
    shape: Shape,
    /// The index of the parameter that took it.
    parameter: usize,
    /// Its first arguments that could be sizes. The rest are 0.
    numbers: [u32; 6],
}

impl GivenTo {
    fn new(launch: &Launch, site: Site) -> Self {
        let number = |bytes: &[u8]| match bytes.len() {
            4 => Some(u32::from_le_bytes(bytes.try_into().ok()?)),
            _ => u64::from_le_bytes(bytes.try_into().ok()?).try_into().ok(),
        };
        let mut numbers = launch.arguments.iter().filter_map(|argument| number(argument));
        let numbers = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        Self { kernel: launch.kernel, site, shape: launch.shape, parameter: 0, numbers }
    }

    /// What the kernel takes the allocation to hold.
    fn element<'a>(&self, kernel: &'a CompiledKernel) -> Option<&'a DataType> {
        match &kernel.parameters.get(self.parameter)?.data_type {
            DataType::Pointer { to, .. } => Some(to),
            _ => None,
        }
    }

    fn threads(&self) -> u64 {
        self.shape.grid.volume().saturating_mul(self.shape.block.volume())
    }

    /// Whether `count` is one of its arguments, or the product of two, as of a width and a height.
    fn was_told(&self, count: u64) -> bool {
        let numbers = self.numbers.map(u64::from);
        numbers.iter().any(|&a| a == count || numbers.iter().any(|&b| a * b == count))
    }
}

/// The copies of one direction, or the fills, that an allocation has had.
#[derive(Clone, Copy, Debug, Default)]
enum Copies {
    #[default]
    None,
    /// All were of this many bytes, from its start.
    Alike(Site, u64),
    Various,
}

impl Copies {
    fn add(&mut self, site: Site, offset: u64, bytes: u64) {
        *self = match *self {
            Self::None if offset == 0 => Self::Alike(site, bytes),
            Self::Alike(first, earlier) if (offset, bytes) == (0, earlier) => Self::Alike(first, bytes),
            _ => Self::Various,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// In ticks of the order of commands.
    allocated_at: u64,
    used_at: u64,
    /// The width of its rows and their pitch, if it came from `cudaMallocPitch`.
    rows: Option<(u64, u64)>,
    latest_launch: Option<GivenTo>,
    uploads: Copies,
    /// Those since the latest launch.
    downloads: Copies,
    /// The kernel that has read generators from it, if nothing has written it since.
    generators_read_by: Option<KernelId>,
}

impl Usage {
    pub(crate) fn new(allocated_at: u64) -> Self {
        Self { allocated_at, ..Self::default() }
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// Enters that an allocation has rows of `width` bytes, which start `pitch` bytes apart.
    pub fn track_pitch(&mut self, address: DeviceAddress, width: u64, pitch: u64) {
        self.allocations.usage(address).into_iter().for_each(|usage| usage.rows = Some((width, pitch)));
    }

    pub(crate) fn enter_launch_usage(&mut self, launch: &Launch, site: Site) {
        self.launch_site = site;
        let (given, now) = (GivenTo::new(launch, site), self.order.tick());
        for (parameter, argument) in launch.arguments.iter().enumerate() {
            for word in addresses_in(argument) {
                if let Some(usage) = self.allocations.usage(word) {
                    usage.latest_launch = Some(GivenTo { parameter, ..given });
                    (usage.used_at, usage.downloads) = (now, Copies::None);
                }
            }
        }
    }

    /// A routine's sizes have been checked, so nothing is concluded from the launches and copies before it.
    pub(crate) fn enter_use_by_library(&mut self, address: DeviceAddress) {
        let used_at = self.order.tick();
        if let Some(usage) = self.allocations.usage(address) {
            *usage = Usage { used_at, latest_launch: None, downloads: Copies::None, ..*usage };
        }
    }

    /// Tells of the mistakes that show only once a program has finished with its memory.
    pub fn review_allocations(&mut self) {
        let short: Vec<_> = self.allocations.live().filter_map(|it| self.short_download(it)).collect();
        self.reporter.hold(short);
        self.review_leaks();
    }
}
