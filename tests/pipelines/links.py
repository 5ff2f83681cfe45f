#!/usr/bin/env python3
"""Checks that what the manual points to exists."""

import json
import os
import re
from pathlib import Path

from manual import PAGES, ROOT, read_sections
from tap import main

BUILD = Path(os.environ["OM_TEST_BUILD"]).resolve()


def find_links(page):
    """Returns: the file and the anchor of each relative link."""
    prose = "".join(section.prose for section in read_sections(page))
    targets = [link.partition("#") for link in re.findall(r"\]\(([^)]*)\)", prose) if "://" not in link]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def test_links_resolve():
    broken = [
        (page.name, str(path), anchor)
        for page in PAGES
        for path, anchor in find_links(page)
        if not path.exists() or (anchor and anchor not in [section.anchor for section in read_sections(path)])
    ]
    assert not broken, broken


def test_readme_leads_to_every_page():
    readme, *others = PAGES
    missing = set(others) - {path for path, _ in find_links(readme)}
    assert others and not missing, missing


def test_paths_exist():
    """This covers the commands in tables, and those that pages.py does not run."""
    targets = json.loads((BUILD / "meson-info/intro-targets.json").read_text())
    built = {Path(name).resolve() for target in targets for name in target["filename"]}

    def exists(prefix, name):
        if prefix == "build/":
            return BUILD / name in built or (BUILD / name).is_dir()
        return any((ROOT / folder / name).exists() for folder in ["", "omcore/include"])

    pattern = r"(?<![\w./-])(build/|)((?:tests|pipelines|omcore|gst|om|proto|docs|\.ci)/[\w./-]*\w)"
    paths = [(page.name, *found) for page in PAGES for found in re.findall(pattern, page.read_text())]
    missing = [path for path in paths if not exists(*path[1:])]
    assert paths and not missing, missing


def test_names_exist():
    """Those of functions, types, variables and metrics."""
    pattern = re.compile(r"\b(?:(?:gst_)?om_|(?:Gst)?Om[A-Z]|(?:GST_)?OM_)\w+")
    folders = ["omcore", "gst", "pipelines", "tests/support"]
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.[ch]")]
    known = {name for path in sources for name in pattern.findall(path.read_text())}
    missing = {(page.name, name) for page in PAGES for name in set(pattern.findall(page.read_text())) - known}
    assert not missing, missing


main(globals())
