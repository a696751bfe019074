"""The probe declares MPI itself. These compare that with the libraries' own headers."""

import re
import runpy

import pytest
from support import mpis
from support.programs import BIN, ROOT, run

FUNCTIONS = runpy.run_path(str(ROOT / "src_cpp/probes/mpi/functions.py"))["FUNCTIONS"]
COUNT = "(int|MPI_Count)"
# For each word of the table: what the header's parameter must look like.
PARAMETERS = {
    "buffer": r"void \*sendbuf",
    "receive_buffer": r"void \*recvbuf",
    "count": rf"{COUNT} (count|sendcount|recvcount|origin_count|target_count)",
    "counts": rf"{COUNT} (send|recv)counts\[\]",
    "type": r"MPI_Datatype (datatype|sendtype|origin_datatype|target_datatype)",
    "types": r"MPI_Datatype sendtypes\[\]",
    "receive_count": rf"{COUNT} recvcount",
    "receive_counts": rf"{COUNT} recvcounts\[\]",
    "receive_type": r"MPI_Datatype recvtype",
    "receive_types": r"MPI_Datatype recvtypes\[\]",
    "partitions": r"int partitions",
    "peer": r"int (dest|source|rank|target_rank)",
    "tag": r"int (send)?tag",
    "source": r"int source",
    "receive_tag": r"int (recv)?tag",
    "root": r"int root",
    "level": r"int level",
    "string_tag": r"char \*stringtag",
    "comm": r"MPI_Comm \w+",
    "window": r"MPI_Win win",
    "file": r"MPI_File fh",
    "new_comm": r"MPI_Comm \*\w+",
    "new_window": r"MPI_Win \*win",
    "new_file": r"MPI_File \*fh",
    "request": r"MPI_Request \*request",
    "length": r"int (in)?count",
    "requests": r"MPI_Request (\*request|array_of_requests\[\])",
    "flag": r"int \*flag",
    "index": r"int \*inde?x",
    "done": r"int \*outcount",
    "indices": r"int array_of_indices\[\]",
    "status": r"MPI_Status \*status",
    "statuses": r"MPI_Status (\*array_of_statuses|array_of_statuses\[\])",
    "_": r"(?!double|float).*",  # a word can carry anything else
}


def test_every_wrapper_matches_its_prototype():
    header = (BIN.parent / "include/mpi_abi.h").read_text()
    prototypes = dict(re.findall(r"^int (MPI_\w+)\((.*?)\);", header, re.MULTILINE | re.DOTALL))
    for function in FUNCTIONS:
        text = re.sub(r"\s*\*\s*(?=\w)", " *", " ".join(prototypes[function.name].replace("const ", "").split()))
        parameters = [] if text == "void" else text.split(", ")
        if parameters[-1:] == ["..."]:  # all that travels in registers
            parameters[-1:] = ["void *more"] * (7 - len(parameters))
        assert len(parameters) == len(function.arguments), function.name
        for word, parameter in zip(function.arguments, parameters, strict=True):
            assert re.fullmatch(PARAMETERS[word], parameter), (function.name, word, parameter)
            if "count" in word and "partitions" not in function.arguments:
                assert parameter.startswith("MPI_Count") == function.name.endswith("_c"), (function.name, parameter)


@pytest.mark.parametrize("mpi", mpis.ALL, ids=lambda mpi: mpi.name)
def test_the_constants_match(tmp_path, mpi):
    abi = {"MPICH": "kMpich", "Open MPI": "kOpenMpi", "standard": "kStandard"}[mpi.abi]
    program = mpi.build(tmp_path, "mpi_constants.cpp", f"-DABI={abi}", f"-I{ROOT / 'src_cpp'}")
    assert run(program).stdout == "compared\n"
