//! Scales what the sampled blocks needed of each array up to the grid: how much of it comes from DRAM, and how
//! long its atomics queue.
//!
//! Blocks that share data in a regular pattern are taken to run at about the same time, so that DRAM supplies the
//! data once. An array that is accessed at random is found in the L2 cache as often as its size allows, and so are
//! the lines of it that several of the sampled blocks want, such as the top of a tree.

use crate::cache::Shares;
use crate::card::Card;
use crate::grid::Layout;
use crate::request::{LINE_BYTES, Request};
use rustc_hash::FxHashMap;
use warpbook_model::profile::{Action, SECTOR_BYTES};

/// This many bytes in a row belong to one slice of the L2 cache.
const SLICE_BYTES: u64 = 512;

/// Traffic is wasteful if it is this many times what is wanted.
const WASTEFUL: f64 = 1.5;

/// Lines of an array, by how many of their sectors were wanted.
#[derive(Clone, Copy, Default)]
struct Lines([u64; 5]);

impl Lines {
    fn sum(self, each: impl Fn(f64) -> f64) -> f64 {
        (1..5).map(|sectors| self.0[sectors] as f64 * each(sectors as f64)).sum()
    }

    fn sectors(self) -> f64 {
        self.sum(|sectors| sectors)
    }
}

/// The cycles for which the sampled blocks keep one address or one slice busy with atomics.
#[derive(Clone, Copy, Default)]
struct Queue {
    cycles: f64,
    blocks: usize,
    latest_block: usize,
}

impl Queue {
    fn add(&mut self, cycles: f64, block: usize) {
        self.blocks += usize::from(self.blocks == 0 || self.latest_block != block);
        (self.cycles, self.latest_block) = (self.cycles + cycles, block);
    }
}

#[derive(Default)]
pub struct Array {
    /// `None` for local memory.
    bytes: Option<u64>,
    /// Each line once for each block that touches it.
    read: Lines,
    written: Lines,
    /// The lines that a block came back to after they had left the L2 cache.
    again: Lines,
    /// Packets to and from the L2 cache, and those of requests with no regular pattern.
    read_packets: u64,
    write_packets: u64,
    random_packets: u64,
    /// The sectors that would hold what the lanes of its requests want.
    wanted_sectors: u64,
    /// For each line of those requests, how many blocks have wanted it.
    random_lines: FxHashMap<u32, u32>,
    slices: FxHashMap<u64, Queue>,
    floats: FxHashMap<u64, Queue>,
}

/// What becomes of an array's requests beyond a block's share of the L1 cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fate {
    /// The share of its reads that reach the L2 cache. Other blocks have brought the rest into the L1 cache.
    pub l2_share: f64,
    /// How likely a read from the L2 cache is to wait for DRAM.
    pub dram_chance: f64,
    /// DRAM's cycles for each packet.
    pub dram_cycles: f64,
    /// Whether the L2 cache, and DRAM, move much more of it than the lanes want.
    pub wastes_l2: bool,
    pub wastes_dram: bool,
}

impl Array {
    pub fn new(bytes: Option<u64>) -> Self {
        Self { bytes, ..Self::default() }
    }

    pub fn count_line(&mut self, read: u32, written: u32, is_back: bool) {
        if is_back {
            self.again.0[read as usize] += 1;
            self.again.0[written as usize] += 1;
        } else {
            self.read.0[read as usize] += 1;
            self.written.0[written as usize] += 1;
        }
    }

    pub fn count_request(&mut self, request: &Request) {
        let packets = u64::from(request.l2_packets);
        *if request.action == Action::Read { &mut self.read_packets } else { &mut self.write_packets } +=
            packets;
        self.wanted_sectors += u64::from(request.wanted_sectors);
        self.random_packets += if request.is_random() { packets } else { 0 };
    }

    pub fn count_random_line(&mut self, number: u32) {
        *self.random_lines.entry(number).or_default() += 1;
    }

    /// Whether it takes no more than a quarter of the L2 cache.
    pub fn is_small(&self, shares: Shares) -> bool {
        let room = u64::from(shares.l2_lines) * u64::from(shares.blocks) * LINE_BYTES;
        self.bytes.is_some_and(|bytes| 4 * bytes <= room)
    }

    /// The share of its random accesses that go to a line which no other sampled block has wanted.
    fn unshared(&self) -> f64 {
        let once = self.random_lines.values().filter(|&&blocks| blocks == 1).count();
        once as f64 / f64::from(self.random_lines.values().sum::<u32>().max(1))
    }

