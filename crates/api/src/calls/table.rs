//! Every call that the server knows: its parameters, its flags and what it does.
//!
//! A name that starts with `cuda` is a function of the runtime with exactly these parameters. The others are sent
//! by the parts of the stub that are written by hand.

use super::Flag::*;
use super::Operation::*;
use super::*;
use crate::channel::{Stop, check_among, check_flags, fail};
use crate::copies::{DEVICE_TO_DEVICE, Pitched};
use crate::simulated::{MOST_ATTRIBUTES, NodeKind, NodeWork};
use warpbook_model::{DeviceAddress, ErrorCode};

pub static SECTIONS: [&[Signature]; 5] = [STUB, OPERATIONS, QUERIES, OTHERS, GRAPHS];

type P<T> = Pointer<T>;

const STUB: &[Signature] = calls!(Stub(backend): {
    begin(toolkit_version: u32) => { backend.program().toolkit_version = toolkit_version; Ok(0) };
    end() => { backend.finish(); backend.program().finish(); Ok(0) };
    timed(start: Event, end: Event) => { backend.follower()?.enter_events([start.id(), end.id()]); Ok(0) };
    begin_graph(stream: Stream) => Ok(backend.follower()?.begin_graph(stream).into());
    graph_step(after: Bytes) => { backend.follower()?.begin_step(&bytemuck::pod_collect_to_vec(&after.0)); Ok(0) };
    end_graph() => { backend.follower()?.end_graph(); Ok(0) };
    close_pages(scratch: Address) => Ok(backend.follower()?.close_pages(scratch)? as u64);
    leave_pages_open(is_for_good: i32) => { backend.follower()?.leave_pages_open(is_for_good != 0); Ok(0) };
    touch(address: Address, is_write: i32, protection: P<u32>) => {
        let allowed = backend.touched(address, is_write != 0)?;
        backend.program().channel.give(protection, allowed.bits()).map(|()| 0)
    };
    touch_range(start: Address, bytes: u64, is_write: i32) =>
        backend.open_range((DeviceAddress(start), bytes), is_write != 0).map(|()| 0);
    input(to: Address, most: u64) => backend.program().diagnostics.input(to, most);
    add_unit(unit: u64, ptx: Address, ptx_bytes: u64, debug_ptx: Address, debug_bytes: u64,
            is_relocatable: i32) =>
        backend.program().add_unit(unit, [(ptx, ptx_bytes), (debug_ptx, debug_bytes)], is_relocatable != 0);
    add_symbol(unit: u64, address: Address, is_managed: u32, name: Bytes) =>
        { backend.program().code.add_symbol(unit, address, name.text(), is_managed != 0); Ok(0) };
    parameter_sizes(function: Address, sizes: P<u32>, room: u64) =>
        backend.program().parameter_sizes(function, sizes, room);
    array_made(array: Array) => { backend.program().arrays.insert(array); Ok(0) };
    begin_range(id: u64, name: Bytes) => { backend.mark_range(id, Some(name.text())); Ok(0) };
    end_range(id: u64) => { backend.mark_range(id, None); Ok(0) };
    name_source(number: u64, text: Bytes) => { backend.program().diagnostics.name_source(number, text.text()); Ok(0) };
    read_clock() => { backend.read_clock(); Ok(0) };
    mixed_types(names: Bytes) => { backend.program().mixed_types(&names.text()); Ok(0) };
    fill_value(value: f64, is_floating: i32, element: Bytes) =>
        { backend.program().check_typed_fill(value, element.text(), is_floating != 0); Ok(0) };
    past_host_allocation(is_destination: i32, bytes: u64, room: u64, size: u64, frame: u64) =>
        { backend.program().past_host_allocation(is_destination != 0, [bytes, room, size], frame); Ok(0) };
});

fn launch_call(function: Address, shape: Shape, is_cooperative: u32, arguments: Bytes) -> LaunchCall {
    LaunchCall { function, shape, arguments: arguments.0.into(), is_cooperative: is_cooperative != 0 }
}

