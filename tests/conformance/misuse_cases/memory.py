"""Allocations, copies, fills, pools and pointers' attributes."""

from conformance.misuse_cases.world import DEVICE, HOST, SIZE, UNIFIED, create_pool, location, value
from cuwire.bindings import driver as cu

KINDS = ("memory", "pinned", "managed", "registered", "pooled", "host pool", "variable", "pageable")
POINTER = cu.CUpointer_attribute
ATTRIBUTES = ["CONTEXT", "MEMORY_TYPE", "DEVICE_POINTER", "HOST_POINTER", "SYNC_MEMOPS", "BUFFER_ID", "IS_MANAGED"]
ATTRIBUTES += ["DEVICE_ORDINAL", "RANGE_START_ADDR", "RANGE_SIZE", "MAPPED", "ALLOWED_HANDLE_TYPES", "ACCESS_FLAGS"]
ATTRIBUTES += ["MEMPOOL_HANDLE"]


def address_of(w, kind):
    if kind == "host pool":
        pool = create_pool(3)[1]
        cu.cuMemPoolSetAccess(pool, [access(3)], 1)
        return int(cu.cuMemAllocFromPoolAsync(SIZE, pool, 0)[1])
    return int(cu.cuModuleGetGlobal(w.module, "table")[1]) if kind == "variable" else getattr(w, kind)


def attributes(address):
    def shown(name, found):
        if name in ("CONTEXT", "BUFFER_ID", "MEMPOOL_HANDLE"):
            return int(found) != 0
        return int(found) - address if name.endswith(("POINTER", "ADDR")) and int(found) else found

    def both(name):
        attribute = POINTER["CU_POINTER_ATTRIBUTE_" + name]
        one = value(cu.cuPointerGetAttribute(attribute, address + 8), lambda found: shown(name, found))
        return [one, value(cu.cuPointerGetAttributes(1, [attribute], address + 8), lambda found: shown(name, *found))]

    return {name: both(name) for name in ATTRIBUTES}


def uses(w, address):
    return {
        "range": value(cu.cuMemGetAddressRange(address + 8), lambda base, size: [int(base) - address, size]),
        "device pointer": value(cu.cuMemHostGetDevicePointer(address + 8, 0), lambda found: int(found) - address),
        "host flags": value(cu.cuMemHostGetFlags(address)),
        "fill": cu.cuMemsetD8(address, 0, 4),
        "device side of HtoD": cu.cuMemcpyHtoD(address, w.pageable + 64, 4),
        "device side of DtoH": cu.cuMemcpyDtoH(w.pageable + 64, address, 4),
        "target of DtoD": cu.cuMemcpyDtoD(address, w.memory2, 4),
        "source of DtoD": cu.cuMemcpyDtoD(w.memory2, address, 4),
        "host side of HtoD": cu.cuMemcpyHtoD(w.memory2, address, 4),
        "host side of DtoH": cu.cuMemcpyDtoH(address, w.memory2, 4),
        "copy past the end": cu.cuMemcpy(w.memory2, address + 8, SIZE - 4),
        "prefetch": cu.cuMemPrefetchAsync(address, 4, location(), 0, 0) if address != w.pageable else None,
        "advise": cu.cuMemAdvise(address, 4, 1, location()) if address != w.pageable else None,
        "wait": cu.cuCtxSynchronize(),
    }


def copy_2d(w, call=cu.cuMemcpy2D, **changes):
    fields = {"srcMemoryType": HOST, "srcHost": w.pageable, "srcPitch": 64, "WidthInBytes": 32, "Height": 4}
    fields |= {"dstMemoryType": DEVICE, "dstDevice": w.memory, "dstPitch": 64}
    return call(cu.CUDA_MEMCPY2D(**fields | changes))


def copy_3d(w, **changes):
    fields = {"srcMemoryType": DEVICE, "srcDevice": w.memory2, "srcPitch": 64, "srcHeight": 4, "WidthInBytes": 32}
    fields |= {"dstMemoryType": DEVICE, "dstDevice": w.memory, "dstPitch": 64, "dstHeight": 4, "Height": 4, "Depth": 2}
    return cu.cuMemcpy3D(cu.CUDA_MEMCPY3D(**fields | changes))


