//! Unchecked access to a warp's registers, and the loops that compute on them.

use super::{Lane, LaneMask, Row, Rule, Vectors, lanes};
use crate::code::{Compute, SCRATCH_ROWS, SPARE_ROWS};
use std::ptr::null_mut;

/// A row of the running function's frame, or of the area that all warps have in common.
///
/// The common area holds constants, and the temporaries that die before their warp can be set aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reg(u32);

impl Reg {
    const COMMON: u32 = 1 << 31;
    const CONSTANT: u32 = 1 << 30;
    /// Rows are numbered below this, so that a row's byte offset fits in 32 bits.
    pub const LIMIT: u32 = 1 << 24;

    pub fn frame(row: u32) -> Self {
        Self(row)
    }

    pub fn common(row: u32) -> Self {
        Self(row | Self::COMMON | if row < SCRATCH_ROWS { 0 } else { Self::CONSTANT })
    }

    /// One of a few pairs of rows that all the warps share. They are free only while warps have scratch rows of their own.
    #[inline(always)]
    pub fn spare(pair: u32) -> Self {
        Self((2 * pair) | Self::COMMON | Self::CONSTANT)
    }

    #[inline(always)]
    pub fn is_common(self) -> bool {
        self.0 & Self::COMMON != 0
    }

    pub fn is_constant(self) -> bool {
        self.0 & Self::CONSTANT != 0
    }

    #[inline(always)]
    pub fn row(self) -> usize {
        (self.0 & !(Self::COMMON | Self::CONSTANT)) as usize
    }

    #[inline(always)]
    pub fn plus(self, rows: u32) -> Self {
        Self(self.0 + rows)
    }
}

/// Consecutive rows that hold one operand. An absent operand has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value {
    pub reg: Reg,
    pub words: u32,
}

impl Value {
    pub fn part(self, first: u32, words: u32) -> Self {
        Self { reg: self.reg.plus(first), words }
    }

    pub fn word(self, index: u32) -> Self {
        self.part(index, 1)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.regs().any(|reg| other.regs().any(|theirs| theirs == reg))
    }

    pub fn regs(self) -> impl Iterator<Item = Reg> {
        (0..self.words).map(move |word| self.reg.plus(word))
    }
}

/// The rows that one warp's running lanes work on.
#[derive(Clone, Copy)]
pub struct Registers {
    /// By a [`Reg`]'s top two bits.
    areas: [*mut Row; 4],
    /// Its number in the block.
    pub warp: u32,
    pub mask: LaneMask,
    whole: bool,
}

impl Registers {
    /// Stands for a warp that does not exist. No op may be run on it.
    pub const NONE: Self = Self { areas: [null_mut(); 4], warp: 0, mask: 0, whole: false };

    /// No lane is active at first.
    ///
    /// # Safety
    /// The areas must hold every row that is later named, and be used only through this value, or one copy of it at
    /// a time, while it is in use. Decoding checks each operand against the sizes that it gives for them.
    #[inline(always)]
    pub unsafe fn new(frame: &mut [Row], scratch: *mut Row, common: *mut Row, warp: u32) -> Self {
        let frame = frame.as_mut_ptr();
        Self { areas: [frame, frame, scratch, common], warp, ..Self::NONE }
    }

    /// Runs `op` on other values than those of its operands: two rows for each source, and two for the result.
    pub fn compute_aside(op: &Compute, sources: &[[Row; 2]; 4], mask: LaneMask) -> [Row; 2] {
        let mut rows = [Row::ZERO; 10];
        rows[..8].copy_from_slice(sources.as_flattened());
        let mut op = op.clone();
        for (index, value) in op.from.iter_mut().chain([&mut op.to]).enumerate() {
            value.reg = Reg::frame(2 * index as u32);
        }
        // SAFETY: the operands now name the rows above, and none has more than two.
        let mut registers = unsafe { Self::new(&mut rows, null_mut(), null_mut(), 0) };
        registers.activate(mask, mask);
        op.lane_loop.run(&mut [registers], &op, true);
        [rows[8], rows[9]]
    }

