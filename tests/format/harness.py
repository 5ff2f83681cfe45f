"""What the scripts here share. Each is run with the paths of format-samples and build-model."""

import json
import sys
from pathlib import Path

from omtool import omtool

SAMPLES, BUILD_MODEL = (Path(argument).resolve() for argument in sys.argv[1:3])


def refused(*arguments, saying, status=1):
    assert not omtool(*arguments, status=status, says=saying).stdout


def inspect(path):
    def not_json(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(omtool("inspect", "--json", path).stdout, parse_constant=not_json)


def same(actual, expected):
    assert actual == expected, f"\n     got {actual!r:.2000}\nexpected {expected!r:.2000}"
