"""Streams, their captures, and events."""

from functools import partial

from cuwire.sim._driver.calls import implementation_of
from cuwire.sim._runtime.calls import forward, implement

forward(
    """StreamCreateWithPriority StreamDestroy StreamQuery StreamSynchronize StreamWaitEvent StreamAddCallback
    StreamGetDevice StreamGetFlags StreamGetId StreamGetPriority LaunchHostFunc
    StreamBeginCapture StreamBeginCaptureToGraph StreamEndCapture StreamIsCapturing StreamGetCaptureInfo
    StreamUpdateCaptureDependencies ThreadExchangeStreamCaptureMode
    EventDestroy EventElapsedTime EventQuery EventRecord EventRecordWithFlags EventSynchronize
    IpcGetEventHandle IpcOpenEventHandle""",
    StreamCreateWithFlags="StreamCreate",
    EventCreateWithFlags="EventCreate",
)
implement("cudaStreamCreate", partial(implementation_of("cuStreamCreate"), 0))
implement("cudaEventCreate", partial(implementation_of("cuEventCreate"), 0))
