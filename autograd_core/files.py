"""Write files so that a failure loses nothing."""

import errno
import os
import stat
from contextlib import suppress

__all__ = ["replace"]


def replace(path: str | os.PathLike[str], *content: bytes | memoryview) -> None:
    """Make the file hold the pieces of `content`, or raise and leave it as it was.

    A file keeps its mode, and a symbolic link stays one. A read-only file is refused.
    """
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".{os.urandom(12).hex()}.tmp")
    try:
        mode = _replaceable_mode(target)
        with open(draft, "xb") as file:
            if mode is not None:  # Before the content, which may be private.
                os.chmod(draft, mode)
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:  # Name the user's file, and not the draft.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _replaceable_mode(target: str) -> int | None:
    """The file's mode, if it exists. A rename asks only the folder, so the checks are ours."""
    try:
        mode = os.stat(target).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "Not a regular file")
    # `access` lets root write anything, and the bits alone do not say whose file it is.
    if not (mode & 0o222 and os.access(target, os.W_OK)):
        raise OSError(errno.EACCES, "The file is read-only")
    return stat.S_IMODE(mode)
