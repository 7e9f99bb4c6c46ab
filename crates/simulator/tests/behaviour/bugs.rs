//! Bugs beyond the conformance corpus, with the wording of their findings.

use crate::harness::{Bench, lines, render, shape, xorshift};
use crate::kernel;

/// A name, the kind, the blocks and threads, what precedes the kernel, and its body. Both buffers have 64 words.
const BUGS: &[(&str, &str, u32, u32, &str, &str)] = &[
    ("index before the start", "out-of-bounds", 1, 64, "", "out[t] = in[(int)t - 1];"),
    ("unsigned index wraps", "out-of-bounds", 1, 64, "", "out[t] = in[t - 1];"),
    ("int index overflows", "out-of-bounds", 1, 2, "", "int row = t * 50000;\nout[row * 50000] = 1;"),
    ("rows far past the end", "out-of-bounds", 1, 64, "", "out[t] = in[t * 16];"),
    (
        "into the next shared array",
        "out-of-bounds",
        1,
        32,
        "",
        "__shared__ float a[4][4], b[32];\nb[t] = 0; a[t / 4][t % 4] = 1;",
    ),
    (
        "into the next local array",
        "out-of-bounds",
        1,
        1,
        "",
        "int a[4], b[4];\nfor (int k = 0; k <= 4; ++k) a[k] = b[k % 4] = k;",
    ),
    ("past a constant table", "out-of-bounds", 1, 32, "__constant__ short table[8];", "out[t] = table[t];"),
    (
        "a field past the end",
        "out-of-bounds",
        1,
        32,
        "struct P { int x, y; }; __device__ P points[4];",
        "out[t] = points[t].y;",
    ),
    ("no dynamic shared memory", "out-of-bounds", 1, 32, "", "extern __shared__ float s[];\ns[t] = 1;"),
    (
        "a host pointer",
        "out-of-bounds",
        1,
        1,
        "__device__ size_t p = 0x7ffc12345678;",
        "out[0] = *(unsigned*)p;",
    ),
    (
        "malloc counted in elements",
        "out-of-bounds",
        1,
        1,
        "",
        "int* p = (int*)malloc(8);\nfor (int k = 0; k < 8; ++k) p[k] = k;",
    ),
    ("an odd address", "misaligned", 1, 1, "__device__ int x;", "*(int*)((char*)&x + 1) = 42;"),
    ("a full heap", "null-pointer", 16, 256, "", "char* p = (char*)malloc(4096);\np[0] = 1;"),
    (
        "a returned local",
        "use-after-free",
        1,
        1,
        "__device__ int* f() { int a[2] = {1, 2}; int* p = a; return p; }",
        "out[0] = *f();",
    ),
    ("freeing an argument", "invalid-free", 1, 1, "", "free(out);"),
    (
        "runaway recursion",
        "stack-overflow",
        1,
        1,
        "__device__ int f(int n) { return f(n + 1) + f(n + 2); }",
        "out[0] = f(0);",
    ),
    ("a lane outside its mask", "barrier", 1, 32, "", "out[t] = __shfl_sync(0xFFFF, t, 0);"),
    ("a barrier in each branch", "barrier", 1, 64, "", "if (t % 2) __syncthreads();\nelse __syncthreads();"),
    ("a barrier in a guard", "barrier", 1, 64, "", "if (t < 32) __syncthreads();\nout[t] = 1;"),
    (
        "a barrier in a reduction's guard",
        "barrier",
        1,
        64,
        "",
        "for (int s = 32; s; s /= 2)\nif (t < s) { out[t] += out[t + s]; __syncthreads(); }\nif (t == 0) out[0] += 1;",
    ),
    (
        "a barrier in an uneven loop",
        "barrier",
        1,
        64,
        "__device__ void wait() { __syncthreads(); }",
        "if (t == 63) return;\nfor (int k = t; k < 100; k += 64) wait();\nout[t] = 1;",
    ),
    (
        "a shuffle against a barrier",
        "deadlock",
        1,
        32,
        "",
        "if (t < 16) out[t] = __shfl_sync(~0u, t, 0);\n__syncthreads();",
    ),
    ("a lock never released", "deadlock", 2, 1, "", "while (atomicCAS(out, 0, 1) != 0) {}"),
    (
        "a child with too large a block",
        "invalid-launch",
        1,
        1,
        "__global__ void child() {}",
        "child<<<1, 2048>>>();",
    ),
    (
        "a local passed to a child",
        "invalid-launch",
        1,
        1,
        "__global__ void child(int* p) { *p = 1; } __device__ __noinline__ int* id(int* p) { return p; }",
        "int x;\nchild<<<1, 1>>>(id(&x));",
    ),
    ("a lost update", "race", 1, 64, "", "if (in[t] % 2) out[0] += 1;"),
    ("everyone writes one word", "race", 1, 64, "", "out[0] = t;"),
    ("a slot read before its atomic", "race", 1, 32, "", "unsigned slot = out[0];\natomicAdd(out, 1);"),
    ("a stencil in place", "race", 2, 32, "", "unsigned v = out[max(i, 1) - 1];\nout[i] = v + 1;"),
    (
        "no second barrier",
        "race",
        1,
        64,
        "",
        "__shared__ unsigned s[64];\nfor (int k = 0; k < 2; ++k) {\ns[t] = 1;\n__syncthreads();\nout[t] += s[63 - t];\n}",
    ),
    (
        "a flag with no fence",
        "race",
        2,
        1,
        "",
        "out[1 + i] = 5;\nif (atomicAdd(out, 1) == 1) out[3] = out[1] + out[2];",
    ),
    (
        "a sum never set",
        "uninitialized",
        1,
        32,
        "",
        "unsigned sum;\nfor (int k = 0; k < 4; ++k) sum += in[k];\nout[t] = sum;",
    ),
    (
        "a histogram never cleared",
        "uninitialized",
        1,
        32,
        "",
        "__shared__ int bins[4];\natomicAdd(&bins[t % 4], 1);",
    ),
    (
        "a local array taken for shared",
        "uninitialized",
        1,
        32,
        "",
        "int a[32]; a[t] = t; __syncthreads();\nout[t] = a[31 - t];",
    ),
    ("garbage printed", "uninitialized", 1, 1, "", "__shared__ int s[2];\nprintf(\"%d\", s[1]);"),
    ("a shuffle from no lane", "uninitialized", 1, 16, "", "out[t] = 1 + __shfl_down_sync(~0u, t, 8);"),
];

