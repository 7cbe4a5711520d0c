"""Readers of compiled code: ELF, PTX and mangled names. Both core and the simulator use them."""
