"""Learns what a kernel's parameters are, and checks arguments against them."""
