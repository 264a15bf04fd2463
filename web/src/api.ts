// The HTTP API, and the token that this browser keeps for it.
import { signal } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import type { Refusal } from "./types";

// Not a cookie, which every other port of this host would be sent too.
const KEY = "agent-watchdog-token";
export const token = signal(localStorage.getItem(KEY));
addEventListener("storage", () => (token.value = localStorage.getItem(KEY)));

export function setToken(value: string | null): void {
  if (value) localStorage.setItem(KEY, value);
  else localStorage.removeItem(KEY);
  token.value = value;
}

export class Refused extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.reason);
  }
}

export const reasonOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export async function call<T>(method: "GET" | "POST" | "DELETE", path: string, body?: object): Promise<T> {
  const used = token.peek();
  const unanswered = () => {
    const doubt = method === "GET" ? "" : ", so it is not known whether that was done";
    throw new Error(`the dashboard did not answer${doubt}`);
  };
  const response = await fetch(`/api/v1/${path}`, {
    method,
    headers: { "content-type": "application/json", ...(used && { authorization: `Bearer ${used}` }) },
    body: body && JSON.stringify(body),
  }).catch(unanswered);
  const answer: unknown = await response.json().catch(unanswered);
  if (response.ok) return answer as T;
  if (response.status === 401 && path !== "pair" && used === token.peek()) setToken(null);
  throw new Refused(answer as Refusal);
}

export const sessionPath = (id: string): string => `sessions/${encodeURIComponent(id)}`;

export interface Fetched<T> {
  value?: T;
  error?: string;
}

/** Fetches again when `version` changes, and shows the last answer meanwhile. */
export function useGet<T>(path: string, version?: unknown): Fetched<T> {
  const [state, setState] = useState<Fetched<T> & { path?: string }>({});
  useEffect(() => {
    let wanted = true;
    call<T>("GET", path).then(
      (value) => wanted && setState({ path, value }),
      (error) => wanted && setState({ path, error: reasonOf(error) }),
    );
    return () => void (wanted = false);
  }, [path, version]);
  return state.path === path ? state : {};
}
