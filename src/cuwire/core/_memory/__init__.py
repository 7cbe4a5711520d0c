"""Buffers, and the resources that they come from."""
