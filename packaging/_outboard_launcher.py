"""The wheel's `outboard` command. It is outside the package so as not to wait for NumPy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "outboard/bin/outboard", ["outboard", *sys.argv[1:]])
