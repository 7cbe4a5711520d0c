"""The kernel corpus: ordinary CUDA C++, by theme, with a case for each kernel."""

from dataclasses import replace

from conformance.corpus import table, tensor_table

CASES = [
    replace(case, file=file, build=build)
    for file, builds, cases in (*table.FILES, *tensor_table.FILES)
    for build in builds
    for case in cases
    if build in (case.builds or builds)
]
