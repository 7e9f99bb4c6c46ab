//! Kernels and symbols as the compiler makes them from accumulated definitions.

use crate::client::*;
use warpbook_compiler::{Block, Compiler};
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::DeviceAddress;
use warpbook_model::device::Check;

fn compiler(text: &str) -> Compiler {
    let mut compiler = Compiler::new(TOOLKIT.clone(), None, Default::default());
    compiler.set_architecture((9, 0));
    compiler
        .define(Block { file: "cell.cu".into(), line: 1, column: 1, text: text.into(), flags: vec![] })
        .unwrap();
    compiler
}

#[track_caller]
fn run(client: &mut Client, compiler: &mut Compiler, name: &str, arguments: &[DeviceAddress]) {
    let kernel = compiler.kernel(name, &[]).unwrap().remove(0);
    let id = kernel.id;
    client.done(Request::Load(kernel));
    assert_eq!((client.run(id, shape(1, 1), arguments), client.findings()), (Reply::Done, vec![]));
}

#[test]
fn private_and_nested_variables_are_shared_with_or_without_relocation() {
    let mut compiler = compiler(
        "static __device__ int hidden = 1;
        namespace ns { __device__ int nested[2] = {0, 10}; static __constant__ int step = 100; }
        __device__ int next() { static int calls = 0; return ++calls; }
        __global__ void bump() { hidden += 1; ns::nested[1] += ns::step; next(); }
        __global__ void look(int* out) { out[0] = hidden; out[1] = ns::nested[1]; out[2] = next(); }",
    );
    let mut client = Client::new(Check::On);
    let out = client.uninit(3);
    compiler.set_flags(vec!["-rdc=true".into()]).unwrap();
    run(&mut client, &mut compiler, "bump", &[]);
    let step = client.address(Request::Locate(compiler.symbol("ns::step").unwrap()));
    assert_eq!(client.write(step, &[1000]), Reply::Done);
    compiler.set_flags(vec!["-G".into()]).unwrap();
    run(&mut client, &mut compiler, "bump", &[]);
    compiler.set_flags(vec![]).unwrap();
    run(&mut client, &mut compiler, "look", &[out]);
    assert_eq!(client.read(out, 3), [3, 1110, 3]);
}

#[test]
fn cub_reduces_from_device_code() {
    let mut compiler = compiler(
        "#include <cub/cub.cuh>
        __global__ void total(const int* in, int* out) {
            size_t bytes = 0;
            cub::DeviceReduce::Sum(nullptr, bytes, in, out, 50000);
            cub::DeviceReduce::Sum(malloc(bytes), bytes, in, out, 50000);
        }",
    );
    let mut client = Client::new(Check::Auto);
    let (input, out) = (client.buffer(&(0..50_000).collect::<Vec<_>>()), client.uninit(1));
    run(&mut client, &mut compiler, "total", &[input, out]);
    assert_eq!(client.read(out, 1), [1_249_975_000]);
}
