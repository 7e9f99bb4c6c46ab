//! The kernels' sizes and inputs.

pub struct Workload {
    pub kernel: &'static str,
    /// Whether `n` is the side of a square, covered by blocks of 16 × 16, or a length, covered by blocks of 256.
    pub is_square: bool,
    pub n: usize,
    /// An `n` with ten times the work.
    pub larger_n: usize,
    pub most_blocks: usize,
    /// Of each array, for each thread.
    pub words: usize,
}

const LINE: Workload = Workload {
    kernel: "",
    is_square: false,
    n: 1 << 22,
    larger_n: 10 << 22,
    most_blocks: usize::MAX,
    words: 1,
};
const SQUARE: Workload = Workload { is_square: true, n: 2048, larger_n: 6480, ..LINE };
const PRODUCT: Workload = Workload { n: 512, larger_n: 1104, ..SQUARE };

/// The first [`MAIN`] make the headline figures.
pub const ALL: [Workload; 12] = [
    Workload { kernel: "saxpy", most_blocks: 1024, ..LINE },
    Workload { kernel: "transpose", ..SQUARE },
    Workload { kernel: "stencil", ..SQUARE },
    Workload { kernel: "scan", n: 1 << 21, larger_n: 10 << 21, ..LINE },
    Workload { kernel: "naive_product", ..PRODUCT },
    Workload { kernel: "nbody", n: 4096, larger_n: 13056, words: 3, ..LINE },
    Workload { kernel: "rays", n: 1024, larger_n: 3232, ..SQUARE },
    Workload { kernel: "gelu", ..LINE },
    Workload { kernel: "tiled_product", ..PRODUCT },
    Workload { kernel: "reduce", ..LINE },
    Workload { kernel: "histogram", ..LINE },
    Workload { kernel: "mandelbrot", n: 512, larger_n: 1616, ..SQUARE },
];
pub const MAIN: usize = 7;

impl Workload {
    pub fn len(&self, n: usize) -> usize {
        self.words * if self.is_square { n * n } else { n }
    }

    /// Whole numbers below 256 and below 8.
    pub fn inputs(&self, n: usize) -> [Vec<f32>; 2] {
        let mixed = |at: u32| at.wrapping_mul(0x9E37_79B1).rotate_left(13).wrapping_mul(0x85EB_CA6B);
        [24, 29].map(|shift| (0..self.len(n) as u32).map(|at| (mixed(at) >> shift) as f32).collect())
    }

    /// The grid and the block.
    pub fn shape(&self, n: usize) -> [[usize; 2]; 2] {
        if self.is_square { [[n / 16; 2], [16; 2]] } else { [[(n / 256).min(self.most_blocks), 1], [256, 1]] }
    }

    /// Rounding moves a few pixels at the edges of shapes, and the last digits of sums.
    pub fn compare(&self, ours: &[f32], theirs: &[f32]) {
        let is_same = |a: f32, b: f32| match self.kernel {
            "histogram" => a.to_bits() == b.to_bits(),
            _ => (a - b).abs() <= 1e-3 * b.abs() + 1e-4,
        };
        let wrong = ours.iter().zip(theirs).filter(|&(&a, &b)| !is_same(a, b)).count();
        let allowed = if matches!(self.kernel, "mandelbrot" | "rays") { ours.len() / 50 } else { 0 };
        assert!(
            wrong <= allowed && theirs.iter().any(|value| value.to_bits() != 0),
            "{}: {wrong} wrong",
            self.kernel
        );
    }
}
