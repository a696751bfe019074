"""The child process in which the doctor calls a library."""

import importlib
import json
import os
import resource

from hpcprof.child import attach_to_parent


def main(arguments: list[str]) -> None:
    module, function, *rest = arguments
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    channel = attach_to_parent()
    try:
        outcome = {"answer": getattr(importlib.import_module(module), function)(*rest)}
    except Exception as error:
        outcome = {"error": str(error) or type(error).__name__}
    print(json.dumps(outcome), file=channel, flush=True)
    os._exit(0)  # before the library's exit handlers, which expect to have been shut down
