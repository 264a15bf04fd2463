// The socket, and what it keeps current.
import { batch, computed, effect, signal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { call, token } from "./api";
import { spanMillis } from "./format";
import type { ClientMessage, Device, Engine, Playback, Presence, ServerMessage, Session, Status } from "./types";

export const status = signal<Status | null>(null);
export const device = signal<Device | null>(null);
export const engine = signal<Engine>("daemon");
export const playback = signal<Playback | null>(null);
export const link = signal<"connecting" | "open" | "lost">("connecting");
export const isVisible = signal(!document.hidden);
export const isOutdated = signal(false);
/** By the dashboard's clock, which a phone's may not match. */
export const now = signal(Date.now());

export const isLive = computed(() => link.value === "open" && !["none", "notResponding"].includes(engine.value));
export const canAct = computed(() => link.value === "open" && device.value?.readOnly === false);
export const isMessaging = computed(() => status.value?.config.settings["message-agents"] === true);
export const canMessage = computed(() => canAct.value && isLive.value && isMessaging.value);

/** Whether this device can act on the session now. A host may be down, or watched without control. */
export function canControl({ host, stale }: Session): boolean {
  const hosts = status.value?.config.settings.hosts ?? [];
  return canAct.value && isLive.value && !stale && (!host || hosts.some((own) => own.name === host && own.control));
}

/** The server beats every 15 seconds. */
const SILENCE = 35_000;
const RETRY_MILLIS = 4000;
const listeners = new Set<(message: ServerMessage) => void>();
let socket: WebSocket | undefined;
let build: string | undefined;
let heardAt = 0;
let retryAt = 0;
let failures = 0;
let clockOffset = 0;
let touchedAt = Date.now();
let toldPresence: Presence | undefined;

export function send(message: ClientMessage): void {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

/** Asks for something for as long as the component can be seen. It asks again on each new connection, and after a refusal. */
export function useSubscription(
  start: ClientMessage,
  stop: ClientMessage,
  hear: (message: ServerMessage) => void,
): void {
  const isOpen = link.value === "open" && isVisible.value;
  useEffect(() => {
    if (!isOpen) return;
    let retry: number | undefined;
    const listener = (message: ServerMessage) => {
      if (message.type === "refused" && message.about === start.type) {
        clearTimeout(retry);
        retry = setTimeout(() => send(start), RETRY_MILLIS);
      }
      hear(message);
    };
    listeners.add(listener);
    send(start);
    return () => {
      clearTimeout(retry);
      listeners.delete(listener);
      send(stop);
    };
  }, [isOpen, JSON.stringify(start)]);
}

function connect(secret: string): void {
  const own = new WebSocket(`${location.origin.replace("http", "ws")}/api/v1/ws`, [
    "agent-watchdog",
    `bearer.${secret}`,
  ]);
  let isFirst = true;
  [socket, heardAt, toldPresence] = [own, Date.now(), undefined];
  own.onmessage = ({ data }: MessageEvent<string>) => {
    const message = JSON.parse(data) as ServerMessage;
    heardAt = Date.now();
    batch(() => {
      if (message.type === "hello") {
        device.value = message.device;
        isOutdated.value = (build ??= message.build) !== message.build;
      } else if (message.type === "beat") {
        engine.value = message.engine;
        playback.value = message.playback;
        now.value = Date.parse(message.now);
        clockOffset = now.value - Date.now();
      } else if (message.type === "status") {
        merge(isFirst ? null : status.peek(), message.status, message.sessionIds);
        [isFirst, failures, link.value] = [false, 0, "open"];
        tellPresence();
      }
      listeners.forEach((hear) => hear(message));
    });
  };
  own.onclose = () => {
    disconnect("lost");
    retryAt = Date.now() + Math.min(500 * 2 ** failures++, 5_000);
    // A socket is not told why it was refused. A request is, and drops a token that is revoked.
    call("GET", "devices").catch(() => undefined);
  };
}

function disconnect(state: "connecting" | "lost"): void {
  if (socket) socket.onclose = socket.onmessage = null;
  socket?.close();
  [socket, retryAt, link.value] = [undefined, 0, state];
}

/** A session that has not changed stays the same object, so its row is not drawn again. */
function merge(before: Status | null, changes: Status, ids: string[]): void {
  const known = new Map([...(before?.sessions ?? []), ...changes.sessions].map((own) => [own.sessionId, own]));
  const events =
    changes.events.length || !before ? [...(before?.events ?? []), ...changes.events].slice(-200) : before.events;
  // A replay can go back.
  const past = playback.peek() ? events.filter(({ at }) => at <= changes.at) : events;
  status.value = { ...changes, sessions: ids.flatMap((id) => known.get(id) ?? []), events: past };
}

function tellPresence(): void {
  const awayAfter = spanMillis(status.peek()?.config.settings["away-after"]);
  const state = document.hidden ? "hidden" : Date.now() - touchedAt > awayAfter ? "untouched" : "visible";
  if (link.peek() === "open" && state !== toldPresence) send({ type: "presence", state: (toldPresence = state) });
}

/** After a sleep, the socket may be dead without having closed. */
function tick(): void {
  const secret = token.peek();
  if (socket && Date.now() - heardAt > SILENCE) disconnect("lost");
  if (secret && !socket && Date.now() >= retryAt) connect(secret);
  if (engine.peek() !== "replay") now.value = Date.now() + clockOffset;
  tellPresence();
}

export function keepLive(): void {
  effect(() => {
    if (!token.value) status.value = null;
    disconnect("connecting");
    tick();
  });
  setInterval(tick, 1000);
  for (const kind of ["pointerdown", "keydown", "wheel"])
    addEventListener(kind, () => (touchedAt = Date.now()), { passive: true });
  document.addEventListener("visibilitychange", () => {
    [touchedAt, retryAt, isVisible.value] = [Date.now(), 0, !document.hidden];
    tick();
  });
}
