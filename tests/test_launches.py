"""Launches, and the checks on their arguments."""

import pytest


@pytest.fixture(scope="module", autouse=True)
def definitions(shared_kernel):
    shared_kernel.run("""cuda! {
        #include <cuda_fp16.h>
        struct Body { char tag; double mass; float3 at; const float* weights; };
        __global__ void scale(const float* from, float* to, int n, float by) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) to[i] = from[i] * by;
        }
        __global__ void shape(unsigned* out) {
            extern __shared__ unsigned s[];
            if (threadIdx.x + threadIdx.y + threadIdx.z + blockIdx.x + blockIdx.y > 0) return;
            s[3] = gridDim.y;
            out[0] = gridDim.x; out[1] = s[3]; out[2] = blockDim.y; out[3] = blockDim.z;
        }
        __global__ void weigh(Body b, double* out) { *out = b.tag + b.mass * b.at.z * b.weights[1]; }
        __global__ void narrow(unsigned char c, __half h, bool b, float* out) { *out = c + (float)h + b; }
        __global__ void second(int** rows, void* out) { *(int*)out = rows[1][0]; }
        namespace lib { template <class T, int N> __global__ void put(T* out) { *out = N; } }
        template <class T> __global__ void set(T* out, T value) { *out = value; }
        __global__ void mark(int* out) { *out = 1; }
        __global__ void mark(float* out) { *out = 2; }
    }
    #[derive(DeviceCopy)] struct Body { tag: i8, mass: f64, at: float3, weights: DevicePtr<f32> }
    let mut floats = DeviceBuffer::from_slice(&[1.0f32, 2.0, 3.0])?;
    let mut ints = DeviceBuffer::from_slice(&[7, 8])?;
    let mut doubles = DeviceBuffer::<f64>::zeros(1)?;""")


def test_in_loops_closures_and_functions(kernel):
    code = """fn double(v: &mut DeviceBuffer<f32>) -> Result<(), CudaError> {
        for _ in 0..2 { scale<<<1u8, 32usize>>>(v.ptr(), v, v.len(), 2)?; }
        Ok(())
    }
    let mut v = DeviceBuffer::from_slice(&[1.0f32, 2.0])?;
    double(&mut v)?;
    (0..2).try_for_each(|_| scale<<<1, 32>>>(&v, &mut v, v.len(), 10.0))?;
    v.to_vec()?"""
    assert kernel.value(code) == "[400.0, 800.0]"


def test_tuples_shared_memory_and_streams(kernel):
    code = """let (stream, mut out) = (Stream::new()?, DeviceBuffer::<u32>::zeros(4)?);
    shape<<<(2, 3usize), (1, 4u32, 5), 4 * size_of::<u32>(), &stream>>>(&mut out)?;
    stream.synchronize()?;
    out.to_vec()?"""
    assert kernel.value(code) == "[2, 3, 4, 5]"


def test_structs_narrow_numbers_and_pointers_to_pointers(kernel):
    code = """{
    let body = Body { tag: 1, mass: 2.0, at: float3::new(0.0, 0.0, 3.0), weights: floats.ptr() };
    weigh<<<1, 1>>>(body, &mut doubles)?;
    let mut sum = DeviceBuffer::<f32>::zeros(1)?;
    narrow<<<1, 1>>>(255, 0.5, true, &mut sum)?;
    let mut rows = DeviceBuffer::from_slice(&[ints.ptr(), ints.ptr().add(1)])?;
    let mut out = DeviceBuffer::<u32>::zeros(1)?;
    second<<<1, 1>>>(&mut rows, &mut out)?;
    (doubles.get(0)?, sum.get(0)?, out.get(0)?) }"""
    assert kernel.value(code) == "(13.0, 256.5, 8)"


def test_templates_overloads_and_names_made_at_run_time(kernel):
    code = """let (mut i, mut f) = (DeviceBuffer::<i32>::zeros(4)?, DeviceBuffer::<f32>::zeros(2)?);
    lib::put<int, 256><<<1, 1>>>(&mut i)?;
    let chosen = kernel(&format!("lib::put<int, {}>", 6 * 7))?;
    chosen<<<1, 1>>>(i.ptr().add(1))?;
    mark<<<1, 1>>>(&mut i.slice(2..)?)?;
    mark<<<1, 1>>>(&mut f)?;
    set<<<1, 1>>>(f.ptr().add(1), 0.5)?;
    compile("__global__ void made(int* out) { *out = -1; }")?;
    made<<<1, 1>>>(i.ptr().add(3))?;
    (i.to_vec()?, f.to_vec()?)"""
    assert kernel.value(code) == "([256, 42, 1, -1], [2.0, 0.5])"


