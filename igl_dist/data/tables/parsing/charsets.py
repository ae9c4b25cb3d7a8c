"""From a text file's bytes to UTF-8 with plain line ends."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import chardet

from igl_dist.data import files
from igl_dist.errors import InputError

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# What Windows saves. A table has too few words to tell the rarer character sets from these, and Thai
# would win over a Western table whose only accents are € and °.
CODE_PAGES = ("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5")
SAMPLE_BYTES = 1 << 16
CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def read_text(path: Path, encoding: str | None, notes: list[str]) -> bytes:
    content = b"".join(files.blocks(path))
    # ASCII is UTF-8 already, and most files are ASCII.
    if encoding or not content.isascii() or b"\0" in content:
        content = _decode(path, content, encoding or _detect(path, content, notes)).encode()
    return _plain(path, content)


def text_pieces(
    path: Path, encoding: str | None, notes: list[str], sizes: Iterable[int]
) -> Iterator[tuple[bytes, int]]:
    """`read_text` of `files.pieces`. The first piece that is not ASCII tells the character set."""
    decoder, rest, lines, reach = None, b"", 0, 0
    for content, after in chain(files.pieces(path, sizes), [(b"", None)]):
        if decoder is None and (encoding or not content.isascii() or b"\0" in content):
            encoding = encoding or ("utf-8" if _starts_utf8(content) else _detect(path, content, notes))
            _decode(path, b"\0" * 4, encoding)  # which refuses an unknown name
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = rest + (decoder.decode(content, after is None).encode() if decoder else content)
        except UnicodeError as error:
            raise _invalid(path, content, str(encoding), error, lines) from None
        # A line's end may go on in the next piece.
        end = len(text) if after is None else max(len(text.rstrip(b"\r")), len(text) - 2)
        text, rest, reach = _plain(path, text[:end]), text[end:], after or reach
        lines += text.count(b"\n")
        yield text, reach


def _starts_utf8(content: bytes) -> bool:
    """Its last character may be cut short."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(content)
    except UnicodeError:
        return False
    return b"\0" not in content


def _plain(path: Path, content: bytes) -> bytes:
    content = content.removeprefix(codecs.BOM_UTF8)
    if not is_text(content):
        raise InputError(f"{path} is not text, nor any other kind of data that igl reads")
    if b"\r" in content:
        # Python's csv module doubles the first on Windows.
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.replace(b"\0", b"").rstrip(b"\x1a")


def is_text(content: bytes) -> bool:
    return 20 * len(CONTROL.findall(content, 0, SAMPLE_BYTES)) <= min(len(content), SAMPLE_BYTES)


def _detect(path: Path, content: bytes, notes: list[str]) -> str:
    guess = chardet.detect(content, max_bytes=len(content), include_encodings=UNICODE + CODE_PAGES)
    encoding = (guess["encoding"] or "utf-8").lower()
    if not encoding.startswith("utf"):
        notes.append(f"{path} is not UTF-8 and was read as {encoding}; --set data.encoding=NAME overrides it")
    return encoding


def _decode(path: Path, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding)
    except LookupError:
        raise InputError(f"data.encoding = {encoding!r} is not a known character set") from None
    except UnicodeError as error:
        raise _invalid(path, content, encoding, error) from None


def _invalid(path: Path, content: bytes, encoding: str, error: UnicodeError, above: int = 0) -> InputError:
    if not is_text(content):
        return InputError(f"{path} is not text in {encoding}, nor other data that igl reads")
    line = above + content.count(b"\n", 0, getattr(error, "start", 0)) + 1
    return InputError(
        f"{path}, line {line}: the text is not valid {encoding}; if it is another character set, "
        "name it with --set data.encoding=NAME"
    )
