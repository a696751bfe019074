"""Profile every rank of an MPI and GPU program, and read the result."""

__version__ = "0.1.0"
