// Installed by `agent-watchdog integrate opencode`, which replaces or removes any file that begins with this line.
//
// It tells agent-watchdog which sessions this OpenCode has open and what they are doing, in a small file,
// and takes messages and answers on a socket that only this user can open. No failure in here may reach OpenCode.

import { randomBytes } from "node:crypto";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";

/**
 * @typedef {object} Request
 * @property {"ping" | "say" | "interrupt" | "newSession" | "answer"} type
 * @property {string} sessionId
 * @property {number} notAfter When the sender stops waiting, in milliseconds since the epoch.
 * @property {string} [text]
 * @property {string | null} [model]
 * @property {string | null} [effort]
 * @property {string} [request] The id of the permission prompt or the question that is answered.
 * @property {boolean} [allow]
 * @property {string | null} [reason]
 * @property {string[] | null} [answers]
 *
 * @typedef {object} Outcome
 * @property {"done" | "refused" | "failed"} outcome `refused` promises that nothing was changed.
 * @property {string} [reason]
 *
 * @typedef {import("@opencode-ai/plugin/tui").TuiPluginApi} Api
 */

const FORMAT = 1;
const MAX_SOCKET_PATH = 103;
const MAX_REQUEST = 1024 * 1024;
const MAX_SCRIPTED = 64;
/** How long after the person has submitted their input box a prompt still counts as theirs. */
const SUBMIT_MS = 5000;
const ENTER = ["return", "enter", "kpenter", "linefeed"];
/** How long a session that has stopped out of sight stays open, so that its last alerts are raised. */
const LINGER_MS = 10 * 60 * 1000;
/** OpenCode has no event for a change of the session on screen, so that is checked this often. */
const POLL_MS = 500;
const NEWS = /** @type {const} */ ([
  "session.status",
  "session.updated",
  "message.updated",
  "message.removed",
  "permission.asked",
  "permission.replied",
  "question.asked",
  "question.replied",
  "question.rejected",
]);

/** @type {Outcome} */
const DONE = { outcome: "done" };
/** @type {(reason: string) => Outcome} */
const refused = (reason) => ({ outcome: "refused", reason });

/**
 * Runs an action, and swallows whatever it throws or rejects with.
 * @param {() => unknown} action
 */
async function attempt(action) {
  try {
    await action();
  } catch {
    // OpenCode goes on without us.
  }
}

/**
 * Turns the result of a call to OpenCode's server into an outcome. A 404 means that there was nothing to act on.
 * @param {{ error?: unknown, response?: Response }} result
 * @returns {Outcome}
 */
function outcomeOf({ error, response }) {
  if (response?.ok && !error) return DONE;
  if (response?.status === 404) return refused("it is no longer there");
  return { outcome: "failed", reason: `OpenCode answered with status ${response?.status}` };
}

/** @param {string} folder From which the files of processes that are gone are removed. */
function sweep(folder) {
  for (const name of fs.readdirSync(folder)) {
    const pid = Number(/^(\d+)-[0-9a-f]{6}\./.exec(name)?.[1]);
    try {
      if (pid) process.kill(pid, 0);
    } catch {
      fs.rmSync(path.join(folder, name), { force: true });
    }
  }
}

/** The sessions of this process, as OpenCode's own screen knows them. */
class Sessions {
  /** @type {Set<string>} The sessions and subagents that there has been news of. */
  known = new Set();
  /** @type {Map<string, { status: string, since: string }>} */
  statuses = new Map();
  /** @type {Map<string, number[]>} For each session, the times of the prompts that no person or we sent. */
  scripted = new Map();
  /** @type {Set<string>} The prompts that have been judged, since OpenCode updates each several times. */
  judged = new Set();
  /** @type {Map<string, number>} For each session, how many of our own messages have yet to show. */
  expected = new Map();
  awaitsFirstPrompt = process.argv.some((word) => word.startsWith("--prompt"));
  loadedAt = Date.now();
  submittedAt = 0;
  /** @type {Map<string, number>} When each session was last at work while another was on screen. */
  outOfSight = new Map();

  /** @param {Api} api */
  constructor(api) {
    this.api = api;
    this.store = api.state.session;
  }

  /**
   * @param {string} id
   * @returns {string} The session that this subagent works for, or `id` itself.
   */
  topOf(id) {
    const parent = this.store.get(id)?.parentID;
    return parent ? this.topOf(parent) : id;
  }

