// Installed by `agent-watchdog integrate pi`, which replaces or removes any file that begins with this line.
//
// It tells agent-watchdog which session this Pi has open and what it is doing, in a small file, and
// takes messages on a socket that only this user can open. No failure in here may reach Pi.

import { randomBytes } from "node:crypto";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";

/**
 * @typedef {object} Request
 * @property {"ping" | "say" | "interrupt"} type
 * @property {string} sessionId
 * @property {number} notAfter When the sender stops waiting, in milliseconds since the epoch.
 * @property {string} [text]
 * @property {string | null} [model]
 * @property {string | null} [effort]
 *
 * @typedef {object} Answer
 * @property {"done" | "refused" | "failed"} outcome `refused` promises that nothing was changed.
 * @property {string} [reason]
 *
 * @typedef {import("@earendil-works/pi-coding-agent").ExtensionAPI} Pi
 * @typedef {import("@earendil-works/pi-coding-agent").ExtensionContext} Context
 * @typedef {{ activity: Activity, since: string } & Record<string, unknown>} State
 * @typedef {"person" | "extension" | "watchdog"} Author
 * @typedef {"idle" | "running" | "compacting" | "dialog" | "closed"} Activity
 */

const FORMAT = 1;
const MARKER = "[agent-watchdog]";
const MAX_SOCKET_PATH = 103;
const MAX_REQUEST = 1024 * 1024;
const KEEP_LEFTOVERS_MS = 24 * 3600 * 1000;
/** How long a person's command may take to send the prompt that it stands for. */
const COMMAND_MS = 5000;
const EFFORTS = /** @type {const} */ (["off", "minimal", "low", "medium", "high", "xhigh", "max"]);
const NEWS = [
  "message_end",
  "model_select",
  "thinking_level_select",
  "session_info_changed",
  "session_before_compact",
  "session_compact",
  "session_compact_failed",
  "session_before_tree",
  "session_tree",
];

/** @type {Answer} */
const DONE = { outcome: "done" };
/** @type {(reason: string) => Answer} */
const refused = (reason) => ({ outcome: "refused", reason });
const ignore = () => {};

/**
 * Wraps a callback so that it never throws, and returns nothing that Pi could take for a verdict.
 * @template {unknown[]} Arguments
 * @param {(...args: Arguments) => unknown} action
 * @returns {(...args: Arguments) => undefined}
 */
function quietly(action) {
  return (...args) => {
    try {
      Promise.resolve(action(...args)).catch(ignore);
    } catch {
      // Pi goes on without us.
    }
  };
}

const remove = quietly((/** @type {string} */ file) => fs.unlinkSync(file));

function stateFolder() {
  const chosen = process.env.PI_CODING_AGENT_DIR?.replace(/^~(?=\/|$)/, os.homedir());
  return path.resolve(chosen || path.join(os.homedir(), ".pi/agent"), "agent-watchdog");
}

/** @param {string} folder From which the old files of processes that are gone are removed. */
async function sweep(folder) {
  for (const name of await fs.promises.readdir(folder)) {
    const pid = /^(\d+)-[0-9a-f]{6}\.(json|sock|tmp)$/.exec(name)?.[1];
    if (!pid || isAlive(Number(pid))) continue;
    const file = path.join(folder, name);
    const { mtimeMs } = await fs.promises.lstat(file);
    if (Date.now() - mtimeMs > KEEP_LEFTOVERS_MS) await fs.promises.unlink(file);
  }
}

/** @param {number} pid */
function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** @type {{ agentWatchdogReloaded?: Link }} Pi runs this file afresh at /reload, and only globals outlive that. */
const globals = /** @type {object} */ (globalThis);

/** One session's state file and socket, from its start to its shutdown. */
class Link {
  running = false;
  dialog = false;
  closed = false;
  socket = "";
  /** @type {State | undefined} */
  state;
  /** The last text that we passed on. */
  said = "";
  /**
   * Set while the latest prompts are another extension's, which look like a person's in the session's file.
   * @type {{ personAt: string | undefined, earlierAt: string | undefined } | undefined}
   */
  driven;
  /** When Enter was last pressed, until a prompt has followed it. */
  enteredAt = 0;
  /** @type {{ text: string, author: Author }[]} The prompts that Pi has been given and has not read yet. */
  submitted = [];

  /**
   * @param {Pi} pi
   * @param {Context} ctx
   */
  constructor(pi, ctx) {
    this.pi = pi;
    this.ctx = ctx;
    this.folder = stateFolder();
    this.stem = path.join(this.folder, `${process.pid}-${randomBytes(3).toString("hex")}`);
    this.onExit = quietly(() => this.close());
    this.driven = globals.agentWatchdogReloaded?.driven;
    delete globals.agentWatchdogReloaded;
  }

