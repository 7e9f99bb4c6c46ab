//! Tests a row of addresses against a layout. The compiler does not vectorise this well, so it is written by hand.

use super::{HALF, LaneMask, Row, WARP};

impl Row {
    /// Two halves, each of one value.
    #[inline(always)]
    pub fn of_halves([low, high]: [u32; 2]) -> Self {
        Self(bytemuck::cast([[low; HALF], [high; HALF]]))
    }

    /// Whether each lane of `mask` holds the start of its half plus its distance. If there is a row of high words,
    /// those lanes must all hold the value that comes with it.
    #[inline(always)]
    pub fn follows(
        &self,
        starts: [u32; 2],
        distances: &Row,
        high: Option<(&Row, u32)>,
        mask: LaneMask,
    ) -> bool {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the host has the instructions.
            return unsafe { self.follows_avx2(starts, distances, high, mask) };
        }
        self.follows_plainly(starts, distances, high, mask)
    }

    #[inline(never)]
    fn follows_plainly(
        &self,
        starts: [u32; 2],
        distances: &Row,
        high: Option<(&Row, u32)>,
        mask: LaneMask,
    ) -> bool {
        let expected = Row::of_halves(starts);
        let low_strays = Row::select(|lane| self[lane].wrapping_sub(distances[lane]) != expected[lane]);
        let high_strays = high.map_or(0, |(row, word)| Row::select(|lane| row[lane] != word));
        (low_strays | high_strays) & mask == 0
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    #[expect(
        unsafe_op_in_unsafe_fn,
        reason = "every line is an instruction of AVX2, which the caller must check for"
    )]
    unsafe fn follows_avx2(
        &self,
        starts: [u32; 2],
        distances: &Row,
        high: Option<(&Row, u32)>,
        mask: LaneMask,
    ) -> bool {
        use std::arch::x86_64::*;
        fn parts(row: &Row) -> &[__m256i; WARP / 8] {
            bytemuck::cast_ref(row)
        }
        let mut strays = *parts(self);
        for (index, part) in strays.iter_mut().enumerate() {
            let start = _mm256_set1_epi32(starts[index / 2] as i32);
            *part = _mm256_xor_si256(_mm256_sub_epi32(*part, parts(distances)[index]), start);
        }
        if let Some((row, word)) = high {
            for (part, &words) in strays.iter_mut().zip(parts(row)) {
                *part = _mm256_or_si256(*part, _mm256_xor_si256(words, _mm256_set1_epi32(word as i32)));
            }
        }
        if mask != LaneMask::MAX {
            for (part, &counted) in strays.iter_mut().zip(parts(&Row::of_mask(mask))) {
                *part = _mm256_and_si256(*part, counted);
            }
        }
        let any =
            _mm256_or_si256(_mm256_or_si256(strays[0], strays[1]), _mm256_or_si256(strays[2], strays[3]));
        _mm256_testz_si256(any, any) == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stray_among_the_active_lanes_counts() {
        let (distances, high) = (Row::from_fn(|lane| 4 * (lane % HALF) as u32), Row::splat(7));
        let low = Row::from_fn(|lane| [100, 900][lane / HALF] + distances[lane]);
        for follows in [Row::follows, Row::follows_plainly] {
            assert!(follows(&low, [100, 900], &distances, Some((&high, 7)), !0));
            for stray in 0..WARP {
                let bent = |row: &Row| Row::from_fn(|lane| row[lane] + u32::from(lane == stray));
                for (mask, is_regular) in [(!0, false), (1 << stray, false), (!(1 << stray), true)] {
                    assert_eq!(follows(&bent(&low), [100, 900], &distances, None, mask), is_regular);
                    assert_eq!(
                        follows(&low, [100, 900], &distances, Some((&bent(&high), 7)), mask),
                        is_regular
                    );
                }
            }
        }
    }
}