const OPERATIONS: &[Signature] = calls!(Operation(_nothing): {
    cudaMalloc(result: P<Address>, bytes: u64) [Allocates] =>
        Allocate { result, bytes, kind: AllocationKind::Device, flags: 0 };
    cudaMallocManaged(result: P<Address>, bytes: u64, flags: u32) [Allocates] =>
        Allocate { result, bytes, kind: AllocationKind::Managed, flags };
    cudaMallocHost(result: P<Address>, bytes: u64) [Allocates] =>
        Allocate { result, bytes, kind: AllocationKind::Pinned, flags: 0 };
    cudaHostAlloc(result: P<Address>, bytes: u64, flags: u32) [Allocates] =>
        Allocate { result, bytes, kind: AllocationKind::Pinned, flags };
    cudaMallocPitch(result: P<Address>, pitch: P<u64>, width: u64, rows: u64) [Allocates] =>
        AllocatePitched { result, pitch, width, rows };
    cudaMallocAsync(result: P<Address>, bytes: u64, stream: Stream) =>
        AllocateInStream { result, bytes, pool: None, stream };
    cudaMallocFromPoolAsync(result: P<Address>, bytes: u64, pool: Pool, stream: Stream) =>
        AllocateInStream { result, bytes, pool: Some(pool), stream };
    cudaFree(address: Address) [Frees] => Free { address, is_pinned: false };
    cudaFreeHost(address: Address) [Frees] => Free { address, is_pinned: true };
    cudaFreeAsync(address: Address, stream: Stream) [Frees] => FreeInStream(address, stream);

    cudaMemcpy(to: Address, from: Address, bytes: u64, direction: u32) =>
        Copy(Transfer::flat(to, from, bytes, direction), None);
    cudaMemcpyAsync(to: Address, from: Address, bytes: u64, direction: u32, stream: Stream) =>
        Copy(Transfer::flat(to, from, bytes, direction), Some(stream));
    cudaMemcpy2D(to: Address, to_pitch: u64, from: Address, from_pitch: u64, width: u64, rows: u64,
            direction: u32) =>
        Copy(Transfer::rows(Pitched::new(to, to_pitch), Pitched::new(from, from_pitch), width, rows,
            direction), None);
    cudaMemcpy2DAsync(to: Address, to_pitch: u64, from: Address, from_pitch: u64, width: u64, rows: u64,
            direction: u32, stream: Stream) =>
        Copy(Transfer::rows(Pitched::new(to, to_pitch), Pitched::new(from, from_pitch), width, rows,
            direction), Some(stream));
    cudaMemcpyToSymbol(symbol: Address, other: Address, bytes: u64, offset: u64, direction: u32) =>
        CopySymbol(SymbolCopy::to(symbol, other, bytes, offset, direction), None);
    cudaMemcpyToSymbolAsync(symbol: Address, other: Address, bytes: u64, offset: u64, direction: u32,
            stream: Stream) =>
        CopySymbol(SymbolCopy::to(symbol, other, bytes, offset, direction), Some(stream));
    cudaMemcpyFromSymbol(other: Address, symbol: Address, bytes: u64, offset: u64, direction: u32) =>
        CopySymbol(SymbolCopy::from(symbol, other, bytes, offset, direction), None);
    cudaMemcpyFromSymbolAsync(other: Address, symbol: Address, bytes: u64, offset: u64, direction: u32,
            stream: Stream) =>
        CopySymbol(SymbolCopy::from(symbol, other, bytes, offset, direction), Some(stream));
    cudaMemset(to: Address, value: i32, bytes: u64) =>
        Set(Fill::rows(Pitched::new(to, bytes), value, bytes, 1), None);
    cudaMemsetAsync(to: Address, value: i32, bytes: u64, stream: Stream) =>
        Set(Fill::rows(Pitched::new(to, bytes), value, bytes, 1), Some(stream));
    cudaMemset2D(to: Address, pitch: u64, value: i32, width: u64, rows: u64) =>
        Set(Fill::rows(Pitched::new(to, pitch), value, width, rows), None);
    cudaMemset2DAsync(to: Address, pitch: u64, value: i32, width: u64, rows: u64, stream: Stream) =>
        Set(Fill::rows(Pitched::new(to, pitch), value, width, rows), Some(stream));
    cudaMemset3D(to: PitchedPointer, value: i32, extent: Extent) =>
        Set(Fill::bytes(to.into(), value, extent), None);
    cudaMemset3DAsync(to: PitchedPointer, value: i32, extent: Extent, stream: Stream) =>
        Set(Fill::bytes(to.into(), value, extent), Some(stream));

    launch(function: Address, grid: Dim, block: Dim, shared_bytes: u64, stream: Stream, is_cooperative: u32,
            arguments: Bytes) =>
        Launch(launch_call(function, shape(grid, block, shared_bytes), is_cooperative, arguments), stream);
    rehearse(handle: u64, scratch: Address, restarted: Event, function: Address, grid: Dim, block: Dim,
            shared_bytes: u64, stream: Stream, is_cooperative: u32, arguments: Bytes) =>
        Rehearse(RehearsalRequest { launch: launch_call(function, shape(grid, block, shared_bytes),
            is_cooperative, arguments), stream, handle, scratch, restarted });
    last_wait(output: Bytes) [AfterFault] => LastWait(output.0);

    cudaStreamCreate(result: P<Stream>) => CreateStream { result, flags: 0, priority: 0 };
    cudaStreamCreateWithFlags(result: P<Stream>, flags: u32) => CreateStream { result, flags, priority: 0 };
    cudaStreamCreateWithPriority(result: P<Stream>, flags: u32, priority: i32) =>
        CreateStream { result, flags, priority };
    cudaStreamDestroy(stream: Stream) => DestroyStream(stream);
    cudaStreamSynchronize(stream: Stream) => WaitForStream(stream);
    cudaStreamQuery(stream: Stream) => WaitForStream(stream);
    cudaStreamWaitEvent(stream: Stream, event: Event, flags: u32) => Await { stream, event, flags };
    cudaEventCreate(result: P<Event>) => CreateEvent { result, flags: 0 };
    cudaEventCreateWithFlags(result: P<Event>, flags: u32) => CreateEvent { result, flags };
    cudaEventDestroy(event: Event) => DestroyEvent(event);
    cudaEventRecord(event: Event, stream: Stream) => Record { event, stream, flags: 0 };
    cudaEventRecordWithFlags(event: Event, stream: Stream, flags: u32) => Record { event, stream, flags };
    cudaEventSynchronize(event: Event) => WaitForEvent(event);
    cudaEventQuery(event: Event) => WaitForEvent(event);
    cudaEventElapsedTime(result: P<f32>, start: Event, end: Event) => Elapsed { result, start, end };

    cudaDeviceSynchronize() => WaitForDevice;
    cudaDeviceReset() [AfterFault] => Reset;
    cudaSetDevice(device: i32) => SetDevice(device);
    cudaGetLastError() [AfterFault, ReadsError] => LastError { clears: true };
    cudaPeekAtLastError() [AfterFault, ReadsError] => LastError { clears: false };
});

