/* The few things about Python objects that Cython can't say, or can't say cheaply. */
#pragma once
#include <Python.h>
#include <stdint.h>

static void free_plain_instance(PyObject *self) {
    PyTypeObject *cls = Py_TYPE(self);
    cls->tp_free(self);
    Py_DECREF(cls);
}

/* For a base that holds no objects. Unlike a class statement, this leaves the garbage collector out. */
static inline PyObject *make_plain_subclass(const char *name, PyObject *base) {
    PyType_Slot slots[] = {{Py_tp_dealloc, (void *)free_plain_instance}, {0, NULL}};
    PyType_Spec spec = {name, 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return PyType_FromSpecWithBases(&spec, base);
}

/* An instance of such a class, with its fields not yet set. */
#define allocate_instance(cls) PyObject_New(PyObject, (PyTypeObject *)(cls))

/* Tells Cython that a new reference is its to manage. */
#define take_reference(object) (object)

#define new_instance(cls, no_args) ((PyTypeObject *)(cls))->tp_new((PyTypeObject *)(cls), no_args, NULL)

/* Reads an int of one digit without a call. Returns 0 for any other. */
static inline int read_small_int(PyObject *value, int64_t *number) {
#if PY_VERSION_HEX >= 0x030C0000
    if (!PyUnstable_Long_IsCompact((PyLongObject *)value)) return 0;
    *number = PyUnstable_Long_CompactValue((PyLongObject *)value);
#else
    if (Py_SIZE(value) < -1 || Py_SIZE(value) > 1) return 0;
    *number = Py_SIZE(value) ? Py_SIZE(value) * (int64_t)((PyLongObject *)value)->ob_digit[0] : 0;
#endif
    return 1;
}

/* Whether a tuple or a handle is held by us alone, and so may be refilled, as zip() does. From 3.14 on a tuple caches its hash. */
#if PY_VERSION_HEX < 0x030E0000 && !defined(Py_GIL_DISABLED)
#define is_reusable(object) (Py_REFCNT(object) == 1)
#else
#define is_reusable(object) 0
#endif
