"""Quick look-ups in a module that makes its names on demand.

The interpreter specializes `module.name` only where the module has no __getattr__. With one, a look-up costs as much
as the rest of a call.
"""

from cpython.object cimport PyTypeObject

cdef extern from "attributes.h":
    """
    #define use_module_attribute(cls) ((cls)->tp_getattro = module_attribute, PyType_Modified(cls))
    """
    void use_module_attribute(PyTypeObject* cls)

import sys


class QuickModule(type(sys)):
    """Assign it to a module's __class__."""

    __slots__ = ()

    def __reduce__(self):
        # cloudpickle knows what to do only with the module class itself.
        from importlib import import_module
        return import_module, (self.__name__,)


use_module_attribute(<PyTypeObject*>QuickModule)
