"""cuwire beside its peers. `python -m benchmarks` measures, and `python -m benchmarks.publish` writes the docs."""
