# distutils: extra_link_args = -Wl,-soname,libcuda.so
"""Once imported, this is what opening "libcuda.so" gives. It has none of the driver's functions."""