    /// Lanes with the same address go in separate rounds, and each round sends a message for each line.
    pub fn count_atomic(&mut self, lanes: &[(u8, u64)], is_float: bool, block: usize, card: &Card) {
        let mut messages = [(0, 0, 0); 32];
        for (index, &(_, offset)) in lanes.iter().enumerate() {
            let round = lanes[..index].iter().filter(|(_, other)| *other == offset).count();
            messages[index] = (offset / LINE_BYTES, round, offset / SECTOR_BYTES);
            if is_float && self.bytes.is_some_and(|bytes| bytes <= 8 * SLICE_BYTES) {
                self.floats.entry(offset).or_default().add(card.atomics.float_interval, block);
            }
        }
        let messages = &mut messages[..lanes.len()];
        messages.sort_unstable();
        for message in messages.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let cycles = match message.chunk_by(|a, b| a == b).count() {
                1 => card.atomics.sector_interval,
                sectors => card.atomics.packet_interval * (sectors + 1) as f64,
            };
            self.slices.entry(message[0].0 * LINE_BYTES / SLICE_BYTES).or_default().add(cycles, block);
        }
    }

    /// The cycles of the longest queue of atomics, when `sampled` blocks are scaled up by `scale`.
    pub fn longest_queue(&self, sampled: usize, scale: f64) -> f64 {
        // A place that only a few of the sampled blocks update is theirs alone.
        let whole = |queue: &Queue| {
            if queue.blocks > 1 && 4 * queue.blocks > sampled { scale * queue.cycles } else { queue.cycles }
        };
        let all: f64 = self.slices.values().map(|queue| queue.cycles).sum();
        let average = scale * all / self.bytes.unwrap_or(1).div_ceil(SLICE_BYTES) as f64;
        self.slices.values().chain(self.floats.values()).map(whole).fold(average, f64::max)
    }

    /// The sectors that it has. Local memory is reused by each block that takes the place of another.
    fn size(&self, scale: f64, layout: &Layout) -> f64 {
        match self.bytes {
            Some(bytes) => bytes.div_ceil(SECTOR_BYTES) as f64,
            None => scale * self.written.sectors() * layout.concurrent_blocks() / layout.blocks,
        }
    }

    fn footprint(&self, scale: f64, layout: &Layout) -> f64 {
        (scale * self.read.sectors().max(self.written.sectors())).min(self.size(scale, layout))
    }

    /// `evicted` is the share of the launch's data that does not stay in the L2 cache.
    fn fate(&self, scale: f64, evicted: f64, layout: &Layout, card: &Card) -> Fate {
        let (size, dram) = (self.size(scale, layout), &card.dram);
        let alone = |sectors: f64| (sectors * dram.sector_interval).max(dram.line_interval);
        let updated = |sectors: f64| if sectors < 4.0 { dram.update_interval } else { alone(sectors) };
        let streamed = |lines: Lines| (scale * lines.sum(alone)).min(size * dram.sector_interval);

        let packets = (self.read_packets + self.write_packets).max(1) as f64;
        let outside = (1.0 - card.l2.shared_bytes / (size * SECTOR_BYTES as f64)).max(0.0);
        let missed = outside.min(self.unshared()) * self.random_packets as f64 / packets;
        let at_random = scale * self.read.sum(alone).max(self.written.sum(updated));
        let regular = streamed(self.read) + streamed(self.written);
        // A line that many blocks want stays in the L2 cache, though it seemed to leave the share of each.
        let touched = scale * self.read.sum(|_| 4.0).max(self.written.sum(|_| 4.0));
        let returns = scale * (size / touched.max(1.0)).min(1.0);
        let cycles =
            missed * at_random.max(regular) + (1.0 - missed) * regular + returns * self.again.sum(alone);

        let reads = scale * self.read_packets.max(1) as f64;
        let fetched = (scale * self.read.sectors()).min(size) + returns * self.again.sectors();
        let is_table = self.write_packets == 0 && size * SECTOR_BYTES as f64 <= layout.l1_bytes;
        let wanted = self.wanted_sectors as f64;
        Fate {
            l2_share: if is_table { (size * layout.busy_multiprocessors / reads).min(1.0) } else { 1.0 },
            // Those who come second to a line often still wait for it.
            dram_chance: evicted * (fetched / reads).min(1.0).sqrt().max(missed),
            dram_cycles: evicted * cycles / (scale * packets),
            wastes_l2: packets > WASTEFUL * wanted,
            wastes_dram: cycles > WASTEFUL * scale * wanted * dram.sector_interval,
        }
    }
}

/// `scale` is how many blocks each sampled one stands for.
pub fn fates(arrays: &[Array], scale: f64, layout: &Layout, card: &Card) -> Vec<Fate> {
    let footprint: f64 = arrays.iter().map(|array| array.footprint(scale, layout)).sum();
    let evicted = card.evicted_share(footprint * SECTOR_BYTES as f64);
    arrays.iter().map(|array| array.fate(scale, evicted, layout, card)).collect()
}
