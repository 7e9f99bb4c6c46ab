//! Unchecked access to a warp's registers, and the loops that compute on them.

use super::{Lane, LaneMask, Row, Vectors, lanes};
use crate::code::Compute;

/// A row of the running function's frame, or of the area that all warps have in common.
///
/// The common area holds constants, and the temporaries that die before their warp can be set aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reg(u32);

impl Reg {
    const COMMON: u32 = 1 << 31;
    /// Rows are numbered below this, so that a row's byte offset fits in 32 bits.
    pub const LIMIT: u32 = 1 << 24;

    pub fn frame(row: u32) -> Self {
        Self(row)
    }

    pub fn common(row: u32) -> Self {
        Self(row | Self::COMMON)
    }

    #[inline(always)]
    pub fn is_common(self) -> bool {
        self.0 & Self::COMMON != 0
    }

    #[inline(always)]
    pub fn row(self) -> usize {
        (self.0 & !Self::COMMON) as usize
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

    pub fn regs(self) -> impl Iterator<Item = Reg> {
        (0..self.words).map(move |word| self.reg.plus(word))
    }
}

pub struct Registers {
    /// All ones in the active lanes. Stale while `whole` is set.
    active: Row,
    frame: *mut Row,
    common: *mut Row,
    pub mask: LaneMask,
    /// Whether every lane that has not exited is active, so that writes need no mask.
    whole: bool,
}

impl Registers {
    /// # Safety
    /// Both areas must hold every row that is later named, and be used through this value alone while it is in
    /// use. Decoding checks each operand against the sizes that it gives for the two.
    #[inline(always)]
    pub unsafe fn new(frame: &mut [Row], common: &mut [Row], mask: LaneMask, live: LaneMask) -> Self {
        let (frame, common) = (frame.as_mut_ptr(), common.as_mut_ptr());
        let mut registers = Self { active: Row::ZERO, frame, common, mask, whole: true };
        registers.activate(mask, live);
        registers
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
        op.lane_loop.run(&mut unsafe { Self::new(&mut rows, &mut [], mask, mask) }, &op);
        [rows[8], rows[9]]
    }

    #[inline(always)]
    pub fn activate(&mut self, mask: LaneMask, live: LaneMask) {
        self.mask = mask;
        self.whole = mask == live;
        if !self.whole {
            self.active = Row::of_mask(mask);
        }
    }

    #[inline(always)]
    fn pointer(&self, reg: Reg) -> *mut Row {
        let area = if reg.is_common() { self.common } else { self.frame };
        // The multiplication drops the area's bit.
        area.wrapping_byte_add(reg.0.wrapping_mul(size_of::<Row>() as u32) as usize)
    }

    #[inline(always)]
    pub fn get(&self, reg: Reg) -> &Row {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.pointer(reg) }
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
        if self.whole || reg.is_common() { *target = *row } else { target.blend(row, &self.active) }
    }

    /// Both rows of a `T`, or its one row twice. Copies vectorise more reliably than references do.
    #[inline(always)]
    pub fn rows<T: Lane>(&self, reg: Reg) -> (Row, Row) {
        (*self.get(reg), *self.get(reg.plus(T::WORDS - 1)))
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

type Loop = unsafe fn(&mut Registers, &Compute);

/// A loop over the lanes, in the best form that this host can run.
#[derive(Clone, Copy)]
pub struct LaneLoop {
    run: Loop,
    /// The rows of the result and of each source.
    pub words: [u8; 5],
}

impl LaneLoop {
    /// Each form is safe on a host that has the instructions which [`Vectors::choose`] takes it for.
    pub fn choose(forms: [Loop; 3], rows: &[u32]) -> Self {
        let words = std::array::from_fn(|index| rows.get(index).map_or(0, |&rows| rows as u8));
        Self { run: Vectors::of_host().choose(forms), words }
    }

    #[inline(always)]
    pub fn run(self, registers: &mut Registers, op: &Compute) {
        // SAFETY: `choose` saw that the host has the instructions.
        unsafe { (self.run)(registers, op) }
    }
}

/// Makes a [`LaneLoop`] from what one lane computes, such as `vector!(|a: u32, b: u32| -> u32 { a & b })`.
macro_rules! vector {
    (|$($name:ident: $type:ty),*| -> $result:ty $body:block) => {{
        use $crate::lanes::{LaneLoop, Lane, Registers, Row, WARP};
        #[inline(always)]
        fn plain(registers: &mut Registers, op: &$crate::code::Compute) {
            let [$($name,)* ..] = &op.from;
            $(let $name = registers.rows::<$type>($name.reg);)*
            let (mut low, mut high) = (Row::ZERO, Row::ZERO);
            for lane in 0..WARP {
                $(let $name = <$type>::join($name.0[lane], $name.1[lane]);)*
                let result: $result = $body;
                (low[lane], high[lane]) = result.split();
            }
            registers.set(op.to.reg, &low);
            if <$result>::WORDS == 2 {
                registers.set(op.to.reg.plus(1), &high);
            }
        }
        $crate::lanes::compiled_for! {
            Avx2, fn avx2(registers: &mut Registers, op: &$crate::code::Compute) { plain(registers, op) }
        }
        $crate::lanes::compiled_for! {
            Avx512, fn avx512(registers: &mut Registers, op: &$crate::code::Compute) { plain(registers, op) }
        }
        LaneLoop::choose([plain, avx2, avx512],  &[<$result>::WORDS $(, <$type>::WORDS)*])
    }};
}
pub(crate) use vector;

/// The loop for instructions that are rare or do not vectorise: it calls [`Compute::lane`] for each active lane.
pub fn lanewise_loop() -> LaneLoop {
    fn run(registers: &mut Registers, op: &Compute) {
        let Some(function) = &op.lane else { return };
        for lane in lanes(registers.mask) {
            let result = function(op.from.map(|value| registers.lane(value, lane)));
            registers.set_lane(op.to, lane, result);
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
