"""cuBLAS, cuFFT, cuRAND and the driver API, in programs and in cells."""

import pytest
from client import DEVICE, ROOT

FOLDER = ROOT / "tests/libraries"
on_simulator = pytest.mark.skipif(DEVICE != "sim", reason="only the simulator checks a library's accesses")


def allowed_error(name):
    """As a share of the sum of an array's magnitudes."""
    if name.startswith("Hgemm") or name.endswith(("half_half", "bf16_bf16")):
        return 1e-3
    return 1e-9 if name.startswith("D") else 1e-5


def agree(line, recorded):
    def same(word, wanted):
        if "~" not in wanted or "~" not in word:
            return word == wanted
        (value, _), (right, scale) = map(float, word.split("~")), map(float, wanted.split("~"))
        return abs(value - right) <= allowed_error(recorded.split()[0]) * scale

    return len(line.split()) == len(recorded.split()) and all(map(same, line.split(), recorded.split()))


@pytest.mark.parametrize("name", ["blas", "fft", "random", "driver"])
def test_each_call_answers_as_on_an_h200(kernel, name):
    result = kernel.execute(f"%%cuda -I{FOLDER}\n{(FOLDER / f'{name}.cu').read_text()}")
    lines, recorded = result.stdout.splitlines(), (FOLDER / f"{name}.h200.txt").read_text().splitlines()
    # Where cuBLAS prints the number of a wrong argument, the simulator gives a finding.
    lines, recorded = ([line for line in each if not line.startswith(" ** On entry to")] for each in (lines, recorded))
    assert len(lines) == len(recorded), result.error
    assert [pair for pair in zip(lines, recorded, strict=True) if not agree(*pair)] == []
    assert {finding["kind"] for finding in result.findings} <= {"invalid-call", "invalid-launch", "invalid-free"}


def blas_program(*lines):
    """The first of the lines is the cell's line 8."""
    body = "\n".join(lines)
    return f"""%%cuda
    #include <cublas_v2.h>
    __global__ void fill(float* x) {{ x[threadIdx.x] = 1; }}
    int main() {{
        cublasHandle_t h; cublasCreate(&h);
        float *a, *b, *c, one = 1, zero = 0, host[64] = {{}};
        for (float** x : {{&a, &b, &c}}) {{ cudaMalloc(x, 24 * 4); if (x != &c) fill<<<1, 24>>>(*x); }}
        {body}
    }}"""


@on_simulator
@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ("cublasSaxpy(h, 24, &one, host, 1, b, 1);", "out-of-bounds", "host"),
        ("cublasSaxpy(h, 24, &one, a, 2, b, 1);", "out-of-bounds", "`x`"),
        ("cublasSaxpy(h, 24, a, a, 1, b, 1);", "invalid-call", "cublasSetPointerMode"),
        ("cublasSgemv(h, CUBLAS_OP_N, 4, 6, &one, a, 4, b, 1, &one, c, 1);", "uninitialized", "`y`"),
        ("cublasSgemv(h, CUBLAS_OP_N, 4, 6, &one, a, 6, b, 1, &zero, c, 1);", "out-of-bounds", "row-major"),
        ("cublasSgemv(h, CUBLAS_OP_N, 6, 4, &one, a, 4, b, 1, &zero, c, 1);", "invalid-call", "row-major"),
    ],
)
def test_a_wrong_operand_is_explained(kernel, call, kind, words):
    result = kernel.execute(blas_program(call, "cudaDeviceSynchronize();"))
    assert [finding["kind"] for finding in result.findings] == [kind], result.shown
    assert words in result.shown and 8 in {place["line"] for place in result.findings[0]["locations"]}, result.shown


@on_simulator
def test_a_routine_is_ordered_on_its_stream(kernel):
    start = "cudaStream_t s; cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking); cublasSetStream(h, s);"
    rest = "cublasSscal(h, 24, &one, a, 1); cudaDeviceSynchronize();"
    assert [finding["kind"] for finding in kernel.execute(blas_program(start, rest)).findings] == ["stream-race"]
    assert not kernel.run(blas_program(start, "cudaDeviceSynchronize();", rest)).findings


@on_simulator
def test_another_routine_is_refused_by_name(kernel):
    error = kernel.fail(blas_program("cublasSspr(h, CUBLAS_FILL_MODE_LOWER, 4, &one, a, 1, b);")).error
    assert "`cublasSspr` is not supported on the simulator" in error


def test_a_product_in_a_cell(kernel):
    kernel.run("""let a = DeviceBuffer::from_slice(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    let b = DeviceBuffer::from_slice(&[1.0f32, 0.0, -1.0])?;
    let mut c = DeviceBuffer::<f32>::uninit(2)?;""")
    assert kernel.value("cublas::matmul(2, 1, 3, &a, &b, &mut c)?; c.to_vec()?") == "[-2.0, -2.0]"
    assert (
        "`b` has 3 elements, and these sizes need 6" in kernel.fail("cublas::matmul(2, 2, 3, &a, &b, &mut c)?;").error
    )
    halves = kernel.value("""let h = DeviceBuffer::from_slice(&[1.5, 2.0].map(f16::from_f32))?;
    let mut one = DeviceBuffer::<f32>::uninit(1)?;
    cublas::matmul(1, 1, 2, &h, &h, &mut one)?;
    one.get(0)?""")
    assert halves == "6.25"
    timed = kernel.run("bench(|| cublas::matmul(2, 1, 3, &a, &b, &mut c))?").value
    assert ("median" in timed) == (DEVICE != "sim") and "µs" in timed and "could not run" not in timed, timed


