//! State on the device that outlives a module.

use crate::client::*;
use std::sync::Arc;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::device::{Check, Limit};
use warpbook_model::{CompiledModule, DataType, DeviceAddress, ErrorCode, Symbol, Variable};

fn ints(len: u64) -> DataType {
    DataType::Array { of: Box::new(INT), len }
}

fn pointer() -> DataType {
    DataType::Pointer { to: Box::new(INT), constant: false }
}

/// A module with the declarations and `test(int* out) { body }`.
fn using(declarations: &str, variables: &[Variable], body: &str) -> CompiledModule {
    module(
        &format!("{declarations}\nextern \"C\" __global__ void test(int* out) {{ {body} }}"),
        variables,
        &[],
    )
}

/// Runs the module's kernel on one thread, which must find no bug, and returns what it left in `out`.
#[track_caller]
fn result(client: &mut Client, module: CompiledModule) -> i32 {
    let (kernel, out) = (client.load(module), client.buffer(&[0]));
    assert_eq!((client.run(kernel, shape(1, 1), &[out]), client.findings()), (Reply::Done, vec![]));
    client.read(out, 1)[0]
}

fn locate(client: &mut Client, variable: &Variable, module: CompiledModule) -> DeviceAddress {
    client.address(Request::Locate(Symbol { variable: variable.clone(), module: Arc::new(module) }))
}

#[test]
fn a_variable_keeps_its_value_until_it_is_defined_again() {
    let mut client = Client::new(Check::On);
    let (source, variables) =
        ("__device__ int ret = 5, zeros[3];", [variable("ret", INT), variable("zeros", ints(3))]);
    assert_eq!(
        result(&mut client, using(source, &variables, "*out = ret++ + zeros[2]; zeros[*out - 3] = 10;")),
        5
    );
    assert_eq!(result(&mut client, using(source, &variables, "*out = atomicAdd(&ret, 1) + zeros[2];")), 16);
    let address = locate(&mut client, &variables[0], using(source, &variables, ""));
    assert_eq!(client.read(address, 1), [7]);
    assert!(failed(client.write(address, &[1, 2])).message.contains("`ret` has only 1 element"));

    let again = [Variable { definition: 2, ..variables[0].clone() }, variables[1].clone()];
    assert_eq!(result(&mut client, using(source, &again, "*out = ret + zeros[2];")), 15);
}

#[test]
fn a_constant_reaches_every_module() {
    let mut client = Client::new(Check::On);
    let (source, variables) = ("__constant__ int weights[3] = {1, 2, 3};", [variable("weights", ints(3))]);
    let reader = |index| using(source, &variables, &format!("*out = weights[*out + {index}];"));
    let address = locate(&mut client, &variables[0], using(source, &variables, ""));
    assert_eq!(result(&mut client, reader(1)), 2);
    assert_eq!(client.write(address.offset(4), &[20, 30]), Reply::Done);
    assert_eq!([0, 1, 2].map(|index| result(&mut client, reader(index))), [1, 20, 30]);
    client.done(submit(Command::Fill { to: address, count: 3, pattern: 7i32.to_le_bytes().to_vec().into() }));
    assert_eq!(result(&mut client, reader(2)), 7);
}

#[test]
fn an_initialiser_points_at_the_shared_variable() {
    let mut client = Client::new(Check::On);
    let table = "__device__ int table[4] = {1, 2, 3};";
    let variables = [variable("table", ints(4)), variable("third", pointer()), variable("word", pointer())];
    assert_eq!(result(&mut client, using(table, &variables[..1], "*out = table[2] *= 10;")), 30);
    let all = format!("{table} __device__ int* third = &table[2]; __device__ const char* word = \"hi\";");
    assert_eq!(result(&mut client, using(&all, &variables, "*out = ++*third;")), 31);
    assert_eq!(
        result(&mut client, using(&all, &variables, "*out = table[2] + word[1];")),
        31 + i32::from(b'i')
    );
}

