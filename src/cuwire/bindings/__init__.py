"""CUDA's C libraries, with the names and conventions of cuda.bindings."""
