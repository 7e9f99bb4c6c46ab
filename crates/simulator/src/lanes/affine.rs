//! Integers of the form `base + dx·threadIdx.x + dy·threadIdx.y`, as most indices and addresses are.
//!
//! Arithmetic on the three numbers stands for the same arithmetic in every thread of a block.

// A comparison is the set of outcomes for which it holds.
pub const LESS: u8 = 1;
pub const EQUAL: u8 = 2;
pub const GREATER: u8 = 4;

/// It wraps round as the register that it stands for does. The parts of a 32-bit one are sign-extended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Affine {
    pub base: i64,
    pub dx: i64,
    pub dy: i64,
}

/// The largest `threadIdx.x` and `threadIdx.y` of a block.
pub type LastThread = [i64; 2];

impl Affine {
    /// The same bits in every thread. They may be those of any type.
    #[inline(always)]
    pub const fn uniform(bits: u64) -> Self {
        Self { base: bits as i64, dx: 0, dy: 0 }
    }

    #[inline(always)]
    pub fn is_uniform(self) -> bool {
        self.dx | self.dy == 0
    }

    #[inline(always)]
    fn map(self, change: impl Fn(i64) -> i64) -> Self {
        Self { base: change(self.base), dx: change(self.dx), dy: change(self.dy) }
    }

    #[inline(always)]
    fn join(self, other: Self, join: impl Fn(i64, i64) -> i64) -> Self {
        Self { base: join(self.base, other.base), dx: join(self.dx, other.dx), dy: join(self.dy, other.dy) }
    }

    /// What a register of so many words keeps of it.
    #[inline(always)]
    pub fn truncated(self, words: u32) -> Self {
        if words == 1 { self.map(|part| (part as i32).into()) } else { self }
    }

    /// The low word of its value in one thread.
    #[inline(always)]
    pub fn low_word(self, x: u32, y: u32) -> u32 {
        let steps = (self.dx as u32).wrapping_mul(x).wrapping_add((self.dy as u32).wrapping_mul(y));
        (self.base as u32).wrapping_add(steps)
    }

    #[inline(always)]
    pub fn at(self, x: u32, y: u32) -> u64 {
        self.base.wrapping_add(self.dx.wrapping_mul(x.into())).wrapping_add(self.dy.wrapping_mul(y.into()))
            as u64
    }

    /// Its least and its greatest value in a block, unless those overflow an `i64`.
    #[inline(always)]
    fn bounds(self, [x, y]: LastThread) -> Option<(i64, i64)> {
        let (x, y) = (self.dx.checked_mul(x)?, self.dy.checked_mul(y)?);
        let sum = |x: i64, y: i64| self.base.checked_add(x)?.checked_add(y);
        sum(x.min(0), y.min(0)).zip(sum(x.max(0), y.max(0)))
    }

    /// The high word of a 64-bit one, if that is the same in the whole block.
    #[inline(always)]
    pub fn high_word(self, last: LastThread) -> Option<u32> {
        let (least, greatest) = self.bounds(last)?;
        (least >> 32 == greatest >> 32).then_some((least >> 32) as u32)
    }

    /// A 32-bit one as a 64-bit one, unless it wraps round within the block.
    #[inline(always)]
    fn widened(self, is_signed: bool, last: LastThread) -> Option<Self> {
        let (lowest, base) =
            if is_signed { (i32::MIN.into(), self.base) } else { (0, (self.base as u32).into()) };
        // Parts of 32 bits cannot overflow here.
        let (x, y) = (self.dx * last[0], self.dy * last[1]);
        let fits = base + x.min(0) + y.min(0) >= lowest && base + x.max(0) + y.max(0) < lowest + (1 << 32);
        fits.then_some(Self { base, ..self })
    }

    #[inline(always)]
    fn times(self, other: Self) -> Option<Self> {
        let (varying, factor) = if other.is_uniform() { (self, other) } else { (other, self) };
        factor.is_uniform().then(|| varying.map(|part| part.wrapping_mul(factor.base)))
    }