def test_random_numbers_in_a_cell_are_a_programs(kernel):
    printed = kernel.run("""%%cuda
    #include <cstdio>
    #include <curand.h>
    int main() {
        curandGenerator_t g; float *x, host[3];
        cudaMalloc(&x, 12);
        curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT);
        curandSetPseudoRandomGeneratorSeed(g, 1234);
        curandGenerateUniform(g, x, 3);
        cudaMemcpy(host, x, 12, cudaMemcpyDeviceToHost);
        printf("[%.4f, %.4f, %.4f]", host[0], host[1], host[2]);
    }""").stdout
    cell = 'let mut r = DeviceBuffer::<f32>::uninit(3)?; curand::uniform(&mut r, 1234)?; print!("{:.4?}", r.to_vec()?);'
    assert kernel.run(cell).stdout.strip() == printed == "[0.1455, 0.8202, 0.5504]"
    assert "must be even" in kernel.fail("curand::normal(&mut r, 0, 1, 7)?;").error


def test_a_transform_and_its_inverse_in_a_cell(kernel):
    result = kernel.run("""let mut wave = DeviceBuffer::from_slice(&[1.0f32, 0.0, -1.0, 0.0, 1.0, 0.0, -1.0, 0.0])?;
    let mut spectrum = DeviceBuffer::<float2>::uninit(5)?;
    cufft::forward(8, &wave, &mut spectrum)?;
    cufft::inverse(8, &spectrum, &mut wave)?;
    (spectrum.to_vec()?.iter().map(|z| z.x.hypot(z.y).round()).collect::<Vec<_>>(), wave.get(2)?.round())""")
    assert result.value == "([0.0, 0.0, 4.0, 0.0, 0.0], -8.0)"


def test_textures_in_a_cell(kernel):
    kernel.run("""cuda! {
        __global__ void look(cudaTextureObject_t picture, float x, float y, float* seen) {
            *seen = tex2D<float>(picture, x, y);
        }
    }
    fn seen(picture: Texture, x: f32, y: f32) -> Result<f32, CudaError> {
        let mut value = DeviceBuffer::<f32>::uninit(1)?;
        look<<<1, 1>>>(&picture, x, y, &mut value)?;
        value.get(0)
    }
    fn grid() -> Result<Texture, CudaError> { Texture::new(&[1.0f32, 2.0, 3.0, 5.0, 6.0, 7.0], 3, 2) }""")
    values = kernel.value("""[seen(grid()?, 1.5, 1.5)?, seen(grid()?, 9.0, -4.0)?, seen(grid()?.bordered(), 9.0, 0.0)?,
        seen(grid()?.filtered(), 1.0, 1.0)?, seen(grid()?.wrapped(), 1.1, 0.1)?]""")
    assert values == "[6.0, 3.0, 0.0, 3.5, 1.0]"
    assert "takes 8 values, not 3" in kernel.fail("Texture::new(&[0u8; 3], 4, 2)?").error


def test_a_plan_made_from_types_of_elements_and_a_texture_longer_than_its_memory(kernel):
    result = kernel.run("""%%cuda
    #include <cstdio>
    #include <cufftXt.h>
    __global__ void show(cudaTextureObject_t spectrum) {
        for (int i = 0; i < 3; i++) printf("%.0f ", fabsf(tex1Dfetch<float2>(spectrum, i).x));
    }
    int main() {
        float wave[] = {2, 1, 0, 1}, *signal; float2* spectrum;
        cudaMalloc(&signal, sizeof wave), cudaMalloc(&spectrum, 3 * sizeof(float2));
        cudaMemcpy(signal, wave, sizeof wave, cudaMemcpyHostToDevice);
        cufftHandle plan; long long n = 4; size_t work;
        cufftCreate(&plan);
        cufftXtMakePlanMany(plan, 1, &n, NULL, 1, 1, CUDA_R_32F, NULL, 1, 1, CUDA_C_32F, 1, &work, CUDA_C_32F);
        cufftXtExec(plan, signal, spectrum, CUFFT_FORWARD);
        cudaResourceDesc line = {cudaResourceTypeLinear}; cudaTextureDesc plain = {}; cudaTextureObject_t texture;
        line.res.linear = {spectrum, cudaCreateChannelDesc<float2>(), 8 * sizeof(float2)};
        cudaCreateTextureObject(&texture, &line, &plain, NULL);
        show<<<1, 1>>>(texture);
        cudaDeviceSynchronize();
    }""")
    assert result.stdout.split() == ["4", "2", "0"]
