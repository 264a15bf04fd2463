"""A second machine, which is a bench behind a real sshd at the far end of a cable that can be pulled."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import BINARY, REPO, LiveTest

HERE, THERE = "10.99.0.1", "10.99.0.2"
SERVERS = Path(os.environ.get("LAB_SERVERS", "/"))
SSHD, PROMETHEUS, PROMTOOL = (SERVERS / path for path in ("usr/sbin/sshd", "usr/bin/prometheus", "usr/bin/promtool"))


class Machine(LiveTest):
    """Whatever it runs is in its bench's network."""

    def setUp(self):
        super().setUp()
        self.server = self.tmux("display-message", "-p", "#{pid}")
        self.under = [shutil.which("nsenter"), "--target", self.server, "--net"]

    def sh(self, script):
        return subprocess.check_output(
            [*self.under, "sh", "-ec", script], env=self.bench.env(), cwd=self.root, text=True
        )

    def window(self, name, script):
        self.tmux("new-window", "-d", "-t", "lab:", "-n", name, "-c", str(self.root), script)
        self.names.append(name)

    def serve_ssh(self):
        """It sees a list of users in which root's home is the bench's, so no login reads the real one."""
        self.sh("for key in host login; do ssh-keygen -q -t ed25519 -N '' -f $key; done")
        users = f"root:*:0:0::{self.home}:/bin/sh\nsshd:*:990:990::/run/sshd:/bin/false\n"
        variables = " ".join(f"{name}={value}" for name, value in self.bench.env().items() if name != "TERM")
        options = f"ListenAddress {THERE}\nHostKey {self.root}/host\nAuthorizedKeysFile {self.root}/login.pub\n"
        options += f"SetEnv {variables}\nStrictModes no\nPidFile {self.root}/sshd.pid\nPasswordAuthentication no\n"
        (self.root / "passwd").write_text(users)
        (self.root / "sshd_config").write_text(options)
        mounts = "mount --bind passwd /etc/passwd && mount -t tmpfs none /run && mkdir -m 755 /run/sshd"
        self.window("sshd", f"unshare -m sh -c '{mounts} && exec {SSHD} -De -f {self.root}/sshd_config'")
        self.sees("sshd", "Server listening")
        # When its window closes, sshd restarts itself instead of ending.
        pid_file = self.root / "sshd.pid"
        pid = int(self.until("its process id", lambda: pid_file.exists() and pid_file.read_text()))
        self.addCleanup(os.kill, pid, signal.SIGTERM)


