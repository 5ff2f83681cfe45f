"""Runs a script's tests and prints TAP. The build puts this folder on PYTHONPATH."""

import contextlib
import inspect
import os
import signal
import sys
import tempfile
import traceback
from pathlib import Path

# What a test adds to this is undone when it ends.
cleanup = contextlib.ExitStack()


class Skip(Exception):
    pass


def need(present, what):
    """Skips the test if something is missing, except in CI, where that would hide a missing install step."""
    if not present:
        assert not os.environ.get("CI"), f"{what} is missing"
        raise Skip(f"{what} is missing")


def data(name=""):
    folder = os.environ.get("OM_TEST_DATA")
    need(folder and Path(folder).is_dir(), "the folder of shared models")
    return Path(folder, name)


@contextlib.contextmanager
def scratch():
    """Works in a new folder, and then runs `cleanup`."""
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as folder, cleanup:
        os.chdir(folder)
        cleanup.callback(os.chdir, before)
        yield Path(folder)


def run_tests(tests):
    """Runs a dictionary of tests, or those of them that the arguments name, and exits.

    Each works in a folder of its own, which it is given if it has a parameter `folder`.
    """
    chosen = [name for name in tests if name in sys.argv] or list(tests)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print(f"1..{len(chosen)}")
    failed = False
    for number, name in enumerate(chosen, 1):
        test = tests[name]
        try:
            with scratch() as folder:
                test(folder) if "folder" in inspect.signature(test).parameters else test()
            print(f"ok {number} {name}", flush=True)
        except Skip as reason:
            print(f"ok {number} {name} # SKIP {reason}", flush=True)
        except Exception:
            traceback.print_exc()
            print(f"not ok {number} {name}", flush=True)
            failed = True
    sys.exit(failed)


def main(names):
    """Runs the test_* among a module's globals."""
    run_tests({name: test for name, test in names.items() if name.startswith("test_")})
