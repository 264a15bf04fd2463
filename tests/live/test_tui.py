"""The TUI beside real sessions."""

from harness import CMUX, MARKER, LiveTest


class Tui(LiveTest):
    def active_window(self):
        return self.tmux("display-message", "-p", "-t", "lab:", "#W")

    def test_it_focuses_confirms_and_takes_a_yes_in_advance(self):
        self.start("asks")
        self.start("shop")
        self.say("asks", "go +ask", "Do you want to proceed")
        flags = ["--message-agents", "--on-critical", "handoff"]
        daemon = self.daemon(*flags)
        self.tui(*flags)
        self.sees("tui", "daemon running")
        self.sees("tui", "▸ ◆ needs you")
        self.keys("tui", "Enter")
        self.until("the focus", lambda: self.active_window() == "asks")
        self.keys("tui", "v")
        self.sees("tui", "Do you want to proceed")
        self.keys("tui", "q")

        self.say("shop", "grow +tokens=310000", "done-2")
        self.sees("tui", "✓ its input box is empty")
        # It listens once its lower edge is bare. The note's absence alone could be a half-drawn frame.
        self.sees("tui", f" ╰{'─' * 94}╯ ")
        self.assertEqual(self.prompts(), [])
        self.keys("tui", "e")
        self.sees("tui", "↵ done  Esc cancel")
        self.keys("tui", " Be brief.", "Enter")
        self.sees("tui", "✓ its input box is empty")
        self.keys("tui", "y")
        [prompt] = self.until("the handoff request", self.prompts)
        self.assertTrue(prompt.startswith(MARKER) and prompt.endswith("first). Be brief."), prompt)
        self.sees("tui", "written")

        self.stop(daemon)
        self.sees("tui", "daemon stopped at")
        self.keys("tui", "T")
        self.sees("tui", "embedded")
        self.say("shop", "shrink +tokens=30000", "done-4")
        self.sees("tui", " 8% ")
        self.keys("tui", "a")
        self.sees("tui", "Away")
        self.say("shop", "grow +tokens=320000", "done-6")
        self.assertEqual(len(self.prompts()), 2)


class TuiInCmux(Tui):
    cmux = True

    def setUp(self):
        super().setUp()
        # 0.64 shows no styles, so a suggestion would count as a draft and the inbox would be used.
        self.claude_settings(promptSuggestionEnabled=CMUX != "0.64")
