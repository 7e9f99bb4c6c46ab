//! Runs a workload on PoCL, which compiles it to native vector code and checks nothing.

use crate::workloads::Workload;
use libloading::Library;
use std::ffi::CString;

struct OpenCl(Library);

impl OpenCl {
    /// Every argument of the calls made here is an integer or a pointer, and a C function ignores extra ones.
    fn call(&self, name: &str, arguments: &[usize]) -> usize {
        type Function =
            unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize) -> usize;
        let [a, b, c, d, e, f, g, h, i] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: each caller passes what the OpenCL function of that name takes.
        unsafe { self.0.get::<Function>(name.as_bytes()).expect(name)(a, b, c, d, e, f, g, h, i) }
    }

    fn check(&self, name: &str, arguments: &[usize]) {
        assert_eq!(self.call(name, arguments) as i32, 0, "{name} failed");
    }
}

/// The seconds that a launch takes, and the result of the first.
pub fn run(workload: &Workload, source: &str) -> (f64, Vec<f32>) {
    const ANY_DEVICE: usize = 0xFFFF_FFFF;
    const READ_WRITE: usize = 1;
    // SAFETY: the loader's initialisers are sound.
    let cl =
        OpenCl(unsafe { Library::new("libOpenCL.so.1") }.expect("Debian's pocl-opencl-icd is installed"));
    let (mut platform, mut device, n) = (0usize, 0usize, workload.n);
    cl.check("clGetPlatformIDs", &[1, &raw mut platform as usize]);
    cl.check("clGetDeviceIDs", &[platform, ANY_DEVICE, 1, &raw mut device as usize]);
    let context = cl.call("clCreateContext", &[0, 1, &raw const device as usize]);
    let queue = cl.call("clCreateCommandQueue", &[context, device]);
    let [source, name] = [source, workload.kernel].map(|text| CString::new(text).unwrap());
    let program = cl.call("clCreateProgramWithSource", &[context, 1, [source.as_ptr()].as_ptr() as usize]);
    cl.check("clBuildProgram", &[program, 1, &raw const device as usize]);
    let kernel = cl.call("clCreateKernel", &[program, name.as_ptr() as usize]);

    let ([a, b], mut out) = (workload.inputs(n), vec![0f32; workload.len(n)]);
    let buffers = [&a, &b, &out].map(|words| {
        let buffer = cl.call("clCreateBuffer", &[context, READ_WRITE, 4 * words.len()]);
        cl.check("clEnqueueWriteBuffer", &[queue, buffer, 1, 0, 4 * words.len(), words.as_ptr() as usize]);
        buffer
    });
    for (index, (argument, size)) in buffers.iter().zip([8; 3]).chain([(&n, 4)]).enumerate() {
        cl.check("clSetKernelArg", &[kernel, index, size, &raw const *argument as usize]);
    }
    let [grid, block] = workload.shape(n);
    let threads = [grid[0] * block[0], grid[1] * block[1]];
    let launch = || {
        cl.check(
            "clEnqueueNDRangeKernel",
            &[queue, kernel, 2, 0, threads.as_ptr() as usize, block.as_ptr() as usize],
        );
        cl.check("clFinish", &[queue]);
    };
    launch();
    cl.check("clEnqueueReadBuffer", &[queue, buffers[2], 1, 0, 4 * out.len(), out.as_mut_ptr() as usize]);
    let seconds = crate::best(launch);
    std::mem::forget(cl);
    (seconds, out)
}
