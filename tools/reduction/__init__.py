"""Reduced builds: `plan` tells CMake what to compile, and `make` is `make reduced`."""
