"""Calls the omtool on PATH, which in a test is the build's own."""

import os
import resource
import subprocess

# A sanitizer reserves terabytes, and is slow.
CAN_CAP = os.environ.get("OM_TEST_SANITIZE", "none") == "none"


def cap():
    """For preexec_fn: 1 GB and 10 s of processor time."""
    if CAN_CAP:
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def omtool(*arguments, status=0, says=(), **options):
    """Returns the finished process. It must exit with `status`, and fail in a single line on stderr.

    `says` is a text, or several, that stderr must hold. Other options go to subprocess.run.
    """
    done = subprocess.run(["omtool", *map(str, arguments)], capture_output=True, text=True, **options)
    outcome = (arguments, done.returncode, done.stderr[:2000])
    assert done.returncode == status, outcome
    assert all(words in done.stderr for words in ([says] if isinstance(says, str) else says)), outcome
    assert len(done.stderr.splitlines()) == 1 if status else says or not done.stderr, outcome
    return done
