"""Runs a batch of whole blocks. A lane is a thread's number in its batch."""
