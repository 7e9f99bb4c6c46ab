//! Stand-ins for the standard headers, which NVRTC lacks.
//!
//! NVRTC declares the functions that device code can call. These add the types, the constants and the `std::`
//! names. Their types match those that CCCL declares under NVRTC, so that both can be included.

const ASSERT: &str = include_str!("include/assert.h");
const STDDEF: &str = include_str!("include/stddef.h");
const STDINT: &str = include_str!("include/stdint.h");
const STDIO: &str = include_str!("include/stdio.h");
const STDLIB: &str = include_str!("include/stdlib.h");
const STRING: &str = include_str!("include/string.h");
const MATH: &str = include_str!("include/math.h");
const LIMITS: &str = include_str!("include/limits.h");
const FLOAT: &str = include_str!("include/float.h");
const TIME: &str = include_str!("include/time.h");

/// The header that gives code for the simulator its texture and surface functions. The simulator takes code under
/// `include/crt` to be the toolkit's, and so blames the line that calls it.
pub const SAMPLING: (&str, &str) = ("include/crt/warpbook_sampling.h", include_str!("include/sampling.h"));

/// All that device code can use from these is built in.
const EMPTY: [&str; 10] = [
    "stdbool.h",
    "memory.h",
    "unistd.h",
    "sys/time.h",
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "cuda_profiler_api.h",
    "device_launch_parameters.h",
    "device_functions.h",
];

/// Each header's name and text.
pub fn headers() -> Vec<(&'static str, &'static str)> {
    let pairs = [
        ("assert.h", "cassert", ASSERT),
        ("stddef.h", "cstddef", STDDEF),
        ("stdint.h", "cstdint", STDINT),
        ("inttypes.h", "cinttypes", STDINT),
        ("stdio.h", "cstdio", STDIO),
        ("stdlib.h", "cstdlib", STDLIB),
        ("string.h", "cstring", STRING),
        ("math.h", "cmath", MATH),
        ("limits.h", "climits", LIMITS),
        ("float.h", "cfloat", FLOAT),
        ("time.h", "ctime", TIME),
    ];
    let filled = pairs.into_iter().flat_map(|(c, cpp, text)| [(c, text), (cpp, text)]);
    filled.chain(EMPTY.map(|name| (name, ""))).collect()
}
