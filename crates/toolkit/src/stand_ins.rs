//! Stand-ins for the standard headers, which NVRTC lacks.
//!
//! NVRTC declares the functions that device code can call. These add the types, the constants and the `std::`
//! names. Their types match those that CCCL declares under NVRTC, so that both can be included.

/// A C header and its C++ form, each with its name and text.
///
/// The headers of libcu++ 12.4 and older include their own `"climits"` and the like. NVRTC finds a stand-in first, so
/// that passes the request on.
macro_rules! standard {
    ($name:literal, $file:literal) => {{
        let cpp_text = concat!(
            "#if defined(__cuda_std__) && __has_include(<cuda/std/detail/libcxx/include/c",
            $name,
            ">)\n",
            "#include <cuda/std/detail/libcxx/include/c",
            $name,
            ">\n#endif\n",
            "#include <",
            $name,
            ".h>\n"
        );
        [(concat!($name, ".h"), include_str!(concat!("include/", $file))), (concat!("c", $name), cpp_text)]
    }};
}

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
    let standard = [
        standard!("assert", "assert.h"),
        standard!("stddef", "stddef.h"),
        standard!("stdint", "stdint.h"),
        standard!("inttypes", "stdint.h"),
        standard!("stdio", "stdio.h"),
        standard!("stdlib", "stdlib.h"),
        standard!("string", "string.h"),
        standard!("math", "math.h"),
        standard!("limits", "limits.h"),
        standard!("float", "float.h"),
        standard!("time", "time.h"),
    ];
    standard.into_iter().flatten().chain(EMPTY.map(|name| (name, ""))).collect()
}
