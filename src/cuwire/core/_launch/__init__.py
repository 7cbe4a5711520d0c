"""Launching a kernel: learning its parameters, checking and packing its arguments, and the call."""
