"""Keeps compiled code for next time."""
