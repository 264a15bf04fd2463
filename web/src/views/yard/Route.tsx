// A line's track and stations: START and END, or as many of an execution's nodes as there is room for.
import type { ComponentChildren, JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Execution } from "../../types";
import { choose } from "../Inspector";
import { MARKS, statusOf, subgraphOf, titleOf } from "../runs";
import { Sprite, dots } from "./Sprite";
import { type Stretch, Track } from "./Track";
import { STATION_ROOM, detours, inOrder, whereabouts } from "./plan";
import { STATION, TREE, TUFT } from "./sprites";

/** The row of the main line's rail, and the rows that each lane below it takes. */
const RAIL = 28;
const LANE = 11;
const MOST_LANES = 4;

interface Props {
  width: number;
  hasSidings: boolean;
  /** Draws whatever stands at this column. */
  train: (centre: number) => ComponentChildren;
}

export const runPage = (run: number): string => `/yard/run/${run}`;

const feeder = (hasSidings: boolean, bottom: number): Stretch[] => (hasSidings ? [[2, RAIL + 1, bottom]] : []);

export function PlainRoute({ width, train, hasSidings, stage }: Props & { stage: number }): JSX.Element {
  const centres = [24, Math.floor(width / 2) - 4, width - 33];
  const hasRoom = width > 4 * STATION_ROOM - 30;
  return (
    <div class="route">
      <div class="signs">
        <span class="sign" style={{ left: dots(24) }}>
          START
        </span>
        <span class="sign" style={{ left: dots(width - 33) }}>
          END
        </span>
      </div>
      <div class="scene" style={{ height: dots(RAIL + 5) }}>
        <Sprite art={STATION} x={1} />
        <Sprite art={STATION} x={width - 56} />
        {hasRoom && <Sprite art={TREE} x={Math.floor(width / 4) + 2} y={RAIL - 12} />}
        {hasRoom && <Sprite art={TUFT} x={width - 68} y={RAIL - 8} />}
        <Track
          width={width}
          height={RAIL + 5}
          across={[[0, width, RAIL]]}
          down={feeder(hasSidings, RAIL + 5)}
          stops={[[width - 3, RAIL]]}
        />
        {train(centres[stage] ?? 0)}
      </div>
    </div>
  );
}

export function DeclaredRoute({
  width,
  train,
  hasSidings,
  run,
  all,
}: Props & { run: Execution; all: Execution[] }): JSX.Element {
  const stations = useMemo(() => inOrder(run), [run.run, run.nodes.length, run.edges.length]);
  const count = Math.min(stations.length, Math.max(1, Math.floor(width / STATION_ROOM)));
  const current = Math.max(
    0,
    stations.findIndex(({ id }) => id === whereabouts(run)),
  );
  // It follows the train until a person looks elsewhere.
  const [paged, setPaged] = useState<number>();
  const first = Math.max(0, Math.min(paged ?? current - Math.floor(count / 2), stations.length - count));
  const [last, room] = [first + count - 1, Math.floor(width / count)];
  const centre = (at: number) => Math.floor((at - first + 0.5) * room) - 2;
  const within = (x: number) => Math.max(0, Math.min(width, x));
  const leadsOn = (at: number) =>
    run.edges.some(
      ({ from, to, kind }) => from === stations[at]?.id && to === stations[at + 1]?.id && kind !== "loop-back",
    );

  const shown = stations.slice(first, last + 1);
  const across = shown.map((_, nth): Stretch => {
    const [at, middle] = [first + nth, centre(first + nth)];
    return [
      within(nth === 0 || leadsOn(at - 1) ? middle - room : middle - 24),
      within(leadsOn(at) ? middle + room : middle + 27),
      RAIL,
    ];
  });
  // Two stretches that meet would lay their sleepers twice.
  const main = across.reduce<Stretch[]>((joined, next, nth) => {
    const previous = joined.at(-1);
    if (previous && leadsOn(first + nth - 1)) previous[1] = next[1];
    else joined.push(next);
    return joined;
  }, []);
  const stops = shown.flatMap((_, nth): [number, number][] =>
    leadsOn(first + nth) ? [] : [[centre(first + nth) + 24, RAIL]],
  );
  const others = detours(run, stations, first, last);
  const ways = others
    .filter(({ lane }) => lane < MOST_LANES)
    .map(({ edge, from, to, lane }) => {
      const [out, back, y] = [centre(from) + 14 - lane * 6, centre(to) - 19 + lane * 6, RAIL + (lane + 1) * LANE];
      const [left, right] = [within(Math.min(out, back)), within(Math.max(out, back) + 5)];
      return { edge, ends: [out, back].filter((x) => x === within(x)), left, right, y, way: Math.sign(back - out) };
    });
  const height = Math.max(RAIL + 5, ...ways.map(({ y }) => y + 7));
  const [before, after, undrawn] = [first, stations.length - last - 1, others.length - ways.length];
  return (
    <div class="route">
      {before + after + undrawn > 0 && (
        <p class="further">
          <button disabled={!before} onClick={() => setPaged(first - count)}>
            ‹ {before} before
          </button>
          {undrawn > 0 && <a href={`/operator/run/${run.run}`}>{undrawn} more tracks</a>}
          {paged !== undefined && <button onClick={() => setPaged(undefined)}>Follow</button>}
          <button disabled={!after} onClick={() => setPaged(first + count)}>
            {after} after ›
          </button>
        </p>
      )}
      <div class="signs">
        {shown.map((node, nth) => {
          const [state, inner] = [statusOf(run, node.id), subgraphOf(run, node, all)];
          const attempts = run.nodeStates[node.id]?.attempts ?? 0;
          const sign = {
            class: "sign",
            "data-status": state,
            "aria-label": `${titleOf(node)}${attempts > 1 ? ` #${attempts}` : ""}: ${state}${inner ? ", opens its own yard" : ""}`,
            title: titleOf(node),
            style: { left: dots(centre(first + nth)), maxWidth: dots(room - 6) },
          };
          const words = (
            <>
              {MARKS[state]} <span class="clipped">{titleOf(node)}</span>
              {attempts > 1 && ` #${attempts}`}
              {inner && " »"}
            </>
          );
          return inner ? (
            <a key={node.id} {...sign} href={runPage(inner.run)}>
              {words}
            </a>
          ) : (
            <button key={node.id} {...sign} onClick={() => choose({ run: run.run, node: node.id })}>
              {words}
            </button>
          );
        })}
      </div>
      <div class="scene" style={{ height: dots(height) }}>
        {shown.map(({ id }, nth) => (
          <Sprite key={id} art={STATION} name={`roof-${statusOf(run, id)}`} x={centre(first + nth) - 23} />
        ))}
        <Track
          width={width}
          height={height}
          across={[...main, ...ways.map(({ left, right, y }): Stretch => [left, right, y])]}
          down={[
            ...ways.flatMap(({ ends, y }) => ends.map((x): Stretch => [x, RAIL + 1, y])),
            ...feeder(hasSidings, height),
          ]}
          stops={stops}
          arrows={ways.map(({ left, right, y, way }) => [way < 0 ? left + 11 : right - 12, y, way])}
        />
        {ways.map(
          ({ edge, left, right, y }) =>
            right - left > 50 && (
              <span class="way" style={{ left: dots((left + right) / 2), top: dots(y + 1.5) }}>
                {edge.kind === "loop-back" ? "back " : ""}×{run.edgeCounts[edge.id] ?? 0}
              </span>
            ),
        )}
        {current >= first && current <= last && train(centre(current))}
      </div>
    </div>
  );
}
