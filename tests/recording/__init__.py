"""Calls every bound function against a C library made from the real headers, which records what it is given.

headers.py     the prototypes and layouts, read apart from the generator
library.py     generates, builds and loads the C library
memory.py      C values as plain trees: read, written and sampled
forms.py       how a function is called; raising_forms.py for the raising convention
responder.py   what the library does in a call; two_calls.py for the raising convention
arguments.py   the arguments of a call, and their Python objects
results.py     Python results, held against trees and against each other
checks.py      what a call is held to; status.py and raising.py for each convention
differences.py where we part from the reference on purpose
abuse.py       wrong calls, in place of those checks; wrong_values.py has what they pass
sweep.py       all of that for a library, in a process of its own
"""
