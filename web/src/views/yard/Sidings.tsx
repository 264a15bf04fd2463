// A session's subagents, as carriages.
import type { JSX } from "preact";
import type { Session } from "../../types";
import { choose } from "../Inspector";
import { MARKS, nameOf } from "../runs";
import { Sprite, dots } from "./Sprite";
import { type Stretch, Track } from "./Track";
import { park } from "./plan";
import { CARRIAGE, DOCK } from "./sprites";

/** In CSS pixels, since it is the labels that need the room. */
const LABEL = { width: 100, height: 21 };
const SWITCH = 10;

interface Props {
  session: Session;
  width: number;
  dot: number;
  rows: number;
}

export function Sidings({ session: { sessionId, subagents }, width, dot, rows }: Props): JSX.Element | null {
  const slots = Math.max(2, Math.floor(((width - SWITCH - 5) * dot) / Math.max(LABEL.width, 42 * dot)));
  const [room, pitch] = [Math.floor((width - SWITCH - 5) / slots), 18 + Math.ceil(LABEL.height / dot)];
  const { parked, docked } = park(subagents, slots, rows);
  if (parked.length + docked === 0) return null;
  const rails = Array.from({ length: Math.max(0, ...parked.map(({ row }) => row)) + 1 }, (_, row) => row * pitch + 13);
  const place = (row: number, slot: number) => ({
    translate: `${dots(SWITCH + slot * room)} ${dots(row * pitch + 2)}`,
    width: dots(room - 1),
  });
  return (
    <div class="scene sidings" style={{ height: dots(rails.length * pitch) }}>
      <Track
        width={width}
        height={rails.length * pitch}
        across={rails.map((y): Stretch => [2, width, y])}
        down={[[2, 0, rails.at(-1) ?? 0]]}
        stops={rails.map((y) => [width - 3, y])}
      />
      {docked > 0 && (
        <button class="carriage" style={place(0, 0)} onClick={() => choose({ sessionId, subagent: null })}>
          <Sprite art={DOCK} />
          <span class="plate clipped">{docked} docked</span>
        </button>
      )}
      {parked.map(({ subagent, parent, row, slot }) => {
        const words = `${nameOf(subagent)}${parent ? ` ‹ ${parent}` : ""}: ${subagent.state}`;
        return (
          <button
            key={subagent.id}
            class="carriage"
            data-state={subagent.state}
            style={place(row, slot)}
            title={words}
            aria-label={words}
            onClick={() => choose({ sessionId, subagent: subagent.id })}
          >
            <Sprite art={CARRIAGE} />
            <span class="plate clipped">
              {MARKS[subagent.state]} {nameOf(subagent)} {parent && <small>‹ {parent}</small>}
            </span>
          </button>
        );
      })}
    </div>
  );
}
