"""Plants flaky faults at random nodes of a suite's graphs, and counts the hunts that name an innocent node.

usage: flaky_faults.py BENCH_SEARCH SUITE_DIR [COUNT [SEED]]
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> int:
    program, graphs = sys.argv[1], Path(sys.argv[2], "graphs").resolve()
    count = int(sys.argv[3]) if len(sys.argv) > 3 else 24_000
    dice = random.Random(int(sys.argv[4]) if len(sys.argv) > 4 else 1)
    ops = {
        path.stem: [node["name"] for node in json.loads(path.read_text())["nodes"] if node["kind"] == "op"]
        for path in sorted(graphs.glob("*.json"))
    }
    planted = [(graph, dice.choice(ops[graph])) for graph in dice.choices(list(ops), k=count)]
    cases = [
        {"id": i, "graph": graph, "faults": [{"type": "flaky", "nodes": [node]}], "seed": dice.getrandbits(31)}
        for i, (graph, node) in enumerate(planted)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graphs").symlink_to(graphs)
        Path(folder, "cases.json").write_text(json.dumps(cases))
        lines = subprocess.run([program, folder], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    exact = innocent = 0
    for result in map(json.loads, lines):
        node = planted[result["id"]][1]
        exact += result["verdict"] == "found" and result["culprits"] == [[node]]
        innocent += any(group != [node] for group in result["culprits"])
    print(f"of {count} hunts, {exact} were exact, and {innocent} named an innocent node")
    return 0


if __name__ == "__main__":
    sys.exit(main())
