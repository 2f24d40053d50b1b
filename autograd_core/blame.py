"""Find the line of the user's code that is responsible for what the engine is doing."""

import linecache
import os
import sys
import sysconfig
from types import CodeType, FrameType
from typing import NamedTuple

import numpy as np

_ENGINE = os.path.dirname(__file__)
_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (_ENGINE, os.path.join(os.path.dirname(_ENGINE), "nn"), np.__path__[0])
)
_STANDARD = sysconfig.get_path("stdlib")


class Line(NamedTuple):
    """A place in the source. Its text is looked up only when it is shown."""

    file: str
    number: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}, line {self.number}" + (f": `{text}`" if text else "")

    def brief(self) -> str:
        """The same without the file's folder."""
        return str(self).removeprefix(os.path.join(os.path.dirname(self.file), ""))


def is_library(code: CodeType) -> bool:
    """Whether the code belongs to this project, NumPy or the standard library."""
    file = code.co_filename
    standard = file.startswith((_STANDARD, "<frozen")) and "-packages" not in file
    return standard or file.startswith(_LIBRARIES)


def user_line() -> Line:
    """The innermost line being run that is not a library's."""
    frame: FrameType = sys._getframe()
    while is_library(frame.f_code) and frame.f_back is not None:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)
