"""The first stage of reading: from a path to bytes, and from bytes to UTF-8 text."""

import io
import zipfile
from pathlib import Path, PurePosixPath

from jaxts.data.messages import format_names
from jaxts.data.readers import limits
from jaxts.data.readers.context import ReadContext
from jaxts.errors import JaxtsError

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNSUPPORTED_SUFFIXES = (
    *(".json", ".jsonl", ".xml", ".html", ".pdf", ".npy", ".npz", ".pkl", ".h5", ".nc", ".feather"),
    *(".tar", ".tar.gz", ".tgz"),
)
# Among all encodings, charset-normalizer takes a lone € or ° in a table of digits for a letter of another script.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_BLOCK_BYTES = 2**24


def read_signature(path: Path) -> bytes:
    """Return the first bytes of the file at `path`.

    Raises:
        JaxtsError: If it is not a readable file, or its suffix is that of an unsupported format.
    """
    try:
        if path.is_dir():
            raise JaxtsError(f"{path} is a directory. Name a file in it.")
        if not path.is_file():
            raise JaxtsError(f"There is no file {path}. Check the path.")
        with path.open("rb") as file:
            signature = file.read(8)
    except OSError as error:
        raise JaxtsError(f"{path} cannot be opened: {error.strerror}. Check the path and its permissions.") from error
    if path.name.lower().endswith(_UNSUPPORTED_SUFFIXES):
        raise JaxtsError(f"{path.name} is not in a format that is read. Save it as CSV, Parquet or xlsx.")
    return signature


def read_content(path: Path) -> bytes:
    """Return the bytes of the file at `path`, decompressed as its suffix says."""
    from fsspec.implementations.local import LocalFileSystem

    limits.check_byte_count(path.stat().st_size)
    content = io.BytesIO()
    try:
        if path.suffix.lower() == ".zip":
            return _read_only_member(path)
        with LocalFileSystem().open(str(path.absolute()), compression="infer") as file:
            while block := file.read(_BLOCK_BYTES):
                limits.check_byte_count(content.tell() + len(block))
                content.write(block)
    except JaxtsError:
        raise
    except Exception as error:  # Each codec has its own exception.
        raise JaxtsError(f"{path.name} cannot be unpacked ({error}). Save or download it again.") from error
    return content.getvalue()


def _read_only_member(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            names = format_names([member.filename for member in members], 5)
            raise JaxtsError(f"{path.name} holds several files or none ({names}). Unpack it and name one.")
        limits.check_byte_count(members[0].file_size)
        return archive.read(members[0])


def is_workbook(content: bytes) -> bool:
    """Return whether `content` starts as an xlsx, ods or xls file does."""
    return content.startswith(_WORKBOOK_SIGNATURES)


def decode_text(content: bytes, context: ReadContext) -> str:
    """Return `content` as text, or raise `JaxtsError`."""
    from charset_normalizer import from_bytes

    encoding = context.options.encoding
    # A table of numbers and symbols scores as garbled in any encoding. A sample of one byte turns that scoring off, so
    # the first encoding that decodes all of the content is chosen.
    match = from_bytes(
        content, steps=1, chunk_size=1, threshold=1e9, cp_isolation=[encoding] if encoding else _ENCODINGS
    ).best()
    if match is None:
        raise JaxtsError(
            f"The file is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as UTF-8 CSV, or set "
            "encoding, to cp1251 or shift_jis for example. A compressed file needs its suffix, such as .gz."
        )
    if not encoding and not match.encoding.startswith("utf"):
        context.add_note(f"The text is read as {match.encoding}. If names look wrong, set encoding.")
    context.record(encoding=match.encoding)
    return str(match)
