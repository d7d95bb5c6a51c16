"""The file: an uncompressed ``.npz`` of little-endian arrays, each aligned so that it can be mapped, and a header."""

import io
import json
import math
import os
import secrets
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..settings import get_config
from ..threads import run, spans

FORMAT = 1
_HEADER = "knn_xp.json"
_ALIGNMENT = 64
#: The bytes that are copied or checked at a time.
_STEP = 1 << 22


class Blocks(NamedTuple):
    """An array to write, whose values come in pieces along its first axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: Iterable[np.ndarray]


class DamagedError(Exception):
    """Says what is wrong with a file. `load` turns it into a ValueError that names the file."""


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once all is on the disk."""
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write(path: Any, content: Any, arrays: list[Blocks]) -> None:
    header, target = json.dumps({"format": FORMAT, "content": content}, allow_nan=False), Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file, so it is left as it is. Save to another path.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    with _replacing(target) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for number, (shape, dtype, pieces) in enumerate(arrays):
            member, dtype = zipfile.ZipInfo(f"{number}.npy"), dtype.newbyteorder("<")
            # A local header has 30 bytes, the name, this padding's own 4, and 20 for 64-bit sizes.
            padding = -(file.tell() + 30 + len(member.filename) + 4 + 20) % _ALIGNMENT
            member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as out:
                described = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(out, described)
                for piece in pieces:
                    for span in spans(len(piece), _STEP // max(1, piece[:1].nbytes)):
                        out.write(np.ascontiguousarray(piece[span], dtype).reshape(-1).view(np.uint8).data)


class _Place(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    #: The checksum of the array's own header, and that of the header with the values.
    sums: tuple[int, int]


def _locate(file: BinaryIO, member: zipfile.ZipInfo, length: int) -> _Place:
    """Find an array, and check its size against the file's before anything is allocated."""
    file.seek(member.header_offset)
    signature, name, extra = struct.unpack("<4s22xHH", file.read(30))
    start = file.seek(name + extra, os.SEEK_CUR)
    if signature != b"PK\3\4" or member.compress_type != zipfile.ZIP_STORED or start + member.file_size > length:
        raise DamagedError(f"{member.filename} is misplaced, compressed, or longer than the file")
    text = io.BytesIO(file.read(min(member.file_size, 1024)))
    np.lib.format.read_magic(text)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(text)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or is_fortran or min(shape, default=0) < 0 or text.tell() + size != member.file_size:
        raise DamagedError(f"{member.filename} claims to be {dtype} in shape {shape}, which its size belies")
    return _Place(shape, dtype, start + text.tell(), (zlib.crc32(text.getvalue()[: text.tell()]), member.CRC))


def _read(path: Path, identity: os.stat_result, place: _Place) -> np.ndarray:
    array, checksum = np.empty(place.shape, place.dtype), place.sums[0]
    raw = array.reshape(-1).view(np.uint8)
    with path.open("rb", buffering=0) as file:
        if not os.path.samestat(identity, os.fstat(file.fileno())):
            raise DamagedError("it was replaced while it was being read")
        file.seek(place.offset)
        for span in spans(len(raw), _STEP // 4):
            file.readinto(raw[span].data)
            checksum = zlib.crc32(raw[span].data, checksum)
    if checksum != place.sums[1]:
        raise DamagedError("an array does not match its checksum")
    return array.astype(place.dtype.newbyteorder("="), copy=False)


def read(path: Path, mmap: bool) -> tuple[Any, list[np.ndarray]]:
    """Return the content and the arrays. With `mmap`, large ones are mapped rather than read."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        identity, members = os.fstat(file.fileno()), archive.infolist()
        if not members or members[0].filename != _HEADER:
            raise DamagedError("it is a zip archive without knn_xp's header")
        if (
            members[0].compress_type != zipfile.ZIP_STORED
            or max(members[0].file_size, members[0].compress_size) > identity.st_size
        ):
            raise DamagedError("its header is compressed, or longer than the file")
        header = json.loads(archive.read(members[0]))
        if header["format"] != FORMAT:
            raise DamagedError(
                f"it has format {header['format']}, and this release reads format {FORMAT}. Upgrade knn_xp"
            )
        places = [
            _locate(file, archive.getinfo(f"{number}.npy"), identity.st_size) for number in range(len(members) - 1)
        ]
        if sum(member.file_size for member in members) > identity.st_size:
            raise DamagedError("its arrays add up to more than the file")

        def fetch(place: _Place) -> np.ndarray:
            if mmap and math.prod(place.shape) * place.dtype.itemsize >= 1 << 16:
                return np.asarray(np.memmap(file, place.dtype, "r", place.offset, place.shape))
            return _read(path, identity, place)

        return header["content"], run(fetch, places, 1 if mmap else get_config().threads)
