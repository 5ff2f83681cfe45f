#!/usr/bin/env python3
"""Runs the embedding examples. The argument is the C one."""

import os
import subprocess
import sys
from pathlib import Path

from rig import ROOT, launch, write_spot_model
from tap import Skip, main

EMBED = Path(sys.argv[1]).resolve()
VIDEO = 'a "white" ! clip.mkv'


def check(program, tensor):
    write_spot_model()
    line = (
        "videotestsrc num-buffers=3 pattern=white ! video/x-raw,format=I420 ! jpegenc ! matroskamux ! fdsink"
    )
    Path(VIDEO).write_bytes(launch(line))
    expected = "".join(f"frame {n}\n  tensor output: {tensor}\n  square 0.90 at 140,101\n" for n in range(3))
    assert subprocess.check_output([program, VIDEO, "spot.om"], text=True) == expected
    for arguments in [VIDEO, "absent.om"], ["absent.mp4", "spot.om"], ["spot.om", "spot.om"]:
        result = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
        assert result.returncode == 1 and result.stderr.count("\n") == 1, result.stderr


def test_c():
    check(EMBED, "420 values")


def test_python():
    if os.environ["OM_TEST_INTROSPECTION"] != "true":
        raise Skip("built without introspection")
    check(ROOT / "pipelines/examples/embed.py", "float32 (1, 5, 84), at most 32.000")


main(globals())
