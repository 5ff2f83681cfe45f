#!/usr/bin/env python3
"""How loading, running and memory grow from 400 ONNX nodes to 4,000 and 40,000. `tests/soak/growth` runs it.

Time takes a step where the plan outgrows the processor's cache, so the work is judged by its instructions.
"""

import itertools
import json
import re
import subprocess
import sys

import numpy as np
import onnx
from omtool import omtool
from onnx import helper, numpy_helper
from tap import scratch

SHAPE = [1, 16, 16, 16]
# How many times the linear figure is clearly worse than linear.
TOLERANCE = 1.5


def write_model(count):
    """Residual blocks of four nodes, each with weights of its own."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(count // 4):
        weights.append(numpy_helper.from_array(random.normal(0, 0.05, (16, 16, 1, 1)).astype("f4"), f"w{i}"))
        nodes += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"a{i}"]),
            helper.make_node("Relu", [f"a{i}"], [f"b{i}"]),
            helper.make_node("Add", [f"b{i}", f"x{i}"], [f"c{i}"]),
            helper.make_node("Softmax", [f"c{i}"], [f"x{i + 1}"], axis=1),
        ]
    x, y = (helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, SHAPE) for i in (0, count // 4))
    graph = helper.make_graph(nodes, "blocks", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), "model.onnx")


def count_instructions():
    """Millions, to load the model and run it once."""
    np.save("x.npy", np.ones(SHAPE, "f4"))
    command = "valgrind --tool=callgrind omtool run model.onnx --device cpu --threads 1 -i x.npy -o ."
    done = subprocess.run(command.split(), capture_output=True, text=True, check=True)
    return int(re.search(r"Collected : (\d+)", done.stderr)[1]) / 1e6


def measure(count):
    write_model(count)
    command = "bench model.onnx --json --device cpu --threads 1 --batch 1 --seconds 0.2".split()
    reports = [json.loads(omtool(*command).stdout) for _ in range(3)]
    best = np.min([[r["load_ms"], r["alone"]["p50_ms"], r["peak_memory_mb"]] for r in reports], axis=0)
    figures = np.append(best, count_instructions())
    print(f"{count:9}", *(f"{figure:12.2f}" for figure in figures))
    return figures


with scratch():
    print("    nodes      load ms       run ms    memory MB   M instr.")
    empty, *sizes = map(measure, (4, 400, 4000, 40_000))
steps = np.array([(more - empty) / (fewer - empty) for fewer, more in itertools.pairwise(sizes)])
for ratios in steps:
    print("10x nodes", *(f"{ratio:11.1f}x" for ratio in ratios))
sys.exit(int(steps[:, 2:].max() > 10 * TOLERANCE))
