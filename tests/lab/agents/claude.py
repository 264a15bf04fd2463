"""Claude Code: how to start it, and a scripted Anthropic Messages API for it to talk to.

Claude Code compacts by itself at 367,000 tokens, even on a 1M model. To stay above that, put
+tokens in the first prompt or start it with `-- --autocompact 1m`.
"""

import json
import re
import time
import uuid
from pathlib import Path

READY = r"^─{20,}.*\n❯.*\n─{20,}"  # the input box
WRITES = ["--permission-mode", "acceptEdits"]  # the flags with which it writes files unasked

KEY = "sk-ant-lab-made-up-0000000000000000000000"
FRESH_TOKENS = 18_000  # a new or newly compacted conversation
GROWTH = 400  # per prompt
ASKING = "touch needs-permission"
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}

# Text that Claude Code itself puts in user messages.
NOT_TYPED = re.compile(
    r"\s*(<(system-reminder|local-command|command-|bash-|task-notif)"
    r"|This session is being continued|## Context Usage|Tool loaded\.$)"
)
INTERRUPTED = "[Request interrupted by user"
# A prompt typed during a tool call, or posted to the session's inbox socket.
RELAYED = re.compile(r"^(?:The user|Another Claude session) sent a (?:new )?message.*:\n((?s:.*?))\n\n", re.M)
CHATS = {}


def new_file(path, text):
    """The tool and the arguments that create a file of one line."""
    return "Write", {"file_path": str(path), "content": text}


def launch(bench, cwd, args):
    def seed(path, values):
        """Adds what is missing, so settings that a test wrote beforehand win."""
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(merged(values, json.loads(path.read_text()) if path.exists() else {})))

    seed(
        bench.home / ".claude.json",
        {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            # The parent too: a session that is already running can write this file back without the new folder.
            "projects": {str(folder): {"hasTrustDialogAccepted": True} for folder in (cwd, bench.home / "code")},
        },
    )
    seed(
        bench.home / ".claude/settings.json",
        {
            "permissions": {
                "defaultMode": "default",
                "allow": ["Bash", "Edit(handoff-*.md)"],
                "ask": [f"Bash({ASKING})"],
            }
        },
    )
    env = {
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": bench.model_url("claude"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "CLAUDE_CODE_MAX_RETRIES": "2",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }
    if (bench.root / "claude-login").exists():  # only a login has usage limits
        env["CLAUDE_CODE_OAUTH_TOKEN"] = env.pop("ANTHROPIC_API_KEY").replace("lab", "oat01-lab")
    return ["claude", *args], env


def merged(base, over):
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}


class Chat:
    """What the model remembers of one conversation: a session's main thread or one subagent."""

    def __init__(self):
        self.prompts, self.tokens, self.cached = 0, FRESH_TOKENS, 0
        self.ttl, self.ignore, self.error, self.sleep = "5m", False, None, 0
        self.steps = []  # the tool calls still to make in this turn, one list per reply
        self.failed = []  # prompts that got an error, which Claude Code sends again
        self.summary, self.wants = None, {}
        self.tidy = None  # the command that it runs when it is told to stop at a limit

    def hear(self, prompt, wants):
        self.prompts += 1
        self.wants = wants
        self.tokens = int(wants.get("tokens") or self.tokens + GROWTH)
        self.ttl = wants.get("ttl", self.ttl)
        self.ignore |= "ignore" in wants
        self.error, self.sleep = wants.get("error"), float(wants.get("sleep", 0))
        self.steps = [[bash("cat no-such-file")] for _ in range(int(wants.get("loop", 0)))]
        if child := re.search(r"stop your subagent (\w+)", prompt):
            self.steps.append([tool("TaskStop", task_id=child[1])])
        self.tidy = wants.get("tidy", self.tidy)
        if self.tidy and "reached its budget" in prompt:
            self.steps.append([bash(self.tidy)])
        if "run" in wants:
            self.steps.append([bash(wants["run"])])
        if "ask" in wants:
            self.steps.append([bash(ASKING)])
        if "question" in wants:
            options = [{"label": name, "description": f"Use {name}"} for name in ("Red", "Blue")]
            self.steps.append(
                [
                    tool(
                        "AskUserQuestion",
                        questions=[
                            {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": False}
                        ],
                    )
                ]
            )
        if "subagents" in wants:  # they run in the background, and do the sleeping
            self.steps.append(
                [
                    tool(
                        "Agent",
                        description=f"Child {n + 1}",
                        subagent_type="general-purpose",
                        prompt=f"child {n + 1} +sleep={self.sleep}",
                    )
                    for n in range(int(wants["subagents"]))
                ]
            )
            self.sleep = 0

    def write_handoff(self, prompt, cwd):
        name = re.search(r"handoff-[\w-]+\.md", prompt)
        if name and prompt.startswith("[agent-watchdog]") and not self.ignore:
            path = Path(cwd, name[0])
            if path.exists():  # Write refuses to replace a file that it has not read
                self.steps.append([tool("Read", file_path=str(path))])
            self.steps.append([tool("Write", file_path=str(path), content=f"# Handoff\n\nPrompt {self.prompts}.\n")])

    def usage(self):
        fresh = min(6, self.tokens)
        read = max(0, min(self.cached, self.tokens - fresh - 120))
        written, self.cached = self.tokens - fresh - read, self.tokens - fresh
        buckets = {f"ephemeral_{ttl}_input_tokens": written * (ttl == self.ttl) for ttl in ("5m", "1h")}
        return {
            "input_tokens": fresh,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": buckets,
        }


def text(words):
    return {"type": "text", "text": words}


def tool(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:24]}", "name": name, "input": arguments}


