"""Finds the files in a folder, and opens a file that may be gzipped."""

import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from rich.progress import Progress

_GZIP_START = b"\x1f\x8b"


def in_folder(folder: str) -> list[str]:
    """The files in it and below it, by name. Hidden files and hidden folders are left out."""
    paths = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [os.path.join(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(os.path.isfile, paths), key=_by_name_and_number)


def _by_name_and_number(path: str) -> list[str | int]:
    """A proxy may write a file for each request, and request-2 comes before request-10."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]


def _raise(error: OSError) -> None:
    raise error


@contextlib.contextmanager
def opened(path: str, progress: Progress | None) -> Iterator[BinaryIO]:
    """It is unpacked while it is read, so the limits on a line apply to the unpacked text."""
    with open(path, "rb", buffering=0) as raw, _watched(raw, progress) as watched:
        file = io.BufferedReader(watched)  # type: ignore[type-var]
        if not file.peek(len(_GZIP_START)).startswith(_GZIP_START):
            yield file
            return
        try:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file, mode="rb"))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"it is gzipped, but cut off or damaged ({error})") from None


@contextlib.contextmanager
def _watched(file: BinaryIO, progress: Progress | None) -> Iterator[BinaryIO]:
    size = os.fstat(file.fileno()).st_size
    if progress is None or not size:
        yield file
        return
    task = progress.add_task("Reading", total=size)
    try:
        yield progress.wrap_file(file, task_id=task)
    finally:
        progress.remove_task(task)
