//! The names and types that are read back from real `-G` builds.

use warpbook_compiler::Toolkit;
use warpbook_model::DataType;
use warpbook_ptx::debug::DebugInfo;

fn build(source: &str) -> String {
    warpbook_compiler::compile_text(&Toolkit::find(None).unwrap(), source, "test.cu", &["-G"])
        .unwrap_or_else(|e| panic!("{e}"))
        .ptx
}

fn fields(data_type: &DataType) -> Vec<String> {
    let DataType::Struct { fields, .. } = data_type else { panic!("{data_type:?} is no struct") };
    fields.iter().map(|field| format!("{} {} @{}", field.data_type, field.name, field.offset)).collect()
}

#[test]
fn parameters_have_their_names_and_layouts() {
    let ptx = build(
        "#include <cuda_fp16.h>
         struct Base { int id; };
         struct Node : Base { Node* next; enum Colour { Red } colour; float weights[2][3]; };
         typedef const float Input;
         extern \"C\" __global__ void k(Input* __restrict__ x, Node n, __half2 pair, int, double** rows, bool b) {}",
    );
    let parameters = &DebugInfo::read(&ptx).unwrap().functions["k"].parameters;
    let spelled: Vec<_> = parameters.iter().map(|p| format!("{} {}", p.data_type, p.name)).collect();
    assert_eq!(spelled, ["const float* x", "Node n", "__half2 pair", "int ", "double** rows", "bool b"]);
    assert_eq!(
        fields(&parameters[1].data_type),
        ["int id @0", "Node* next @8", "int colour @16", "float[2][3] weights @20"]
    );
    assert_eq!(fields(&parameters[2].data_type), ["__half x @0", "__half y @2"]);
}

#[test]
fn locals_include_inner_scopes_and_inlined_callees() {
    let ptx = build(
        "__device__ __forceinline__ int pick(int i) { int table[5] = {1, 2, 3, 4, 5}; return table[i]; }
         extern \"C\" __global__ void k(int i) { int a[3]; a[i] = 1; { double d[2]; d[i] = pick(a[0]); } }",
    );
    let locals = &DebugInfo::read(&ptx).unwrap().functions["k"].locals;
    let mut spelled: Vec<_> =
        locals.iter().map(|local| format!("{} {}", local.name, local.data_type)).collect();
    spelled.sort();
    assert_eq!(spelled, ["a int[3]", "d double[2]", "table int[5]"]);
    assert!(locals.windows(2).all(|pair| pair[0].offset + pair[0].data_type.size() <= pair[1].offset));
}

#[test]
fn variables_go_by_their_symbols() {
    let ptx = build(
        "namespace ns { static __device__ float table[4][2]; }
         __constant__ short c[3];
         extern __shared__ float dynamic[];
         __global__ void k() { dynamic[0] = ns::table[1][1] + c[1]; }",
    );
    let variables = DebugInfo::read(&ptx).unwrap().variables;
    assert!(variables.keys().all(|symbol| ptx.contains(&format!(" {symbol}["))));
    let mut spelled: Vec<_> = variables.values().map(|v| format!("{} {}", v.name, v.data_type)).collect();
    spelled.sort();
    assert_eq!(spelled, ["c short[3]", "dynamic float[0]", "ns::table float[4][2]"]);
}

#[test]
fn damaged_sections_are_an_error() {
    let ptx = build("__global__ void k(int* x) { *x = 1; }");
    let info = ptx.find(".debug_info").unwrap();
    assert!(DebugInfo::read(&ptx[..info + 200]).is_err());
    assert_eq!(DebugInfo::read(".version 9.0").unwrap(), DebugInfo::default());
}