    #[inline(always)]
    fn shifted(self, by: Self) -> Option<Self> {
        (by.is_uniform() && (0..64).contains(&by.base)).then(|| self.map(|part| part << by.base))
    }

    /// Whether a comparison holds, if that is the same in the whole block. Both must be small enough to subtract.
    #[inline(always)]
    fn compared(self, other: Self, holds: u8, last: LastThread) -> Option<Self> {
        let (least, greatest) = self.join(other, i64::wrapping_sub).bounds(last)?;
        let outcomes = (u8::from(least < 0) * LESS)
            | (u8::from(least <= 0 && greatest >= 0) * EQUAL)
            | (u8::from(greatest > 0) * GREATER);
        let (can_hold, can_fail) = (outcomes & holds != 0, outcomes & !holds != 0);
        (can_hold != can_fail).then(|| Self::uniform(u64::from(can_hold).wrapping_neg()))
    }
}

/// What a lane loop does, where that may keep its operands affine. A `bool` says whether they are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    None,
    Copy,
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    ShiftLeft,
    And,
    Or,
    /// This and the next two take 32-bit operands, and give 64 bits.
    Widen(bool),
    MultiplyWide(bool),
    ShiftWide(bool),
    Compare(u8, bool),
    /// Of 64-bit operands, whether signed or not.
    CompareWide(u8),
}

impl Rule {
    /// The result has yet to be [truncated](Affine::truncated). An operand that the rule does not take may be any value.
    #[inline(always)]
    pub fn apply(self, [a, b, c]: [Affine; 3], last: LastThread) -> Option<Affine> {
        let is_small = |it: Affine| it.bounds(last).is_some_and(|(least, most)| least >= 0 && most < 1 << 62);
        match self {
            Self::None => None,
            Self::Copy => Some(a),
            Self::Add => Some(a.join(b, i64::wrapping_add)),
            Self::Subtract => Some(a.join(b, i64::wrapping_sub)),
            Self::Multiply => a.times(b),
            Self::MultiplyAdd => Some(a.times(b)?.join(c, i64::wrapping_add)),
            Self::ShiftLeft => a.shifted(b),
            Self::And => (a.is_uniform() && b.is_uniform()).then(|| a.join(b, |a, b| a & b)),
            Self::Or => (a.is_uniform() && b.is_uniform()).then(|| a.join(b, |a, b| a | b)),
            Self::Widen(is_signed) => a.widened(is_signed, last),
            Self::MultiplyWide(is_signed) => a.widened(is_signed, last)?.times(b.widened(is_signed, last)?),
            Self::ShiftWide(is_signed) => a.widened(is_signed, last)?.shifted(b),
            Self::Compare(holds, is_signed) => {
                a.widened(is_signed, last)?.compared(b.widened(is_signed, last)?, holds, last)
            }
            Self::CompareWide(holds) => (is_small(a) && is_small(b)).then(|| a.compared(b, holds, last))?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_wraps_within_the_block_is_not_widened() {
        let widen = |base: i64, is_signed| {
            Rule::Widen(is_signed).apply([Affine { base, dx: 1, dy: 0 }; 3], [31, 0]).map(|it| it.at(31, 0))
        };
        assert_eq!((widen(-1, true), widen(-1, false)), (Some(30), None));
        assert_eq!((widen(-32, true), widen(-32, false)), (Some(u64::MAX), Some(u32::MAX.into())));
        assert_eq!(widen(i64::from(i32::MAX) - 30, true), None);
    }

    #[test]
    fn a_comparison_is_known_only_if_all_threads_agree() {
        let is_below = |limit| {
            let operands = [Affine { base: 64, dx: 1, dy: 16 }, Affine::uniform(limit), Affine::default()];
            Rule::Compare(LESS, true).apply(operands, [15, 1]).map(|it| it.base != 0)
        };
        assert_eq!([64, 65, 95, 96].map(is_below), [Some(false), None, None, Some(true)]);
    }
}
