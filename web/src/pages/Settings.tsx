import type { JSX } from "preact";
import { status } from "../live";

export function Settings(): JSX.Element {
  const { config, configSources = {} } = status.value ?? {};
  const settings = Object.entries(config?.settings ?? {});
  const group = (title: string, isDefault: boolean) => {
    const own = settings.filter(([key]) => ((configSources[key] ?? "default") === "default") === isDefault);
    const words = (value: unknown) =>
      value === null ? "unset" : typeof value === "string" ? value : JSON.stringify(value);
    return (
      own.length > 0 && (
        <section>
          <h2 class="label">{title}</h2>
          <dl class="rows">
            {own.map(([key, value]) => (
              <div class="setting">
                <dt>
                  {key} {configSources[key] === "cli" && <span class="tag">flag</span>}
                </dt>
                <dd>
                  <code>{words(value)}</code>
                </dd>
              </div>
            ))}
          </dl>
        </section>
      )
    );
  };
  return (
    <div class="page narrow">
      <div class="head">
        <h1>Settings</h1>
      </div>
      <p class="dim">
        Change them with <code>agent-watchdog config set</code> or in the TUI. Hooks’ commands and pushes’ addresses are
        not shown.
      </p>
      {group("Yours", false)}
      {group("Defaults", true)}
    </div>
  );
}
