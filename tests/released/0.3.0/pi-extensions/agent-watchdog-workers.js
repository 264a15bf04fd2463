// Installed by `agent-watchdog integrate pi`, which replaces or removes any file that begins with this line.
//
// It gives Pi the tool for workers. The limits and the supervising are agent-watchdog's: this file only
// passes calls to that helper, which ends with its input, and shows what it says.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";

/**
 * @typedef {import("@earendil-works/pi-coding-agent").ExtensionAPI} Pi
 * @typedef {import("@earendil-works/pi-coding-agent").ExtensionContext} Context
 * @typedef {{ text: string, failed: boolean }} Outcome
 * @typedef {{ id: string, method: string, title: string, message?: string, options?: string[], placeholder?: string,
 *   prefill?: string, timeout?: number }} Dialog
 * @typedef {({ type: "result", id: string } & Outcome) | { type: "footer" | "notice", text: string } |
 *   { type: "dialog", worker: string, request: Dialog } | { type: "withdraw", id: string }} Said
 */

const PROGRAM = "/usr/local/bin/agent-watchdog";
const TOOL = JSON.parse("{\n  \"description\": \"Runs workers: other Pi agents, each with its own context, in this folder. `spawn` starts one on a task and returns at once, so that several can work side by side. `wait` returns their answers; call it before you end your turn. `send` steers a running worker, or gives a resting one more to do with all that it already knows. `retry` has one try again, perhaps on another model. `stop` ends one and frees its place. `list` shows them. A worker sees nothing of this conversation, so put all that it needs into its task.\",\n  \"parameters\": {\n    \"type\": \"object\",\n    \"required\": [\"action\"],\n    \"properties\": {\n      \"action\": { \"type\": \"string\", \"enum\": [\"spawn\", \"wait\", \"send\", \"stop\", \"retry\", \"list\"] },\n      \"name\": { \"type\": \"string\", \"description\": \"A short name for the worker. `wait` without one waits for all that you started\" },\n      \"task\": { \"type\": \"string\", \"description\": \"What it is to do: for `spawn`, `send` and `retry`\" },\n      \"model\": { \"type\": \"string\", \"description\": \"As id or provider/id. Yours by default\" },\n      \"thinking\": { \"type\": \"string\", \"enum\": [\"off\", \"minimal\", \"low\", \"medium\", \"high\", \"xhigh\", \"max\"] },\n      \"tools\": { \"type\": \"array\", \"items\": { \"type\": \"string\" }, \"description\": \"Those of your tools that it may use. All by default\" },\n      \"wait\": { \"type\": \"boolean\", \"description\": \"Return only with its answer\" },\n      \"followUp\": { \"type\": \"boolean\", \"description\": \"For `send`: hold the message until its turn ends\" },\n      \"delegation\": {\n        \"type\": \"object\",\n        \"description\": \"Lets it start workers of its own. Leave it out unless the task needs that\",\n        \"properties\": {\n          \"maxChildren\": { \"type\": \"integer\", \"description\": \"How many it may start. 1 by default\" },\n          \"maxDepth\": { \"type\": \"integer\", \"description\": \"How many levels there may be below it. 1 by default\" }\n        }\n      }\n    }\n  }\n}\n");
const NO_WORKERS = "no workers";

/** @type {(model: { provider: string, id: string }) => object} Never the whole model, whose headers can hold a key. */
const named = ({ provider, id }) => ({ provider, id });
/** @type {(ctx: Context) => object[]} */
const modelsOf = (ctx) => ctx.modelRegistry.getAvailable().map(named);

/** @type {(pi: Pi, ctx: Context, args: unknown) => { id: string }} */
const envelope = (pi, ctx, args) => {
  const own = { model: ctx.model && named(ctx.model), thinking: pi.getThinkingLevel(), tools: pi.getActiveTools() };
  return Object.assign({ id: randomUUID() }, own, { arguments: args, models: modelsOf(ctx) });
};

/** @type {(ui: Context["ui"], title: string, dialog: Dialog, signal: AbortSignal) => Promise<object>} */
async function show(ui, title, { method, message = "", options = [], placeholder, prefill, timeout }, signal) {
  if (method === "confirm") return { confirmed: await ui.confirm(title, message, { signal, timeout }) };
  const value = await (method === "select"
    ? ui.select(title, options, { signal, timeout })
    : method === "editor"
      ? ui.editor(title, prefill)
      : ui.input(title, placeholder, { signal, timeout }));
  return value === undefined ? { cancelled: true } : { value };
}

/** One session's helper, from its start to its exit. */
class Supervisor {
  count = NO_WORKERS;
  hasEnded = false;
  /** @type {Map<string, (outcome: Outcome) => void>} */
  calls = new Map();
  /** @type {Map<string, AbortController>} */
  dialogs = new Map();
  /** Pi shows one dialog at a time. */
  shown = Promise.resolve();

