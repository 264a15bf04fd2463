// A graph, laid out and drawn.
import type { JSX } from "preact";
import { useId, useMemo, useState } from "preact/hooks";
import { go } from "../../router";
import { type Choice, choose } from "../Inspector";
import { Viewport } from "./Viewport";
import { NODE, type Shape, curve, lay } from "./layout";

export interface Box {
  id: string;
  title: string;
  state: string;
  /** The line below its title. */
  detail: string;
  kind: string;
  /** A card, or the address of a closer view. */
  choice: Choice | string;
}

export interface Arrow {
  id: string;
  from: string;
  to: string;
  kind: string;
  label?: string;
  /** How often it was taken, for an edge that counts that. */
  count?: number;
}

interface Props {
  label: string;
  boxes: Box[];
  arrows: Arrow[];
  direction: Shape["direction"];
  focus?: string;
}

export function Drawing({ label, boxes, arrows, direction, focus }: Props): JSX.Element {
  const edges = arrows.map(({ id, from, to, kind, label = "", count }) => {
    const room = Math.min(190, label.length * 7 + (count === undefined ? 0 : 34));
    return { id, from, to, room, isBack: kind === "loop-back" };
  });
  const shape = { nodes: boxes.map(({ id }) => id), edges, direction };
  const laid = useMemo(() => lay(shape, Math.max(400, innerWidth - 120)), [JSON.stringify(shape)]);
  const head = useId();
  const [first] = useState(focus);
  return (
    <Viewport label={label} width={laid.width} height={laid.height} focus={laid.nodes.get(first ?? "")}>
      <svg width={laid.width} height={laid.height} aria-hidden="true">
        <marker
          id={head}
          viewBox="0 0 10 10"
          refX="9"
          refY="5"
          markerWidth="10"
          markerHeight="10"
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0 0L10 5L0 10z" />
        </marker>
        {arrows.map(({ id, kind, count }) => (
          <path
            key={id}
            class="edge"
            data-kind={kind}
            data-taken={!!count}
            d={curve(laid.edges.get(id)?.points ?? [])}
            marker-end={`url(#${head})`}
          />
        ))}
      </svg>
      {boxes.map(({ id, title, state, detail, kind, choice }) => {
        const { x = 0, y = 0 } = laid.nodes.get(id) ?? {};
        const style = { left: `${x}px`, top: `${y}px`, width: `${NODE.width}px`, height: `${NODE.height}px` };
        return (
          <button
            key={id}
            class="node"
            data-kind={kind}
            data-state={state}
            title={title}
            style={style}
            onClick={() => (typeof choice === "string" ? go(choice) : choose(choice))}
          >
            <b class="clipped">{title}</b> <span class="clipped">{detail}</span>
          </button>
        );
      })}
      {arrows.map(({ id, from, to, label, count }, nth) => {
        const { x = 0, y = 0 } = laid.edges.get(id)?.label ?? {};
        const style = { left: `${x}px`, top: `${y}px`, maxWidth: `${edges[nth]?.room}px` };
        return (
          (label || !!count) && (
            <span key={id} class="edge-label" title={label} style={style}>
              <span class="unseen">
                {from} to {to}:{" "}
              </span>
              <span class="clipped">{label}</span>
              {!!count && <b>×{count}</b>}
            </span>
          )
        );
      })}
    </Viewport>
  );
}
