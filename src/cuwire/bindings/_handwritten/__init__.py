"""The few names of each library that no description can give. A rule file lists them under `handwritten`."""
