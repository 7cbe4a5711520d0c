# See objects.h and attributes.h.

from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t

cdef extern from "Python.h":
    bint is_int "PyLong_Check"(PyObject* value)
    bint is_instance "__Pyx_TypeCheck"(PyObject* value, PyTypeObject* cls)
    bint likely(bint condition)
    bint unlikely(bint condition)

cdef extern from "objects.h":
    ctypedef struct Spares:
        pass
    enum:
        CAN_REUSE
    object make_subclass(const char* name, object base, void* dealloc, void* get, void* set)
    object take_reference(PyObject* new)
    object new_instance(object cls, tuple no_args)
    object blank_instance(object cls, object base, tuple no_args)
    bint is_finalizing() nogil
    void set_constructor(object cls, object (*construct)(object, PyObject**, size_t, PyObject*))
    void allow_vectorcall(object instance, void** field)
    object construct_slowly(object cls, PyObject** args, size_t count, PyObject* names)
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    void start_export(Py_buffer* view)
    bint has_length(object value)
    bint keep_spare(Spares* spares, PyObject* dead)
    PyObject* take_spare(Spares* spares, PyObject* cls)
    bint read_small_int(PyObject* value, int64_t* number)
    bint is_reusable(PyObject* value)
    bint is_unshared(PyObject* value)
    bint pause_collector()
    void resume_collector(bint was_on)
    void publish(Py_ssize_t* place, Py_ssize_t value)
    Py_ssize_t published(Py_ssize_t* place)
    void publish_object "publish"(PyObject** place, PyObject* value)
    PyObject* published_object "published"(PyObject** place)

cdef extern from "attributes.h":
    PyObject* known_class_attribute(PyTypeObject* cls, PyObject* name)
    PyObject* class_attribute(PyTypeObject* cls, object name)


cdef inline PyObject* ctype_of(PyTypeObject* cls) except NULL:
    """A borrowed reference."""
    cdef PyObject* found = class_attribute(cls, "_ctype")
    if found == NULL:
        raise TypeError(f"{(<object>cls).__name__} stands for no C type: use one of its subclasses")
    return found
