"""Compiles source that was written for nvcc, on NVRTC alone. docs/architecture.md describes the steps."""
