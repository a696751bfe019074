"""The JSON that PyTorch's profiler writes through Kineto."""

import re

from hpcprof.importers.json_stream.text import head
from hpcprof.importers.source import Source
from hpcprof.importers.trace import Trace

NAME = "PyTorch JSON"

# Other tools write Chrome's trace format too, with categories of their own.
_OWN_WORDS = (
    rb'"(?:deviceProperties|distributedInfo|[Ee]xternal id)"\s*:|"ProfilerStep#|PyTorch Profiler'
    rb'|"cat"\s*:\s*"(?:cpu_op|user_annotation|python_function|cuda_runtime|[kK]ernel|gpu_mem(?:cpy|set)|ac2g)"'
)


def recognises(source: Source) -> bool:
    text = head(source)
    if not text.startswith((b"{", b"[")):
        return False
    if b'"traceEvents"' in text and b'"schemaVersion"' in text:
        return True
    return bool(re.search(rb'"(?:traceEvents|ph|deviceProperties)"\s*:', text) and re.search(_OWN_WORDS, text))


def read(source: Source, trace: Trace) -> None:
    from hpcprof.importers.formats.kineto.file import read_file

    read_file(source, trace)
