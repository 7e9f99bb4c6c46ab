//! Names in launches, and the choice of compiler.

use crate::notebook::{Notebook, pointer, words};
use std::sync::atomic::Ordering;
use warpbook_compiler::{Block, CompileError};
use warpbook_model::{DataType, Scalar};

#[test]
fn templates_are_named_or_deduced() {
    let mut notebook = Notebook::of(&["
        #define TILE 8
        namespace ns {
        template <class T, int N = 4> __global__ void scale(T a, const T* __restrict__ x) { __shared__ T s[N]; s[0] = a; }
        template <int N, typename In, typename Out> static __global__ void cast(In x[], Out** y) {}
        template <class... T> __global__ void any(T... values) {}
        template <class T> __global__ void two(T* x) {}
        template <class T> __global__ void two(T* x, int n) {}
        __global__ void two(float* x) {}
        }"]);
    let (double, halves) = (DataType::Scalar(Scalar::F64), pointer(Scalar::F16));
    let rows = DataType::Pointer { to: Box::new(pointer(Scalar::U8)), constant: false };
    let mut signatures = |name, arguments: &[DataType]| {
        let kernels = notebook.compiler.kernel(name, arguments).unwrap_or_else(|error| panic!("{error}"));
        let spelled = kernels.iter().map(|kernel| {
            let parameters: Vec<_> =
                kernel.parameters.iter().map(|p| format!("{} {}", p.data_type, p.name)).collect();
            format!("{}({})", kernel.name, parameters.join(", "))
        });
        spelled.collect::<Vec<_>>().join("; ")
    };
    assert_eq!(
        signatures("ns::scale", &[double.clone(), pointer(Scalar::F32)]),
        "ns::scale<float>(float a, const float* x)"
    );
    assert_eq!(signatures("ns :: scale<i32,TILE * 2>", &[]), "ns::scale<int, 8*2>(int a, const int* x)");
    assert_eq!(
        signatures("ns::cast<2>", &[halves.clone(), rows]),
        "ns::cast<2, __half, unsigned char>(__half* x, unsigned char** y)"
    );
    assert_eq!(
        signatures("ns::any", &[double, halves]),
        "ns::any<double, __half*>(double values, __half* values)"
    );
    assert_eq!(
        signatures("ns::two", &[pointer(Scalar::F32)]),
        "ns::two(float* x); ns::two<float>(float* x, int n)"
    );
}

#[test]
fn a_specialization_is_launched_by_its_templates_name() {
    let mut notebook = Notebook::of(&[
        "template <int N> __global__ void k(int* x) { *x = N; }\ntemplate __global__ void k<1>(int*);",
        "template <> __global__ void k<2>(int* x) { *x = 22; }",
    ]);
    assert_eq!(["k<1>", "k<2>", "k<3>"].map(|name| notebook.stored_by(name)), [1, 22, 3]);
}

#[test]
fn line_information_is_in_the_cells_terms() {
    let mut notebook = Notebook::of(&[]);
    let text =
        "\u{feff}__global__ void k(int* x) {\r\n/* é中 */\u{a0}*x = 1;\r\n  x[thread\u{200b}Idx.x] = 2; }"
            .into();
    notebook
        .compiler
        .define(Block { file: "cell-1a".into(), line: 7, column: 9, text, flags: Vec::new() })
        .unwrap();
    let module = notebook.kernel("k").module;
    for ptx in [&module.ptx, module.debug_ptx.as_ref().unwrap()] {
        assert!(
            [".file\t1 \"cell-1a\"", ".loc\t1 8 10", ".loc\t1 9 3"].iter().all(|line| ptx.contains(line)),
            "{ptx}"
        );
    }
}

#[test]
fn a_child_launch_is_relocatable_and_its_neighbour_is_not() {
    let mut notebook = Notebook::of(&[
        "__global__ void child(int) {}",
        "__global__ void parent() { child< < <1, 1> > >(3); }",
    ]);
    let parent = notebook.kernel("parent").module;
    assert!(
        parent.relocatable && parent.ptx.contains("LaunchDevice") && parent.ptx.contains(".entry _Z5childi")
    );
    assert!(!notebook.kernel("child").module.relocatable);
}

#[test]
fn host_code_does_not_break_a_block() {
    let mut notebook = Notebook::of(&["
        #include <limits>
        using namespace std;
        int on_host(int n) { return n; }
        __global__ void plain(int* x) { *x = 1; }
        template <class T> static __global__ void most(int* x) { *x = numeric_limits<T>::max(); }"]);
    assert_eq!((notebook.stored_by("plain"), notebook.stored_by("most<short>")), (1, 32767));
}

const DEVICE_SUM: &str = "#include <cub/cub.cuh>
__global__ void sum(const double* in, double* out, int n) {
    void* scratch = nullptr;
    size_t bytes = 0;
    cub::DeviceReduce::Sum(scratch, bytes, in, out, n);
    cub::DeviceReduce::Sum(malloc(bytes), bytes, in, out, n);
}";

#[test]
fn device_wide_cub_goes_to_nvcc_once() {
    let cache = tempfile::tempdir().unwrap();
    let start = || {
        let mut notebook = Notebook::with_cache(Some(cache.path().into()));
        notebook.run(DEVICE_SUM);
        let module = notebook.kernel("sum").module;
        (notebook, module)
    };
    let files = || {
        use std::os::unix::fs::MetadataExt;
        let mut inodes: Vec<_> =
            cache.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().ino()).collect();
        inodes.sort_unstable();
        inodes
    };
    let (_, first) = start();
    assert!(
        first.relocatable && first.ptx.contains("__cudaCDP2LaunchDevice") && first.ptx.contains("\"cell-1\"")
    );
    assert_eq!(first.variables, []);
    let written = files();
    let (mut notebook, second) = start();
    assert!(first == second && written.len() == 2 && files() == written);
    notebook.run("__global__ void light(int* x) { *x = 1; }");
    assert!(!notebook.kernel("light").module.debug_ptx.as_ref().unwrap().contains("cub"));
}

#[test]
fn forbidding_relocatable_code_gives_the_real_error() {
    let mut notebook = Notebook::of(&[]);
    notebook.compiler.set_flags(words("-rdc=false")).unwrap();
    let error = notebook.define("", DEVICE_SUM).unwrap_err().to_string();
    assert!(
        error.starts_with("cell-1:5:")
            && error.contains("calling a __host__ function")
            && error.contains("dynamic parallelism"),
        "{error}"
    );
}

#[test]
fn an_interrupt_changes_nothing() {
    let mut notebook = Notebook::of(&["__global__ void sum(int* x) { *x = 1; }"]);
    let cancel = notebook.cancel.clone();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            cancel.store(true, Ordering::Relaxed);
        });
        assert_eq!(notebook.define("", DEVICE_SUM), Err(CompileError::Cancelled));
    });
    cancel.store(false, Ordering::Relaxed);
    assert_eq!(notebook.stored_by("sum"), 1);
}