def access(flags, number=0):
    return cu.CUmemAccessDesc(location=location(1, number), flags=flags)


def usage(pool):
    return [value(cu.cuMemPoolGetAttribute(pool, attribute)) for attribute in (7, 8)]


def pool_usage(w):
    address = cu.cuMemAllocFromPoolAsync(1000, w.pool, w.stream)[1]
    steps = [usage(w.pool), cu.cuMemFreeAsync(address, w.stream), usage(w.pool), cu.cuStreamSynchronize(w.stream)]
    return [*steps, value(cu.cuMemPoolGetAttribute(w.pool, 5)), cu.cuMemPoolSetAttribute(w.pool, 8, 0), usage(w.pool)]


def destroy_used_pool(w):
    address = cu.cuMemAllocFromPoolAsync(16, w.pool, 0)[1]
    return [cu.cuMemPoolDestroy(w.pool), cu.cuMemsetD8(address, 0, 16), cu.cuMemFreeAsync(address, 0)]


def hints(w):
    address = int(cu.cuMemAllocManaged(1 << 18, 1)[1])

    def ask(size):
        return [value(cu.cuMemRangeGetAttribute(8 if n == 3 else 4, n, address, size)) for n in range(1, 6)]

    steps = [ask(1 << 18), *(cu.cuMemAdvise(address, 1 << 16, advice, location()) for advice in (1, 3, 5))]
    steps += [
        cu.cuMemPrefetchAsync(address, 1 << 16, location(2), 0, 0),
        cu.cuCtxSynchronize(),
        ask(1 << 16),
        ask(1 << 18),
    ]
    steps += [*(cu.cuMemAdvise(address, 1 << 16, advice, location()) for advice in (2, 4, 6)), ask(1 << 16)]
    return [*steps, cu.cuMemRangeGetAttribute(8, 1, address, 4), cu.cuMemFree(address)]


FREES = {
    "cuMemFree": cu.cuMemFree,
    "cuMemFreeHost": cu.cuMemFreeHost,
    "cuMemFreeAsync": lambda address: cu.cuMemFreeAsync(address, 0),
    "cuMemHostUnregister": cu.cuMemHostUnregister,
}


def freed(free, kind):
    def case(w):
        address = address_of(w, kind)
        return {"inside": free(address + 8), "once": free(address), "twice": free(address)}

    return case


