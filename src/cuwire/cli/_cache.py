"""`cuwire cache`."""

import json
import os
from contextlib import suppress

from cuwire.cli._text import amount
from cuwire.core._caching import default


def cache(clear: bool, as_json: bool) -> None:
    usage = before = default.usage()
    with suppress(FileNotFoundError):  # a folder that can't be read is not an empty one
        os.scandir(usage.path).close()
    if clear:
        default.clear()
        usage = default.usage()
    if as_json:
        print(json.dumps(usage._asdict(), indent=2))
    elif clear:
        count = before.entries - usage.entries
        entries = "1 entry" if count == 1 else f"{count} entries"
        print(f"Removed {entries} ({amount(before.size - usage.size)}) from {usage.path}")
    else:
        print(f"Folder   {usage.path}")
        print(f"Entries  {usage.entries}")
        print(f"Size     {amount(usage.size)} of {amount(usage.limit)}")
        if not usage.is_on:
            print("The cache is turned off, by CUWIRE_CACHE or CUWIRE_CACHE_SIZE.")
