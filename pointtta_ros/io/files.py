"""What all readers and writers share: limits, and errors that name the file."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pointtta_ros.errors import InputError

LIMITS = {
    "points": 20_000_000,
    "faces": 20_000_000,
    "voxels": 1_500_000_000,
    "bytes": 4_000_000_000,
    "bytes of text": 1_000_000_000,
}
HEAD_BYTES = 65536
SCRATCH_PREFIX = ".pointtta-"  # of the folders in which outputs are written


def check_limit(count: int, what: str) -> None:
    if count > LIMITS[what]:
        raise InputError(f"it holds {count:,} {what}, and the limit is {LIMITS[what]:,}; crop or thin it first")


def suffix_of(path: Path, known: Iterable[str]) -> str:
    """The longest known ending of the name, or ""."""
    return max((each for each in known if path.name.lower().endswith(each)), key=len, default="")


def checked_suffix(path: Path, known: Iterable[str]) -> str:
    if not (suffix := suffix_of(path, known)):
        raise InputError(f"the name must end in one of {' '.join(known)}")
    return suffix


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


@contextlib.contextmanager
def reading(name: str | os.PathLike) -> Iterator[Path]:
    """Turns whatever a parser raises on a user's file into an InputError that names the file."""
    path = Path(name).expanduser()
    try:
        if not path.stat().st_size:
            raise InputError("it is empty")
        check_limit(path.stat().st_size, "bytes")
        if head_of(path).startswith(b"version https://git-lfs"):
            raise InputError("it is a Git LFS pointer; run git lfs pull")
        yield path
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        raise InputError(f"cannot read {path}: {cause(error)}") from error


def cause(error: Exception) -> str:
    """An error's message on one line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text; save it as UTF-8"
    text = " ".join(re.sub(r"\x1b\[[\d;]*m", "", str(error)).split())
    return text if isinstance(error, InputError) else f"it is damaged or not what its name says ({text})"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to. It becomes `path` in one step, so a failure leaves the earlier file whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as folder:
            partial = Path(folder) / path.name.lower()
            yield partial
            partial.replace(path)
    except (OSError, InputError) as error:
        raise InputError(f"cannot write {path}: {cause(error)}") from error


@contextlib.contextmanager
def tidied(path: Path, is_text: bool, first_word: str = "", tidy: Callable[[str], str] = str.lower) -> Iterator[Path]:
    """The file as strict parsers want it: if text, a copy with plain lines, in lower case, from `first_word` on."""
    if not is_text:
        yield path
        return
    check_limit(path.stat().st_size, "bytes of text")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / f"copy{path.suffix.lower()}"
        with path.open(encoding="utf-8-sig", errors="replace") as source, copy.open("w", encoding="utf-8") as target:
            started = False
            for line in source:
                line = tidy(line.strip())
                started = started or line.startswith(first_word)
                if line and started:
                    target.write(line + "\n")
        yield copy
