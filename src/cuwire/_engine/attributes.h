/* Attribute look-ups that the interpreter won't specialize, remembered by name.
 *
 * CPython gives each state of a class, and before 3.14 of a dict, a version that no other has. While that stands, so does
 * what was found. A name that is not interned won't come again. Without the GIL nothing is remembered.
 */
#pragma once
#include "objects.h"

typedef struct {
    uint64_t version;
    PyObject *name;  /* owned, so that no other name takes its address */
    PyObject *found; /* borrowed from the class or the dict */
} Lookup;

#define LOOKUP_BITS 8
typedef struct { Lookup entries[1 << LOOKUP_BITS]; } Lookups;

static inline Lookup *entry_for(Lookups *lookups, void *owner, PyObject *name) {
    return &lookups->entries[((uintptr_t)owner ^ (uintptr_t)name) * 0x9E3779B97F4A7C15u >> (64 - LOOKUP_BITS)];
}

static inline PyObject *remember(Lookup *entry, uint64_t version, PyObject *name, PyObject *found) {
#ifndef Py_GIL_DISABLED
    if (version && found && PyUnicode_CheckExact(name) && PyUnicode_CHECK_INTERNED(name)) {
        Py_XSETREF(entry->name, Py_NewRef(name));
        entry->version = version, entry->found = found;
    }
#endif
    return found;
}

static __attribute__((unused)) Lookups class_lookups;

/* class_attribute(), or null where that would have to search. */
static inline PyObject *known_class_attribute(PyTypeObject *cls, PyObject *name) {
    Lookup *entry = entry_for(&class_lookups, cls, name);
    return __builtin_expect(entry->name == name && entry->version == cls->tp_version_tag, 1) ? entry->found : NULL;
}

/* What a class or one of its bases has under a name: a borrowed reference, or null. */
static inline PyObject *class_attribute(PyTypeObject *cls, PyObject *name) {
    PyObject *found = known_class_attribute(cls, name);
    if (found) return found;
    found = _PyType_Lookup(cls, name); /* which gives the class a version */
    return remember(entry_for(&class_lookups, cls, name), cls->tp_version_tag, name, found);
}

#if PY_VERSION_HEX < 0x030E0000 && !defined(Py_GIL_DISABLED)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static __attribute__((noinline, unused)) PyObject *search_module(PyObject *module, PyObject *name, Lookup *entry) {
    PyObject *names = PyModule_GetDict(module), *found = PyDict_GetItem(names, name);
    if (!found) return PyModule_Type.tp_getattro(module, name);
    return Py_NewRef(remember(entry, ((PyDictObject *)names)->ma_version_tag, name, found));
}

static inline PyObject *module_attribute(PyObject *module, PyObject *name) {
    static Lookups lookups;
    PyDictObject *names = *(PyDictObject **)((char *)module + Py_TYPE(module)->tp_dictoffset);
    Lookup *entry = entry_for(&lookups, module, name);
    if (__builtin_expect(entry->name == name && entry->version == names->ma_version_tag, 1))
        return Py_NewRef(entry->found);
    return search_module(module, name, entry);
}
#pragma GCC diagnostic pop
#else
static inline PyObject *module_attribute(PyObject *module, PyObject *name) {
    PyObject *found;
    if (PyDict_GetItemRef(PyModule_GetDict(module), name, &found)) return found;
    return PyModule_Type.tp_getattro(module, name);
}
#endif
