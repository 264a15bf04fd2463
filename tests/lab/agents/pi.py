"""Pi, using its built-in Anthropic provider and model catalogue against the scripted model."""

import json
import re
import time
import uuid
from dataclasses import dataclass, field

READY = r"(%|\?)/[\d.]+[kM]\b"  # the footer's context figure, such as 0.0%/1.0M
WRITES = []  # the flags with which it writes files unasked

BASE_TOKENS, GROWTH = 12_000, 500
COMPACTED = "The conversation history before this point was compacted"
NOT_PROMPTS = (COMPACTED, "The following is a summary of a branch", "Ran `")
HANDOFF = re.compile(r"\[agent-watchdog\].*?(handoff-[\w.-]+\.md)", re.DOTALL)
CHATS = {}


def new_file(path, text):
    """The tool and the arguments that create a file of one line."""
    return "write", {"path": str(path), "content": text}


def launch(bench, cwd, args):
    provider = {
        "baseUrl": bench.model_url("pi"),
        "apiKey": "lab-made-up-key",
        "compat": {"sendSessionAffinityHeaders": True},  # tells serve() the session id
    }
    settings = {
        "defaultProvider": "anthropic",
        "defaultModel": "claude-opus-5-5",
        "compaction": {"keepRecentTokens": 1},  # or /compact finds a short chat too small
    }
    folder = bench.home / ".pi/agent"
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in ("models", {"providers": {"anthropic": provider}}), ("settings", settings):
        if not (path := folder / f"{name}.json").exists():
            path.write_text(json.dumps(value, indent=2))
    return ["pi", *args], {"PI_OFFLINE": "1"}


@dataclass
class Chat:
    turns: int
    ignore: bool
    tokens: int = BASE_TOKENS
    summary: str = ""
    tools: list = field(default_factory=list)  # calls still to make in this turn
    failed: list = None  # the prompts of the request that got +error, which Pi retries


def serve(call):
    if not call.body.get("tools"):  # Pi wants a summary, for a compaction or for /tree
        return call.stream(answer(call, 2_000, f"Scripted summary {uuid.uuid4().hex[:8]}."))

    messages = [m for m in call.body["messages"] if m["role"] != "system"]
    texts = [text_of(m) for m in messages if m["role"] == "user"]
    prompts = [text for text in texts if text and not text.startswith(NOT_PROMPTS)]
    session = call.headers.get("x-session-affinity")
    if session not in CHATS:  # a fork arrives with earlier prompts
        earlier = [call.directives(prompt) for prompt in prompts[:-1]]
        sizes = [int(wish["tokens"]) for wish in earlier if "tokens" in wish] or [BASE_TOKENS]
        CHATS[session] = Chat(len(earlier), any("ignore" in wish for wish in earlier), sizes[-1])
    chat = CHATS[session]
    if call.body["max_tokens"] == 1:  # Pi replays its last request to keep the cache warm
        return call.stream(answer(call, chat.tokens, "."))
    if texts[0].startswith(COMPACTED) and texts[0] != chat.summary:
        chat.summary, chat.tokens = texts[0], BASE_TOKENS

    call.settle_blocks(messages)
    prompt = texts[-1] if texts[-1] in prompts else ""  # empty after a tool result
    wish = call.directives(prompt)
    if prompt and prompts != chat.failed:
        begin_turn(chat, prompt, wish)
        for nth, (name, arguments) in enumerate(call.calls(prompt, [tool["name"] for tool in call.body["tools"]])):
            chat.tools.insert(nth, (name, arguments, use_id := f"toolu_{uuid.uuid4().hex[:24]}"))
            call.expect(use_id, tool=name, arguments=arguments, session=session)
        call.record(prompt=prompt, session=session, context_tokens=chat.tokens)
    call.account.hear(prompt, wish)
    status = 529 if call.account.is_down() else int(wish.get("error", 0))
    chat.failed = prompts if status else None
    if status:
        kind = "api_error" if status >= 500 else "invalid_request_error"
        return call.reply({"type": "error", "error": {"type": kind, "message": "scripted"}}, status)
    step = chat.tools.pop(0) if chat.tools else call.closing(wish, chat.turns)
    call.stream(answer(call, chat.tokens, step, float(wish.get("sleep", 0))))


def begin_turn(chat, prompt, wish):
    chat.turns += 1
    chat.tokens = int(wish.get("tokens", chat.tokens + GROWTH))
    chat.tools = [("bash", {"command": wish["run"]})] if "run" in wish else []
    chat.tools += [("bash", {"command": "cat missing.txt"})] * int(wish.get("loop", 0))
    if (handoff := HANDOFF.match(prompt)) and not chat.ignore:
        chat.tools.append(("write", {"path": handoff[1], "content": "# Handoff\n\nScripted.\n"}))
    chat.ignore |= "ignore" in wish


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def answer(call, tokens, step, sleep=0):
    """Streams a text or a (tool, arguments) call. Output counts towards `tokens`, as in Pi."""
    small, written = min(20, tokens // 50), min(GROWTH, tokens // 10)
    usage = {
        "input_tokens": small,
        "output_tokens": small,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": tokens - 2 * small - written,
    }
    if '"ttl": "1h"' in json.dumps(call.body.get("system")):  # PI_CACHE_RETENTION=long
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": written}
    if isinstance(step, str):
        stop, block = "end_turn", {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": step}
    else:
        stop = "tool_use"
        block = {
            "type": stop,
            "id": step[2] if step[2:] else f"toolu_{uuid.uuid4().hex[:24]}",
            "name": step[0],
            "input": {},
        }
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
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
    time.sleep(sleep)
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}
