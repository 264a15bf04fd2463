"""The command line, the TUI and the page, each shown the same rows by one stand-in for an engine."""

import json
import socket
import threading

from browser import DESK, BrowserTest, expect
from harness import REPO

WORDS = {"needsInput": "needs you", "limited": "at limit"}


class States(BrowserTest):
    def stand_in_for_engine(self, status):
        self.status_path.parent.mkdir(parents=True, exist_ok=True)
        listener = socket.create_server(str(self.status_path.with_name("state.json.sock")), family=socket.AF_UNIX)
        self.addCleanup(listener.close)
        change = {"status": status, "sessionIds": [session["sessionId"] for session in status["sessions"]]}

        def converse(connection):
            with connection, connection.makefile("rw", buffering=1) as stream:
                for line in stream:
                    query = json.loads(line).get("query")
                    reply = {"change": change} if query == "follow" else {"status": status}
                    print(json.dumps({"Ok": reply if query else {"nothing": None}}), file=stream, flush=True)

        def accept():
            while True:
                threading.Thread(target=converse, args=[listener.accept()[0]], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def test_every_state_has_one_name(self):
        variants = json.loads((REPO / "schema/status.schema.json").read_text())["$defs"]["DisplayState"]["oneOf"]
        states = [name for variant in variants for name in variant.get("enum", [variant.get("const")])]
        self.assertGreaterEqual(len(states), 10)
        self.start("shop")
        status = json.loads(self.watchdog("status", "--json"))
        # Each row has the same lifecycle, so a front end that derived a state of its own would be caught.
        rows = {f"row{nth}x": state for nth, state in enumerate(states)}
        real = status["sessions"][0] | {"lifecycle": "unknown", "now": None}
        status["sessions"] = [real | {"sessionId": n, "name": n, "displayState": state} for n, state in rows.items()]
        self.stand_in_for_engine(status | {"daemonPid": 1})

        table = self.watchdog("status")
        self.tui("--attach")
        self.sees("tui", "row0x")
        screen = self.screen("tui")
        self.dashboard("--attach")
        page = self.page(DESK)
        for name, state in rows.items():
            word = WORDS.get(state, state)
            self.assertRegex(table, rf"{name} .* {word} ")
            self.assertRegex(screen, rf" {word} .* {name} ")
            expect(page.get_by_role("listitem").filter(has_text=name)).to_contain_text(word)
