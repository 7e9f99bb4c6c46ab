//! Doubles five numbers, with as many threads as its argument says.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

const SOURCE: &str = r#"
extern "C" __global__ void twice(float* x) {
    int i = threadIdx.x;
    x[i] *= 2;
}"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let threads = std::env::args().nth(1).ok_or("give a number of threads")?.parse()?;
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let twice = context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function("twice")?;
    let mut x = stream.clone_htod(&[0.0f32, 1.0, 2.0, 3.0, 4.0])?;
    let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the kernel takes one pointer to floats.
    unsafe { stream.launch_builder(&twice).arg(&mut x).launch(shape) }?;
    println!("{:?}", stream.clone_dtoh(&x)?);
    Ok(())
}