class Hosts(Machine):
    def setUp(self):
        super().setUp()
        self.box = box = Machine()
        self.addCleanup(box.doCleanups)
        box.setUp()
        self.sh(f"ip link add name cable type veth peer name cable netns {box.server}")
        for machine, address in (self, HERE), (box, THERE):
            machine.sh(f"ip address add {address}/24 dev cable; ip link set cable up")
            machine.watchdog("config", "set", "message-agents", "true")
        box.serve_ssh()
        (self.root / "known").write_text(f"{THERE} {(box.root / 'host.pub').read_text()}")
        self.ssh_with(box.root / "login")
        self.name_host(control=True)

    def ssh_with(self, key):
        options = f"-F /dev/null -oIdentitiesOnly=yes -oUserKnownHostsFile={self.root}/known -i {key}"
        (self.root / "bin/ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh {options} "$@"\n')
        (self.root / "bin/ssh").chmod(0o755)

    def name_host(self, **more):
        self.watchdog(
            "config",
            "set",
            "hosts",
            json.dumps([{"name": "box", "ssh": f"root@{THERE}", "command": str(BINARY)} | more]),
        )

    def row(self, **expected):
        def found(status):
            return [row for row in status["sessions"] if row["name"] == "box:shop" and row | expected == row]

        return found(self.published(f"box:shop to be {expected}", found))[0]

    def test_a_prompt_there_notifies_here_and_is_answered_from_this_tui(self):
        box = self.box
        box.watchdog("integrate", "claude", "--with", "answers")
        box.start("shop")
        box.daemon("--blocked-after", "100ms")
        self.daemon()
        self.row(lifecycle="idle", host="box")
        self.tui()
        box.say("shop", "go +ask")
        self.until("the notification", lambda: self.notified() == ["Needs you: box:shop"])
        self.sees("tui", "wants to run: touch needs-permission (A answers)")
        self.keys("tui", "A")
        self.until("the request", lambda: "d deny" in (shown := self.screen("tui")) and "Reading its" not in shown)
        self.keys("tui", "y")
        box.sees("shop", "done-2")
        self.sees("tui", "done-2")
        self.assertTrue((box.home / "code/shop/needs-permission").exists())

        self.assertEqual(self.watchdog("send", "box:shop", "more", "--wait", "--yes"), "done-3\n")
        self.assertIn("done-3", self.watchdog("inspect", "box:shop", "--screen").split("Screen")[1])
        self.watchdog("focus", "box:shop")
        self.until("its pane here", lambda: "done-3" in self.tmux("capture-pane", "-p", "-t", "lab:"))
        profile = Path(f"/proc/{box.agent_pid('shop')}/environ").read_text().split("\0")
        variables = " ".join(entry for entry in profile if entry.startswith(("ANTHROPIC_", "CLAUDE_CODE_", "DISABLE_")))
        self.name_host(control=True, command=f"{variables} {BINARY}")
        started = json.loads(self.watchdog("new", "--dir", "box:~/code/shop", "--name", "second", "hello"))
        self.watchdog("wait", started["sessionId"])
        self.assertEqual(self.watchdog("last", "box:second"), "done-1\n")
        self.assertEqual(self.notified(), ["Needs you: box:shop"])

    def test_an_agent_here_that_resumes_a_session_there_is_no_person(self):
        box = self.box
        box.start("shop")
        (box.home / f"code/shop/handoff-{box.session('shop')['sessionId']}.md").write_text("Next: test it.")
        (agent := self.home / "claude").symlink_to("/bin/sh")
        self.sh(f"{agent} -c '\"$@\"; exit $?' - {BINARY} resume box:shop --yes")
        (launch,) = (box.status_path.parent / "state.json.launches").glob("*.json")
        self.assertTrue(json.loads(launch.read_text())["byAgent"])

    def test_a_cable_pulled_mid_send_repeats_nothing_and_the_link_comes_back_with_what_was_missed(self):
        box = self.box
        box.start("shop")
        # The cable goes as the text is pasted, so Enter is pressed with nobody to tell.
        pull = 'case "$*" in *paste-buffer*) [ -e "$HOME/pull" ] && rm "$HOME/pull" && ' + " ".join(box.under)
        (box.root / "bin/tmux").write_text(
            f'#!/bin/sh\n{pull} ip link set cable down;; esac\nexec /usr/bin/tmux "$@"\n'
        )
        (box.root / "bin/tmux").chmod(0o755)
        box.daemon("--delivery", "terminal")
        self.daemon()
        self.row(lifecycle="idle", stale=False)
        (box.home / "pull").touch()
        said = self.watchdog("send", "box:shop", "grow +tokens=310000", "--yes", code=1)
        self.assertIn("may or may not have been done", said)
        box.sees("shop", "done-2")
        self.assertFalse(self.row(stale=True)["controls"]["send"]["available"])
        self.assertEqual(self.notified(), [])

        box.sh("ip link set cable up")
        self.row(stale=False, level="critical")
        self.until("the alert", lambda: self.notified() == ["Context critical: box:shop"])
        self.assertEqual(len(box.prompts()), 1)

    def test_doctor_names_a_bad_key_and_path_and_a_clock_that_differs_is_allowed_for(self):
        self.name_host(command="agent-watchdog")
        self.assertIn("is not on the path there", self.watchdog("doctor", code=1))
        self.name_host(command=f"faketime -f +2h {BINARY}")
        self.assertRegex(self.watchdog("doctor"), "clock is (1h|2h) ahead")
        self.ssh_with(self.box.root / "host")
        self.assertIn("Permission denied", self.watchdog("doctor", code=1))

    def test_prometheus_scrapes_both_with_the_manuals_settings(self):
        for name, text in re.findall(
            r"```yaml\n# (\S+)\n(.*?)```", (REPO / "docs/reference/hosts.md").read_text(), re.S
        ):
            (self.root / name).write_text(text.replace("> 600", "> 0"))
        head, job = (self.root / "prometheus.yml").read_text().split("scrape_configs:\n")
        jobs = [
            job.replace("box", name).replace("127.0.0.1", address)
            for name, address in (("box", THERE), ("laptop", HERE))
        ]
        (self.root / "prometheus.yml").write_text(
            f"global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n{head}scrape_configs:\n{''.join(jobs)}"
        )
        for name, machine, address, agent in ("box", self.box, THERE, "codex"), ("laptop", self, HERE, "pi"):
            machine.start("shop", agent=agent)
            machine.daemon("--blocked-after", "100ms")
            machine.window("dashboard", f"{BINARY} dashboard --no-open --bind {address}")
            machine.sees("dashboard", "The dashboard is at")
            token = json.loads(machine.watchdog("dashboard", "token", "prometheus", "--read-only"))["token"]
            (self.root / f"{name}.token").write_text(token)
            self.sh(
                f"curl -sf -H 'Authorization: Bearer {token}' http://{address}:4242/metrics | {PROMTOOL} check metrics"
            )
        self.sh(f"{PROMTOOL} check config prometheus.yml")
        self.window(
            "prometheus",
            f"{PROMETHEUS} --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:9090",
        )
        self.sees("prometheus", "Server is ready")

        def is_answered(query, expected):
            answer = json.loads(self.sh(f"curl -sf 127.0.0.1:9090/api/v1/query --data-urlencode 'query={query}'"))
            return {row["metric"]["job"]: row["value"][1] for row in answer["data"]["result"]} == expected

        self.box.say("shop", "go +ask")
        for query, expected in {
            'sum by (job) (agent_watchdog_sessions{state=~"idle|needsInput"})': {"box": "1", "laptop": "1"},
            'agent_watchdog_alerts_total{kind="blocked"}': {"box": "1", "laptop": "0"},
            "agent_watchdog_host_connected": {"laptop": "1"},
            'ALERTS{alertname="AgentWaiting", alertstate="firing"}': {"box": "1"},
        }.items():
            self.until(query, lambda query=query, expected=expected: is_answered(query, expected))