  open() {
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    fs.chmodSync(this.folder, 0o700);
    process.once("exit", this.onExit);
    this.changed();
    this.stopListening = this.ctx.ui.onTerminalInput?.(quietly((keys) => this.noteKeys(keys)));
    this.socket = `${this.stem}.sock`;
    if (Buffer.byteLength(this.socket) > MAX_SOCKET_PATH) {
      this.spareFolder = fs.mkdtempSync("/tmp/agent-watchdog-pi-");
      this.socket = path.join(this.spareFolder, "sock");
    }
    this.server = net.createServer(quietly((/** @type {net.Socket} */ client) => this.serve(client)));
    this.server.on("error", ignore).listen(this.socket).unref();
    return sweep(this.folder);
  }

  /**
   * The file stays, as evidence that the session ended, unless Pi is only reloading.
   * @param {string} [reason]
   */
  close(reason) {
    if (this.closed) return;
    this.closed = true;
    clearTimeout(this.timer);
    process.off("exit", this.onExit);
    quietly(() => this.stopListening?.())();
    if (reason === "reload") {
      globals.agentWatchdogReloaded = this;
      remove(`${this.stem}.json`);
    } else {
      quietly(() => this.state && this.write({ ...this.state, activity: "closed" }))();
    }
    this.server?.close();
    remove(this.socket);
    if (this.spareFolder) fs.rmdirSync(this.spareFolder);
  }

  /** @returns {Activity} */
  activity() {
    if (this.dialog) return "dialog";
    if (this.ctx.isIdle()) return "idle";
    return this.running ? "running" : "compacting";
  }

  /** @param {string} keys */
  noteKeys(keys) {
    // The second form is the kitty keyboard protocol's.
    if (keys === "\r" || keys === "\x1b[13u") this.enteredAt = Date.now();
  }

  /** @param {import("@earendil-works/pi-coding-agent").InputEvent} input */
  noteInput({ text, source, streamingBehavior }) {
    const followsEnter = Date.now() - this.enteredAt < COMMAND_MS;
    this.enteredAt = 0;
    // If an idle Pi has no queue, any prompt that is still listed was taken back.
    if (!streamingBehavior && !this.ctx.hasPendingMessages()) this.submitted = [];
    if (text.includes(MARKER)) return;
    /** @type {Author} */
    let author = "person";
    if (source === "extension" && text === this.said) author = "watchdog";
    // A person's own command, such as /review, sends its prompt as an extension does.
    else if (source === "extension" && !followsEnter) author = "extension";
    this.submitted.push({ text, author });
  }

  /**
   * Notes whose prompt Pi has begun to read. Pi does not read its queue in the order of submission.
   * This publishes at once, so that the word is out before the prompt is in the session's file.
   * @param {import("@earendil-works/pi-coding-agent").MessageStartEvent} event
   */
  notePrompt({ message }) {
    if (message.role !== "user") return;
    const { content } = message;
    const read = typeof content === "string" ? content : content.find((part) => part.type === "text")?.text;
    if (read?.includes(MARKER)) return;
    const author = this.takeAuthor(read);
    if (author === "extension") this.driven ??= this.lastPromptTimes();
    if (author === "person") this.driven = undefined;
    this.publish();
  }

  /** @param {string | undefined} read The text of a prompt that Pi has begun to read. */
  takeAuthor(read) {
    const at = this.submitted.findIndex(({ text }) => text === read);
    // A template or another extension has changed the text. In doubt, the prompt is not a person's,
    // and the list is left whole, since the extension's own prompt may be still to come.
    if (at < 0 && this.submitted.some(({ author }) => author === "extension")) return "extension";
    return this.submitted.splice(Math.max(at, 0), 1)[0]?.author;
  }

  /** When the last prompt that is not ours came, and when the prompt before it did. */
  lastPromptTimes() {
    const prompts = this.ctx.sessionManager
      .getEntries()
      .filter((entry) => entry.type === "message" && entry.message.role === "user");
    const last = prompts.findLastIndex((entry) => !JSON.stringify(entry).includes(MARKER));
    return { personAt: prompts[last]?.timestamp, earlierAt: prompts[last - 1]?.timestamp };
  }

  /** Publishes after Pi has dealt with the event, and once for a burst of them. */
  changed() {
    this.later(10, () => this.publish());
  }

  /**
   * @param {number} delay
   * @param {() => void} action
   */
  later(delay, action) {
    clearTimeout(this.timer);
    if (!this.closed) this.timer = setTimeout(quietly(action), delay).unref();
  }

  publish() {
    const { sessionManager, model, cwd } = this.ctx;
    const [activity, usage] = [this.activity(), this.ctx.getContextUsage()];
    this.write({
      format: FORMAT,
      pid: process.pid,
      socket: this.socket,
      sessionId: sessionManager.getSessionId(),
      sessionFile: sessionManager.getSessionFile(),
      name: sessionManager.getSessionName(),
      cwd,
      activity,
      since: activity === this.state?.activity ? this.state.since : new Date().toISOString(),
      contextTokens: usage?.tokens,
      contextWindow: usage?.contextWindow,
      // Never the whole model, whose headers can hold a key.
      model: model && { provider: model.provider, id: model.id },
      effort: this.pi.getThinkingLevel(),
      tools: this.pi.getActiveTools(),
      driven: this.driven,
    });
    this.awaitRest();
  }

