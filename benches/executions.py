"""What a step of an execution costs, and what a large one costs the engine."""

import json
import time

from measuring import BINARY, Home, report, scratch_home, seconds_until, share_of_core, watching

NODES, STEPS = 500, 10_000


def declare_large(home: Home) -> None:
    nodes = [{"id": f"n{nth}"} for nth in range(NODES)]
    edges = [{"id": f"e{nth}", "from": f"n{nth}", "to": f"n{(nth + 1) % NODES}"} for nth in range(NODES)]
    (graph := home.path / "large.json").write_text(json.dumps({"id": "large", "nodes": nodes, "edges": edges}))
    home.run(BINARY, "execution", "declare", str(graph))
    for nth in range(STEPS // 4):
        node, attempt = f"n{nth % NODES}", f"n{nth % NODES}-{nth // NODES + 1}"
        for verb, *words in (
            ("start", node),
            ("evidence", f"Check {nth} has passed", "--node", node),
            ("finish-node", node, attempt, "pass"),
            ("edge", f"e{nth % NODES}"),
        ):
            home.run(BINARY, "execution", verb, "large", *words)


def measure(seconds: int) -> None:
    with scratch_home("--active-mb", "2", "--old-mb", "20") as home, watching(home) as daemon:
        seconds_until(lambda: home.status().get("spentTodayUsd") is not None)
        home.run(BINARY, "loop", "set", home.active[0]["sessionId"])
        step = home.cpu(BINARY, "execution", "evidence", "loop", "Seen", runs=21)
        report("A step of a session's execution, CPU", f"{step:.1f} ms", "20 ms", step <= 20)

        def at_rest() -> float:
            time.sleep(15)
            return share_of_core(daemon.pid, lambda: time.sleep(seconds))

        before = at_rest()
        declare_large(home)
        step = home.cpu(BINARY, "execution", "evidence", "large", "Seen", runs=21)
        report("A step after 10,000 on 500 nodes, CPU", f"{step:.1f} ms", "20 ms", step <= 20)
        after = at_rest()
        report("Daemon at rest before and after those", f"{before:.2f}%, {after:.2f}% of a core", "0.2%", after <= 0.2)
