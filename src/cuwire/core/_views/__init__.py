"""Strided views of any library's arrays, and copies between them."""