  /**
   * @param {Context} ctx
   * @param {string} tool
   */
  constructor(ctx, tool) {
    this.ui = ctx.ui;
    this.hasUI = ctx.hasUI;
    // Detached, so that a Ctrl-C or a hangup meant for Pi leaves it the time to end the workers.
    this.child = spawn(PROGRAM, ["pi-workers"], { detached: true });
    let complaint = "";
    this.child.stderr.on("data", (said) => (complaint += said));
    this.child.stdin.on("error", () => {});
    this.child.on(
      "error",
      (error) => (complaint = `${error.message}; run \`agent-watchdog integrate pi --with workers\``),
    );
    createInterface(this.child.stdout).on("line", (line) => this.hear(JSON.parse(line)));
    this.ended = new Promise((resolve) => this.child.on("close", resolve)).then(() => {
      const text = complaint.trim() || (this.hasEnded ? "the workers were stopped" : "the workers' supervisor died");
      if (!this.hasEnded) this.hear({ type: "footer", text: "stopped" });
      if (!this.hasEnded && !this.calls.size) this.hear({ type: "notice", text });
      this.hasEnded = true;
      for (const settle of this.calls.values()) settle({ text, failed: true });
      for (const dialog of this.dialogs.values()) dialog.abort();
    });
    // A compiled Pi names a script that is only inside it.
    const [, entry = ""] = process.argv;
    this.send({
      sessionFile: ctx.sessionManager.getSessionFile(),
      cwd: ctx.cwd,
      program: process.execPath,
      script: !entry.startsWith("/$bunfs/") && fs.existsSync(entry) ? entry : null,
      arguments: process.argv.slice(1),
      trusted: ctx.isProjectTrusted(),
      tool,
      models: modelsOf(ctx),
    });
  }

  /** @param {object} message */
  send(message) {
    // Half of a surrogate pair is no text, and the helper would not take the line.
    const whole = (/** @type {string} */ _, /** @type {unknown} */ value) =>
      typeof value === "string" ? value.toWellFormed() : value;
    this.child.stdin.write(`${JSON.stringify(message, whole)}\n`);
  }

  /** @param {Said} said */
  hear(said) {
    if (said.type === "result") this.calls.get(said.id)?.(said);
    else if (said.type === "withdraw") this.dialogs.get(said.id)?.abort();
    else if (this.hasEnded) return;
    else if (said.type === "footer") this.ui.setStatus("watchdog", `watchdog: ${(this.count = said.text)}`);
    else if (said.type === "dialog") this.ask(said.worker, said.request);
    else this.ui.notify(said.text, "error");
  }

  /**
   * @param {string} worker
   * @param {Dialog} dialog
   */
  ask(worker, dialog) {
    const withdrawn = new AbortController();
    this.dialogs.set(dialog.id, withdrawn);
    this.shown = this.shown.then(async () => {
      const title = `Worker ${worker}: ${dialog.title}`;
      const asked = this.hasUI && !withdrawn.signal.aborted ? show(this.ui, title, dialog, withdrawn.signal) : null;
      const response = (await asked?.catch(() => null)) ?? { cancelled: true };
      this.send({ type: "answer", id: dialog.id, response });
      this.dialogs.delete(dialog.id);
    });
  }

  /**
   * @param {{ id: string }} call
   * @param {AbortSignal} [signal]
   * @returns {Promise<Outcome>}
   */
  call(call, signal) {
    const cancel = () => {
      this.send({ type: "cancel", id: call.id });
      this.calls.get(call.id)?.({ text: "interrupted, so the workers that it waited for were stopped", failed: true });
    };
    signal?.throwIfAborted();
    signal?.addEventListener("abort", cancel);
    this.send({ type: "call", ...call });
    return new Promise((resolve) => this.calls.set(call.id, resolve)).finally(() => {
      this.calls.delete(call.id);
      signal?.removeEventListener("abort", cancel);
    });
  }

  stop() {
    this.hasEnded = true;
    this.child.stdin.end();
    return this.ended;
  }
}

/** @type {(pi: Pi, name: string, call: (ctx: Context, args: unknown, signal?: AbortSignal) => Promise<Outcome>) => void} */
const register = (pi, name, call) =>
  pi.registerTool({
    ...TOOL,
    name,
    label: "Workers",
    async execute(_id, args, signal, _update, ctx) {
      const { text, failed } = await call(ctx, args, signal);
      if (failed) throw new Error(text);
      // No `usage`: a worker's cost is counted from its own file.
      return { content: [{ type: "text", text }], details: {} };
    },
  });

/** @type {(pi: Pi, mark: string) => void} A worker calls over its own pipe, in the shape of a dialog. */
function inWorker(pi, mark) {
  const name = process.env.AGENT_WATCHDOG_WORKER_TOOL;
  // A Pi that a worker's shell starts has the variables too.
  if (!name || !mark.startsWith(`${process.ppid}/`)) return;
  pi.on("session_start", () =>
    register(pi, name, async (ctx, args, signal) => {
      const answer = await ctx.ui.input("agent-watchdog:call", JSON.stringify(envelope(pi, ctx, args)), { signal });
      return answer ? JSON.parse(answer) : { text: "interrupted", failed: true };
    }),
  );
}

/** @type {(ctx: Context) => void} The dashboard outlives Pi, and one that runs already is reused. */
function openDashboard({ ui }) {
  const child = spawn(PROGRAM, ["dashboard", "--json"], { detached: true, stdio: ["ignore", "pipe", "pipe"] });
  let complaint = "";
  child.stderr.on("data", (said) => (complaint += said));
  child.on("error", (error) => (complaint = error.message));
  const failed = (/** @type {number | null} */ code) => code && ui.notify(complaint.trim(), "error");
  child.on("close", failed).unref();
  createInterface(child.stdout).once("line", (line) => {
    const pairing = "If it asks for a code, run `agent-watchdog dashboard pair` in a terminal of your own.";
    ui.notify(`The dashboard is at ${JSON.parse(line).url}\n${pairing}`, "info");
    child.off("close", failed);
    child.stdout.destroy();
    child.stderr.destroy();
  });
}

/** @type {(pi: Pi) => void} */
function inSession(pi) {
  /** @type {Supervisor | undefined} */
  let supervisor;
  let [tool, isOn] = ["", true];
  /** @type {(ctx: Context) => Supervisor} */
  const started = (ctx) => (supervisor = supervisor?.hasEnded === false ? supervisor : new Supervisor(ctx, tool));
  /** @type {(ctx: Context) => void} Nothing runs until the session has had a worker. */
  const begin = (ctx) => {
    const { dir, name } = path.parse(ctx.sessionManager.getSessionFile() ?? "");
    isOn = true;
    ctx.ui.setStatus("watchdog", `watchdog: ${NO_WORKERS}`);
    if (name && fs.existsSync(path.join(dir, name, "watchdog-workers"))) started(ctx);
  };
  /** @type {(name: string, description: string, run: (ctx: Context) => Promise<string | void> | string | void) => void} */
  const command = (name, description, run) =>
    pi.registerCommand(`watchdog-${name}`, {
      description,
      handler: async (_, ctx) => {
        const said = await run(ctx);
        if (said) ctx.ui.notify(said, "info");
      },
    });

  // Two extensions that register one name while they load would keep Pi from starting.
  pi.on("session_start", (_, ctx) => {
    tool ||= pi.getAllTools().some(({ name }) => name === "subagent") ? "watchdog_subagent" : "subagent";
    register(pi, tool, async (ctx, args, signal) => {
      if (!isOn) return { text: "the user has stopped the workers; /watchdog-start allows them again", failed: true };
      if (!ctx.sessionManager.getSessionFile())
        return { text: "workers are kept beside the session's file, and this Pi runs without one", failed: true };
      return started(ctx).call(envelope(pi, ctx, args), signal);
    });
    begin(ctx);
  });
  pi.on("session_shutdown", () => supervisor?.stop());

  command("status", "Count the workers", () =>
    isOn ? `${supervisor?.count ?? NO_WORKERS}; the tool is ${tool}` : "workers are stopped",
  );
  command("agents", "List the workers", async (ctx) =>
    supervisor?.hasEnded === false ? (await supervisor.call(envelope(pi, ctx, { action: "list" }))).text : NO_WORKERS,
  );
  command("start", "Allow workers, stopping any that run and reading the limits again", async (ctx) => {
    await supervisor?.stop();
    begin(ctx);
    return "workers are allowed";
  });
  command("stop", "Stop every worker, and allow none until /watchdog-start", async (ctx) => {
    isOn = false;
    await supervisor?.stop();
    ctx.ui.setStatus("watchdog", "watchdog: stopped");
    return "workers are stopped";
  });
  command("open", "Open the dashboard", openDashboard);
}

/** @param {Pi} pi */
export default (pi) => {
  const mark = process.env.AGENT_WATCHDOG_WORKER;
  // A person's own Pi has the variable too, in a tmux server that a worker has started.
  if (mark && !process.stdin.isTTY) inWorker(pi, mark);
  else inSession(pi);
};
// Checksum: 52e1bd029ef64059
