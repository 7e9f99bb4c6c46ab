//! Branches, calls and block barriers.

use crate::code::{Barrier, Call, Callee, Op, Reduction, Service, Symbol};
use crate::decode::builder::{Binding, Builder};
use crate::decode::operands::{B32, B64, PREDICATE};
use crate::decode::{Lowered, UNSUPPORTED, malformed};
use crate::lanes::Value;
use warpbook_ptx::Operand;

fn name_of<'m>(b: &Builder<'_, 'm>, index: usize) -> Lowered<&'m str> {
    match b.operand(index)? {
        Operand::Name(name) => Ok(name),
        _ => malformed("a label or function is expected"),
    }
}

pub fn jump(b: &mut Builder) -> Lowered {
    let op = match b.instruction.opcode() {
        "bra" => {
            let target = b.label(name_of(b, 0)?)?;
            match b.guard()? {
                Some((predicate, when)) => Op::Branch { predicate, when, target, is_guard: false },
                None => Op::Jump(target),
            }
        }
        "brx" => Op::Switch { index: b.source(0, B32)?, targets: b.label_table(name_of(b, 1)?)? },
        "ret" => Op::Return,
        "exit" => Op::Exit,
        "nanosleep" => Op::Sleep(b.source(0, B32)?),
        _ => Op::Trap,
    };
    b.emit(op);
    Ok(())
}

/// The service behind a function that no module defines, and how many arguments it takes at least.
fn service(symbol: &str) -> Option<(Service, usize)> {
    let runtime = symbol.strip_prefix("__cudaCDP2").map(|name| name.trim_end_matches("_ptsz"));
    Some(match (symbol, runtime.unwrap_or_default()) {
        ("vprintf", _) => (Service::Printf, 2),
        ("__assertfail", _) => (Service::Assert, 1),
        ("malloc" | "__nv_aligned_device_malloc" | "__nv_aligned_device_malloc_impl", _) => {
            (Service::Malloc, 1)
        }
        ("free", _) => (Service::Free, 1),
        (_, "Malloc") => (Service::CudaMalloc, 2),
        (_, "Free") => (Service::CudaFree, 1),
        (_, "GetParameterBuffer") => (Service::ParameterBuffer, 2),
        (_, "GetParameterBufferV2") => (Service::ParameterBufferFor, 4),
        (_, "LaunchDevice") => (Service::Launch, 6),
        (_, "LaunchDeviceV2") => (Service::LaunchPrepared, 2),
        (_, "GetLastError") => (Service::GetLastError, 0),
        (_, "PeekAtLastError") => (Service::PeekAtLastError, 0),
        (_, "GetErrorName" | "GetErrorString") => (Service::ErrorName, 1),
        (_, "GetDevice") => (Service::GetDevice, 1),
        (_, "GetDeviceCount") => (Service::GetDeviceCount, 1),
        (_, "DeviceGetAttribute") => (Service::GetAttribute, 2),
        (
            _,
            "OccupancyMaxActiveBlocksPerMultiprocessor"
            | "OccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
        ) => (Service::Occupancy, 4),
        (_, "StreamCreateWithFlags" | "EventCreateWithFlags") => (Service::CreateHandle, 1),
        (
            _,
            "StreamDestroy" | "EventDestroy" | "EventRecord" | "EventRecordWithFlags" | "StreamWaitEvent",
        ) => (Service::Succeed, 0),
        (_, "MemcpyAsync") => (Service::Memcpy, 3),
        (_, "MemsetAsync") => (Service::Memset, 3),
        _ => return None,
    })
}

fn list(b: &mut Builder, index: usize, written: bool) -> Lowered<Option<Vec<Value>>> {
    let Ok(Operand::List(items)) = b.operand(index) else { return Ok(None) };
    let value = |item| match item {
        &Operand::Name(_) => b.destination(item, 1),
        _ if written => malformed("a result must be a register or a parameter"),
        _ => b.read(item, B64),
    };
    items.iter().map(value).collect::<Lowered<_>>().map(Some)
}

pub fn call(b: &mut Builder) -> Lowered {
    let results = list(b, 0, true)?;
    let index = usize::from(results.is_some());
    let (name, arguments) = (name_of(b, index)?, list(b, index + 1, false)?.unwrap_or_default());
    let callee = match b.lookup(name) {
        Some(Binding::Symbol(Symbol::Function(function))) => {
            let declared = &b.context.module.functions[function as usize];
            match service(&declared.name).filter(|_| declared.body.is_none()) {
                Some((_, count)) if arguments.len() < count => {
                    return malformed("there are too few arguments");
                }
                Some((service, _)) => Callee::Runtime(service),
                None if declared.is_kernel => return malformed("a kernel cannot be called"),
                None => Callee::Direct(function),
            }
        }
        _ => Callee::Indirect(b.named(name, 0, 2)?),
    };
    b.emit(Op::Call(Box::new(Call {
        callee,
        arguments,
        results: results.unwrap_or_default(),
        roots: Vec::new(),
    })));
    Ok(())
}

pub fn barrier(b: &mut Builder) -> Lowered {
    b.allow(&["cta", "sync", "arrive", "red", "aligned", "popc", "and", "or"])?;
    let reduction = b.choice(&[("popc", Reduction::Count), ("and", Reduction::All), ("or", Reduction::Any)]);
    if reduction.is_some() != b.has("red") {
        return Err(UNSUPPORTED);
    }
    let (first, mut to, mut predicate) =
        (usize::from(reduction.is_some()), Value::default(), Value::default());
    let id = b.source(first, B32)?;
    if reduction.is_some() {
        (to, predicate) = (b.target(B32)?, b.source(b.operand_count() - 1, PREDICATE)?);
    }
    let threads =
        if b.operand_count() > 2 * first + 1 { b.source(first + 1, B32)? } else { Value::default() };
    // Cooperative groups use the unaligned form, but still require the whole block to make the same call.
    let is_aligned =
        b.instruction.opcode() == "bar" || b.has("aligned") || b.context.decoded.lines.has_groups();
    b.emit(Op::Barrier(Box::new(Barrier {
        id,
        threads,
        waits: !b.has("arrive"),
        is_aligned,
        reduction,
        predicate,
        to,
    })));
    Ok(())
}
