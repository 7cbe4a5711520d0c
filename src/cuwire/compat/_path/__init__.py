"""Goes on sys.path, so it must hold nothing but `cuda`."""
