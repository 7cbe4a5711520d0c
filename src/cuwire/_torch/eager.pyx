# cython: binding=False
"""A torch_op's launch, which in Python would add a third. Its functions are builtins, as Dynamo wants."""

cimport cython
from torch import Tensor, compiler
from torch._C import _increment_version  # what autograd.graph.increment_version wraps

from cuwire._templates import Template
from cuwire.core._launch.reached import has_pointers, reached

cdef dict COMPILER = vars(compiler)
cdef object TENSOR = Tensor, increment_version = _increment_version


def launch(op, brackets, *args):
    """Dynamo is given a substitute for this function. Other tracers, such as torch.export's, run it."""
    if COMPILER["_is_compiling_flag"]:  # what is_compiling() returns, at a tenth of the cost
        op._trace(brackets, args)
    else:
        (<Eager?>op._eager).run(brackets, args)


@cython.final
cdef class Eager:
    """Launches a kernel, and tells autograd which tensors it wrote."""

    cdef object kernel
    cdef dict written  # positions, by the kernel or the instance's address
    cdef bint is_template

    def __cinit__(self, kernel):
        self.kernel, self.written, self.is_template = kernel, {}, isinstance(kernel, Template)

    cpdef run(self, brackets, tuple args):
        kernel = self.kernel._instance_for(args) if self.is_template else self.kernel
        kernel[brackets](*args)
        key = <size_t><void*>kernel if self.is_template else 0
        try:
            positions = self.written[key]
        except KeyError:
            positions = self.written[key] = written_positions(kernel._parameters)
        if positions is None:
            written = [value for value, is_written in reached(kernel._parameters, args) if is_written]
            increment_version([value for value in written if isinstance(value, TENSOR)])
            return
        for position in <tuple>positions:
            if isinstance(value := args[position], TENSOR):
                increment_version((value,))


cdef object written_positions(parameters):
    """None if a struct's fields must be looked into."""
    if any([each.type.kind in ("struct", "array") and has_pointers(each.type) for each in parameters]):
        return None
    return tuple([position for position, is_written in reached(parameters, range(len(parameters))) if is_written])
