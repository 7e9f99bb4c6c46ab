//! What the learner reads.

use crate::notebook::{Notebook, words};
use std::fmt::Write;

/// Each cell in a new notebook that has run `setup`, with what it was told.
fn transcript(setup: &[&str], cells: &[(&str, &str)]) -> String {
    let mut text = String::new();
    for (flags, cell) in cells {
        let mut notebook = Notebook::of(setup);
        let told = match notebook.define(flags, cell) {
            Ok(warnings) => {
                warnings.iter().map(|warning| format!("{warning}\n")).collect::<String>() + "accepted"
            }
            Err(error) => error.to_string(),
        };
        let told = told.replace(notebook.compiler.toolkit().root().to_str().unwrap(), "TOOLKIT");
        writeln!(text, "> {}\n{told}\n", cell.replace('\n', "\n> ")).unwrap();
    }
    text
}

#[test]
fn errors() {
    let setup = ["#define N 4\ntemplate <class T> __device__ T first(T t) { return t.x; }"];
    let told = transcript(
        &setup,
        &[
            ("", "__global__ void k() {\n\t/* é */ printf(\"中\"); __shared__ int s[2]; s[0] = oops;\n}"),
            ("", "__global__ void k(int* x) {\n  *x = 1\n}"),
            ("", "__global__ void k(int* x) {\n  if (x) {\n}"),
            ("", "__global__ void k() {}\n}"),
            ("", "__device__ int n"),
            ("", "namespace a {\n__global__ void k() {}"),
            ("", "__global__ void k() { /* never closed\n}"),
            ("", "__global__ void k() {\n  printf(“hi”);\n  int n = 2 – 1；\n}"),
            ("", "constexpr int N = 8;"),
            ("", "__global__ void k() { first(1); }"),
            ("", "#if N > 2\n#error N is { too big\n#endif"),
            ("", "#ifdef N\n__global__ void k() {}"),
            ("", "#endif"),
            ("", "#if N +\n#endif"),
            ("", "#define"),
            ("", "__global void k() {}"),
            ("", "__global__ void k() {\n  asm(\"bogus.u32 %0;\" :: \"r\"(1));\n}"),
            ("", "\n__global__ void k(int* x) { __shared__ int s[128][128]; s[*x][1] = 1; *x = s[3][1]; }"),
            ("", "#inclde <stdio.h>"),
            ("", "#include <nowhere.h>"),
            ("", "int twice(int n) { return 2 * n; }\n__global__ void k(int* x) {   *x   =   twice(1); }"),
            ("", "__global__ void c() {}\n__global__ void k() { c<<<1, 1>>>(); cudaDeviceSynchronize(); }"),
            ("-rdc=false", "__global__ void c() {}\n__global__ void k() { c<<<1, 1>>>(); }"),
            ("", "#define A(x) x x x x x x x x\nA(A(A(A(A(A(A(A(A(A(;))))))))))"),
        ],
    );
    insta::assert_snapshot!(told);
}

#[test]
fn an_error_in_a_library_points_at_the_learners_line() {
    let cell = "#include <cuda/std/array>\n\n__device__ cuda::std::array<void, 2> a;";
    let error = Notebook::of(&[]).define("", cell).unwrap_err().to_string();
    assert!(error.starts_with("cell-1:3:0: error: ") && error.contains("/array:"), "{error}");
}

#[test]
fn warnings() {
    let told = transcript(
        &[],
        &[
            (
                "",
                "__global__ void k(float* x) {\n  printf(\"%5zu%%z\\n\", sizeof(x));\n  printf(\"%d\", *x);\n  printf(\"%d\", 1LL);\n  printf(\"%d %d\", 1);\n  printf(\"%lu %.*f\", sizeof(x), 2, *x);\n}",
            ),
            ("", "static __global__ void k() { int unused; }\nconst int for_later = 1;"),
            ("-DN=4", "#define N 8"),
        ],
    );
    insta::assert_snapshot!(told);
}

#[test]
fn lookups() {
    let mut notebook = Notebook::of(&["
        __device__ int helper() { return 1; }
        __device__ int counter;
        __device__ auto table = helper;
        __global__ void promised();
        __global__ void saxpy() {}
        namespace ns { __global__ void inner() {} }
        template <class T, int BLOCK> __global__ void reduce(T* x) { x->y; }"]);
    let mut text = String::new();
    let names = [
        "sapxy",
        "inner",
        "matmul",
        "helper",
        "counter",
        "promised",
        "saxpy<1>",
        "a; b",
        "reduce<float>",
        "reduce<1, 2>",
        "reduce<flaot, 2>",
        "reduce<float, 2>",
    ];
    for name in names {
        writeln!(text, "> {name}\n{}\n", notebook.launch_error(name)).unwrap();
    }
    for name in ["countr", "saxpy", "table"] {
        writeln!(text, "> symbol {name}\n{}\n", notebook.compiler.symbol(name).map(drop).unwrap_err())
            .unwrap();
    }
    insta::assert_snapshot!(text);
}

#[test]
fn flags() {
    let mut notebook = Notebook::of(&[]);
    let bad = [
        "-arch=sm_20",
        "-arch sm91",
        "-arch",
        "-rdc=maybe",
        "-use-fast-math",
        "-linefo",
        "G",
        "-D1=2",
        "-maxrregcount=0",
        "-Xptxas -v,-dlcm=cg",
        "-odir out",
        "-Werror=$(x)",
        "-G=1",
    ];
    let told = bad.map(|flags| notebook.compiler.set_flags(words(flags)).unwrap_err().message);
    insta::assert_snapshot!(told.join("\n"));
}