    #[inline(always)]
    pub fn activate(&mut self, mask: LaneMask, live: LaneMask) {
        self.mask = mask;
        self.whole = mask == live;
    }

    /// Whether every lane that has not exited is active, so that writes need no mask.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        self.whole
    }

    #[inline(always)]
    fn pointer(&self, reg: Reg) -> *mut Row {
        let area = self.areas[reg.0 as usize >> 30];
        // The multiplication drops the area's bits.
        area.wrapping_byte_add(reg.0.wrapping_mul(size_of::<Row>() as u32) as usize)
    }

    #[inline(always)]
    pub fn get(&self, reg: Reg) -> &Row {
        self.get_word(reg, 0)
    }

    /// One of the rows of the value that starts at `reg`.
    #[inline(always)]
    pub fn get_word(&self, reg: Reg, word: usize) -> &Row {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.pointer(reg).add(word) }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, reg: Reg) -> &mut Row {
        // SAFETY: the promise made to `new`.
        unsafe { &mut *self.pointer(reg) }
    }

    /// Writes the active lanes. The others of a temporary are of no use to anyone.
    #[inline(always)]
    pub fn set(&mut self, reg: Reg, row: &Row) {
        // SAFETY: the promise made to `new`.
        let target = unsafe { &mut *self.pointer(reg) };
        if self.whole || reg.is_common() {
            *target = *row
        } else {
            target.blend(row, &Row::of_mask(self.mask))
        }
    }

    /// Writes all the lanes of a `T`, of which `high` may be no part.
    #[inline(always)]
    pub fn overwrite<T: Lane>(&mut self, reg: Reg, low: Row, high: Row) {
        let target = self.pointer(reg);
        // SAFETY: the promise made to `new`.
        unsafe {
            *target = low;
            if T::WORDS == 2 {
                *target.add(1) = high;
            }
        }
    }

    /// Gives every active lane the same value, of up to 64 bits.
    #[inline(always)]
    pub fn broadcast(&mut self, to: Value, bits: u64) {
        self.set(to.reg, &Row::splat(bits as u32));
        if to.words > 1 {
            self.set(to.reg.plus(1), &Row::splat((bits >> 32) as u32));
        }
    }

    /// Both rows of a `T`, or its one row twice. Copies vectorise more reliably than references do.
    #[inline(always)]
    pub fn rows<T: Lane>(&self, reg: Reg) -> (Row, Row) {
        (*self.get(reg), *self.get_word(reg, T::WORDS as usize - 1))
    }

    /// One lane of a value of up to 64 bits.
    #[inline(always)]
    pub fn lane(&self, value: Value, lane: usize) -> u64 {
        match value.words {
            0 => 0,
            1 => self.get(value.reg)[lane].into(),
            _ => u64::join(self.get(value.reg)[lane], self.get(value.reg.plus(1))[lane]),
        }
    }

    #[inline(always)]
    pub fn set_lane(&mut self, value: Value, lane: usize, bits: u64) {
        for word in 0..value.words.min(2) {
            self.get_mut(value.reg.plus(word))[lane] = (bits >> (32 * word)) as u32;
        }
    }
}

type Loop = unsafe fn(&mut [Registers], &Compute);

/// A loop over the lanes of one warp or several, in the best form that this host can run.
#[derive(Clone, Copy)]
pub struct LaneLoop {
    run: Loop,
    /// The rows of the result and of each source.
    pub words: [u8; 5],
    pub rule: Rule,
}

impl LaneLoop {
    /// Each form is safe on a host that has the instructions which [`Vectors::choose`] takes it for.
    pub fn choose(forms: [Loop; 3], rows: &[u32]) -> Self {
        let words = std::array::from_fn(|index| rows.get(index).map_or(0, |&rows| rows as u8));
        Self { run: Vectors::of_host().choose(forms), words, rule: Rule::None }
    }

    /// Says that the loop does what the rule does.
    pub fn following(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }

