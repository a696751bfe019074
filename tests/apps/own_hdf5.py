"""Each rank writes an HDF5 file to a folder. The first says which Python and HDF5 it has."""

import json
import sys
from pathlib import Path

import h5py
from mpi4py import MPI

rank = MPI.COMM_WORLD.rank
with h5py.File(Path(sys.argv[1], f"{rank}.h5"), "w") as file:
    file["rank"] = rank
    MPI.COMM_WORLD.Barrier()
if rank == 0:
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    print(json.dumps({"python": sys.version_info[:2], "libraries": [path for path in mapped if "libhdf5" in path]}))
