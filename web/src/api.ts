// The HTTP API, and the token that this browser keeps for it.
import { signal } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import { Refused, isPassing, reasonOf } from "./failures";
import type { Refusal } from "./types";

// Not a cookie, which every other port of this host would be sent too.
const KEY = "agent-watchdog-token";
/** A first report reads every transcript, so a query may take long. */
const PATIENCE = { GET: 120_000, POST: 20_000, DELETE: 20_000 };

export const token = signal(localStorage.getItem(KEY));
/** The dashboard has stopped accepting the token that this browser had. */
export const wasRevoked = signal(false);
addEventListener("storage", () => (token.value = localStorage.getItem(KEY)));

export function setToken(value: string | null): void {
  if (value) localStorage.setItem(KEY, value);
  else localStorage.removeItem(KEY);
  wasRevoked.value = !value;
  token.value = value;
}

export const pause = (millis: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, millis));

export async function call<T>(method: keyof typeof PATIENCE, path: string, body?: object): Promise<T> {
  const used = token.peek();
  const unanswered = () => {
    throw new Error("the dashboard did not answer");
  };
  const response = await fetch(`/api/v1/${path}`, {
    method,
    headers: { "content-type": "application/json", ...(used && { authorization: `Bearer ${used}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE[method]),
  }).catch(unanswered);
  const answer: unknown = await response.json().catch(unanswered);
  if (response.ok) return answer as T;
  // A proxy's own error says nothing of what the dashboard did.
  if (typeof (answer as Partial<Refusal> | null)?.reason !== "string") unanswered();
  if (response.status === 401 && path !== "pair" && used === token.peek()) setToken(null);
  throw new Refused(answer as Refusal);
}

export const sessionPath = (id: string): string => `sessions/${encodeURIComponent(id)}`;

export interface Fetched<T> {
  value?: T;
  error?: string;
}

/** Fetches a path until it has an answer, and again when `version` changes. The last answer shows meanwhile. */
export function useGet<T>(path: string | null, version?: unknown): Fetched<T> {
  const [state, setState] = useState<Fetched<T> & { path?: string }>({});
  useEffect(() => {
    let isWanted = true;
    const load = async (path: string) => {
      for (let failures = 0; isWanted; failures++) {
        try {
          const value = await call<T>("GET", path);
          if (isWanted) setState({ path, value });
          return;
        } catch (error) {
          if (isWanted) setState({ path, error: reasonOf(error) });
          if (!isPassing(error)) return;
          await pause(Math.min(500 * 2 ** failures, 5000));
        }
      }
    };
    if (path !== null) void load(path);
    return () => void (isWanted = false);
  }, [path, version]);
  return state.path === path ? state : {};
}