const QUERIES: &[Signature] = calls!(Query(rt, c = rt.channel()): {
    cudaRuntimeGetVersion(result: P<u32>) [AfterFault] => c.give(result, rt.toolkit_version());
    cudaDriverGetVersion(result: P<u32>) [AfterFault] => c.give(result, rt.toolkit_version());
    cudaGetDeviceCount(result: P<u32>) [AfterFault] => c.give(result, 1);
    cudaGetDevice(result: P<u32>) [AfterFault] => c.give(result, 0);
    cudaChooseDevice(result: P<u32>, wanted: Address) => c.give(result, 0);
    cudaInitDevice(device: i32, device_flags: u32, flags: u32) =>
        rt.check_device(device).and_then(|()| if flags == 1 { rt.set_device_flags(device_flags) } else { Ok(()) });
    cudaSetValidDevices(devices: P<i32>, count: u32) =>
        c.take_all(devices, count.into())?.into_iter().try_for_each(|it| rt.check_device(it));
    cudaGetDeviceProperties(name: P<u8>, device: i32) [AfterFault] =>
        rt.check_device(device).and_then(|()| c.give_all(name, rt.context.properties().name.as_bytes()));
    describe_device(attributes: P<[u32; MOST_ATTRIBUTES]>, memory: P<u64>) [AfterFault] =>
        rt.describe_device(attributes, memory);
    cudaDeviceGetAttribute(result: P<u32>, attribute: u32, device: i32) [AfterFault] =>
        c.give(result, rt.attribute(attribute, device)?);
    cudaDeviceGetPCIBusId(result: P<u8>, room: i32, device: i32) =>
        c.give_all(result, rt.bus_id(room, device)?);
    cudaDeviceCanAccessPeer(result: P<u32>, device: i32, peer: i32) =>
        rt.check_device(device).and(rt.check_device(peer)).and_then(|()| c.give(result, 0));
    cudaDeviceGetP2PAttribute(result: P<u32>, attribute: u32, device: i32, peer: i32) =>
        rt.refuse_peer(device, peer, ErrorCode::INVALID_DEVICE);
    cudaDeviceEnablePeerAccess(peer: i32, flags: u32) =>
        rt.refuse_peer(0, peer, ErrorCode::PEER_ACCESS_UNSUPPORTED);
    cudaDeviceDisablePeerAccess(peer: i32) =>
        rt.check_device(peer).and(fail(ErrorCode::PEER_ACCESS_NOT_ENABLED, "the device has no peer"));
    cudaDeviceGetLimit(result: P<u64>, limit: u32) => c.give(result, rt.limit(limit)?);
    cudaDeviceSetLimit(limit: u32, value: u64) => rt.set_limit(limit, value);
    cudaGetDeviceFlags(result: P<u32>) => c.give(result, rt.device_flags());
    cudaSetDeviceFlags(flags: u32) => rt.set_device_flags(flags);
    cudaDeviceGetCacheConfig(result: P<u32>) => c.give(result, rt.preferences.cache);
    cudaDeviceSetCacheConfig(cache: u32) =>
        check_among(cache, 0..=3, "cudaFuncCache").map(|()| rt.preferences.cache = cache);
    // Banks are four bytes wide on every GPU that the toolkit compiles for.
    cudaDeviceGetSharedMemConfig(result: P<u32>) => c.give(result, 1);
    cudaDeviceSetSharedMemConfig(banks: u32) => Ok(());
    // No line ever persists, as there is no cache.
    cudaCtxResetPersistingL2Cache() => Ok(());

    cudaMemGetInfo(free: P<u64>, total: P<u64>) =>
        c.give_if_wanted(free, rt.context.free_memory()?)
            .and_then(|()| c.give_if_wanted(total, rt.context.properties().total_memory));
    cudaPointerGetAttributes(result: P<PointerAttributes>, address: Address) =>
        c.give(result, rt.pointer_attributes(address)?);
    cudaHostGetDevicePointer(result: P<Address>, address: Address, flags: u32) =>
        check_flags(flags, 0).and_then(|()| c.give(result, rt.mapped_address(address)?));
    cudaGetSymbolSize(result: P<u64>, symbol: Address) => c.give(result, rt.symbol(symbol)?.1);
    // Where managed memory lies changes only its speed.
    cudaMemPrefetchAsync(address: Address, bytes: u64, location: MemoryLocation, flags: u32,
            stream: Stream) =>
        check_flags(flags, 0).and_then(|()| rt.prefetch(address, bytes, location));
    cudaMemAdvise(address: Address, bytes: u64, advice: u32, location: MemoryLocation) =>
        rt.advise(address, bytes, advice, location);
    cudaStreamAttachMemAsync(stream: Stream, address: Address, bytes: u64, flags: u32) =>
        rt.attach(stream, address, bytes, flags);

    cudaFuncGetAttributes(result: P<KernelAttributes>, function: Address) =>
        c.give(result, rt.kernel_attributes(function)?);
    cudaFuncSetAttribute(function: Address, attribute: u32, value: u32) =>
        rt.set_kernel_attribute(function, attribute, value);
    cudaKernelSetAttributeForDevice(function: Address, attribute: u32, value: u32, device: i32) =>
        rt.set_kernel_attribute(function, attribute, value);
    cudaFuncSetCacheConfig(function: Address, cache: u32) =>
        check_among(cache, 0..=3, "cudaFuncCache").and_then(|()| rt.load(function).map(drop));
    cudaFuncSetSharedMemConfig(function: Address, banks: u32) => rt.load(function).map(drop);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(result: P<u32>, function: Address, threads: i32,
            shared_bytes: u64) =>
        c.give(result, rt.resident_blocks(function, threads, shared_bytes)?);
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(result: P<u32>, function: Address, threads: i32,
            shared_bytes: u64, flags: u32) =>
        check_flags(flags, 1).and_then(|()| c.give(result, rt.resident_blocks(function, threads, shared_bytes)?));
    cudaOccupancyAvailableDynamicSMemPerBlock(result: P<u64>, function: Address, blocks: u32, threads: i32) =>
        c.give(result, rt.spare_shared_bytes(function, blocks, threads)?);

    cudaStreamGetFlags(stream: Stream, result: P<u32>) =>
        c.give(result, rt.stream_options(stream)?.is_non_blocking.into());
    cudaStreamGetPriority(stream: Stream, result: P<i32>) =>
        c.give(result, rt.stream_options(stream)?.priority);
    cudaStreamGetId(stream: Stream, result: P<u64>) =>
        rt.stream(stream).and_then(|_| c.give(result, stream.handle));
    cudaStreamGetDevice(stream: Stream, result: P<u32>) => rt.stream(stream).and_then(|_| c.give(result, 0));
    cudaDeviceGetStreamPriorityRange(least: P<i32>, greatest: P<i32>) =>
        rt.give_priority_range(least, greatest);
    cudaStreamGetAttribute(stream: Stream, attribute: u32, result: P<[u32; 8]>) =>
        c.give(result, rt.stream_hint(stream, attribute)?);
    cudaStreamSetAttribute(stream: Stream, attribute: u32, value: P<[u32; 8]>) =>
        rt.set_stream_hint(stream, attribute, c.take(value)?);
    cudaStreamCopyAttributes(to: Stream, from: Stream) => rt.copy_stream_hints(to, from);
    cudaStreamIsCapturing(stream: Stream, status: P<u32>) =>
        rt.describe_capture(stream, status, [P::new(0); 5]);
    cudaStreamGetCaptureInfo(stream: Stream, status: P<u32>, id: P<u64>, graph: P<Graph>, nodes: P<Address>,
            edges: P<Address>, count: P<u64>) =>
        rt.describe_capture(stream, status, [id, graph, nodes, edges, count]);
    cudaThreadExchangeStreamCaptureMode(mode: P<u32>) =>
        c.give(mode, rt.exchange_capture_mode(c.take(mode)?)?);

    cudaDeviceGetDefaultMemPool(result: P<Pool>, device: i32) =>
        rt.check_device(device).and_then(|()| c.give(result, crate::simulated::DEFAULT_POOL));
    cudaDeviceGetMemPool(result: P<Pool>, device: i32) =>
        rt.check_device(device).and_then(|()| c.give(result, rt.pools.current));
    cudaDeviceSetMemPool(device: i32, pool: Pool) =>
        rt.check_device(device).and_then(|()| rt.pools.choose(pool));
    cudaMemPoolCreate(result: P<Pool>, properties: P<PoolProperties>) =>
        c.give(result, rt.create_pool(c.take(properties)?)?);
    cudaMemPoolDestroy(pool: Pool) => rt.pools.destroy(pool);
    cudaMemPoolTrimTo(pool: Pool, kept: u64) => rt.pools.trim(pool, kept);
    cudaMemPoolGetAttribute(pool: Pool, attribute: u32, result: Address) =>
        rt.get_pool_attribute(pool, attribute, result);
    cudaMemPoolSetAttribute(pool: Pool, attribute: u32, value: Address) =>
        rt.set_pool_attribute(pool, attribute, value);
    cudaMemPoolGetAccess(result: P<u32>, pool: Pool, location: P<MemoryLocation>) =>
        c.give(result, rt.pool_access(pool, c.take(location)?)?);
    cudaMemPoolSetAccess(pool: Pool, access: P<PoolAccess>, count: u64) =>
        rt.set_pool_access(pool, &c.take_all(access, count)?);
    cudaDeviceGraphMemTrim(device: i32) => rt.check_device(device).and_then(|()| rt.release_reservations());
});