  /** No event follows a cancelled summary, so a busy Pi is asked again until it rests. */
  awaitRest() {
    const activity = this.state?.activity;
    if (activity === "idle" || activity === "dialog") return;
    this.later(1000, () => (this.activity() === activity ? this.awaitRest() : this.publish()));
  }

  /** @param {State} state */
  write(state) {
    this.state = { ...state, updatedAt: new Date().toISOString() };
    try {
      fs.writeFileSync(`${this.stem}.tmp`, JSON.stringify(this.state), { mode: 0o600 });
      fs.renameSync(`${this.stem}.tmp`, `${this.stem}.json`);
    } catch {
      // No word is better than an old one.
      remove(`${this.stem}.json`);
    }
  }

  /** @param {net.Socket} client */
  serve(client) {
    let received = "";
    const take = async (/** @type {string} */ chunk) => {
      received += chunk;
      if (received.length > MAX_REQUEST) return client.destroy();
      if (!received.includes("\n")) return;
      client.removeAllListeners("data");
      const answer = await this.answer(received).catch(() => ({ outcome: "failed", reason: "Pi raised an error" }));
      client.end(`${JSON.stringify(answer)}\n`);
    };
    client.on("error", ignore).on("data", quietly(take));
    client.setEncoding("utf8").setTimeout(10_000, () => client.destroy());
    client.unref();
  }

  /**
   * @param {string} line
   * @returns {Promise<Answer>}
   */
  async answer(line) {
    /** @type {Request} */
    const request = JSON.parse(line);
    if (request.type === "ping") return DONE;
    const obstacle = this.obstacle(request);
    if (obstacle) return refused(obstacle);
    if (request.type === "say" && typeof request.text === "string") return this.say(request);
    if (request.type !== "interrupt") return refused("the request is not known; run `agent-watchdog integrate pi`");
    if (this.activity() !== "running") return refused("no turn is running");
    this.ctx.abort();
    return DONE;
  }

  /** @param {Request} request */
  obstacle({ sessionId, notAfter }) {
    if (this.closed || sessionId !== this.ctx.sessionManager.getSessionId()) return "Pi has left that session";
    if (!(Date.now() <= notAfter)) return "the request came too late";
    if (this.activity() === "dialog") return "a dialog is open";
    return this.activity() === "compacting" ? "Pi is compacting" : undefined;
  }

  /**
   * @param {Request} request
   * @returns {Promise<Answer>}
   */
  async say(request) {
    const { text = "", model, effort } = request;
    const level = EFFORTS.find((known) => known === effort);
    if (effort && !level) return refused(`the effort must be one of ${EFFORTS.join(", ")}`);
    if (model) {
      const found = this.findModel(model);
      if (!found) return refused(`Pi has no single model called ${model}; give it as provider/id`);
      if (!(await this.pi.setModel(found))) return refused(`Pi has no credentials for ${found.provider}`);
      const obstacle = this.obstacle(request);
      if (obstacle) return { outcome: "failed", reason: `the model was switched, but then ${obstacle}` };
    }
    if (level) this.pi.setThinkingLevel(level);
    this.said = text;
    this.pi.sendUserMessage(text, { deliverAs: "steer" });
    return DONE;
  }

  /** @param {string} name */
  findModel(name) {
    const { modelRegistry, model } = this.ctx;
    const available = modelRegistry.getAvailable();
    const sameId = available.filter(({ id }) => id === name);
    return (
      sameId.find(({ provider }) => provider === model?.provider) ??
      available.find(({ provider, id }) => `${provider}/${id}` === name) ??
      (sameId.length === 1 ? sameId[0] : undefined)
    );
  }
}

export default quietly((/** @type {Pi} */ pi) => {
  /** @type {Link | undefined} */
  let link;
  /** @type {(event: string, action: (event: { reason?: string }, ctx: Context) => unknown) => void} */
  // Pi's own type takes only one event's name at a time.
  const on = (event, action) => void pi.on(/** @type {"session_shutdown"} */ (event), quietly(action));
  /** @type {(event: string, change: Partial<Link>) => void} */
  const track = (event, change) => on(event, (_, ctx) => link && Object.assign(link, change, { ctx }).changed());

  on("session_start", (_, ctx) => {
    link?.close();
    // With neither a file nor a screen it is some other program's helper. A worker is no session either.
    const isWorker = process.env.AGENT_WATCHDOG_WORKER && ctx.mode !== "tui";
    const isSession = (ctx.hasUI || ctx.sessionManager.getSessionFile()) && !isWorker;
    link = isSession ? new Link(pi, ctx) : undefined;
    return link?.open();
  });
  on("session_shutdown", ({ reason }) => link?.close(reason));
  pi.on(
    "input",
    quietly((input) => link?.noteInput(input)),
  );
  pi.on(
    "message_start",
    quietly((event) => link?.notePrompt(event)),
  );
  track("agent_start", { running: true });
  track("agent_settled", { running: false });
  track("ui_prompt_start", { dialog: true });
  track("ui_prompt_end", { dialog: false });
  for (const event of NEWS) track(event, {});
});
// Checksum: 3c7936d8941efe81
