//! The tolerant reader and the rewriters, on written PTX and on what NVRTC makes.

use proptest::prelude::*;
use std::collections::{BTreeSet, HashMap};
use warpbook_model::DeviceAddress;
use warpbook_model::image::Slot;
use warpbook_ptx::{self as ptx, Outline};
use warpbook_toolkit::Toolkit;

const MODULE: &str = "\
.version 9.0 .target sm_90a, debug .address_size 64
.extern .func (.param .b64 r) malloc (.param .b64 n);
.visible .global .align 4 .u32 ret = 7; // ret
.const .align 4 .b8 w[12] = {0, 0, 128, 63};
.global .attribute(.managed) .align 8 .u64 p[2] = {generic(ret)+4, generic(w)};
.global .align 4 .b8 big[4096];
.global .v2 .f32 pair, pairs[3]; .global .u16 open[] = {1, 2, 3};
.extern .global .u32 elsewhere;
.visible .entry k(.param .u64 .ptr .align 16 a, .param .f32 b, .param .align 4 .b8 c[12]) .maxntid 64, 2, 1 {
.shared .align 4 .b8 tile[256];
.loc 1 8 3
ld.global.u32 %r1, [ret+4]; @%p1 st.global.v2.u32 [ret], {%r1, %r1};
mov.u64 %rd1, ret; mov.u64 %rd2, w; ret; }
.file 1 \"/tmp/a.cu\"
.section .debug_info { // }
.b64 ret }
";

fn compiled(source: &str, flag: &str) -> String {
    Toolkit::find(None).unwrap().nvrtc(source, "k.cu", &[flag], None).unwrap().ptx
}

fn set<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(String::from).into()
}

fn changed_lines(new: &str) -> Vec<&str> {
    new.lines().filter(|line| !MODULE.lines().any(|old| old == *line)).collect()
}

#[test]
fn an_outline_has_sizes_bounds_and_linkage() {
    let outline = Outline::of(MODULE);
    let sizes: Vec<_> = outline.variables.iter().map(|it| (it.symbol.as_str(), it.bytes)).collect();
    assert_eq!(
        sizes,
        [("ret", 4), ("w", 12), ("p", 16), ("big", 4096), ("pair", 8), ("pairs", 24), ("open", 6)]
    );
    assert_eq!(outline.variable("p").unwrap().points_to, ["ret", "w"]);
    let kernel = outline.kernel("k").unwrap();
    assert_eq!(kernel.parameters, [Slot::Integer(8), Slot::Float(4), Slot::Bytes(12)]);
    assert_eq!((kernel.max_threads, kernel.required_block), (Some(128), None));
    assert_eq!((outline.constant_bytes(), outline.shared_bytes), (12, 256));
    assert_eq!((outline.header.target_number(), outline.header.is_debug), (90, true));
    assert!(
        outline.calls_malloc && outline.uses_heap && !outline.calls_free && !outline.has_function_pointers
    );
    assert_eq!((outline.needs, outline.offers), (set(["malloc", "elsewhere"]), set(["k", "ret"])));
}

#[test]
fn what_code_does_is_told_from_its_instructions_and_not_its_names() {
    let of = |body: &str| Outline::of(&format!(".func f(); .entry k() {{ {body} }}"));
    assert!(of("mov.u64 %rd1, f;").has_function_pointers && !of("call f;").has_function_pointers);
    assert!(of("@!%p red.global.add.u32 [a], 1;").has_atomics && !of("/* atom.add */ bra atom;").has_atomics);
    assert!(of("membar.sys;").has_system_scope && !of("sys: membar.gl;").has_system_scope);
    assert!(Outline::of(".func f(); .global .u64 table[1] = {f};").has_function_pointers);
    assert!(Outline::of(".extern .func (.param .b32 r) __cudaCDP2DeviceGetAttribute();").asks_about_device);
}

#[test]
fn what_the_parser_refuses_is_still_outlined() {
    let text = ".version 99.0 .target sm_990 .novel é 0zz; .entry k(.param .texref t) .pragma \"x\"; .novel 2 { a ? b; }";
    assert!(ptx::parse(text).is_err());
    assert_eq!(Outline::of(text).kernel("k").unwrap().parameters, [Slot::Bytes(8)]);
}

#[test]
fn a_grid_barrier_is_found_through_calls() {
    let source = r#"#include <cooperative_groups.h>
        using namespace cooperative_groups;
        __device__ __noinline__ void wait(grid_group grid) { grid.sync(); }
        extern "C" __global__ void direct() { this_grid().sync(); }
        extern "C" __global__ void called() { wait(this_grid()); }
        extern "C" __global__ void block(int* p) { if (atomicAdd(p + this_grid().thread_rank(), 1)) __trap(); this_thread_block().sync(); }"#;
    for flag in ["-lineinfo", "-G"] {
        let outline = Outline::of(&compiled(source, flag));
        let found =
            ["direct", "called", "block"].map(|entry| outline.kernel(entry).unwrap().synchronises_grid);
        assert_eq!(found, [true, true, false], "{flag}");
    }
}

