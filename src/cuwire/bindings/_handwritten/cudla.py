"""cuDLA's error, and the one query whose result depends on what is asked."""

from __future__ import annotations

from operator import index
from typing import Any

from cuwire.bindings import cudla
from cuwire.bindings._handwritten.errors import StatusError
from cuwire.bindings._records import view_items


class CudlaError(StatusError):
    """A cuDLA call failed."""

    _enum = "Status"


def failure(call: str, status: int, arguments: tuple[Any, ...]) -> CudlaError:
    return CudlaError(status)._of(call)


def check_status(status: int) -> None:
    """Raises CudlaError for any status but success, such as one from get_last_error()."""
    if index(status):
        raise CudlaError(status)


def module_get_attributes(h_module: int, attr_type: int) -> int | list[cudla.ModuleTensorDescriptor]:
    """A count of a module's tensors, or their descriptors."""
    kinds, attribute = cudla.ModuleAttributeType, cudla.ModuleAttribute()
    counts = {
        kinds.INPUT_TENSOR_DESCRIPTORS: kinds.NUM_INPUT_TENSORS,
        kinds.OUTPUT_TENSOR_DESCRIPTORS: kinds.NUM_OUTPUT_TENSORS,
        kinds.OUTPUT_TASK_STATISTICS_DESCRIPTORS: kinds.NUM_OUTPUT_TASK_STATISTICS,
    }
    kind = kinds(index(attr_type))
    cudla._module_get_attributes(h_module, counts.get(kind, kind), attribute)
    count = attribute.num_input_tensors  # a union: all counts are in one place, and so are all arrays
    if kind not in counts:
        return count
    attribute.input_tensor_desc = memory = bytearray(count * cudla.ModuleTensorDescriptor._ctype.size)
    cudla._module_get_attributes(h_module, kind, attribute)
    return view_items(cudla.ModuleTensorDescriptor, memory)
