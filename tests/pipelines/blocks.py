"""Gives each block of code in the manual to the test that runs it."""

import functools
import inspect

from manual import PAGES, read_sections
from materials import fetch_inputs

# By page and the start of the block.
NOT_RUN = {
    (
        "README.md",
        "pipelines/demo  ",
    ): "installs and downloads; tests/slow/bare runs both",
    ("architecture.md", "gst →"): "a diagram",
    ("ascend.md", "tests/run --device"): "a test run, on real hardware",
    ("cameras.md", "useradd"): "needs root and systemd",
    ("cameras.md", 'meson devenv -C build "$PWD/tests/bench/cameras"'): "a benchmark",
    ("compiled-models.md", '{"Switch"'): "only the vendor's own compiler reads it",
    ("install.md", "sudo apt-get"): "installs packages; tests/slow/packages builds and installs them",
    ("install.md", "prefix="): "a whole build; tests/slow/prefix runs it",
    ("install.md", "tests/slow/aarch64"): "a slow check and a cross build",
    ("metas.md", "gst-launch-1.0"): "needs GStreamer 1.28; tests/slow/with-gstreamer runs that decoder",
    ("performance.md", "tests/operators/exported.py"): "a benchmark",
}

runners = {}


def runs(section):
    """Marks the test of "PAGE#ANCHOR". It has one parameter for each block there that is not in NOT_RUN."""

    def register(function):
        runners[section] = function
        return function

    return register


def run_section(section, blocks):
    runner = runners.get(section)
    count = len(inspect.signature(runner).parameters) if runner else 0
    assert count == len(blocks), f"{section} has {len(blocks)} blocks, and {count} are run; see blocks.py"
    fetch_inputs()
    runner(*blocks)


def find_tests():
    sections, unused = dict.fromkeys(runners, ()), set(NOT_RUN)
    for page in PAGES:
        for section in read_sections(page):
            for block in section.blocks:
                named = {key for key in NOT_RUN if key[0] == page.name and block.lstrip().startswith(key[1])}
                unused -= named
                if not named:
                    name = f"{page.name}#{section.anchor}"
                    sections[name] = (*sections.get(name, ()), block)

    def every_exception_is_needed():
        assert not unused, unused

    tests = {
        name.replace("#", ":"): functools.partial(run_section, name, sections[name]) for name in sections
    }
    return tests | {"every_exception_is_needed": every_exception_is_needed}