#[test]
fn only_uses_of_a_variable_are_relocated() {
    let addresses = [("ret", 256), ("w", 512), ("big", 1024)].map(|(name, at)| (name, DeviceAddress(at)));
    assert_eq!(
        changed_lines(&ptx::relocate_variables(MODULE, &addresses.into())),
        [
            ".global .attribute(.managed) .align 8 .u64 p[2] = {256+4, 512};",
            ".global .align 4 .b8 big[1];",
            ".visible .entry k(.param .u64 .ptr .align 16 a, .param .f32 b, .param .align 4 .b8 c[12]) .maxntid 64, 2, 1 { .reg .b64 %variable_100_; mov.u64 %variable_100_, 256;",
            "ld.global.u32 %r1, [%variable_100_+4]; @%p1 st.global.v2.u32 [%variable_100_], {%r1, %r1};",
            "mov.u64 %rd1, 256; mov.u64 %rd2, w; ret; }",
        ]
    );
}

#[test]
fn files_and_initializers_change_in_place() {
    let renamed = ptx::rename_files(MODULE, |path| (path == "/tmp/a.cu").then_some("a.cu"));
    assert_eq!(changed_lines(&renamed), [".file 1 \"a.cu\""]);
    assert_eq!(changed_lines(&ptx::without_initializer(MODULE, "w")), [".const .align 4 .b8 w[12];"]);
    assert_eq!(ptx::source_of_line(MODULE, 12).map(|at| (at.file, at.line)), Some(("/tmp/a.cu".into(), 8)));
}

#[test]
fn linking_defines_each_name_once_and_keeps_private_ones_apart() {
    let head = ".version 9.0 .target sm_90 .address_size 64 .global .align 1 .b8 $str[2] = {65};
        .weak .func (.param .b32 r) both() { ret; }";
    let caller = format!(
        "{head} .extern .func (.param .b32 r) f(); .extern .global .u32 n; .visible .entry k() {{ ret; }} .file 1 \"a.cu\""
    );
    let callee = format!(
        "{head} .visible .global .u32 n = 7; .visible .func (.param .b32 r) f() {{
         .reg .b64 %rd<2>; .loc 1 3 0 mov.u64 %rd1, $str; ret; }} .file 1 \"b.cu\""
    );
    let linked = ptx::link(&[&caller, &callee]);
    let tree = ptx::parse(&linked).unwrap();
    let variables: Vec<_> = tree.variables.iter().map(|it| (it.name.as_str(), it.external)).collect();
    assert_eq!(variables, [("$str", false), ("$str$1", false), ("n", false)]);
    assert_eq!(tree.functions.iter().filter(|function| function.body.is_some()).count(), 3);
    assert!(linked.contains("%rd1, $str$1;") && linked.contains(".loc 10001 3 0"));
    assert_eq!(tree.files[&10001], "b.cu");
}

#[test]
fn a_kernel_is_named_as_the_learner_would() {
    let entries = ["_Z1tIiEvPT_", "__nv_static_18__ef616207_4_b_cu_m__Z1kPi", "_Z5applyPFiiE", "plain"];
    assert_eq!(entries.map(ptx::debug::kernel_name), ["t<int>", "k", "apply", "plain"]);
}

#[test]
fn branches_addresses_and_slow_instructions_are_steered_by_data() {
    for (body, is_steered) in [
        ("if (i < n) x[i] += 2 * x[i + n];", false),
        ("for (int k = 0; k < n; ++k) x[i] = fmaxf(x[i] * 3, x[k / n]);", false),
        ("if (x[i] > 1) x[i + 1] = 0;", true),
        ("x[(int)x[i]] += 1;", true),
        ("x[atomicAdd((int*)x, 1)] = 1;", true),
        ("x[i] = 1 / x[i];", true),
        ("printf(\"%f\", x[i]);", true),
    ] {
        let source =
            format!("extern \"C\" __global__ void k(float* x, int n) {{ int i = threadIdx.x; {body} }}");
        let (ptx, is_only_slow) = (compiled(&source, "-lineinfo"), body.contains("1 / x"));
        assert_eq!(ptx::is_steered_by_data(&ptx, "k"), is_steered, "{body}");
        assert_eq!(ptx::addresses_depend_on_data(&ptx, "k"), is_steered && !is_only_slow, "{body}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_is_read_and_copied_whole(at: prop::sample::Index, cut in 0..60usize, inserted in r#"[\[\]{}();,=@:"/*.é0a-z \n]{0,4}"#) {
        let at = at.index(MODULE.len());
        let text = [&MODULE[..at], &inserted, &MODULE[MODULE.len().min(at + cut)..]].concat();
        prop_assert_eq!(&ptx::relocate_variables(&text, &HashMap::new()), &text);
        let relocated = ptx::relocate_variables(&text, &["ret", "w", "big"].map(|name| (name, DeviceAddress(8))).into());
        prop_assert!(Outline::of(&ptx::link(&[&text, &relocated])).kernels.len() <= 2);
        prop_assert!(ptx::list_kernel(&ptx::without_initializer(&text, "w"), "k").len() <= 1);
    }
}
