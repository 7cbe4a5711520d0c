"""cuwire.capture(): a block whose work is recorded as a graph, with no stream passed around."""

from cuwire._capture.recording import Recording


def capture() -> Recording:
    """Records a block's launches, and its fills and copies on the device. Call what it gives to replay them.

    Nothing runs in the block, and what can't be recorded raises. Other threads' work is not recorded.
    """
    return Recording()
