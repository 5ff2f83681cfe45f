"""Reads the pages of the manual."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A fenced block, or an indented one.
BLOCK = re.compile(r"^ *```\w*\n((?s:.*?))^ *```$|(?<=\n\n)((?: {4}.*\n+)+)", re.M)
HEADING = re.compile(r"^#+ (.*)$", re.M)


@dataclass
class Section:
    anchor: str
    prose: str
    blocks: list[str]


def read_sections(page):
    """What stands under each heading, of any level."""
    sections = []
    for index, part in enumerate(BLOCK.split(page.read_text())):
        if index % 3:
            sections[-1].blocks += [part] if part else []
            continue
        first, *rest = HEADING.split(part)
        if sections:
            sections[-1].prose += first
        for title, prose in zip(rest[::2], rest[1::2], strict=True):
            sections.append(Section(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"), prose, []))
    return sections
