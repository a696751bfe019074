"""How a rank file gets its name: only once it can be read, and never in place of another file."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def placed(path: Path) -> Iterator[Path]:
    """Yields an empty file to fill or replace, which then becomes `path`. Raises FileExistsError if that is taken.

    The draft is also the lock on the name: file systems differ in hard links and in renames that refuse to replace.
    """
    draft = path.with_name(f".{path.name}.new")
    draft.touch(exist_ok=False)
    try:
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        yield draft
        draft.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise
