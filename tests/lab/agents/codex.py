"""Codex CLI: its configuration, and a scripted Responses API."""

import json
import re
import time
import uuid

# The composer is drawn early and ignores Enter until the footer names the model and the folder.
READY = r"^› .*\n─+\n +\S.* · [~/]"
WRITES = ["--sandbox", "danger-full-access"]  # the flags with which it writes files unasked

CONFIG = """\
model_provider = "lab"
check_for_update_on_startup = false
analytics.enabled = false
agents.max_concurrent_threads_per_session = 12
# Or its sandbox leaves empty folders, a .git among them, in the machine's /tmp.
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.lab]
name = "lab"
base_url = "{url}"
experimental_bearer_token = "sk-lab-made-up"
request_max_retries = 0
stream_max_retries = 0
"""
# Codex starts a detached server from a 400 MB copy of itself; both go when the bench does.
REAPER = "trap 'codex app-server daemon stop >/dev/null 2>&1; rm -rf ~/.codex/packages' HUP; sleep 864000 & wait"
SUMMARY = "lab summary of the conversation"
BASE_TOKENS, GROWTH, OUTPUT = 15000, 200, 50
recorded = {}  # thread id -> number of its prompts already logged


def new_file(path, text):
    """The tool and the arguments that create a file of one line."""
    return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}*** End Patch\n"


def launch(bench, cwd, args):
    path = bench.home / ".codex/config.toml"
    updater = bench.home / ".codex/app-server-daemon/settings.json"
    updater.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    updater.write_text(json.dumps({"updater": {"autoUpdateEnabled": False}}))
    config = path.read_text() if path.exists() else CONFIG.format(url=bench.model_url("codex"))
    project = f"[projects.{json.dumps(str(cwd), ensure_ascii=False)}]"
    if project not in config:
        config += f'\n{project}\ntrust_level = "trusted"\n'
    path.write_text(config)
    if "codex-reaper" not in bench.tmux("list-windows", "-F", "#W").split():
        bench.tmux("new-window", "-d", "-t", "lab:", "-n", "codex-reaper", "sh", "-c", REAPER)
    return ["codex", *args], {}


def serve(call):
    if call.route != "/responses":
        return call.reply({"error": {"message": "not scripted"}}, 404)
    meta = json.loads(call.body["client_metadata"]["x-codex-turn-metadata"])
    items = call.body["input"]
    if meta["request_kind"] == "compaction":
        return respond(call, message(SUMMARY), context_tokens(call, items))
    if meta.get("thread_source") == "thread_title":
        return respond(call, message(json.dumps({"title": f"Lab {meta['thread_id'][-6:]}"})), 500)

    child = meta.get("thread_source") == "subagent"
    starts = [at for at, item in enumerate(items) if (is_task if child else is_prompt)(item)]
    if not starts:
        return respond(call, message("done-0"), BASE_TOKENS)
    prompts = [text(items[at]) for at in starts]
    tokens = context_tokens(call, items[starts[-1] :] if child else items)
    if not child:
        thread, client = meta["thread_id"], f"{call.headers['originator']} {call.headers['user-agent']}"
        for prompt in prompts[recorded.get(thread, len(prompts) - 1) :]:
            call.record(prompt=prompt, session=thread, context_tokens=tokens, model=call.body["model"], client=client)
        recorded[thread] = len(prompts)

    wants, since = call.directives(prompts[-1]), items[starts[-1] :]
    account = call.account
    account.hear(prompts[-1], wants)
    if account.used_pct is not None:
        window = {"used-percent": account.used_pct, "window-minutes": 300, "reset-at": account.resets_at}
        call.more_headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
    if account.is_limited:
        error = {"type": "usage_limit_reached", "message": "x", "plan_type": "plus", "resets_at": account.resets_at}
        return call.reply({"error": error}, 429)
    if status := 529 if account.is_down() else int(wants.get("error", 0)):
        return call.reply({"error": {"type": "lab_error", "message": f"scripted error {status}"}}, status)
    made = sum(item["type"] in ("function_call", "custom_tool_call") for item in since)
    for item in since:
        call.settle("output" in item and item.get("call_id"), item.get("output"))
    steps = []
    for name, arguments in call.calls(prompts[-1], []):
        lookup = f"ALL_TOOLS.find(tool => tool.name.endsWith('{name}')).name"
        steps.append(script(f"text(await tools[{lookup}]({json.dumps(arguments)}))"))
        if len(steps) == made + 1:
            call.expect(steps[made]["call_id"], tool=name, arguments=arguments, session=meta["thread_id"])
    steps += plan(wants, prompts)
    if made < len(steps):
        return respond(call, steps[made], tokens)
    spawned = sum(str(item.get("output")).startswith('{"task_name"') for item in since)
    if sum(map(is_answer, since)) < spawned and made < len(steps) + 20:
        return respond(call, collaborate("wait_agent", timeout_ms=30000), tokens)
    done = "child finished" if child else call.closing(wants, len(prompts))
    if "plan" in wants:
        done += "\n<proposed_plan>\n# Add a cart\n\n1. Write it.\n</proposed_plan>"
    respond(call, message(done), tokens, float(wants.get("sleep") or 0))


def plan(wants, prompts):
    """The tool calls that the last prompt asks for, in order."""
    steps = []
    handoff = re.match(r"\[agent-watchdog\].*?(handoff-[\w-]+\.md)", prompts[-1], re.DOTALL)
    if handoff and not any(re.search(r"(?<!\S)\+ignore\b", prompt) for prompt in prompts):
        steps.append(shell(f"echo '# Handoff' > {handoff[1]}"))
    if "run" in wants:
        steps.append(shell(wants["run"]))
    if "ask" in wants:
        steps.append(
            shell(
                "touch approved.txt",
                sandbox_permissions="require_escalated",
                justification="May the lab create approved.txt?",
            )
        )
    if "question" in wants:
        options = [{"label": name, "description": f"Use {name}"} for name in ("Red", "Blue")]
        question = {"id": "colour", "header": "Colour", "question": "Which colour?", "options": options}
        steps.append(function_call("request_user_input", questions=[question]))
    steps += [shell("cat no-such-file") for _ in range(int(wants.get("loop") or 0))]
    for n in range(1, int(wants.get("subagents") or 0) + 1):
        # Odd children inherit the parent's history; even ones start empty on another model.
        how = {} if n % 2 else {"fork_turns": "none", "model": "gpt-6-luna", "reasoning_effort": "high"}
        task = f"child task {n} +tokens={20000 + 1000 * n} +sleep={wants.get('sleep') or 2}"
        task += f' +run="{wants["child"]}"' if "child" in wants else ""
        steps.append(collaborate("spawn_agent", task_name=f"child_{len(prompts)}_{n}", message=task, **how))
    return steps


def context_tokens(call, items):
    tokens = BASE_TOKENS
    for item in items:
        if text(item).endswith(SUMMARY):
            tokens = BASE_TOKENS
        elif is_prompt(item) or is_task(item):
            tokens = int(call.directives(text(item)).get("tokens") or tokens + GROWTH)
    return tokens


def text(item):
    parts = item.get("content") or []
    return "".join(part.get("text") or part.get("encrypted_content") or "" for part in parts)


def is_prompt(item):
    injected = re.match(r"<\w+[ >]|# AGENTS\.md", text(item)) or text(item).endswith(SUMMARY)
    return item.get("role") == "user" and not injected


def is_task(item):
    return item["type"] == "agent_message" and "NEW_TASK" in text(item)


def is_answer(item):
    return item["type"] == "agent_message" and "FINAL_ANSWER" in text(item)


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def message(words):
    return {
        "type": "message",
        "id": new_id("msg"),
        "role": "assistant",
        "phase": "final_answer",
        "content": [{"type": "output_text", "text": words}],
    }


def shell(cmd, **options):
    """Current models reach the shell through a JavaScript tool called exec."""
    args = json.dumps({"cmd": cmd, "yield_time_ms": 30000, **options})
    return script(f"text(await tools.exec_command({args}))")


def script(source):
    return {"type": "custom_tool_call", "id": new_id("ctc"), "call_id": new_id("call"), "name": "exec", "input": source}


def collaborate(name, **args):
    return function_call(name, **args) | {"namespace": "collaboration"}


def function_call(name, **args):
    return {
        "type": "function_call",
        "id": new_id("fc"),
        "call_id": new_id("call"),
        "name": name,
        "arguments": json.dumps(args),
    }


def respond(call, item, tokens, sleep=0):
    fed = tokens - OUTPUT
    usage = {
        "input_tokens": fed,
        "input_tokens_details": {"cached_tokens": fed * 9 // 10},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": 10},
        "total_tokens": tokens,
    }

    def events(response=new_id("resp")):
        yield {"type": "response.created", "response": {"id": response}}
        time.sleep(sleep)
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": response, "usage": usage}}

    call.stream(events())
