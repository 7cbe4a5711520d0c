import os


def cache_home() -> str:
    """The folder below which cuwire keeps everything that can be made again."""
    if chosen := os.environ.get("CUWIRE_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):  # the XDG specification says to ignore such a value
        base = os.path.expanduser("~/.cache")
    if not os.path.isabs(base):
        raise FileNotFoundError("this user has no home folder")
    return os.path.join(base, "cuwire")
