"""The compilers behind Program, one for each kind of source."""