  shown() {
    const route = this.api.route.current;
    const id = route.name === "session" && route.params?.sessionID;
    return typeof id === "string" ? this.topOf(id) : undefined;
  }

  /** @param {string} top */
  family(top) {
    return [top, ...[...this.known].filter((id) => id !== top && this.topOf(id) === top)];
  }

  /** @param {string} top */
  working(top) {
    return this.family(top).filter((id) => (this.store.status(id)?.type ?? "idle") !== "idle");
  }

  /** The session on screen, and any other that is at work or has lately stopped. */
  held() {
    const [shown, now] = [this.shown(), Date.now()];
    for (const top of new Set([...this.known].map((id) => this.topOf(id)))) {
      if (this.working(top).length > 0) this.outOfSight.set(top, now);
    }
    for (const [top, workedAt] of this.outOfSight) {
      if (top === shown || now - workedAt > LINGER_MS) this.outOfSight.delete(top);
    }
    return shown ? [shown, ...this.outOfSight.keys()] : [...this.outOfSight.keys()];
  }

  /** @param {string} top Whose oldest open request is returned. As on screen, permissions come first. */
  request(top) {
    const family = this.family(top);
    const [permission] = family.flatMap((id) => this.store.permission(id));
    if (!permission) return family.flatMap((id) => this.store.question(id))[0];
    const parts = permission.tool ? this.api.state.part(permission.tool.messageID) : [];
    const call = parts.find((part) => part.type === "tool" && part.callID === permission.tool?.callID);
    return { ...permission, input: call?.type === "tool" ? call.state.input : undefined };
  }

  /** @param {string} top */
  describe(top) {
    const [request, working] = [this.request(top), this.working(top)];
    let status = working.length > 0 ? "busy" : "idle";
    if (this.store.status(top)?.type === "retry") status = "retry";
    if (request) status = "asking";
    const key = `${status} ${request?.id}`;
    if (this.statuses.get(top)?.status !== key)
      this.statuses.set(top, { status: key, since: new Date().toISOString() });
    return { id: top, status, since: this.statuses.get(top)?.since, request, scripted: this.scripted.get(top) ?? [] };
  }

  /** @param {string} top The limits of whose models are returned, each under its full name. */
  limits(top) {
    const replies = this.store.messages(top).filter((message) => message.role === "assistant");
    return replies.flatMap(({ providerID, modelID }) => {
      // Never the whole model, whose headers can hold a key.
      const limit = this.api.state.provider.find(({ id }) => id === providerID)?.models[modelID]?.limit;
      return limit ? [[`${providerID}/${modelID}`, limit]] : [];
    });
  }

  /**
   * Notes a prompt that neither a person nor we have sent, such as one from a plugin that runs a loop.
   * @param {{ id: string, sessionID: string, time: { created: number } }} prompt
   */
  judge({ id, sessionID, time }) {
    if (this.judged.has(id) || time.created < this.loadedAt || this.topOf(sessionID) !== sessionID) return;
    this.judged.add(id);
    const ours = this.expected.get(sessionID) ?? 0;
    if (ours > 0) return void this.expected.set(sessionID, ours - 1);
    const isPersons = this.awaitsFirstPrompt || Date.now() - this.submittedAt < SUBMIT_MS;
    [this.awaitsFirstPrompt, this.submittedAt] = [false, 0];
    const earlier = this.scripted.get(sessionID) ?? [];
    if (!isPersons) this.scripted.set(sessionID, [...earlier, time.created].slice(-MAX_SCRIPTED));
  }

  /** @param {string} top The agent, model and effort of whose latest prompt are returned. */
  choices(top) {
    const prompt = this.store.messages(top).findLast((message) => message.role === "user");
    if (prompt) return { agent: prompt.agent, ...prompt.model };
    const { agent, model } = this.store.get(top) ?? {};
    return agent && model
      ? { agent, providerID: model.providerID, modelID: model.id, variant: model.variant }
      : undefined;
  }
}

/** What agent-watchdog can ask for. Each goes through OpenCode's own server, so no key is pressed. */
class Controls {
  /**
   * @param {Api} api
   * @param {Sessions} sessions
   */
  constructor(api, sessions) {
    this.api = api;
    this.sessions = sessions;
  }

