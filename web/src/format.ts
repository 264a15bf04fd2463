// Figures and states in the words that the TUI and the commands use.
import type { DisplayState, Now, OverLimit, Session, Subagent, Usage } from "./types";

const UNITS: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const SHELLS = ["Bash", "bash", "shell", "PowerShell"];
const STATES: Record<DisplayState, string> = {
  needsInput: "needs you",
  error: "error",
  running: "running",
  stalled: "stalled",
  looping: "looping",
  retrying: "retrying",
  limited: "at limit",
  idle: "idle",
  resumed: "resumed",
  ended: "ended",
  stale: "stale",
  unknown: "unknown",
};

/** The largest whole unit: `18s`, `59m`, `3h`. */
export function brief(millis: number): string {
  const [unit, size] = Object.entries(UNITS).find(([unit, size]) => millis >= size || unit === "s") ?? ["s", 1000];
  return `${Math.max(0, Math.floor(millis / size))}${unit}`;
}

/** A setting such as `1h 30m`. One that is unset never runs out. */
export function spanMillis(span: unknown): number {
  const parts = typeof span === "string" ? [...span.matchAll(/([\d.]+)(ms|[dhms])/g)] : [];
  return parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS[unit] ?? 0), 0) || Infinity;
}

export const clock = (time: string): string =>
  new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
export const day = (time: string): string =>
  new Date(time).toLocaleDateString([], { weekday: "short", day: "numeric", month: "short" });
export const dollars = (cost: number): string => `$${cost.toFixed(2)}`;
export const date = (time: string): string => new Date(time).toLocaleDateString([], { dateStyle: "medium" });
export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (words: string): string => words.charAt(0).toUpperCase() + words.slice(1);

export function shortCount(count: number): string {
  if (count < 1000) return `${count}`;
  return count < 999_500 ? `${Math.round(count / 1000)}k` : `${Number((count / 1e6).toFixed(1))}M`;
}

export function cost(usage: Usage | null): string {
  if (!usage) return "";
  if (usage.costUsd !== null) return dollars(usage.costUsd);
  return usage.pricedCostUsd > 0 ? `at least ${dollars(usage.pricedCostUsd)}` : "unpriced";
}

export const called = (session: Session): string => session.name || (session.cwd?.split("/").at(-1) ?? session.shortId);
export const needsPerson = (session: Session): boolean => ["needsInput", "error"].includes(session.displayState);
export const isOver = (session: Session): boolean => ["resumed", "ended"].includes(session.displayState);
export const isAtWork = (session: Session): boolean => session.lifecycle === "running" && !session.stale;
export const stateWord = (session: Session): string => STATES[session.displayState];
export const modelName = (model: string | null): string => model?.replace(/^claude-/, "") ?? "";

/** As in "stopped: $5.15 of $5". */
export function overLimit({ limit, limitUsd, spentUsd, usedPct, guessed, stopped }: OverLimit): string {
  const figures =
    limitUsd === null || spentUsd === null
      ? `${Math.round(usedPct ?? 0)}% of its quota used`
      : `${dollars(spentUsd)} of ${dollars(limitUsd).replace(/\.00$/, "")}`;
  const remarks = (limit === "daily-cost-limit" ? " today" : "") + (guessed ? ", at a guessed price" : "");
  return `${stopped ? "stopped" : "over its limit"}: ${figures}${remarks}`;
}

/** What leads in to `now.text`. */
export function lead(now: Now): string {
  if (now.kind === "permission" && now.tool === "ExitPlanMode") return "proposes a plan";
  if (now.kind === "permission")
    return now.text && isCommand(now) ? "wants to run" : `wants to use ${now.tool ?? "a tool"}`;
  if (now.kind === "question") return now.text ? "asks" : "asks a question";
  return now.kind === "tool" ? (now.tool ?? "") : "";
}

/** Its title, unless that is its name too. */
export const subtitle = (session: Session): string | null => (session.title === session.name ? null : session.title);

/** Splits text at the typed words, in any letter case. The parts at odd indexes are the matches. */
export function marked(text: string, typed: string): string[] {
  const words = typed.match(/\S+/g)?.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return words ? text.split(new RegExp(`(${words.join("|")})`, "iu")) : [text];
}

export const isCommand = (now: Now): boolean => SHELLS.includes(now.tool ?? "");

export const descendants = (subagents: Subagent[]): Subagent[] =>
  subagents.flatMap((own) => [own, ...descendants(own.subagents)]);

/** Spells out what would hide or reorder text. */
export const visible = (text: string): string =>
  text.replace(
    /[\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g,
    (own) => `\\u{${own.charCodeAt(0).toString(16)}}`,
  );

/** Shortens each label such as "shop (claude 415754c5)" to its name, and drops one that only heads the message. */
export function withoutIds(words: string, sessions: Session[]): string {
  for (const { provider, shortId } of sessions) {
    const id = ` (${provider} ${shortId})`;
    const [head, message] = words.split(`${id}: `, 2);
    if (message && !head?.includes(" ")) words = words.slice(words.indexOf(id) + id.length + 2);
    words = words.replaceAll(id, "");
  }
  return words;
}