CASES = {
    **{f"attributes of {kind}": lambda w, kind=kind: attributes(address_of(w, kind)) for kind in KINDS},
    **{f"uses of {kind}": lambda w, kind=kind: uses(w, address_of(w, kind)) for kind in KINDS},
    **{
        f"{name} of {kind}": freed(free, kind)
        for name, free in FREES.items()
        for kind in KINDS
        if kind != "variable" and (name, kind) != ("cuMemFreeAsync", "memory")  # a second free races with the first
    },
    **{f"{name} of null": lambda w, free=free: free(0) for name, free in FREES.items()},
    "attribute of null": lambda w: [cu.cuPointerGetAttribute(2, 0), value(cu.cuPointerGetAttributes(1, [2], 0))],
    "use after free": lambda w: [
        cu.cuMemFree(w.memory),
        cu.cuPointerGetAttribute(2, w.memory),
        cu.cuMemsetD8(w.memory, 0, 4),
        cu.cuMemcpyHtoD(w.memory, w.pageable, 4),
    ],
    "allocate nothing": lambda w: [cu.cuMemAlloc(0), cu.cuMemAllocManaged(0, 1), cu.cuMemAllocPitch(0, 1, 4)],
    "pin nothing": lambda w: [value(cu.cuMemHostAlloc(0, 0)), value(cu.cuMemAllocHost(0))],
    "allocate nothing from a pool": lambda w: value(cu.cuMemAllocAsync(0, 0)),
    "more than the address space": lambda w: [cu.cuMemAlloc(1 << 60), cu.cuMemAllocAsync(1 << 60, 0)],
    "alignment": lambda w: [address % 256 for address in (w.memory, w.pinned, w.managed, w.pooled)],
    "bad flags for pinned memory": lambda w: cu.cuMemHostAlloc(16, 64),
    "flags of pinned memory": lambda w: [value(cu.cuMemHostGetFlags(cu.cuMemHostAlloc(16, f)[1])) for f in (1, 2, 4)],
    "bad flags for managed memory": lambda w: [cu.cuMemAllocManaged(16, flags) for flags in (0, 3, 4)],
    "bad flags for a device pointer": lambda w: cu.cuMemHostGetDevicePointer(w.pinned, 1),
    "pitch": lambda w: [value(cu.cuMemAllocPitch(width, 2, 4), lambda _, pitch: pitch) for width in (1, 513)],
    "pitch for odd elements": lambda w: [cu.cuMemAllocPitch(16, 2, size) for size in (0, 1, 3, 8, 16, 32)],
    "register twice": lambda w: cu.cuMemHostRegister(w.registered, SIZE, 0),
    "register an overlap": lambda w: cu.cuMemHostRegister(w.registered - 8, 16, 0),
    "register pinned memory": lambda w: cu.cuMemHostRegister(w.pinned, SIZE, 0),
    "register device memory": lambda w: cu.cuMemHostRegister(w.memory, SIZE, 0),
    "register nothing": lambda w: [cu.cuMemHostRegister(w.pageable, 0, 0), cu.cuMemHostRegister(0, 16, 0)],
    "register with bad flags": lambda w: cu.cuMemHostRegister(w.pageable, 16, 64),
    "copy nothing": lambda w: [cu.cuMemcpy(0, 0, 0), cu.cuMemcpyHtoD(0, 0, 0), cu.cuMemcpyDtoDAsync(0, 0, 0, 0)],
    "copy to null": lambda w: [cu.cuMemcpyHtoD(0, w.pageable, 4), cu.cuMemcpyDtoH(0, w.memory, 4)],
    "copy from null": lambda w: [cu.cuMemcpyHtoD(w.memory, 0, 4), cu.cuMemcpy(w.memory, 0, 4)],
    "copy up past the end": lambda w: cu.cuMemcpyHtoD(w.memory, w.pageable, SIZE + 1),
    "copy down past the end": lambda w: cu.cuMemcpyDtoHAsync(w.pageable, w.memory + 1, SIZE, 0),
    "copy between host arrays": lambda w: cu.cuMemcpy(w.pageable, w.pageable + 64, 4),
    "copy onto itself": lambda w: cu.cuMemcpyDtoD(w.memory, w.memory + 4, 64),
    "peer copy": lambda w: [cu.cuMemcpyPeer(w.memory, c, w.memory2, c, 4) for c in (w.context, 0)],
    "2D copy": lambda w: copy_2d(w),
    "2D copy of nothing": lambda w: [copy_2d(w, Height=0), copy_2d(w, WidthInBytes=0)],
    "2D copy wider than the pitch": lambda w: [copy_2d(w, srcPitch=16), copy_2d(w, dstPitch=16)],
    "2D copy with no pitch": lambda w: [copy_2d(w, dstPitch=0), copy_2d(w, dstPitch=0, Height=1)],
    "2D copy of one wide row": lambda w: copy_2d(w, dstPitch=16, Height=1),
    "2D copy shifted past the pitch": lambda w: copy_2d(w, dstXInBytes=48),
    "2D copy past the end": lambda w: [copy_2d(w, Height=64), copy_2d(w, Height=65), copy_2d(w, dstY=61)],
    "2D copy with no memory type": lambda w: copy_2d(w, srcMemoryType=0),
    "2D copy of unified memory": lambda w: copy_2d(w, srcMemoryType=UNIFIED, srcDevice=w.pageable),
    "2D copy of host memory as device memory": lambda w: copy_2d(w, srcMemoryType=DEVICE, srcDevice=w.pageable),
    "2D copy, unaligned": lambda w: copy_2d(w, cu.cuMemcpy2DUnaligned, dstPitch=33),
    "3D copy": lambda w: [copy_3d(w), copy_3d(w, Depth=0), copy_3d(w, Depth=17)],
    "3D copy taller than a slice": lambda w: [copy_3d(w, dstHeight=2), copy_3d(w, dstHeight=0, Depth=1)],
    "3D copy with no height": lambda w: copy_3d(w, dstHeight=0),
    "2D copy of a shifted row with no pitch": lambda w: copy_2d(w, dstPitch=0, dstXInBytes=8, Height=1),
    "2D copy of a shifted row": lambda w: copy_2d(w, dstXInBytes=48, Height=1),
    "fill nothing": lambda w: [cu.cuMemsetD8(0, 0, 0), cu.cuMemsetD32(w.memory + 1, 0, 0)],
    "fill null": lambda w: cu.cuMemsetD8(0, 0, 1),
    "fill past the end": lambda w: [cu.cuMemsetD8(w.memory, 0, SIZE + 1), cu.cuMemsetD32(w.memory, 0, SIZE // 4 + 1)],
    "misaligned fill": lambda w: [cu.cuMemsetD16(w.memory + 1, 0, 1), cu.cuMemsetD32Async(w.memory + 2, 0, 1, 0)],
    "2D fill wider than the pitch": lambda w: [cu.cuMemsetD2D8(w.memory, 8, 0, 16, rows) for rows in (1, 2)],
    "2D fill with a misaligned pitch": lambda w: [cu.cuMemsetD2D32(w.memory, 18, 0, 2, rows) for rows in (1, 2)],
    "2D fill past the end": lambda w: [cu.cuMemsetD2D16(w.memory, 64, 0, 8, rows) for rows in (64, 65)],
    "prefetch to a bad device": lambda w: cu.cuMemPrefetchAsync(w.managed, 4, location(1, 9), 0, 0),
    "prefetch a bad range": lambda w: [cu.cuMemPrefetchAsync(w.managed, n, location(), 0, 0) for n in (0, 1 << 30)],
    "hints about managed memory": hints,
    "hints about device memory": lambda w: cu.cuMemRangeGetAttribute(4, 1, w.memory, 4),
    "unknown advice": lambda w: cu.cuMemAdvise(w.managed, 4, 99, location()),
    "attach": lambda w: [cu.cuStreamAttachMemAsync(w.stream, address, 0, 4) for address in (w.managed, w.memory)],
    "defaults of a pool": lambda w: [value(cu.cuMemPoolGetAttribute(w.pool, number)) for number in range(1, 9)],
    "usage of a pool": pool_usage,
    "set a pool's usage": lambda w: [cu.cuMemPoolSetAttribute(w.pool, number, 1) for number in (5, 6, 7, 8)],
    "destroy the default pool": lambda w: cu.cuMemPoolDestroy(w.default_pool),
    "destroy a pool in use": destroy_used_pool,
    "destroy the current pool": lambda w: [
        cu.cuDeviceSetMemPool(0, w.pool),
        cu.cuMemPoolDestroy(w.pool),
        int(cu.cuDeviceGetMemPool(0)[1]) == w.default_pool,
    ],
    "null pool": lambda w: [cu.cuMemPoolDestroy(0), cu.cuMemAllocFromPoolAsync(4, 0, 0), cu.cuDeviceSetMemPool(0, 0)],
    "host pool for a device": lambda w: cu.cuDeviceSetMemPool(0, create_pool(3)[1]),
    "pool in a bad place": lambda w: [create_pool(0), create_pool(1, 9), create_pool(3, 999), create_pool(4)],
    "pool of no type": lambda w: create_pool(allocType=0),
    "full pool": lambda w: cu.cuMemAllocFromPoolAsync(1 << 28, create_pool(maxSize=1 << 25)[1], 0),
    "access to a pool": lambda w: [value(cu.cuMemPoolGetAccess(p, location())) for p in (w.pool, create_pool(2)[1])],
    "take away a pool's own access": lambda w: cu.cuMemPoolSetAccess(w.pool, [access(0)], 1),
    "bad access to a pool": lambda w: [cu.cuMemPoolSetAccess(w.pool, [a], 1) for a in (access(3, 9), access(7))],
}
