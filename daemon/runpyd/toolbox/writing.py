"""Replaces a project's file so that a reader, or a crash, finds the old content or the new."""

import contextlib
import os
import stat
from collections.abc import Iterator

from runpyd.errors import RunpydError
from runpyd.toolbox.paths import Place, made_folders, require_file
from runpyd.toolbox.protection import refuse_protected
from runpyd.toolbox.tools import Context


@contextlib.contextmanager
def writable_file(context: Context, path: str) -> Iterator[Place]:
    """The place of a file, which need not exist. Raises if it may not be written."""
    with context.project.locate(path) as place:
        refuse_protected(context, path, place)
        if path.endswith("/"):
            raise RunpydError(f"{path!r} names a folder. Add the file's name, or use create_directory.")
        if place.status:
            require_file(place)
            # Replacing it would succeed, since that needs only the folder's permission.
            if not place.status.st_mode & stat.S_IWUSR:
                raise RunpydError(f"{path!r} is read-only. The user can change that with chmod.")
        yield place


def replace_file(place: Place, data: bytes) -> None:
    draft, old = f".runpyd-{os.urandom(6).hex()}.tmp", place.status
    with made_folders(place.folder, place.rest[:-1]) as folder:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(draft, flags, 0o600 if old else 0o666, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                if old:
                    # Only root can give a file away, and some file systems have no owners or modes.
                    for owner in (-1, old.st_uid):
                        with contextlib.suppress(OSError):
                            os.fchown(descriptor, owner, old.st_gid)
                    with contextlib.suppress(OSError):
                        os.fchmod(descriptor, old.st_mode & 0o777)
                os.fsync(descriptor)
            os.replace(draft, place.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
