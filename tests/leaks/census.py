"""Counts what the libraries create and destroy, by standing between the bindings and their symbols."""

import ctypes
import re
from collections import Counter

from cuwire._ownership.closing import is_in_quiet_call
from cuwire._ownership.driver import bind
from cuwire.bindings._catalogue import DRIVER, NVJITLINK, NVRTC, NVVM

KINDS = {  # the calls that make one, and those that end one
    "array": ("cuArrayCreate cuArray3DCreate", "cuArrayDestroy"),
    "capture": ("cuStreamBeginCapture cuStreamBeginCaptureToGraph", "cuStreamEndCapture"),
    "device memory": ("cuMemAlloc", "cuMemFree"),
    "driver linker": ("cuLinkCreate", "cuLinkDestroy"),
    "event": ("cuEventCreate cuIpcOpenEventHandle", "cuEventDestroy"),
    "executable": ("cuGraphInstantiateWithParams", "cuGraphExecDestroy"),
    "graph": ("cuGraphCreate cuStreamBeginCapture", "cuGraphDestroy"),
    "graphics mapping": ("cuGraphicsMapResources", "cuGraphicsUnmapResources"),
    "graphics resource": ("cuGraphicsGLRegisterBuffer", "cuGraphicsUnregisterResource"),
    "green context": ("cuGreenCtxCreate", "cuGreenCtxDestroy"),
    "library": ("cuLibraryLoadData", "cuLibraryUnload"),
    "mapping": ("cuMemMap", "cuMemUnmap"),
    "mipmapped array": ("cuMipmappedArrayCreate", "cuMipmappedArrayDestroy"),
    "nvJitLink linker": ("nvJitLinkCreate", "nvJitLinkDestroy"),
    "NVRTC program": ("nvrtcCreateProgram", "nvrtcDestroyProgram"),
    "NVVM program": ("nvvmCreateProgram", "nvvmDestroyProgram"),
    "physical memory": ("cuMemCreate cuMemImportFromShareableHandle", "cuMemRelease"),
    "pinned memory": ("cuMemHostAlloc", "cuMemFreeHost"),
    "pool": ("cuMemPoolCreate cuMemPoolImportFromShareableHandle", "cuMemPoolDestroy"),
    "pool memory": ("cuMemAllocAsync cuMemAllocFromPoolAsync cuMemPoolImportPointer", "cuMemFreeAsync"),
    "pushed context": ("cuCtxPushCurrent", "cuCtxPopCurrent"),
    "reservation": ("cuMemAddressReserve", "cuMemAddressFree"),
    "stream": ("cuStreamCreate cuStreamCreateWithPriority", "cuStreamDestroy"),
    "surface": ("cuSurfObjectCreate", "cuSurfObjectDestroy"),
    "texture": ("cuTexObjectCreate", "cuTexObjectDestroy"),
    "user object": ("cuUserObjectCreate", "cuGraphRetainUserObject"),  # which hands it over to the graph
}
MAKING = {call for makers, _ in KINDS.values() for call in makers.split()}
ENDING = {ender for _, ender in KINDS.values()}
SOUNDS_LIKE_MAKING = re.compile(r"Create|Alloc(?!ation)|Import|Instantiate|Load|Open|Register|Reserve|Clone$")
INFALLIBLE = re.compile("cuCtx(Get|Push)|IsCapturing|CaptureInfo|CaptureMode")  # they only look at what is there
MOST_WORDS = 16  # a function ignores those that it has no parameter for
Prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * MOST_WORDS)
LIBRARIES = DRIVER, NVRTC, NVJITLINK, NVVM
OUT_OF_MEMORY = 2  # to the driver; to the others it is some failure too

_thunks = []  # never freed, as another thread may be inside one


class Census:
    """Counts for the length of a `with` block. The call that brings `until_failure` to 0 fails instead of running."""

    def __init__(self):
        self.calls, self.until_failure, self.failed = Counter(), -1, None

    def alive(self):
        return Counter(
            {
                kind: sum(self.calls[each] for each in makers.split()) - self.calls[ender]
                for kind, (makers, ender) in KINDS.items()
            }
        )

    def uncounted(self):
        """The calls so far that seem to make something, and that KINDS lacks."""
        return {call for call in self.calls if SOUNDS_LIKE_MAKING.search(call)} - MAKING - ENDING

    def watching(self, name, address):
        function = Prototype(address)

        def call(*words):
            can_fail = name not in ENDING and not INFALLIBLE.search(name) and not is_in_quiet_call()
            self.until_failure -= can_fail
            if can_fail and self.until_failure == 0:
                self.failed = name
                return OUT_OF_MEMORY
            status = function(*words)
            self.calls[name] += status == 0
            return status

        _thunks.append(Prototype(call))
        return ctypes.cast(_thunks[-1], ctypes.c_void_p).value

    def __enter__(self):
        _use([_Watched(self, library.symbols) for library in LIBRARIES])
        return self

    def __exit__(self, *exception):
        _use([library.symbols.inner for library in LIBRARIES])


class _Watched:
    def __init__(self, census, inner):
        self.census, self.inner = census, inner

    def find(self, name, symbol, *described):
        address = self.inner.find(name, symbol, *described)
        if "GetErrorString" in symbol:  # it returns a pointer, not a status
            return address
        return self.census.watching(name if name.startswith(("cu", "nvrtc")) else symbol, address)

    def __getattr__(self, name):
        return getattr(self.inner, name)


def _use(sources):
    for library, symbols in zip(LIBRARIES, sources, strict=True):
        library.symbols = symbols
        library.rebind()
    bind()
