//! Kernels of random integer arithmetic on `threadIdx` and `blockIdx`, with branches, loops, loads and shuffles.
//! Lockstep keeps such values as formulas, and must give what a `Machine` gives, which computes every lane.

use crate::harness::{Bench, ptx, xorshift};
use std::sync::Arc;
use warpbook_model::{Dim3, Shape};
use warpbook_simulator::{ObserverSet, Program, Status, Until};

const VARIABLES: [(&str, &str); 6] =
    [("int", "a"), ("int", "b"), ("unsigned", "c"), ("unsigned", "d"), ("long long", "e"), ("size_t", "f")];
const LEAVES: [&str; 8] = [
    "threadIdx.x",
    "(int)threadIdx.x",
    "threadIdx.y",
    "threadIdx.z",
    "blockIdx.x",
    "blockIdx.y",
    "blockDim.x",
    "in[3]",
];
/// Those near a limit make a sum wrap round in the middle of a block.
const NUMBERS: [&str; 9] = ["0", "1", "4", "17", "-9", "200", "2147483640", "4294967290u", "8589934580ll"];
/// Grids and blocks. The small blocks run in bundles, some of which reach into the grid's next row.
const SHAPES: [([u32; 2], [u32; 3]); 8] = [
    ([3, 1], [256, 1, 1]),
    ([2, 2], [16, 16, 1]),
    ([1, 3], [32, 4, 3]),
    ([3, 1], [48, 11, 1]),
    ([7, 3], [40, 1, 1]),
    ([15, 1], [128, 1, 1]),
    ([5, 4], [8, 12, 1]),
    ([19, 2], [1, 1, 1]),
];

struct Writer(std::vec::IntoIter<u32>);

impl Writer {
    fn below(&mut self, count: usize) -> usize {
        (self.0.next().unwrap() >> 8) as usize % count
    }

    fn among<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn expression(&mut self, depth: u32) -> String {
        match self.below(if depth == 0 { 4 } else { 12 }) {
            0 => self.among(&LEAVES).into(),
            1 => self.among(&NUMBERS).into(),
            2 | 3 => self.among(&VARIABLES).1.into(),
            4 => format!("({} {} {})", self.expression(depth - 1), self.among(&["<<", ">>"]), self.below(9)),
            5 => format!("({}){}", self.among(&VARIABLES).0, self.expression(depth - 1)),
            6 => format!("in[{} + {}]", self.among(&LEAVES[..7]), self.below(40)),
            _ => {
                let operator = self.among(&["+", "+", "+", "-", "*", "*", "&", "|"]);
                format!("({} {operator} {})", self.expression(depth - 1), self.expression(depth - 1))
            }
        }
    }

    fn condition(&mut self) -> String {
        format!("{} {} {}", self.expression(1), self.among(&["<", "<=", "==", "!=", ">"]), self.expression(1))
    }

    fn statements(&mut self, depth: u32) -> String {
        (0..1 + self.below(4)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        let (variable, value) = (self.among(&VARIABLES).1, self.expression(2));
        match self.below(if depth == 0 { 5 } else { 9 }) {
            0 | 1 => format!("{variable} = {value};\n"),
            2 => format!("{variable} += {value};\n"),
            3 => format!("own[0] += {value};\n"),
            4 => format!("{variable} += in[(unsigned)({value}) % 4096];\n"),
            5 | 6 => {
                let (condition, taken) = (self.condition(), self.statements(depth - 1));
                format!(
                    "if ({condition}) {{\n{taken}own[0]++; }} else {{\n{}}}\n",
                    self.statements(depth - 1)
                )
            }
            _ => format!(
                "#pragma unroll 1\nfor (int k = 0; k < in[5] % 3 + 2; k++) {{\n{variable} += in[k] % 7 * k;\n{}if ({}) break; }}\n",
                self.statements(depth - 1),
                self.condition()
            ),
        }
    }

    fn kernel(&mut self) -> String {
        let declared: String =
            VARIABLES.map(|(of, name)| format!("{of} {name} = {};\n", self.among(&LEAVES))).concat();
        let between =
            ["__syncthreads();", "a += __shfl_xor_sync(__activemask(), b, 0);", "if (c == 5) return;", ""];
        let body: String =
            (0..3).map(|_| format!("{}{}\n", self.statements(2), self.among(&between))).collect();
        format!(
            "extern \"C\" __global__ void test(const unsigned* in, unsigned* out) {{
            const unsigned row = ((blockIdx.y * gridDim.x + blockIdx.x) * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y;
            unsigned* own = out + row * blockDim.x + threadIdx.x;
            {declared}{body}own[2048] = a, own[4096] = b ^ c, own[6144] = d + e + (e >> 32) + 3 * f + (f >> 32); }}"
        )
    }
}

#[test]
fn formulas_give_what_rows_give() {
    let (mut writer, input) = (Writer(xorshift(1 << 18).into_iter()), xorshift(4096));
    for _ in 0..120 {
        let source = writer.kernel();
        let program = Arc::new(Program::new(&ptx(&source, &["-arch=compute_90"]), None).unwrap());
        for (grid, [x, y, z]) in SHAPES {
            let shape =
                Shape { grid: Dim3::new(grid[0], grid[1], 1), block: Dim3::new(x, y, z), shared_bytes: 0 };
            let [mut quick, mut plain] = [(); 2].map(|()| Bench::new(shape, &input, 8192));
            let outcome = quick.launch(&program, false);
            let status =
                plain.with_machine(&program, ObserverSet::checks(false), |mut it| it.run(Until::End));
            assert_eq!(status, Status::Ended(outcome, None), "{shape:?}\n{source}");
            assert!(quick.output() == plain.output(), "{shape:?}\n{source}");
        }
    }
}
