# Without the GIL, an object field that one thread replaces may be freed while another is reading it. So native code
# touches those that change only inside their owner's critical section, as Cython's own accessors do for Python.
#
# `with cython.critical_section` counts a reference even where there is a GIL. These cost nothing there, and are for
# the everyday calls. Whatever may raise between the two needs a `finally`.

from cpython.ref cimport PyObject

cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define Section PyCriticalSection
    #define begin_section PyCriticalSection_Begin
    #define end_section PyCriticalSection_End
    #else
    #define Section char
    #define begin_section(section, owner) ((void)(section))
    #define end_section(section) ((void)(section))
    #endif
    """
    ctypedef struct Section:
        pass
    void begin_section(Section* section, PyObject* owner)
    void end_section(Section* section)
