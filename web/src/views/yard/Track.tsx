import type { JSX } from "preact";
import { box, dots } from "./Sprite";

/** Level track as `[left, right, y]`, and track that runs down the picture as `[x, top, bottom]`. */
export type Stretch = [number, number, number];

interface Props {
  width: number;
  height: number;
  across: Stretch[];
  down?: Stretch[];
  /** Buffer stops, as `[x, y]`. */
  stops?: [number, number][];
  /** As `[x, y, direction]`. */
  arrows?: Stretch[];
}

const every = (from: number, to: number, step: number): number[] =>
  Array.from({ length: Math.max(0, Math.floor((to - from) / step)) }, (_, nth) => from + nth * step + 1);

export function Track({ width, height, across, down = [], stops = [], arrows = [] }: Props): JSX.Element {
  const paths = {
    z: [
      ...across.map(([left, right, y]) => box(left, y + 1, right - left, 3)),
      ...down.map(([x, top, bottom]) => box(x - 1, top, 7, bottom - top + 4)),
    ],
    N: [
      ...across.flatMap(([left, right, y]) => every(left, right, 4).map((x) => box(x, y + 1, 2, 2))),
      ...down.flatMap(([x, top, bottom]) => every(top, bottom, 3).map((y) => box(x - 1, y, 7, 1))),
    ],
    R: [
      ...across.map(([left, right, y]) => box(left, y, right - left, 1)),
      ...down.map(([x, top, bottom]) => box(x, top, 1, bottom - top) + box(x + 4, top, 1, bottom - top)),
    ],
    k: [
      ...stops.map(([x, y]) => box(x, y - 5, 2, 5) + box(x - 1, y - 4, 4, 2)),
      ...arrows.flatMap(([x, y, way]) => [0, 1, 2, 3, 4].map((nth) => box(x + nth * way, y - 3 + nth, 1, 9 - 2 * nth))),
    ],
    y: arrows.flatMap(([x, y, way]) => [1, 2, 3].map((nth) => box(x + nth * way, y - 2 + nth, 1, 7 - 2 * nth))),
  };
  return (
    <svg
      class="track"
      viewBox={`0 0 ${width} ${height}`}
      style={{ width: dots(width), height: dots(height) }}
      aria-hidden="true"
    >
      {Object.entries(paths).map(([colour, parts]) => (
        <path d={parts.join("")} style={{ fill: `var(--${colour})` }} />
      ))}
    </svg>
  );
}
