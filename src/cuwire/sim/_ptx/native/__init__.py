"""The executor, in C. It runs decoded routines a warp at a time, and makes every check."""
