"""`cuwire cache`."""

import json
import sys

from cuwire.cli._text import amount
from cuwire.core._caching import default


def cache(clear: bool, as_json: bool) -> int:
    try:
        before = default.usage()
        if clear:
            default.clear()
        usage = default.usage() if clear else before
    except (OSError, ValueError) as error:
        print(f"cuwire cache: {error}", file=sys.stderr)
        return 1
    if as_json:
        print(json.dumps(usage._asdict(), indent=2))
    elif clear:
        print(
            f"Removed {before.entries - usage.entries} entries ({amount(before.size - usage.size)}) from {usage.path}"
        )
    else:
        print(
            f"Folder   {usage.path}\nEntries  {usage.entries}\nSize     {amount(usage.size)} of {amount(usage.limit)}"
        )
        if not usage.is_on:
            print("The cache is turned off, by CUWIRE_CACHE or CUWIRE_CACHE_SIZE.")
    return 0
