"""Asking a server about itself, and handing its device back.

`server` is HOST[:PORT]; by default the one in OUTBOARD_DEVICE, or else 127.0.0.1.
"""

import json
from typing import Any

from outboard import _core

# The flags of outboard/device.h.
_KEEP_MEMORY, _DROP_ABSENT = 1, 2


def status(server: str | None = None) -> dict[str, Any]:
    """What `outboard status --json` prints."""
    report: dict[str, Any] = json.loads(_core.server_status(server))
    return report


def release(
    server: str | None = None, *, keep_memory: bool = False, drop_absent: bool = False
) -> None:
    """Make a server give up its device, or with `keep_memory` only pause. Its clients wait."""
    _core.server_release(server, _KEEP_MEMORY * keep_memory | _DROP_ABSENT * drop_absent)


def acquire(server: str | None = None, *, device: str | None = None) -> None:
    """Make a server take its device again, or another of its machine."""
    _core.server_acquire(server, device)