  /**
   * @param {Request} request
   * @returns {Promise<Outcome>}
   */
  async serve(request) {
    if (request.type === "ping") return DONE;
    if (!(Date.now() <= request.notAfter)) return refused("the request came too late");
    if (!this.sessions.held().includes(request.sessionId)) return refused("OpenCode has left that session");
    if (request.type === "answer") return this.answer(request);
    if (this.sessions.request(request.sessionId)) return refused("a dialog is open");
    if (request.type === "say") return this.say(request);
    if (request.type === "interrupt") return this.interrupt(request);
    if (request.type === "newSession") return this.newSession(request);
    return refused("the request is not known; run `agent-watchdog integrate opencode`");
  }

  /** @param {Request} request */
  async say({ sessionId, text = "", model, effort }) {
    // Without its agent, a session in Plan would run as Build.
    const choices = this.sessions.choices(sessionId);
    if (!choices) return refused("its agent and model are not known yet");
    // The next prompt would delete the undone messages, which the person may still want back.
    if (this.sessions.store.get(sessionId)?.revert)
      return refused("a message has been undone; redo it or prompt there");
    const found = this.findModel(model ?? `${choices.providerID}/${choices.modelID}`, choices.providerID);
    if (!found)
      return refused(`OpenCode has no single model called ${model ?? choices.modelID}; give it as provider/id`);
    const efforts = Object.keys(found.variants ?? {});
    if (effort && !efforts.includes(effort)) return refused(`the effort must be one of: ${efforts.join(", ")}`);
    const { expected } = this.sessions;
    expected.set(sessionId, (expected.get(sessionId) ?? 0) + 1);
    const result = await this.api.client.session.promptAsync({
      sessionID: sessionId,
      agent: choices.agent,
      model: { providerID: found.providerID, modelID: found.id },
      variant: effort ?? (model ? undefined : choices.variant),
      parts: [{ type: "text", text }],
    });
    if (result.error) expected.delete(sessionId);
    return outcomeOf(result);
  }

  /**
   * @param {string} name
   * @param {string} usualProvider
   */
  findModel(name, usualProvider) {
    const models = this.api.state.provider.flatMap((provider) => Object.values(provider.models));
    const sameId = models.filter(({ id }) => id === name);
    return (
      models.find(({ providerID, id }) => `${providerID}/${id}` === name) ??
      sameId.find(({ providerID }) => providerID === usualProvider) ??
      (sameId.length === 1 ? sameId[0] : undefined)
    );
  }

  /** @param {Request} request */
  async interrupt({ sessionId }) {
    const working = this.sessions.working(sessionId);
    if (working.length === 0) return refused("no turn is running");
    const results = await Promise.all(working.map((sessionID) => this.api.client.session.abort({ sessionID })));
    return results.map(outcomeOf).find(({ outcome }) => outcome === "failed") ?? DONE;
  }

  /** @param {Request} request Begins a session with this one's agent, model and rules, and shows it. */
  async newSession({ sessionId }) {
    const { api, sessions } = this;
    const [choices, old] = [sessions.choices(sessionId), sessions.store.get(sessionId)];
    if (!choices || !old) return refused("its agent and model are not known yet");
    if (sessions.held().some((top) => sessions.working(top).length > 0)) return refused("a session is at work there");
    if (sessions.shown() !== sessionId) return refused("that session is not on its screen");
    if (api.ui.dialog.open) return refused("a dialog is open");
    if (api.renderer.currentFocusedEditor?.plainText) return refused("its input box holds a draft");
    const { agent, providerID, modelID, variant } = choices;
    const result = await api.client.session.create({
      directory: old.directory,
      workspaceID: old.workspaceID,
      agent,
      model: { providerID, id: modelID, variant },
      permission: old.permission,
    });
    if (result.data) api.route.navigate("session", { sessionID: result.data.id });
    return outcomeOf(result);
  }

  /** @param {Request} request */
  async answer({ sessionId, request: requestID = "", allow, reason, answers }) {
    const [open, { permission, question }] = [this.sessions.request(sessionId), this.api.client];
    if (open?.id !== requestID) return refused("that request is no longer the open one");
    if ("permission" in open) {
      const reply = allow ? "once" : "reject";
      return outcomeOf(await permission.reply({ requestID, reply, message: reason ?? undefined }));
    }
    if (answers) return outcomeOf(await question.reply({ requestID, answers: answers.map((answer) => [answer]) }));
    if (reason) return refused("OpenCode takes no reason for dismissing a question; answer with --text");
    return outcomeOf(await question.reject({ requestID }));
  }
}

