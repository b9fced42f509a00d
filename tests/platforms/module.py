"""For other systems: the package's module compares, searches, and resumes from a work folder."""

import tempfile

import culprit
import numpy as np

assert culprit.compare(np.ones(4, "f"), np.ones(4, "f")) and not culprit.compare(np.ones(4, "f"), np.zeros(4, "f"))

sources, calls = {"x": [], "twice": ["x"], "root": ["twice"]}, []
reference = culprit.per_node(lambda node, x: np.sqrt(x) if node == "root" else 2 * x)
candidate = culprit.per_node(lambda node, x: calls.append(node) or ((1 + x) / 2 if node == "root" else 2 * x))
with tempfile.TemporaryDirectory() as folder:
    counts = []
    for _ in range(2):
        calls.clear()
        report = culprit.find(
            sources.keys, sources.get, [np.array([0.5, 2, 8])], reference, candidate, work_dir=folder, version="1"
        )
        assert "culprit 1: root" in str(report), report
        counts.append(len(calls))
assert counts[1] < counts[0], counts
