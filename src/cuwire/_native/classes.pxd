from cpython.ref cimport PyObject

ctypedef object (*Shortcut)(PyObject* cls, PyObject** args, size_t count_and_flag, PyObject* keywords)

cdef extern from "classes.h":
    bint is_finalizing()
    object blank_instance(object cls, object base, tuple no_args)
    void set_shortcut(object cls, Shortcut function)
    object construct(PyObject* cls, PyObject** args, Py_ssize_t count, PyObject* keywords)
    Py_ssize_t PyVectorcall_NARGS(size_t count_and_flag)