#[test]
fn each_bug_is_found_and_explained() {
    let (mut wording, mut wrong) = (String::new(), Vec::new());
    for &(name, kind, blocks, threads, preamble, body) in BUGS {
        let findings = Bench::new(shape(blocks, threads), &xorshift(64), 64)
            .rehearse(&kernel(preamble, body).debug, None)
            .findings;
        if !matches!(&findings[..], [only] if only.kind().name() == kind) {
            wrong.push(name);
        }
        wording += &format!("# {name}\n{}\n", render(&findings));
    }
    insta::assert_snapshot!(wording);
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn races_on_single_bytes_of_a_large_array_are_found() {
    for (body, places) in [
        ("bytes[i] += 1;\nif (i == 9000) bytes[77] = 9;", [3, 4]),
        ("char v = bytes[i + 1];\nbytes[i] = v + 1;", [3, 4]),
        ("bytes[i] = 1; __syncthreads();\nchar v = bytes[i] + bytes[i ^ 64];\nbytes[i] = v;", [4, 5]),
        ("if (i < 4096) out[i] += 1;\nif (i == 9000) bytes[16383] = 9;", [3, 4]),
    ] {
        let builds = kernel("#define bytes ((char*)out)", body);
        let findings = Bench::new(shape(64, 256), &[0], 4097).launch(&builds.debug, true).findings;
        let mut found: Vec<_> = findings
            .iter()
            .filter(|it| it.kind() == warpbook_model::FindingKind::Race)
            .flat_map(lines)
            .collect();
        found.sort_unstable();
        assert_eq!(found, places, "{body}");
    }
}

#[test]
fn a_host_pointer_among_the_arguments_is_named() {
    let (host, mut bench) = ([0u32; 4], Bench::new(shape(1, 4), &[0], 4));
    bench.input = warpbook_model::DeviceAddress(host.as_ptr() as u64);
    let outcome = bench.launch(&kernel("", "out[t] = in[t];").optimised, false);
    assert_eq!(outcome.error.unwrap().code(), warpbook_model::ErrorCode::ILLEGAL_ADDRESS);
    insta::assert_snapshot!(render(&outcome.findings));
}

#[test]
fn what_the_simulator_lacks_is_no_finding() {
    let builds = kernel("", "out[t] = tex1Dfetch<unsigned>((cudaTextureObject_t)in, t);");
    let outcome = Bench::new(shape(1, 1), &[0], 1).launch(&builds.optimised, true);
    assert_eq!(outcome.findings, []);
    assert_eq!(outcome.error, Some(warpbook_model::SimulatorError::Unsupported("texture memory".into())));
}
