// Play, pause, speed and position. Every page of one dashboard shows the same moment.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { now, playback, send } from "../live";

const SPEEDS = [1, 2, 5, 10, 30, 120, 600];

export function ReplayBar(): JSX.Element | null {
  // While it is held, the scrubber follows the hand and not the replay.
  const [held, setHeld] = useState<number>();
  if (!playback.value) return null;
  const { playing, speed, position, length } = playback.value;
  const time = new Date(now.value).toLocaleTimeString();
  return (
    <section class="replay" aria-label="Replay">
      <button onClick={() => send({ type: "replay", playing: !playing })}>{playing ? "Pause" : "Play"}</button>
      <input
        type="range"
        aria-label="Position"
        aria-valuetext={time}
        min={1}
        max={length}
        value={held ?? position}
        onInput={({ currentTarget }) => {
          setHeld(currentTarget.valueAsNumber);
          send({ type: "replay", position: currentTarget.valueAsNumber });
        }}
        onPointerUp={() => setHeld(undefined)}
        onKeyUp={() => setHeld(undefined)}
        onBlur={() => setHeld(undefined)}
      />
      <time>{time}</time>
      <select
        aria-label="Speed"
        value={speed}
        onChange={({ currentTarget }) => send({ type: "replay", speed: Number(currentTarget.value) })}
      >
        {SPEEDS.map((own) => (
          <option value={own}>{own}×</option>
        ))}
      </select>
    </section>
  );
}
