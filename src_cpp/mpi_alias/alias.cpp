// A library with nothing in it but the name libmpi.so.12, which mpi4py's wheels ask the loader for. Some builds of
// MPICH have another name, as Debian's does. With one of those loaded globally, and then this, mpi4py finds what it
// needs.