def bash(command):
    return tool("Bash", command=command, description="Run a command")


def scripted_calls(call, prompt, **caller):
    """MCP tools are only named in the messages until a search has loaded them."""
    loaded = [offer["name"] for offer in call.body["tools"]]
    offered = loaded + re.findall(r"mcp__[\w-]+__\w+", json.dumps(call.body["messages"]))
    for name, arguments in call.calls(prompt, offered):
        if name not in loaded:
            loaded.append(name)
            yield [tool("ToolSearch", query=f"select:{name}")]
        use = tool(name) | {"input": arguments}
        call.expect(use["id"], tool=name, arguments=arguments, **caller)
        yield [use]


def typed(messages):
    """The prompts in these messages, whether they began a turn or arrived during one."""
    for message in messages:
        content = message["content"] if message["role"] != "assistant" else []
        for block in [text(content)] if isinstance(content, str) else content:
            words = block.get("text", block.get("content"))  # older models get RELAYED in a tool result
            if not isinstance(words, str):
                continue
            if relayed := RELAYED.findall(words):
                yield from relayed
            elif (message["role"], block["type"]) == ("user", "text") and not NOT_TYPED.match(words):
                yield words.removesuffix("\n")


def serve(call):
    if call.route == "/v1/messages/count_tokens":
        return call.reply({"input_tokens": len(json.dumps(call.body)) // 4})
    if call.route != "/v1/messages":
        return call.reply({}, 404)
    if not call.body.get("tools"):  # a session title, or a check that the model exists
        return answer(call, [text('{"title": "Lab session"}')], {"input_tokens": 300})

    messages = call.body["messages"]
    cut = max((n + 1 for n, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    prompts = list(typed(messages[cut:]))
    session, child = call.headers["x-claude-code-session-id"], call.headers["x-claude-code-agent-id"]
    if (session, child) not in CHATS:  # a fork arrives with a past
        chat = CHATS[session, child] = Chat()
        for prompt in typed(messages[:cut]):
            if not prompt.startswith(INTERRUPTED):
                chat.hear(prompt, call.directives(prompt))
        chat.steps, chat.error, chat.sleep = [], None, 0
    chat = CHATS[session, child]
    call.settle_blocks(messages[cut:])

    last = prompts[-1] if prompts else ""
    if "a <summary> block" in last:
        chat.summary = f"Lab summary {uuid.uuid4().hex[:8]}."
        return answer(call, [text(f"<summary>{chat.summary}</summary>")], chat.usage())
    if last.startswith("[SUGGESTION MODE"):
        return answer(call, [text("run the tests")], chat.usage())
    if last.startswith("The user stepped away"):
        return answer(call, [text("A recap of the lab session.")], chat.usage())
    if chat.summary and chat.summary in json.dumps(messages[0]):
        chat.tokens, chat.cached, chat.summary = FRESH_TOKENS, 0, None

    stops = [n + 1 for n, prompt in enumerate(prompts) if prompt.startswith(INTERRUPTED)]
    prompts = prompts[max(stops, default=0) :]
    repeats = len(chat.failed) if prompts[: len(chat.failed)] == chat.failed else 0
    for prompt in prompts[repeats:]:
        chat.hear(prompt, call.directives(prompt))
        chat.steps[:0] = scripted_calls(call, prompt, session=session, child=child)
        if not child:
            context = json.dumps([call.body["system"], messages], ensure_ascii=False)
            chat.write_handoff(prompt, re.findall(r"Primary working directory: (.*?)\\n", context)[-1])
            call.record(prompt=prompt, session=session, context_tokens=chat.tokens)

    call.account.hear(last, call.directives(last))
    call.more_headers = quota_headers(call.account)
    status = 429 if call.account.is_limited else 529 if call.account.is_down() else int(chat.error or 0)
    chat.failed = prompts if status else []
    if status:
        error = {"type": ERRORS.get(status, "api_error"), "message": "Scripted failure"}
        return call.reply({"type": "error", "error": error}, status)
    blocks = [text("On it."), *chat.steps.pop(0)] if chat.steps else [text(call.closing(chat.wants, chat.prompts))]
    sleep, chat.sleep = chat.sleep, 0
    answer(call, blocks, chat.usage(), sleep)


def quota_headers(account) -> dict[str, object]:
    if account.used_pct is None:
        return {}
    headers = {"status": "allowed", "5h-utilization": account.used_pct / 100, "5h-reset": account.resets_at}
    if account.is_limited:
        headers |= {"status": "rejected", "overage-status": "rejected"}
        headers |= {"reset": account.resets_at, "representative-claim": "five_hour"}
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in headers.items()}


def answer(call, blocks, usage, sleep=0):
    message = {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": call.body["model"],
        "content": [],
        "usage": usage | {"output_tokens": 1},
    }
    stop = {"stop_reason": "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"}
    usage = usage | {"output_tokens": 50}
    if not call.body.get("stream"):
        return call.reply(message | stop | {"content": blocks, "usage": usage})

    def events():
        yield {"type": "message_start", "message": message}
        wake = time.monotonic() + sleep
        while (left := wake - time.monotonic()) > 0:
            time.sleep(min(left, 1))
            yield {"type": "ping"}
        for index, block in enumerate(blocks):
            if block["type"] == "text":
                empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}

    call.stream(events())
