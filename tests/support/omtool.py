"""Calls the omtool on PATH, which in a test is the build's own."""

import subprocess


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