    /// `are_whole` says that no warp has a lane that is [left out](Registers::is_whole).
    #[inline(always)]
    pub fn run(self, warps: &mut [Registers], op: &Compute, are_whole: bool) {
        if are_whole || op.to.reg.is_common() {
            // SAFETY: `choose` saw that the host has the instructions.
            unsafe { (self.run)(warps, op) }
        } else {
            self.run_masked(warps, op)
        }
    }

    /// The loop writes every lane, so those that are left out get their values back afterwards.
    #[inline(always)]
    fn run_masked(self, warps: &mut [Registers], op: &Compute) {
        let (to, is_wide, spare) = (op.to.reg, op.to.words > 1, Reg::common(SCRATCH_ROWS - SPARE_ROWS));
        for registers in warps.iter_mut().filter(|it| !it.whole) {
            *registers.get_mut(spare) = *registers.get(to);
            if is_wide {
                *registers.get_mut(spare.plus(1)) = *registers.get(to.plus(1));
            }
        }
        // SAFETY: as in `run`.
        unsafe { (self.run)(warps, op) }
        for registers in warps.iter_mut().filter(|it| !it.whole) {
            let left_out = Row::of_mask(!registers.mask);
            let old = *registers.get(spare);
            registers.get_mut(to).blend(&old, &left_out);
            if is_wide {
                let old = *registers.get(spare.plus(1));
                registers.get_mut(to.plus(1)).blend(&old, &left_out);
            }
        }
    }
}

/// Makes a [`LaneLoop`] from what one lane computes, such as `vector!(|a: u32, b: u32| -> u32 { a & b })`.
macro_rules! vector {
    (|$($name:ident: $type:ty),*| -> $result:ty $body:block) => {{
        use $crate::lanes::{LaneLoop, Lane, Registers, Row, WARP};
        #[inline(always)]
        fn plain(warps: &mut [Registers], op: &$crate::code::Compute) {
            let ([$($name,)* ..], to) = (op.from, op.to.reg);
            for registers in warps {
                $(let $name = registers.rows::<$type>($name.reg);)*
                let (mut low, mut high) = (Row::ZERO, Row::ZERO);
                for lane in 0..WARP {
                    $(let $name = <$type>::join($name.0[lane], $name.1[lane]);)*
                    let result: $result = $body;
                    (low[lane], high[lane]) = result.split();
                }
                registers.overwrite::<$result>(to, low, high);
            }
        }
        $crate::lanes::compiled_for! {
            Avx2, fn avx2(warps: &mut [Registers], op: &$crate::code::Compute) { plain(warps, op) }
        }
        $crate::lanes::compiled_for! {
            Avx512, fn avx512(warps: &mut [Registers], op: &$crate::code::Compute) { plain(warps, op) }
        }
        LaneLoop::choose([plain, avx2, avx512],  &[<$result>::WORDS $(, <$type>::WORDS)*])
    }};
}
pub(crate) use vector;

/// The loop for instructions that are rare or do not vectorise: it calls [`Compute::lane`] for each active lane.
pub fn lanewise_loop() -> LaneLoop {
    fn run(warps: &mut [Registers], op: &Compute) {
        let Some(function) = &op.lane else { return };
        for registers in warps {
            for lane in lanes(registers.mask) {
                let result = function(op.from.map(|value| registers.lane(value, lane)));
                registers.set_lane(op.to, lane, result);
            }
        }
    }
    LaneLoop::choose([run; 3], &[])
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn signs(row: &Row) -> LaneMask {
    use std::arch::x86_64::{__m128i, _mm_movemask_epi8};
    let mut bytes = [0u8; super::WARP];
    for lane in 0..super::WARP {
        bytes[lane] = ((row[lane] as i32) >> 31) as u8;
    }
    let [low, high] = bytemuck::cast::<_, [__m128i; 2]>(bytes);
    // SAFETY: every x86-64 processor has SSE2.
    unsafe { _mm_movemask_epi8(low) as u32 | (_mm_movemask_epi8(high) as u32) << 16 }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(super) fn signs(row: &Row) -> LaneMask {
    row.iter().enumerate().fold(0, |mask, (lane, word)| mask | (word >> 31) << lane)
}