/** This process's state file and socket. */
class Link {
  /** The state that was last written, without its time. */
  written = "";
  /** A count of the changes to the database, so that each one changes the file too. */
  changes = 0;
  /** @type {NodeJS.Timeout | undefined} */
  timer;

  /** @param {Api} api */
  constructor(api) {
    this.api = api;
    this.sessions = new Sessions(api);
    this.controls = new Controls(api, this.sessions);
    const data = process.env.XDG_DATA_HOME || path.join(os.homedir(), ".local/share");
    this.folder = path.join(data, "opencode/agent-watchdog");
    this.stem = path.join(this.folder, `${process.pid}-${randomBytes(3).toString("hex")}`);
    this.socket = `${this.stem}.sock`;
  }

  open() {
    const { api, sessions } = this;
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    fs.chmodSync(this.folder, 0o700);
    if (Buffer.byteLength(this.socket) > MAX_SOCKET_PATH) {
      this.spareFolder = fs.mkdtempSync("/tmp/agent-watchdog-opencode-");
      this.socket = path.join(this.spareFolder, "sock");
    }
    this.server = net.createServer((client) => void attempt(() => this.serve(client)));
    this.server
      .on("error", () => {})
      .listen(this.socket)
      .unref();
    this.poll = setInterval(() => void attempt(() => this.publish()), POLL_MS).unref();
    api.lifecycle.onDispose(() => attempt(() => this.close()));
    // OpenCode's own listener keeps the keys that it knows from those that come after it.
    api.renderer.keyInput.prependListener("keypress", (/** @type {{ name: string }} */ { name }) => {
      void attempt(() => {
        if (ENTER.includes(name) && api.renderer.currentFocusedEditor?.plainText) sessions.submittedAt = Date.now();
      });
    });
    api.event.on("message.updated", ({ properties: { info } }) => {
      if (info.role === "user") void attempt(() => (sessions.judge(info), this.publish()));
    });
    for (const type of NEWS) api.event.on(type, ({ properties }) => this.changed(properties.sessionID));
    api.event.on("message.part.updated", ({ properties: { part } }) => this.changed(part.sessionID));
    sweep(this.folder);
  }

  close() {
    clearInterval(this.poll);
    clearTimeout(this.timer);
    this.isClosed = true;
    this.server?.close();
    for (const file of [`${this.stem}.json`, this.spareFolder ?? this.socket]) {
      fs.rmSync(file, { force: true, recursive: true });
    }
  }

  /** @param {string} id Publishes after OpenCode has dealt with the event, and once for a burst of them. */
  changed(id) {
    this.sessions.known.add(id);
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.changes += 1;
      void attempt(() => this.publish());
    }, 50).unref();
  }

  publish() {
    const held = this.sessions.held();
    const state = {
      format: FORMAT,
      pid: process.pid,
      socket: this.socket,
      shown: this.sessions.shown(),
      sessions: held.map((top) => this.sessions.describe(top)),
      limits: Object.fromEntries(held.flatMap((top) => this.sessions.limits(top))),
      compaction: this.api.state.config.compaction,
      changes: this.changes,
    };
    const text = JSON.stringify(state);
    if (this.isClosed || text === this.written) return;
    try {
      const dated = JSON.stringify({ ...state, updatedAt: new Date().toISOString() });
      fs.writeFileSync(`${this.stem}.tmp`, dated, { mode: 0o600 });
      fs.renameSync(`${this.stem}.tmp`, `${this.stem}.json`);
      this.written = text;
    } catch {
      // No word is better than an old one.
      this.written = "";
      fs.rmSync(`${this.stem}.json`, { force: true });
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
      /** @type {Outcome} */
      let outcome = { outcome: "failed", reason: "OpenCode raised an error" };
      await attempt(async () => (outcome = await this.controls.serve(JSON.parse(received))));
      client.end(`${JSON.stringify(outcome)}\n`);
    };
    client.on("error", () => {}).on("data", (/** @type {string} */ chunk) => void attempt(() => take(chunk)));
    client.setEncoding("utf8").setTimeout(10_000, () => client.destroy());
  }
}

export default {
  id: "agent-watchdog",
  tui: (/** @type {Api} */ api) => attempt(() => new Link(api).open()),
};
