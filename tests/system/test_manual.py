import re

from support.build import ROOT


def test_the_pages_code_runs(ours):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/system.md").read_text(), re.DOTALL)
    code = f"""
    import contextlib, io
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec({"".join(blocks)!r}, {{}})
    printed.getvalue().splitlines()
    """
    assert ours(code) == [
        "Fake Whole 9216 MiB 60% 55 C 250.0 W",
        "Fake Split 10240 MiB 61% 56 C 250.0 W",
        "Fake Future 11264 MiB 62% 57 C 250.0 W",
        "Xid 79",
    ]