const OTHERS: &[Signature] = calls!(Other(rt, c = rt.channel()): {
    place_managed() => rt.place_managed_variables();

    cudaMalloc3D(result: P<PitchedPointer>, extent: Extent) [Allocates] => rt.allocate_box(result, extent);
    cudaHostRegister(address: Address, bytes: u64, flags: u32) [Allocates] =>
        check_flags(flags, 0xf).and_then(|()| rt.register_host(address, bytes));
    cudaHostUnregister(address: Address) [Allocates] => rt.unregister_host(address);
    cudaGetSymbolAddress(result: P<Address>, symbol: Address) => c.give(result, rt.symbol(symbol)?.0);
    cudaLaunchHostFunc(stream: Stream, function: Address, data: Address) =>
        rt.launch_host_function(stream, HostFunction { function, data });
    cudaStreamAddCallback(stream: Stream, callback: Address, data: Address, flags: u32) =>
        check_flags(flags, 0).and_then(|()| rt.add_callback(stream, callback));
    due_host_function(result: P<HostFunction>) => c.give(result, rt.due_host_function());

    cudaMemcpyPeer(to: Address, to_device: i32, from: Address, from_device: i32, bytes: u64) =>
        rt.copy_between([to_device, from_device], Transfer::flat(to, from, bytes, DEVICE_TO_DEVICE), None);
    cudaMemcpyPeerAsync(to: Address, to_device: i32, from: Address, from_device: i32, bytes: u64,
            stream: Stream) =>
        rt.copy_between([to_device, from_device], Transfer::flat(to, from, bytes, DEVICE_TO_DEVICE),
            Some(stream));
    cudaMemcpy3D(copy: P<CopyParameters>) => rt.copy(rt.box_transfer(c.take(copy)?)?, None);
    cudaMemcpy3DAsync(copy: P<CopyParameters>, stream: Stream) =>
        rt.copy(rt.box_transfer(c.take(copy)?)?, Some(stream));
    cudaMemcpy3DPeer(copy: P<PeerCopyParameters>) => rt.copy_box_between(c.take(copy)?, None);
    cudaMemcpy3DPeerAsync(copy: P<PeerCopyParameters>, stream: Stream) =>
        rt.copy_box_between(c.take(copy)?, Some(stream));
    // The older forms run on from one row of an array into the next.
    cudaMemcpyToArray(to: Array, x: u64, y: u64, from: Address, bytes: u64, direction: u32) =>
        rt.copy(Transfer::flat(rt.textures.corner(to, x, y, 0)?.start, from, bytes, direction), None);
    cudaMemcpyToArrayAsync(to: Array, x: u64, y: u64, from: Address, bytes: u64, direction: u32,
            stream: Stream) =>
        rt.copy(Transfer::flat(rt.textures.corner(to, x, y, 0)?.start, from, bytes, direction), Some(stream));
    cudaMemcpyFromArray(to: Address, from: Array, x: u64, y: u64, bytes: u64, direction: u32) =>
        rt.copy(Transfer::flat(to, rt.textures.corner(from, x, y, 0)?.start, bytes, direction), None);
    cudaMemcpyFromArrayAsync(to: Address, from: Array, x: u64, y: u64, bytes: u64, direction: u32,
            stream: Stream) =>
        rt.copy(Transfer::flat(to, rt.textures.corner(from, x, y, 0)?.start, bytes, direction), Some(stream));
    cudaMemcpyArrayToArray(to: Array, to_x: u64, to_y: u64, from: Array, x: u64, y: u64, bytes: u64,
            direction: u32) =>
        rt.copy(Transfer::flat(rt.textures.corner(to, to_x, to_y, 0)?.start, rt.textures.corner(from, x, y,
            0)?.start, bytes, direction), None);
    cudaMemcpy2DToArray(to: Array, x: u64, y: u64, from: Address, pitch: u64, width: u64, rows: u64,
            direction: u32) =>
        rt.copy(Transfer::rows(rt.textures.corner(to, x, y, width)?, Pitched::new(from, pitch), width, rows,
            direction), None);
    cudaMemcpy2DToArrayAsync(to: Array, x: u64, y: u64, from: Address, pitch: u64, width: u64, rows: u64,
            direction: u32, stream: Stream) =>
        rt.copy(Transfer::rows(rt.textures.corner(to, x, y, width)?, Pitched::new(from, pitch), width, rows,
            direction), Some(stream));
    cudaMemcpy2DFromArray(to: Address, pitch: u64, from: Array, x: u64, y: u64, width: u64, rows: u64,
            direction: u32) =>
        rt.copy(Transfer::rows(Pitched::new(to, pitch), rt.textures.corner(from, x, y, width)?, width, rows,
            direction), None);
    cudaMemcpy2DFromArrayAsync(to: Address, pitch: u64, from: Array, x: u64, y: u64, width: u64, rows: u64,
            direction: u32, stream: Stream) =>
        rt.copy(Transfer::rows(Pitched::new(to, pitch), rt.textures.corner(from, x, y, width)?, width, rows,
            direction), Some(stream));
    cudaMemcpy2DArrayToArray(to: Array, to_x: u64, to_y: u64, from: Array, x: u64, y: u64, width: u64,
            rows: u64, direction: u32) =>
        rt.copy(Transfer::rows(rt.textures.corner(to, to_x, to_y, width)?, rt.textures.corner(from, x, y,
            width)?, width, rows, direction), None);

    cudaMallocArray(result: P<Array>, format: P<ChannelFormat>, width: u64, height: u64,
            flags: u32) [Allocates] =>
        c.give(result, rt.allocate_array(c.take(format)?, Extent { width, height, depth: 0 }, flags)?);
    cudaMalloc3DArray(result: P<Array>, format: P<ChannelFormat>, extent: Extent, flags: u32) [Allocates] =>
        c.give(result, rt.allocate_array(c.take(format)?, extent, flags)?);
    cudaFreeArray(array: Array) => rt.free_array(array);
    cudaArrayGetInfo(format: P<ChannelFormat>, extent: P<Extent>, flags: P<u32>, array: Array) =>
        rt.describe_array(array, format, extent, flags);
    cudaGetChannelDesc(format: P<ChannelFormat>, array: Array) =>
        rt.describe_array(array, format, P::new(0), P::new(0));
    cudaCreateTextureObject(result: P<u64>, resource: P<Resource>, sampling: P<Sampling>, view: Address) =>
        c.give(result, rt.create_object(c.take(resource)?, Some(c.take(sampling)?), view != 0)?);
    cudaCreateSurfaceObject(result: P<u64>, resource: P<Resource>) =>
        c.give(result, rt.create_object(c.take(resource)?, None, false)?);
    cudaDestroyTextureObject(object: u64) => rt.destroy_object(object);
    cudaDestroySurfaceObject(object: u64) => rt.destroy_object(object);
});

