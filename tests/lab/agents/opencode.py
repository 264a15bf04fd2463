"""OpenCode, using its built-in Anthropic provider and model catalogue against the scripted model.

It compacts by itself from 968,000 tokens.
"""

import json
import re
import time
import uuid
from dataclasses import dataclass, field

READY = r"^\s*╹▀{20,}"  # the lower edge of the input box
WRITES = []  # the flags with which it writes files unasked

FRESH_TOKENS, GROWTH, OUTPUT = 12_000, 500, 50
ASKING = "touch needs-permission"
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
HANDOFF = re.compile(r"\[agent-watchdog\].*?(handoff-[\w.-]+\.md)", re.DOTALL)
NOT_TYPED = ("<system-reminder>", "What did we do so far?", "Continue if you have next steps")
CHATS = {}


def new_file(path, text):
    """The tool and the arguments that create a file of one line."""
    return "write", {"filePath": str(path), "content": text}


def launch(bench, cwd, args):
    settings = {
        "model": "anthropic/claude-opus-5-5",
        "provider": {
            "anthropic": {"options": {"baseURL": bench.model_url("opencode") + "/v1", "apiKey": "lab-made-up-key"}}
        },
        "permission": {"bash": {"*": "allow", ASKING: "ask"}},  # the last match wins
    }
    folder = bench.home / ".config/opencode"
    # Unless its plugin kit looks installed, OpenCode waits over a minute for npm before it loads a plugin.
    (folder / "node_modules").mkdir(parents=True, exist_ok=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    for name, value in ("opencode", settings), ("package-lock", lock):
        if not (path := folder / f"{name}.json").exists():
            path.write_text(json.dumps(value, indent=2))
    env = {f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")}
    return ["opencode", *args], env | {"TMPDIR": str(bench.root / "tmp")}


@dataclass
class Chat:
    turns: int = 0
    tokens: int = FRESH_TOKENS
    ignore: bool = False
    sleep: float = 0
    wish: dict = field(default_factory=dict)
    steps: list = field(default_factory=list)  # the calls still to make in this turn, one list a reply
    failed: list = None  # the prompts of the request that got +error, which OpenCode may retry

    def hear(self, prompt, wish):
        self.turns += 1
        self.wish = wish
        self.tokens = int(wish.get("tokens", self.tokens + GROWTH))
        self.sleep = float(wish.get("sleep", 0))
        commands = ["cat no-such-file"] * int(wish.get("loop", 0))
        commands += [wish["run"]] if "run" in wish else []
        commands += [ASKING] if "ask" in wish else []
        self.steps = [[tool("bash", command=command, description="Run a command")] for command in commands]
        if "question" in wish:
            options = [{"label": name, "description": f"Use {name}"} for name in ("Red", "Blue")]
            self.steps.append(
                [tool("question", questions=[{"question": "Which colour?", "header": "Colour", "options": options}])]
            )
        if "subagents" in wish:  # the children do the sleeping
            self.steps.append(
                [
                    tool(
                        "task",
                        description=f"Child {n + 1}",
                        subagent_type="general",
                        prompt=f"child {n + 1} +sleep={self.sleep}",
                    )
                    for n in range(int(wish["subagents"]))
                ]
            )
            self.sleep = 0
        if (handoff := HANDOFF.match(prompt)) and not self.ignore:
            self.steps.append([tool("write", filePath=handoff[1], content="# Handoff\n\nScripted.\n")])
        self.ignore |= "ignore" in wish


def tool(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:24]}", "name": name, "input": arguments}


def text(words):
    return {"type": "text", "text": words}


def typed(messages):
    for message in messages:
        for block in message["content"] if message["role"] == "user" else []:
            if block["type"] == "text" and not block["text"].lstrip().startswith(NOT_TYPED):
                yield block["text"]


def serve(call):
    if call.route != "/v1/messages":
        return call.reply({}, 404)
    session, parent = call.headers["x-session-affinity"], call.headers["x-parent-session-id"]
    if not call.body.get("tools"):  # a title or a compaction
        if "title generator" in json.dumps(call.body.get("system")):
            return call.stream(answer(call, [text("Lab session")], 300))
        chat = CHATS.setdefault(session, Chat())
        before, chat.tokens = chat.tokens, FRESH_TOKENS
        return call.stream(answer(call, [text(f"Lab summary {uuid.uuid4().hex[:8]}.")], before))

    messages = call.body["messages"]
    cut = max((n + 1 for n, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    history = list(typed(messages))
    prompt = next(reversed(list(typed(messages[cut:]))), "")  # empty after a tool result
    if session not in CHATS:  # a fork arrives with a past
        chat = CHATS[session] = Chat()
        for earlier in history[:-1] if prompt else history:
            chat.hear(earlier, call.directives(earlier))
        chat.steps, chat.sleep = [], 0
    chat = CHATS[session]
    call.settle_blocks(messages[cut:])

    wish = call.directives(prompt)
    if prompt and history != chat.failed:
        chat.hear(prompt, wish)
        offered = [offer["name"] for offer in call.body["tools"]]
        for nth, (name, arguments) in enumerate(call.calls(prompt, offered)):
            chat.steps.insert(nth, [use := tool(name) | {"input": arguments}])
            call.expect(use["id"], session=session, tool=name, arguments=arguments, offered=offered)
        if not parent:
            call.record(prompt=prompt, session=session, context_tokens=chat.tokens)
    call.account.hear(prompt, wish)
    status = 529 if call.account.is_down() else int(wish.get("error", 0))
    chat.failed = history if status else None
    if status:
        error = {"type": ERRORS.get(status, "api_error"), "message": "Scripted failure"}
        return call.reply({"type": "error", "error": error}, status)
    blocks = chat.steps.pop(0) if chat.steps else [text(call.closing(chat.wish, chat.turns))]
    sleep, chat.sleep = chat.sleep, 0
    call.stream(answer(call, blocks, chat.tokens, sleep))


def answer(call, blocks, tokens, sleep=0):
    """Output counts towards `tokens`, as it does on OpenCode's screen."""
    output, fresh, written = min(OUTPUT, tokens // 10), min(6, tokens // 10), min(GROWTH, tokens // 10)
    usage = {
        "input_tokens": fresh,
        "output_tokens": output,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": tokens - output - fresh - written,
    }
    yield {
        "type": "message_start",
        "message": {
            "id": f"msg_{uuid.uuid4().hex[:24]}",
            "type": "message",
            "role": "assistant",
            "model": call.body["model"],
            "content": [],
            "usage": usage | {"output_tokens": 1},
        },
    }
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
    stop = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}