#[test]
fn a_function_pointer_outlives_its_module() {
    let mut client = Client::new(Check::Auto);
    let functions =
        "__device__ int twice(int x) { return 2 * x; } __device__ int square(int x) { return x * x; }
        __device__ int (*op)(int) = twice;";
    let variables = [variable("op", pointer())];
    assert_eq!(result(&mut client, using(functions, &variables, "*out = op(5);")), 10);
    assert_eq!(result(&mut client, using(functions, &variables, "*out = op(6); op = square;")), 12);
    let moved = format!(
        "__device__ __noinline__ int pad(int x) {{ return x % 7 + 1; }} __device__ int (*own)(int) = pad; {functions}"
    );
    assert_eq!(result(&mut client, using(&moved, &variables, "*out = op(7) + own(*out);")), 50);
}

#[test]
fn an_object_made_in_one_module_takes_virtual_calls_in_another() {
    let mut client = Client::new(Check::Auto);
    let source = "struct Shape { __device__ virtual int area() const = 0; };
        struct Square : Shape { int side = 6; __device__ int area() const override { return side * side; } };
        __device__ Shape* held;";
    let variables = [variable("held", pointer())];
    assert_eq!(result(&mut client, using(source, &variables, "held = new Square; *out = 1;")), 1);
    assert_eq!(result(&mut client, using(source, &variables, "*out = held->area();")), 36);
}

#[test]
fn the_heap_belongs_to_the_device() {
    let mut client = Client::new(Check::On);
    assert_eq!(client.number(Request::GetLimit(Limit::MallocHeapSize)), 8 << 20);
    let (source, variables) = ("__device__ int* block;", [variable("block", pointer())]);
    let make = using(
        source,
        &variables,
        "block = (int*)malloc(16 << 20); if (block) block[9] = 42; *out = !!block;",
    );
    client.load(make.clone());
    client.done(Request::SetLimit(Limit::MallocHeapSize, 64 << 20));
    assert_eq!(client.number(Request::GetLimit(Limit::MallocHeapSize)), 64 << 20);
    assert_eq!(result(&mut client, make), 1);
    assert_eq!(result(&mut client, using(source, &variables, "*out = block[9]; free(block);")), 42);

    let failure = failed(client.ask(Request::SetLimit(Limit::MallocHeapSize, 128 << 20)));
    assert_eq!(failure.code, ErrorCode::INVALID_VALUE);
    insta::assert_snapshot!(failure);
}

#[test]
fn a_large_variable_is_freed_when_it_is_defined_again() {
    let mut client = Client::with_environment(&[("WARPBOOK_MEMORY_LIMIT", "24M")]);
    let defined = |definition| {
        let variables = [Variable { definition, ..variable("big", ints(4 << 20)) }];
        using("__device__ int big[4 << 20];", &variables, "*out = big[(4 << 20) - 1] += 3;")
    };
    let first = client.load(defined(1));
    assert_eq!([1, 1, 2, 3].map(|definition| result(&mut client, defined(definition))), [3, 6, 3, 3]);
    let out = client.buffer(&[0]);
    assert_eq!((client.run(first, shape(1, 1), &[out]), client.read(out, 1)), (Reply::Done, vec![3]));
}

#[test]
fn a_child_launch_shares_variables_with_other_modules() {
    let mut client = Client::new(Check::Auto);
    let source = "__device__ int total = 100; __constant__ int step = 2;";
    let variables = [variable("total", INT), variable("step", INT)];
    let parent = format!(
        "{source} __global__ void child() {{ atomicAdd(&total, step); }}
        extern \"C\" __global__ void test(int* out) {{ child<<<2, 8>>>(); *out = 1; }}"
    );
    assert_eq!(result(&mut client, module(&parent, &variables, &["-rdc=true"])), 1);
    assert_eq!(result(&mut client, using(source, &variables, "*out = total;")), 132);
}
