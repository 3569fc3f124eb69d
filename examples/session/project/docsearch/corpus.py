"""Read docstrings out of Python sources."""

from __future__ import annotations

import ast
import sysconfig
from pathlib import Path
from typing import Iterator


def docstrings(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the name and docstring of each class and function in a file."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)) and (text := ast.get_docstring(node)):
            yield f"{path.stem}.{node.name}", text


def standard_library(pattern: str = "*.py") -> Iterator[tuple[str, str]]:
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob(pattern)):
        yield from docstrings(path)