/// Adds the rows of the calls that give a node its work: in a new node, in an old one, and in an executable graph.
macro_rules! with_node_calls {
    ($rt:ident, $c:ident, { $($rows:tt)* } {
        $($add:ident $($set:ident $exec_set:ident)? ($($parameter:ident: $type:ty),*) => $work:expr;)*
    }) => {
        with_node_calls!(@rows $rt, $c, { $($rows)* } $({ $add [$($set $exec_set)?] ($($parameter: $type),*) $work })*)
    };
    (@rows $rt:ident, $c:ident, { $($rows:tt)* }) => { calls!(Other($rt, $c = $rt.channel()): { $($rows)* }) };
    (@rows $rt:ident, $c:ident, { $($rows:tt)* } {
        $add:ident [] ($($parameter:ident: $type:ty),*) $work:expr
    } $($rest:tt)*) => {
        with_node_calls!(@rows $rt, $c, {
            $($rows)*
            $add(result: P<Node>, graph: Graph, after: P<Node>, count: u64 $(, $parameter: $type)*) =>
                { let work = $work; $c.give(result, $rt.add_node(graph, $c.take_all(after, count)?, work)?) };
        } $($rest)*)
    };
    (@rows $rt:ident, $c:ident, { $($rows:tt)* } {
        $add:ident [$set:ident $exec_set:ident] ($($parameter:ident: $type:ty),*) $work:expr
    } $($rest:tt)*) => {
        with_node_calls!(@rows $rt, $c, {
            $($rows)*
            $set(node: Node $(, $parameter: $type)*) => { let work = $work; $rt.set_node(None, node, work) };
            $exec_set(instance: Instance, node: Node $(, $parameter: $type)*) =>
                { let work = $work; $rt.set_node(Some(instance), node, work) };
        } { $add [] ($($parameter: $type),*) $work } $($rest)*)
    };
}

