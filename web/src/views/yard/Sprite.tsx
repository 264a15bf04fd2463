import type { JSX } from "preact";
import { memo } from "preact/compat";
import type { Art } from "./sprites";

const drawn = new WeakMap<Art, [string, string][]>();

export const box = (x: number, y: number, width: number, height: number): string =>
  `M${x} ${y}h${width}v${height}h${-width}z`;

/** A length in the art's pixels. */
export const dots = (count: number): string => `calc(var(--dot) * ${count})`;

/** One path for each colour. */
function pathsOf(art: Art): [string, string][] {
  const paths = new Map<string, string>();
  art.forEach((row, y) => {
    for (const { 0: run, 1: colour = "", index } of row.matchAll(/([^.])\1*/g))
      paths.set(colour, (paths.get(colour) ?? "") + box(index, y, run.length, 1));
  });
  drawn.set(art, [...paths]);
  return [...paths];
}

export const Sprite = memo(({ art, name, x, y }: { art: Art; name?: string; x?: number; y?: number }): JSX.Element => {
  const [width, height] = [art[0]?.length ?? 0, art.length];
  const place = x !== undefined && { position: "absolute", left: dots(x), top: dots(y ?? 0) };
  return (
    // A browser animates a plain box without painting it again, which it cannot do for an SVG.
    <span class={`sprite ${name ?? ""}`} style={{ width: dots(width), height: dots(height), ...place }}>
      <svg viewBox={`0 0 ${width} ${height}`} aria-hidden="true">
        {(drawn.get(art) ?? pathsOf(art)).map(([colour, d]) => (
          <path d={d} style={{ fill: `var(--${colour})` }} />
        ))}
      </svg>
    </span>
  );
});
