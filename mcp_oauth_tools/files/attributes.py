"""A file's extended attributes, among which Linux keeps its ACL."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

Attributes = Mapping[str, bytes]

_ACL = "system.posix_acl_access"


def attributes_of(path: Path) -> Attributes:
    if sys.platform == "linux":
        with suppress(OSError):  # Not every file system has them.
            names = os.listxattr(path, follow_symlinks=False)
            return {name: os.getxattr(path, name, follow_symlinks=False) for name in names}
    return {}


def set_attributes(descriptor: int, attributes: Attributes) -> None:
    """Set them. The ACL becomes exactly this one, whatever the folder gives a new file."""
    if sys.platform != "linux":
        return
    with suppress(OSError):
        os.removexattr(descriptor, _ACL)
    for name, value in attributes.items():
        try:
            os.setxattr(descriptor, name, value)
        except OSError:
            if name == _ACL:  # Without it, the mode would give its mask to the file's group.
                raise
