import type { JSX } from "preact";

/** A breadcrumb of titles and links. The last is the page's heading. */
export function Trail({ steps }: { steps: [string, string][] }): JSX.Element {
  return (
    <nav class="trail" aria-label="Breadcrumb">
      {steps.slice(0, -1).map(([title, href]) => (
        <>
          <a href={href}>{title}</a>
          <span aria-hidden="true">›</span>
        </>
      ))}
      <h1>{steps.at(-1)?.[0]}</h1>
    </nav>
  );
}
