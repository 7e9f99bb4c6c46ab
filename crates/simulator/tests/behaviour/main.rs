//! Small programs, each showing one behaviour of the simulator.

#[path = "../harness/mod.rs"]
mod harness;

mod bugs;
mod control;
mod correct;
mod damaged;
mod lockstep;
mod observers;
mod random_accesses;
mod random_indices;

use harness::Builds;

/// `body` is that of `test`, in which `t` is the thread in its block and `i` in the grid. It starts on line 3.
fn kernel(preamble: &str, body: &str) -> Builds {
    let source = format!(
        "{preamble}\nextern \"C\" __global__ void test(const unsigned* in, unsigned* out) {{ \
         const unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;\n{body}\n}}"
    );
    harness::build(
        &source,
        &["-arch=compute_90", if body.contains("<<<") { "-rdc=true" } else { "-rdc=false" }],
    )
}
