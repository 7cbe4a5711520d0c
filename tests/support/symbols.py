import ctypes

from cuwire.bindings._symbols import ExportedSymbols


class FileSymbols(ExportedSymbols):
    """The symbols of a library that a test built."""

    def __init__(self, path, major=13):
        super().__init__(path.name)
        self.library, self._major = ctypes.CDLL(str(path)), major

    def open(self):
        return self.library

    def major(self):
        return self._major
