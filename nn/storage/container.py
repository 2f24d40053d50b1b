"""The file itself: safetensors, with a format version and a checksum in its metadata."""

import json
import os
import zlib
from functools import reduce
from typing import Any

import safetensors
import safetensors.numpy

import autograd_core as ac

FORMAT = "autograd-core"
VERSIONS = ("1", "2")
_CHECKSUM = "autograd-core/crc32"  # Of the whole file, with zeros in the place of these digits.
_MARK, _ZEROS = f'"{_CHECKSUM}":"'.encode(), b"00000000"

FilePath = str | os.PathLike[str]


def write(path: FilePath, tensors: dict[str, Any], metadata: dict[str, str]) -> None:
    """Replace the file. The same tensors and metadata give the same bytes."""
    # The library would copy the numbers twice, and write the metadata in a random order. So it
    # only names the types. The widest go first, which keeps every tensor aligned.
    header = json.loads(
        _split(safetensors.numpy.save({k: x.flat[:0] for k, x in tensors.items()}))[0]
    )
    entries, data, end = {}, [], 0
    for name in sorted(tensors, key=lambda name: (-tensors[name].itemsize, name)):
        array, start, end = tensors[name], end, end + tensors[name].nbytes
        entries[name] = header[name] | {"shape": array.shape, "data_offsets": (start, end)}
        data.append(array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().view("B").data)
    ours = {_CHECKSUM: _ZEROS.decode(), "format": FORMAT, "version": VERSIONS[-1]}
    text = json.dumps({"__metadata__": ours | metadata} | entries, separators=(",", ":"))
    text += " " * (-len(text) % 8)
    head = len(text).to_bytes(8, "little") + text.encode()
    digits = _checksum(head, *data)
    ac.files.replace(path, head.replace(_MARK + _ZEROS, _MARK + digits, 1), *data)


def read(path: FilePath) -> tuple[dict[str, Any], dict[str, str] | None]:
    """The tensors and, if the file is ours and not another program's, its metadata."""
    with open(path, "rb") as file:
        content = file.read()
    try:
        tensors = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is truncated, damaged or not a safetensors file ({error})") from None
    except KeyError as error:
        raise ValueError(f"NumPy has no type for its {error} numbers. Convert to float32") from None
    header, data = _split(content)
    metadata = json.loads(header).get("__metadata__") or {}
    if metadata.get("format") != FORMAT and _CHECKSUM not in metadata:
        return tensors, None
    if metadata.get("version") not in VERSIONS:
        raise ValueError(
            f"it has format version {metadata.get('version')}, "
            f"and this release reads versions {' and '.join(VERSIONS)}"
        )
    if metadata["version"] != "1" or _CHECKSUM in metadata:
        digits = metadata.get(_CHECKSUM, "").encode()
        head = content[: 8 + len(header)].replace(_MARK + digits, _MARK + _ZEROS, 1)
        if digits != _checksum(head, data):
            raise ValueError("it is damaged: its checksum does not match its contents")
    return tensors, metadata


def _checksum(*pieces: bytes | memoryview) -> bytes:
    return b"%08x" % reduce(lambda crc, piece: zlib.crc32(piece, crc), pieces, 0)


def _split(content: bytes) -> tuple[bytes, memoryview]:
    end = 8 + int.from_bytes(content[:8], "little")
    return content[8:end], memoryview(content)[end:]
