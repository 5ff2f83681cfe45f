#!/usr/bin/env python3
"""How loading, running and memory grow from 4,000 ONNX nodes to 40,000. `tests/soak/growth` runs it."""

import json
import sys

import numpy as np
import onnx
from omtool import omtool
from onnx import helper, numpy_helper
from tap import scratch

SHAPE = [1, 16, 16, 16]
# How many times the linear figure is clearly worse than linear. A longer plan also outgrows the caches.
TOLERANCE = 2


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


def measure(count):
    write_model(count)
    command = "bench model.onnx --json --device cpu --threads 1 --batch 1 --seconds 0.2".split()
    reports = [json.loads(omtool(*command).stdout) for _ in range(3)]
    best = np.min([[r["load_ms"], r["alone"]["p50_ms"], r["peak_memory_mb"]] for r in reports], axis=0)
    print("{:7} {:9.1f} {:9.2f} {:9.1f}".format(count, *best))
    return best


with scratch():
    print("  nodes   load ms    run ms memory MB")
    empty, usual, many = map(measure, (4, 4000, 40_000))
ratios = (many - empty) / (usual - empty)
for what, ratio in zip(["time to load", "time to run", "memory"], ratios, strict=True):
    print(f"{'10x nodes: ' + what:41} {ratio:5.2f}x, where linear is 10x")
sys.exit(int(max(ratios) > 10 * TOLERANCE))
