// Trading a pairing code for this browser's token.
import { signal } from "@preact/signals";
import type { JSX } from "preact";
import { call, reasonOf, setToken, token } from "../api";
import { sentence } from "../format";
import type { Device, Token } from "../types";

const error = signal("");

function ownName(): string {
  const first = (names: string[]) => names.find((name) => navigator.userAgent.includes(name));
  return `${first(["Firefox", "Chrome", "Safari"]) ?? "Browser"} on ${first(["iPhone", "iPad", "Android", "Mac", "Windows", "Linux"]) ?? "a device"}`;
}

async function pair(code: string, name: string): Promise<void> {
  try {
    setToken((await call<Token>("POST", "pair", { code, name })).token);
    error.value = "";
  } catch (failure) {
    error.value = reasonOf(failure);
  }
}

/** A browser that can act already keeps its token, or every start of the dashboard would add a device. */
export async function pairFromLink(): Promise<void> {
  const code = new URLSearchParams(location.hash.slice(1)).get("pair");
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  const own = token.value && (await call<Device>("GET", "device").catch(() => null));
  if (!own || own.readOnly) await pair(code, ownName());
}

export function Pair(): JSX.Element {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    void pair(form.get("code") as string, form.get("name") as string);
  };
  return (
    <main class="pair">
      <form class="card form" onSubmit={submit}>
        <img src="/icon.svg" alt="" width="56" height="56" />
        <h1>Pair this device</h1>
        <p>
          On the machine where your agents run, get a code with <code>agent-watchdog dashboard pair</code>
        </p>
        <label>
          Code
          <input
            name="code"
            required
            placeholder="XXXXX-XXXXX"
            autocomplete="one-time-code"
            autocapitalize="characters"
            spellcheck={false}
          />
        </label>
        <label>
          Name of this device
          <input name="name" required maxLength={60} defaultValue={ownName()} />
        </label>
        {error.value && (
          <p class="error" role="alert">
            {sentence(error.value)}
          </p>
        )}
        <button class="primary">Pair</button>
      </form>
    </main>
  );
}
