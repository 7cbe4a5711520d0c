"""cuwire beside its peers. `python -m benchmarks` runs every part that needs a GPU."""
