/* What core's native classes need from CPython that Cython can't say. */
#pragma once
#include <Python.h>

#if PY_VERSION_HEX >= 0x030D0000
#define is_finalizing Py_IsFinalizing
#else
#define is_finalizing _Py_IsFinalizing
#endif

/* An instance of a subclass of one of our native classes, without running its __new__ or __init__. */
static inline PyObject *blank_instance(PyObject *cls, PyObject *base, PyObject *no_args) {
    return ((PyTypeObject *)base)->tp_new((PyTypeObject *)cls, no_args, NULL);
}

/* Makes calling the class itself, though not a subclass, go to `function`. */
#define set_shortcut(cls, function) (((PyTypeObject *)(cls))->tp_vectorcall = (vectorcallfunc)(function))

/* Calls the class as if it had no shortcut. */
static inline PyObject *construct(PyObject *cls, PyObject **args, Py_ssize_t count, PyObject *keywords) {
    PyObject *positional = PyTuple_New(count), *named = PyDict_New(), *result = NULL;
    int failed = !positional || !named;
    for (Py_ssize_t i = 0; !failed && i < count; i++) PyTuple_SET_ITEM(positional, i, Py_NewRef(args[i]));
    for (Py_ssize_t i = 0; !failed && keywords && i < PyTuple_GET_SIZE(keywords); i++)
        failed = PyDict_SetItem(named, PyTuple_GET_ITEM(keywords, i), args[count + i]);
    if (!failed) result = Py_TYPE(cls)->tp_call(cls, positional, named);
    Py_XDECREF(positional);
    Py_XDECREF(named);
    return result;
}
