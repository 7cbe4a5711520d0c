from cuwire._engine.dlpack cimport Tensor, Versioned


cdef Versioned* lend(object owner, const Tensor* tensor, bint readonly) except NULL
cdef object as_capsule(Versioned* block, bint versioned)