const GRAPHS: &[Signature] = with_node_calls!(rt, c, {
    cudaStreamBeginCapture(stream: Stream, mode: u32) => rt.begin_capture(stream, None, Vec::new(), mode);
    cudaStreamBeginCaptureToGraph(stream: Stream, graph: Graph, after: P<Node>, edges: P<u64>, count: u64,
            mode: u32) =>
        rt.begin_capture(stream, Some(graph), rt.dependencies(after, edges, count)?, mode);
    cudaStreamEndCapture(stream: Stream, result: P<Graph>) => rt.end_capture(stream, result);
    cudaStreamUpdateCaptureDependencies(stream: Stream, after: P<Node>, edges: P<u64>, count: u64,
            flags: u32) =>
        rt.update_capture(stream, rt.dependencies(after, edges, count)?, flags);

    cudaGraphCreate(result: P<Graph>, flags: u32) => c.give(result, rt.create_graph(flags)?);
    cudaGraphClone(result: P<Graph>, graph: Graph) =>
        rt.graphs.forbid_memory(graph, "cloned").and_then(|()| c.give(result, rt.graphs.copy(graph)?));
    cudaGraphDestroy(graph: Graph) => rt.graphs.destroy(graph).and_then(|()| rt.release_reservations());
    cudaGraphDestroyNode(node: Node) => rt.graphs.remove(node);
    cudaGraphAddDependencies(graph: Graph, from: P<Node>, to: P<Node>, edges: P<u64>, count: u64) =>
        rt.graphs.set_edges(graph, rt.dependencies(from, edges, count)?, c.take_all(to, count)?, true);
    cudaGraphRemoveDependencies(graph: Graph, from: P<Node>, to: P<Node>, edges: P<u64>, count: u64) =>
        rt.graphs.set_edges(graph, rt.dependencies(from, edges, count)?, c.take_all(to, count)?, false);
    cudaGraphGetNodes(graph: Graph, nodes: P<Node>, count: P<u64>) =>
        rt.give_list(rt.graphs.members(graph)?, nodes, P::new(0), count);
    cudaGraphGetRootNodes(graph: Graph, nodes: P<Node>, count: P<u64>) =>
        rt.give_list(&rt.graphs.roots(graph)?, nodes, P::new(0), count);
    cudaGraphGetEdges(graph: Graph, from: P<Node>, to: P<Node>, edges: P<u64>, count: P<u64>) =>
        rt.give_edges(graph, [from, to, edges], count);
    cudaGraphNodeGetDependencies(node: Node, nodes: P<Node>, edges: P<u64>, count: P<u64>) =>
        rt.give_list(&rt.graphs.node(node)?.after, nodes, edges, count);
    cudaGraphNodeGetDependentNodes(node: Node, nodes: P<Node>, edges: P<u64>, count: P<u64>) =>
        rt.give_list(&rt.graphs.dependents(node)?, nodes, edges, count);
    cudaGraphNodeGetType(node: Node, result: P<u32>) =>
        c.give(result, rt.graphs.node(node)?.work.kind() as u32);
    cudaGraphNodeFindInClone(result: P<Node>, node: Node, clone: Graph) =>
        c.give(result, rt.graphs.copy_of(node, clone)?);
    drawn_graph(graph: Graph, text: P<Address>, bytes: P<u64>) => rt.give_drawing(graph, text, bytes);
    unwritten_file(path: Bytes) =>
        fail(ErrorCode::OPERATING_SYSTEM, format!("`{}` cannot be written", path.text()));

    cudaGraphAddNode(result: P<Node>, graph: Graph, after: P<Node>, edges: P<u64>, count: u64,
            node: P<u32>) =>
        {
            let work = rt.any_work(node)?;
            c.give(result, rt.add_node(graph, rt.dependencies(after, edges, count)?, work)?)
        };
    cudaGraphNodeSetParams(node: Node, parameters: P<u32>) =>
        { let work = rt.any_work(parameters)?; rt.set_node(None, node, work) };
    cudaGraphExecNodeSetParams(instance: Instance, node: Node, parameters: P<u32>) =>
        { let work = rt.any_work(parameters)?; rt.set_node(Some(instance), node, work) };
    cudaGraphExecChildGraphNodeSetParams(instance: Instance, node: Node, child: Graph) =>
        rt.set_node(Some(instance), node, NodeWork::Child(child));
    cudaGraphKernelNodeGetParams(node: Node, result: P<KernelParameters>) =>
        rt.describe_node(node, NodeKind::Kernel, result.address());
    cudaGraphMemcpyNodeGetParams(node: Node, result: P<CopyParameters>) =>
        rt.describe_node(node, NodeKind::Copy, result.address());
    cudaGraphMemsetNodeGetParams(node: Node, result: P<FillParameters>) =>
        rt.describe_node(node, NodeKind::Fill, result.address());
    cudaGraphHostNodeGetParams(node: Node, result: P<HostFunction>) =>
        rt.describe_node(node, NodeKind::Host, result.address());
    cudaGraphChildGraphNodeGetGraph(node: Node, result: P<Graph>) =>
        rt.describe_node(node, NodeKind::Child, result.address());
    cudaGraphEventRecordNodeGetEvent(node: Node, result: P<Event>) =>
        rt.describe_node(node, NodeKind::Record, result.address());
    cudaGraphEventWaitNodeGetEvent(node: Node, result: P<Event>) =>
        rt.describe_node(node, NodeKind::Await, result.address());
    cudaGraphMemAllocNodeGetParams(node: Node, result: P<AllocationParameters>) =>
        rt.describe_node(node, NodeKind::Allocate, result.address());
    cudaGraphMemFreeNodeGetParams(node: Node, result: P<Address>) =>
        rt.describe_node(node, NodeKind::Free, result.address());
    cudaGraphKernelNodeGetAttribute(node: Node, attribute: u32, result: P<[u32; 8]>) =>
        c.give(result, rt.node_hint(node, attribute)?);
    cudaGraphKernelNodeSetAttribute(node: Node, attribute: u32, value: P<[u32; 8]>) =>
        rt.set_node_hint(node, attribute, c.take(value)?);
    cudaGraphKernelNodeCopyAttributes(to: Node, from: Node) => rt.copy_node_hints(to, from);

    cudaGraphInstantiate(result: P<Instance>, graph: Graph, flags: u64) =>
        c.give(result, rt.instantiate(graph, flags)?);
    cudaGraphInstantiateWithFlags(result: P<Instance>, graph: Graph, flags: u64) =>
        c.give(result, rt.instantiate(graph, flags)?);
    cudaGraphInstantiateWithParams(result: P<Instance>, graph: Graph, parameters: P<InstanceParameters>) =>
        rt.instantiate_with(result, graph, parameters);
    cudaGraphExecDestroy(instance: Instance) => rt.destroy_instance(instance);
    cudaGraphExecGetFlags(instance: Instance, result: P<u64>) =>
        c.give(result, rt.instances.get(instance)?.flags);
    cudaGraphExecUpdate(instance: Instance, graph: Graph, result: P<UpdateResult>) =>
        rt.update_instance(instance, graph, result);
    cudaGraphUpload(instance: Instance, stream: Stream) =>
        rt.instances.get(instance).and_then(|_| rt.stream(stream).map(drop));
    cudaGraphLaunch(instance: Instance, stream: Stream) => rt.launch_graph(instance, stream);
    rest_of_graph() => rt.run_rest_of_graph();
    cudaGraphNodeGetEnabled(instance: Instance, node: Node, result: P<u32>) =>
        c.give(result, (*rt.is_enabled(instance, node)?).into());
    cudaGraphNodeSetEnabled(instance: Instance, node: Node, value: u32) =>
        rt.is_enabled(instance, node).map(|it| *it = value != 0);
} {
    cudaGraphAddKernelNode cudaGraphKernelNodeSetParams cudaGraphExecKernelNodeSetParams
        (kernel: P<KernelParameters>) => rt.kernel_work(c.take(kernel)?)?;
    cudaGraphAddMemcpyNode cudaGraphMemcpyNodeSetParams cudaGraphExecMemcpyNodeSetParams
        (copy: P<CopyParameters>) => NodeWork::Copy(rt.box_transfer(c.take(copy)?)?);
    cudaGraphAddMemcpyNode1D cudaGraphMemcpyNodeSetParams1D cudaGraphExecMemcpyNodeSetParams1D
        (to: Address, from: Address, bytes: u64, direction: u32) =>
            NodeWork::Copy(Transfer::flat(to, from, bytes, direction));
    cudaGraphAddMemcpyNodeToSymbol cudaGraphMemcpyNodeSetParamsToSymbol cudaGraphExecMemcpyNodeSetParamsToSymbol

        (symbol: Address, other: Address, bytes: u64, offset: u64, direction: u32) =>
        NodeWork::Copy(rt.symbol_transfer(SymbolCopy::to(symbol, other, bytes, offset, direction))?);
    cudaGraphAddMemcpyNodeFromSymbol cudaGraphMemcpyNodeSetParamsFromSymbol cudaGraphExecMemcpyNodeSetParamsFromSymbol

        (other: Address, symbol: Address, bytes: u64, offset: u64, direction: u32) =>
        NodeWork::Copy(rt.symbol_transfer(SymbolCopy::from(symbol, other, bytes, offset, direction))?);
    cudaGraphAddMemsetNode cudaGraphMemsetNodeSetParams cudaGraphExecMemsetNodeSetParams
        (fill: P<FillParameters>) => NodeWork::Fill(c.take(fill)?.try_into()?);
    cudaGraphAddHostNode cudaGraphHostNodeSetParams cudaGraphExecHostNodeSetParams (host: P<HostFunction>) =>
        NodeWork::Host(c.take(host)?);
    cudaGraphAddEventRecordNode cudaGraphEventRecordNodeSetEvent cudaGraphExecEventRecordNodeSetEvent (event: Event) =>

        NodeWork::Record(event);
    cudaGraphAddEventWaitNode cudaGraphEventWaitNodeSetEvent cudaGraphExecEventWaitNodeSetEvent (event: Event) =>

        NodeWork::Await(event);
    cudaGraphAddChildGraphNode (child: Graph) => NodeWork::Child(child);
    cudaGraphAddEmptyNode () => NodeWork::Empty;
    cudaGraphAddMemAllocNode (allocation: P<AllocationParameters>) => rt.allocation_work(allocation)?;
    cudaGraphAddMemFreeNode (address: Address) => NodeWork::Free(rt.reservation(address)?);
});
