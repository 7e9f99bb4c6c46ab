//! The toolkit, and NVRTC with the stand-ins for the standard headers.

use warpbook_toolkit::{ToolError, Toolkit};

const STANDARD: &str = "
#include <stdio.h>\n#include <cstdio>\n#include <cstdint>\n#include <stdlib.h>\n#include <cmath>
#include <cfloat>\n#include <limits.h>\n#include <cassert>\n#include <cstring>\n#include <ctime>
#include <cuda_runtime.h>\n#include <cuda.h>\n#include <inttypes.h>
";
const KERNEL: &str = "
struct Pair { char a; double b; };
static_assert(sizeof(std::int64_t) == 8 && INT32_MIN < 0, \"\");
__device__ float lowest = -INFINITY;
__global__ void k(float* x, uint n) {
    assert(n < INT_MAX - offsetof(Pair, b));
    x[0] = std::sqrt(x[1]) * M_PI + FLT_MAX + (std::isnan(x[2]) ? NAN : HUGE_VAL);
    std::printf(\"%\" PRId64, int64_t(n));
}";

fn compile(source: &str, flag: &str) -> Result<warpbook_toolkit::Compiled, ToolError> {
    Toolkit::find(None).unwrap().nvrtc(source, "test.cu", &[flag], None)
}

#[test]
fn the_standard_headers_work_before_and_after_the_toolkits() {
    let others = "#include <cuda_fp16.h>\n#include <cooperative_groups.h>\n#include <curand_kernel.h>
                  #include <cuda/std/cstdint>\n#include <cuda/std/cmath>\n#include <cuda/std/limits>\n";
    for includes in [STANDARD.into(), format!("{STANDARD}{others}"), format!("{others}{STANDARD}")] {
        let compiled = compile(&format!("{includes}{KERNEL}"), "-lineinfo").unwrap_or_else(|e| panic!("{e}"));
        assert!(compiled.ptx.contains(".entry _Z1kPfj"));
        assert_eq!(compiled.warnings, "");
    }
}

#[test]
fn failures_say_whose_fault_they_are() {
    assert!(matches!(compile("int \0 x", "-G"), Err(ToolError::Rejected(_))));
    assert!(matches!(compile("", "--nonsense"), Err(ToolError::Rejected(_))));
    let empty = tempfile::tempdir().unwrap();
    assert_eq!(Toolkit::open(empty.path()).unwrap_err(), "it has no CUDA headers");
}
