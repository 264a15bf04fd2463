"""The installed job, run as its file says and with nothing else, beside a real agent."""

import json
import plistlib
import shlex
import subprocess

from harness import LiveTest

# Stand-ins that come first on the bench's PATH, so that no real service manager is asked.
LAUNCHCTL = """#!/bin/sh
case $1 in
bootstrap) touch "$HOME/loaded" ;;
print) [ -e "$HOME/loaded" ] && echo "pid = $(cat "$HOME/pid" 2>/dev/null || echo 1)" ;;
esac
"""
SYSTEMCTL = """#!/bin/sh
printf 'ActiveState=active\\nMainPID=%s\\n' "$(cat "$HOME/pid" 2>/dev/null || echo 1)"
"""


class ServiceTest(LiveTest):
    def setUp(self):
        super().setUp()
        for name, script in [("launchctl", LAUNCHCTL), ("systemctl", SYSTEMCTL)]:
            (self.root / "bin" / name).write_text(script)
            (self.root / "bin" / name).chmod(0o755)

    def run_job(self, command, environment):
        self.assertEqual(environment["HOME"], str(self.home))
        self.assertEqual(environment["TMUX_TMPDIR"], str(self.root / "tmp"))
        with open(self.home / "daemon.log", "a") as log:
            job = subprocess.Popen(command, env=environment, cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.addCleanup(self.stop, job)
        (self.home / "pid").write_text(str(job.pid))
        self.published("the job's first status", lambda status: status["daemonPid"] == job.pid)

    def finds(self, name):
        def placed(status):
            return [row["surfaceId"] for row in status["sessions"] if row["contextTokens"]] == [self.surface(name)]

        return self.published(f"the job to find {name}", placed)

    def doctor(self, level, code=0):
        checks = json.loads(self.watchdog("doctor", "--json", code=code))["checks"]
        return "\n".join(f"{check['message']} / {check['fix']}" for check in checks if check["level"] == level)


class SystemdService(ServiceTest):
    def test_the_unit_finds_a_session_in_tmux_despite_a_broken_settings_file(self):
        self.start("shop")
        self.watchdog("install", "--service", "systemd", "--warn-context", "40")
        settings = self.home / ".config/agent-watchdog/config.json"
        saved = settings.read_text()
        settings.write_text("{")

        unit = (self.home / ".config/systemd/user/agent-watchdog.service").read_text()
        lines = [line.split("=", 1) for line in unit.splitlines() if "=" in line]
        variables = [shlex.split(value)[0].split("=", 1) for key, value in lines if key == "Environment"]
        self.run_job(shlex.split(dict(lines)["ExecStart"]), dict(variables))
        self.assertIn("not valid JSON", self.finds("shop")["configError"]["message"])
        self.assertIn("not valid JSON", self.doctor("fault", code=1))

        settings.write_text(saved)
        self.published("the saved setting", lambda status: status["config"]["settings"]["warn-context"] == 40)
        self.assertRegex(self.doctor("ok"), f"in shop can be typed to in tmux.*{self.surface('shop')}")


class LaunchdService(ServiceTest):
    cmux = True

    def test_the_agent_finds_a_session_in_cmux_and_doctor_tells_when_cmux_refuses_it(self):
        self.start("shop")
        self.watchdog("install", "--service", "launchd", "--interval", "1s")
        agent = plistlib.loads((self.home / "Library/LaunchAgents/com.wholeclove.agent-watchdog.plist").read_bytes())
        self.run_job(agent["ProgramArguments"], agent["EnvironmentVariables"])
        self.finds("shop")
        self.assertIn("the daemon reports no trouble with cmux", self.doctor("ok"))

        (self.home / ".cmuxterm/deny").touch()
        self.published("the refusal", lambda status: any(problem["kind"] == "cmux" for problem in status["problems"]))
        self.assertRegex(self.doctor("fault", code=1), "the daemon reports: cmux refuses.*Automation mode")
        self.assertEqual((self.home / "daemon.log").read_text(), "", "only errors may reach the manager's log")
