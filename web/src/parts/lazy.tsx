// A view whose code and styles are fetched when it is first opened.
import { signal } from "@preact/signals";
import type { FunctionComponent } from "preact";

let styles: Promise<unknown> | undefined;

function loadStyles(): Promise<unknown> {
  return (styles ??= new Promise((onload, onerror) =>
    document.head.append(
      Object.assign(document.createElement("link"), { rel: "stylesheet", href: "/views.css", onload, onerror }),
    ),
  ));
}

const Failed: FunctionComponent = () => (
  <h1 class="empty">
    This view could not be loaded. <button onClick={() => location.reload()}>Reload</button>
  </h1>
);

export function lazy(load: () => Promise<{ default: FunctionComponent }>): FunctionComponent {
  const loaded = signal<FunctionComponent>();
  let loading: Promise<unknown> | undefined;
  return () => {
    loading ??= Promise.all([load(), loadStyles()]).then(
      ([module]) => (loaded.value = module.default),
      () => (loaded.value = Failed),
    );
    return loaded.value ? <loaded.value /> : <h1 class="empty">Loading…</h1>;
  };
}
