"""Assembles the text that the CUDA compiler sees."""

import re
from collections.abc import Mapping
from pathlib import Path

FOLDER = Path(__file__).parent
INCLUDE = re.compile(r'^#include "([^"]+)"$', re.MULTILINE)


def assemble(file: str, constants: Mapping[str, int]) -> str:
    """`file` with its constants defined and its own headers pasted in, each once.

    The compile cache is keyed by this text, so it must hold everything that can change the result.
    """
    seen: set[str] = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        return INCLUDE.sub(lambda match: expand(match[1]), (FOLDER / name).read_text())

    return "".join(f"#define {name} {int(value)}\n" for name, value in constants.items()) + expand(file)
