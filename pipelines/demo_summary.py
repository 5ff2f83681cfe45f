#!/usr/bin/env python3
"""Prints the counts and the speed of a run of the demo."""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what ompublish wrote")
    parser.add_argument("start", type=float, help="when the run began, in seconds since 1970")
    args = parser.parse_args()
    seconds = time.time() - args.start
    if not args.results.exists():
        sys.exit("demo: the video ended before its first frame")

    frames = analysed = 0
    sightings: Counter[str] = Counter()
    tracks: defaultdict[str, set[int]] = defaultdict(set)
    with args.results.open("rb") as lines:
        for frame in map(json.loads, lines):
            frames += 1
            if not frame["analysed"]:
                continue
            analysed += 1
            for found in frame.get("objects", []) + frame.get("classes", [])[:1]:
                label = found.get("label", f"class {found['class']}")
                sightings[label] += 1
                if "track" in found:
                    tracks[label].add(found["track"])

    print(f"\nAnalysed {analysed} of {frames} frames in {seconds:.1f} s,", end=" ")
    print(f"loading and encoding included: {analysed / seconds:.1f} frames a second\n")
    print(f"{'label':24} {'sightings':>9} {'a frame':>8} {'tracks':>7}")
    for label, count in sightings.most_common():
        print(f"{label:24} {count:9} {count / analysed:8.1f} {len(tracks[label]):7}")


if __name__ == "__main__":
    main()
