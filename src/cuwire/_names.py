"""The public names of a package. Type checkers read them from its imports of the form `name as name`."""

import sys


def publish(namespace: dict[str, object], packages: str = "", late: dict[str, str] | None = None) -> None:
    """Sets `__all__`. `packages`, and the names that `late` lists for each module, are imported at their first use."""
    package = namespace["__name__"]
    homes = {name: module for module, names in (late or {}).items() for name in names.split()}
    present = [name for name, value in namespace.items() if name[0] != "_" and not isinstance(value, type(sys))]
    public = namespace["__all__"] = sorted({*present, *homes} - {"TYPE_CHECKING"})

    def load(name: str) -> object:
        if name not in homes and name not in packages.split():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        __import__(home := f"{package}.{homes.get(name, name)}")
        if name not in homes:  # its own modules may be asking. The import binds the name, once the package is whole
            return sys.modules[home]
        return namespace.setdefault(name, getattr(sys.modules[home], name))

    if late:
        namespace.update(__getattr__=load, __dir__=lambda: sorted({*public, *packages.split(), "__version__"}))
