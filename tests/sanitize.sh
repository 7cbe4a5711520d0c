#!/usr/bin/env bash
# Builds cuwire with AddressSanitizer and UBSan, in a folder of its own, and runs the tests on it. It needs GCC.
# Usage: tests/sanitize.sh PYTHON [pytest's arguments]
set -euo pipefail
cd "$(dirname "$0")/.."
python=$1
shift
home=$PWD/build/sanitized
sanitizers="-fsanitize=address,undefined -fno-sanitize-recover=all"

rm -rf "$home/lib" "$home/reports"
# A free list would hide a use after free.
CFLAGS="$sanitizers -O1 -g1 -fno-omit-frame-pointer -UNDEBUG -DCYTHON_USE_FREELISTS=0" LDFLAGS=$sanitizers \
    "$python" setup.py --quiet build --build-lib "$home/lib" --build-temp "$home/temp"
mkdir "$home/reports"

# Python is not built with the sanitizer, so its runtime is preloaded, with the C++ library whose exceptions it intercepts.
preload="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
# Python frees little at exit, and tests/leaks looks for leaks. The driver maps memory in the shadow gap. Some tests ask
# for more memory than there is. Python ends a daemon thread in mid-call, and the sanitizer, removing its own signal
# stack from that thread, then trips over the guards of the frames that were left.
export ASAN_OPTIONS="detect_leaks=0 protect_shadow_gap=0 allocator_may_return_null=1 use_sigaltstack=0
    malloc_context_size=4 log_path='$home/reports/address'"
export UBSAN_OPTIONS="print_stacktrace=1:log_path='$home/reports/undefined'"
export PYTHONMALLOC=malloc PYTHONPATH="$home/lib${PYTHONPATH:+:$PYTHONPATH}"
export PYTEST_TIMEOUT=${PYTEST_TIMEOUT:-3000}  # everything is several times slower, nested runs of pytest too

# These test another build, the generator and NVIDIA's packages.
ignored=(--ignore=tests/{package/test_wheel.py,codegen,core/test_reference.py})
status=0
LD_PRELOAD=$preload "$python" -m pytest "${ignored[@]}" "$@" || status=$?

# A report counts even if it comes from a process whose failure a test expected.
if grep --recursive --files-with-matches --extended-regexp "ERROR: AddressSanitizer|runtime error" "$home/reports"; then
    echo "The sanitizers wrote the reports above." >&2
    exit 1
fi
exit $status