def test_a_kernel_that_synchronises_its_grid_is_launched_cooperatively(kernel):
    code = """cuda! {
        #include <cooperative_groups.h>
        __global__ void rank(int* p) { auto g = cooperative_groups::this_grid(); if (g.thread_rank() == 0) *p = 1; }
        __global__ void gather(int* p) {
            auto grid = cooperative_groups::this_grid();
            p[blockIdx.x] = blockIdx.x;
            grid.sync();
            if (grid.thread_rank() == 0) p[0] = p[3];
        }
    }
    let mut parts = DeviceBuffer::<i32>::zeros(4)?;
    rank<<<20_000, 32>>>(&mut parts)?;
    gather<<<4, 32>>>(&mut parts)?;
    parts.to_vec()?"""
    result = kernel.run(code)
    assert (result.value, result.findings) == ("[3, 1, 2, 3]", [])


def test_a_kernel_may_share_its_name_with_rust(kernel):
    code = """cuda! { __global__ void kernel(int* o) { *o += 1; } __global__ void sum(int* o) { *o += 10; } }
    let mut total = DeviceBuffer::<i32>::zeros(1)?;
    let sum = { kernel<<<1, 1>>>(&mut total)?; sum<<<1, 1>>>(&mut total)?; total.get(0)? };
    sum<<<1, 1>>>(&mut total)?;
    (sum, total.get(0)?)"""
    assert kernel.value(code) == "(11, 21)"


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        ("scale<<<1, 1>>>(&floats, &floats, 3, 1.0)", ["`to`", "`float*`", "`&DeviceBuffer<f32>`", "`&mut`"]),
        ("scale<<<1, 1>>>(floats, &mut floats, 3, 1.0)", ["`from`", "write `&`"]),
        ("scale<<<1, 1>>>(&doubles, &mut floats, 3, 1.0)", ["`from`", "`const float*`", "f64", "1.0f32"]),
        ("scale<<<1, 1>>>(&vec![1.0f32], &mut floats, 1, 1.0)", ["`from`", "Vec<f32>", "host memory"]),
        ("scale<<<1, 1>>>(&floats, &mut floats, 1.5, 1.0)", ["`n`", "`int`", "`f64`", "as i32"]),
        ("scale<<<1, 1>>>(&floats, &mut floats, 1u64 << 31, 1.0)", ["`n`", "2147483648 is out of range"]),
        ("scale<<<1, 1>>>(&floats, &mut floats, &ints, 1.0)", ["`n`", "by value"]),
        ("scale<<<1, 1>>>(&floats, 0, 1, 1.0)", ["`to`", "needs device memory"]),
        ("scale<<<1, 1>>>(&floats)", ["takes 4 arguments", "const float* from"]),
        ("mark<<<1, 1>>>(&mut doubles)", ["no overload", "mark(int* out)", "mark(float* out)"]),
        (
            "#[derive(DeviceCopy)] struct Wrong { tag: i8, mass: f32 }\n"
            "weigh<<<1, 1>>>(Wrong { tag: 0, mass: 0.0 }, &mut doubles)",
            ["`b`", "`double mass` at byte 8", "`mass: f32` at byte 4"],
        ),
    ],
)
def test_a_refusal_names_the_parameter_both_types_and_the_fix(kernel, launch, words):
    result = kernel.fail(launch + "?;")
    assert result.name == "cudaErrorInvalidValue"
    assert all(word in result.error for word in words), result.error


def test_an_unknown_kernel_suggests_a_known_one(kernel):
    assert "`scale`" in kernel.fail("scael<<<1, 1>>>()?;").error


@pytest.mark.parametrize("shape", ["1, 2048", "0, 1", "-1, 1", "1, 1, 1 << 20"])
def test_an_impossible_shape_is_a_finding_on_the_launch(kernel, shape):
    result = kernel.fail(f"let n = 1;\nmark<<<{shape}>>>(\n&mut ints)?;")
    (finding,) = result.findings
    assert (result.name, finding["kind"]) == ("cudaErrorInvalidValue", "invalid-launch")
    assert finding["locations"] == [{"cell": result.count, "line": 2}]


def test_integer_division_by_zero_is_a_warning_and_a_guard_ends_it(kernel):
    code = """cuda! {
        __global__ void share(int* parts) { int n = threadIdx.x; parts[n] = QUOTIENT; }
    }
    let mut parts = DeviceBuffer::<i32>::zeros(3)?;
    share<<<1, 3>>>(&mut parts)?;
    parts.to_vec()?[2]"""
    result = kernel.run(code.replace("QUOTIENT", "6 / n"))
    (finding,) = result.findings
    assert (result.value, finding["kind"], finding["severity"]) == ("3", "division-by-zero", "warning")
    assert (finding["locations"], finding["thread"]) == ([{"cell": result.count, "line": 2}], [0, 0, 0])
    result = kernel.run(code.replace("QUOTIENT", "n ? 6 / n : 0"))
    assert (result.value, result.findings) == ("3", [])
