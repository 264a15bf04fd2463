// Trading a pairing code for this browser's token.
import { signal } from "@preact/signals";
import type { JSX } from "preact";
import { call, setToken, token, wasRevoked } from "../api";
import { reasonOf } from "../failures";
import { report } from "../outcomes";
import { Failure } from "../parts/Said";
import type { Device, Token } from "../types";

const error = signal("");

function ownName(): string {
  const first = (names: string[]) => names.find((name) => navigator.userAgent.includes(name));
  return `${first(["Firefox", "Chrome", "Safari"]) ?? "Browser"} on ${first(["iPhone", "iPad", "Android", "Mac", "Windows", "Linux"]) ?? "a device"}`;
}

/** `given` is the device that this browser was until now, and gives up. */
async function pair(code: string, name: string, given?: Device): Promise<void> {
  try {
    const paired = await call<Token>("POST", "pair", { code, name });
    if (given) await call("DELETE", `devices/${encodeURIComponent(given.name)}`);
    setToken(paired.token);
    error.value = "";
    // Safari may otherwise clear the token after a week without a visit. This needs HTTPS.
    if (isSecureContext && navigator.vendor.startsWith("Apple")) void navigator.storage.persist();
  } catch (failure) {
    error.value = reasonOf(failure);
    if (token.peek()) report({ title: "Pair again" }, "failed", error.value);
  }
}

/** A browser that can act already keeps its token, or every start of the dashboard would add a device. */
export async function pairFromLink(): Promise<void> {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const code = fragment.get("pair");
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  const own = token.value && (await call<Device>("GET", "device").catch(() => null));
  if (!own || own.readOnly) return pair(code, ownName());
  if (fragment.has("read-only") && confirm("This link is read-only, and this browser can act now. Make it read-only?"))
    await pair(code, ownName(), own);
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
        {wasRevoked.value && <p class="card note">This device has been revoked, so it must be paired again.</p>}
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
        <Failure words={error.value} />
        <button class="primary">Pair</button>
      </form>
    </main>
  );
}
