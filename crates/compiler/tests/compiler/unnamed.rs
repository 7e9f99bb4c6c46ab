//! A slice holds what the compiler uses without naming it, and so gives what the whole unit gives.

use crate::notebook::{Notebook, stored_constant};
use warpbook_compiler::{Toolkit, compile_text};

const PAIR: &str = "struct Pair { int a[2]; };";

/// Each case is its cells, and the body of a kernel that stores 7. Without the cell that nothing names, it does not
/// compile or stores something else.
const CASES: &[(&[&str], &str)] = &[
    (
        &[
            PAIR,
            "__device__ int* begin(Pair& p) { return p.a; } __device__ int* end(Pair& p) { return p.a + 2; }",
        ],
        "Pair p{{3, 4}}; int end = 0; for (int v : p) end += v; *x = end;",
    ),
    (
        &[
            "template <class R> __device__ int sum(R r) { int s = 0; for (int v : r) s += v; return s; }",
            "namespace n { struct Two { int a[2]; }; }",
            "namespace n { __device__ int* begin(Two& p) { return p.a; } __device__ int* end(Two& p) { return p.a + 2; } }",
        ],
        "*x = sum(n::Two{{3, 4}});",
    ),
    (
        &[
            "struct Both { int a, b; };",
            "namespace std { template <class T> struct tuple_size; template <unsigned long I, class T> struct tuple_element; }",
            "namespace std { template <> struct tuple_size<Both> { static constexpr int value = 2; };
             template <unsigned long I> struct tuple_element<I, Both> { using type = int; }; }",
            "template <unsigned long I> __device__ int get(const Both& p) { return I ? p.a : p.b; }",
        ],
        "auto [first, second] = Both{1, 7}; *x = first;",
    ),
    (&["__device__ constexpr int operator\"\"_more(unsigned long long n) { return n + 1; }"], "*x = 6_more;"),
    (
        &[
            "struct Number { int n; __device__ operator int() const { return n; } };",
            "using Alias = Number;",
            "__device__ int operator+(Alias a, Alias b) { return a.n * b.n; }",
        ],
        "*x = Number{7} + Number{1};",
    ),
    (
        &["struct Base {}; struct Derived : Base {};", "__device__ int operator-(const Base&) { return 7; }"],
        "*x = -Derived{};",
    ),
    (
        &[
            "template <class T> struct Holder { __device__ Holder(T) {} };",
            "__host__ __device__ Holder(char) -> Holder<char[7]>;",
            "template <class T> __device__ int size(Holder<T>*) { return sizeof(T); }",
            "__host__ __device__ Holder(int) -> Holder<double>;",
        ],
        "Holder h(1); *x = size(&h) - 1;",
    ),
    (
        &[
            "struct Arena { int slot; };",
            "__device__ void* operator new(size_t, Arena& a) { return &a.slot; }",
        ],
        "Arena arena; new (arena) int(7); *x = arena.slot;",
    ),
    (
        &[
            "#include <cuda/std/utility>",
            "struct Odd { int n; };",
            "__device__ void swap(Odd& a, Odd&) { a.n = 7; }",
        ],
        "Odd a[1] = {{1}}, b[1] = {{2}}; cuda::std::swap(a, b); *x = a[0].n;",
    ),
    (
        &[
            "#include <calls.cuh>",
            "struct Mine {};",
            "__device__ int hook(Mine) { return 3; }",
            "__device__ int later(int n) { return n; }",
            "template <> struct Extra<Mine> { static constexpr int value = 2; };",
        ],
        "*x = call_hook(Mine{});",
    ),
];

const HEADER: &str = "__device__ int later(int);
template <class T> struct Extra { static constexpr int value = 0; };
template <class T> __device__ int call_hook(T t) { return hook(t) + later(2) + Extra<T>::value; }";

#[test]
fn slices_agree_with_the_whole_unit() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("calls.cuh"), HEADER).unwrap();
    let (toolkit, include) = (Toolkit::find(None).unwrap(), format!("-I{}", folder.path().display()));
    for (cells, body) in CASES {
        let kernel = format!("extern \"C\" __global__ void k(int* x) {{ {body} }}");
        let cells = [cells, &[kernel.as_str()][..]].concat();
        let whole = compile_text(&toolkit, &cells.join("\n"), "whole.cu", &["-std=c++17", &include]);
        assert_eq!(stored_constant(&whole.unwrap().ptx, "k"), 7, "as one unit: {body}");
        for blocks in [cells.clone(), vec![&cells.join("\n")]] {
            let mut notebook = Notebook::of(&[]);
            for block in blocks {
                notebook.define(&include, block).unwrap_or_else(|error| panic!("{block}\n{error}"));
            }
            assert_eq!(notebook.stored_by("k"), 7, "{body}");
        }
    }
}

#[test]
fn a_broken_function_that_a_library_only_might_call_stops_nothing() {
    let mut notebook = Notebook::of(&[
        "struct Thing { int old; }; __device__ int read(Thing t) { return t.old; }",
        "struct Thing { int fresh; };",
        "#include <cstdlib>\n__global__ void k(int* x) { *x = std::abs(Thing{7}.fresh); }",
    ]);
    assert_eq!(notebook.stored_by("k"), 7);
}
