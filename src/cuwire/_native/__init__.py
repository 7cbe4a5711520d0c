"""The parts that must be native to be fast. Nothing here imports the rest of cuwire."""
