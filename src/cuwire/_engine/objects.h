/* The few things about Python objects that Cython can't say, or can't say cheaply. */
#pragma once
#include <Python.h>
#include <stdint.h>

#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX < 0x030E0000
#error "cuwire needs Python 3.14 or later to run without the GIL"
#endif

/* A class whose instances have no more fields than its base's. Unlike a class statement, this brings in neither the
 * garbage collector nor a general deallocator. Without `get`, both it and `set` are inherited. */
static inline PyObject *make_subclass(const char *name, PyObject *base, void *dealloc, void *get, void *set) {
    PyType_Slot slots[] = {{Py_tp_dealloc, dealloc}, {get ? Py_tp_getattro : 0, get}, {Py_tp_setattro, set}, {0, NULL}};
    PyType_Spec spec = {name, 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return PyType_FromSpecWithBases(&spec, base);
}

/* Tells Cython that a new reference is its to manage. */
#define take_reference(object) (object)

#define new_instance(cls, no_args) ((PyTypeObject *)(cls))->tp_new((PyTypeObject *)(cls), no_args, NULL)

/* An instance of a subclass of the native class `base`, without running the subclass's __new__ or __init__. */
#define blank_instance(cls, base, no_args) ((PyTypeObject *)(base))->tp_new((PyTypeObject *)(cls), no_args, NULL)

/* Makes calls of a class go to `construct`, and not through __new__ and __init__. Subclasses don't inherit that. */
#define set_constructor(cls, construct) (((PyTypeObject *)(cls))->tp_vectorcall = (vectorcallfunc)(construct))

/* Makes calls of an object, and of all of its class, go to the function in that field of each, unless it is null. */
static inline void allow_vectorcall(PyObject *object, void **field) {
    Py_TYPE(object)->tp_vectorcall_offset = (char *)field - (char *)object;
    Py_TYPE(object)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

/* The usual way, for arguments that such a constructor does not take itself. */
static inline PyObject *construct_slowly(PyObject *cls, PyObject **args, size_t count, PyObject *names) {
    PyObject *positional = PyTuple_New(PyVectorcall_NARGS(count)), *keywords = PyDict_New(), *result = NULL;
    int failed = !positional || !keywords;
    for (Py_ssize_t i = 0; !failed && i < PyTuple_GET_SIZE(positional); i++)
        PyTuple_SET_ITEM(positional, i, Py_NewRef(*args++));
    for (Py_ssize_t i = 0; !failed && names && i < PyTuple_GET_SIZE(names); i++)
        failed = PyDict_SetItem(keywords, PyTuple_GET_ITEM(names, i), *args++);
    if (!failed) result = PyType_Type.tp_call(cls, positional, keywords);
    Py_XDECREF(positional);
    Py_XDECREF(keywords);
    return result;
}

#if PY_VERSION_HEX >= 0x030D0000
#define is_finalizing Py_IsFinalizing
#else
#define is_finalizing _Py_IsFinalizing
#endif

/* Cython begins __getbuffer__ by putting a reference to None in the view, which filling the view would leak. */
#define start_export(view) Py_CLEAR((view)->obj)

/* Whether len() would work. */
static inline int has_length(PyObject *value) {
    PyTypeObject *cls = Py_TYPE(value);
    return (cls->tp_as_sequence && cls->tp_as_sequence->sq_length) ||
           (cls->tp_as_mapping && cls->tp_as_mapping->mp_length);
}

/* Dead objects of one size, whose memory is quicker to use again than to free and allocate. The GIL guards them. */
typedef struct {
    int count;
    PyObject *items[16];
} Spares;

static inline int keep_spare(Spares *spares, PyObject *dead) {
#ifndef Py_GIL_DISABLED
    if (spares->count < 16) return spares->items[spares->count++] = dead, 1;
#endif
    return 0;
}

/* A new reference to an instance whose fields are as they were left, or null if there is none. */
static inline PyObject *take_spare(Spares *spares, PyObject *cls) {
    return spares->count ? PyObject_Init(spares->items[--spares->count], (PyTypeObject *)cls) : NULL;
}

/* An int's digits, and whether it is positive and has so many. */
#if PY_VERSION_HEX >= 0x030C0000
#define DIGITS(number) (((PyLongObject *)(number))->long_value.ob_digit)
#define HAS_DIGITS(number, count) (((PyLongObject *)(number))->long_value.lv_tag == (count) << _PyLong_NON_SIZE_BITS)
#define IS_COMPACT(number) PyUnstable_Long_IsCompact((PyLongObject *)(number))
#define COMPACT_VALUE(number) PyUnstable_Long_CompactValue((PyLongObject *)(number))
#else
#define DIGITS(number) (((PyLongObject *)(number))->ob_digit)
#define HAS_DIGITS(number, count) (Py_SIZE(number) == (count))
#define IS_COMPACT(number) ((size_t)(Py_SIZE(number) + 1) <= 2)
#define COMPACT_VALUE(number) (Py_SIZE(number) * (int64_t)DIGITS(number)[0])
#endif

/* Reads an int of one digit, or a positive one of two, as addresses are, without a call. Returns 0 for any other. */
static inline int read_small_int(PyObject *value, int64_t *number) {
    if (__builtin_expect(IS_COMPACT(value), 1)) *number = COMPACT_VALUE(value);
    else if (HAS_DIGITS(value, 2)) *number = DIGITS(value)[0] | (int64_t)DIGITS(value)[1] << PyLong_SHIFT;
    else return 0;
    return 1;
}

/* Whether an object is held by us alone, and so may be refilled, as zip() does with its tuple. From 3.14 on a tuple
 * caches its hash, and the interpreter holds references that it does not count. */
#if PY_VERSION_HEX < 0x030E0000 && !defined(Py_GIL_DISABLED)
#define CAN_REUSE 1
#else
#define CAN_REUSE 0
#endif
#define is_reusable(object) (CAN_REUSE && Py_REFCNT(object) == 1)

/* Without the GIL, a count can be trusted only by the object's own thread. To any other the object looks shared.
 * A thread that sees a published value also sees all that was written before it. */
#ifdef Py_GIL_DISABLED
#define is_unshared(object) PyUnstable_Object_IsUniquelyReferenced(object)
#define publish(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#define published(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#else
#define is_unshared(object) (Py_REFCNT(object) == 1)
#define publish(place, value) (*(place) = (value))
#define published(place) (*(place))
#endif

/* Python 3.11 collects garbage inside an allocation, where a finalizer may let another thread in. Later ones wait. */
#define pause_collector() (PY_VERSION_HEX < 0x030C0000 && PyGC_Disable())
#define resume_collector(was_on) ((void)((was_on) && PyGC_Enable()))
