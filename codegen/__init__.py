"""Turns NVIDIA's headers and our rules into API descriptions, type stubs and a report."""
