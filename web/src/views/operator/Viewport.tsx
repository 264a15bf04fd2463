// Pans and zooms what is in it, by pointer, wheel, buttons or keys.
import type { ComponentChildren, JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { useSize } from "../useSize";
import type { Point } from "./layout";

interface Props {
  label: string;
  width: number;
  height: number;
  /** What to show at first if the whole would be too small to read. */
  focus?: Point;
  children: ComponentChildren;
}

type View = Point & { scale: number };

const READABLE = 0.55;
const STEPS: Record<string, [number, number]> = {
  ArrowLeft: [60, 0],
  ArrowRight: [-60, 0],
  ArrowUp: [0, 60],
  ArrowDown: [0, -60],
};

export function Viewport({ label, width, height, focus, children }: Props): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const size = useSize(box);
  const [moved, setMoved] = useState<View>();
  const pointers = useRef(new Map<number, Point>()).current;
  const travel = useRef(0);

  const centred = (scale: number, on: Point = { x: width / 2, y: height / 2 }): View => {
    const along = (room: number, length: number, at: number) =>
      length * scale <= room
        ? (room - length * scale) / 2
        : Math.min(0, Math.max(room - length * scale, room / 2 - at * scale));
    return { scale, x: along(size.width, width, on.x), y: along(size.height, height, on.y) };
  };
  const whole = Math.min(1.1, size.width / width, size.height / height);
  const start = whole >= READABLE ? centred(whole) : centred(0.85, focus ?? { x: 0, y: 0 });
  const view = moved ?? start;
  const pan = (x: number, y: number) => setMoved((old = start) => ({ ...old, x: old.x + x, y: old.y + y }));
  const zoom = (by: number, on: Point = { x: size.width / 2, y: size.height / 2 }) =>
    setMoved((old = start) => {
      const scale = Math.max(Math.min(whole, 0.2), Math.min(2.5, old.scale * by));
      return { scale, x: on.x - ((on.x - old.x) * scale) / old.scale, y: on.y - ((on.y - old.y) * scale) / old.scale };
    });
  const inside = ({ clientX, clientY }: MouseEvent): Point => {
    const { left = 0, top = 0 } = box.current?.getBoundingClientRect() ?? {};
    return { x: clientX - left, y: clientY - top };
  };

  const drag = (event: PointerEvent) => {
    const [from, to] = [pointers.get(event.pointerId), inside(event)];
    if (!from) return;
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    const distance = (a: Point, b: Point) => Math.hypot(a.x - b.x, a.y - b.y);
    pointers.set(event.pointerId, to);
    // Captured only once it is a drag, or a tap would never reach a node.
    if ((travel.current += distance(from, to)) > 5) box.current?.setPointerCapture(event.pointerId);
    if (other) zoom(distance(to, other) / (distance(from, other) || 1), other);
    else pan(to.x - from.x, to.y - from.y);
  };
  const press = (event: KeyboardEvent) => {
    const [step, factor] = [STEPS[event.key], { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key]];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    if (step) pan(...step);
    if (factor) zoom(factor);
  };
  const reveal = ({ target }: FocusEvent) => {
    if (!(target instanceof HTMLButtonElement) || !box.current || pointers.size) return;
    const [own, all] = [target.getBoundingClientRect(), box.current.getBoundingClientRect()];
    const beyond = (before: number, after: number) => Math.max(0, before + 12) - Math.max(0, after + 12);
    pan(beyond(all.left - own.left, own.right - all.right), beyond(all.top - own.top, own.bottom - all.bottom));
  };
  const release = ({ pointerId }: PointerEvent) => pointers.delete(pointerId);
  return (
    <div class="viewport">
      <div
        ref={box}
        class="window"
        role="group"
        aria-label={`${label}. Arrow keys pan, and plus and minus zoom`}
        tabIndex={0}
        onPointerDown={(event) => ((travel.current = 0), pointers.set(event.pointerId, inside(event)))}
        onPointerMove={drag}
        onPointerUp={release}
        onPointerCancel={release}
        onPointerLeave={release}
        onWheel={(event) => {
          event.preventDefault();
          if (event.ctrlKey || event.metaKey)
            zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120), inside(event));
          else pan(-event.deltaX, -event.deltaY);
        }}
        onKeyDown={press}
        onFocusIn={reveal}
      >
        <div
          class="canvas"
          style={{
            width: `${width}px`,
            height: `${height}px`,
            transform: `translate(${view.x}px, ${view.y}px) scale(${view.scale})`,
          }}
        >
          {children}
        </div>
      </div>
      <div class="zoom">
        <button aria-label="Zoom out" onClick={() => zoom(0.8)}>
          −
        </button>
        <button aria-label="Zoom in" onClick={() => zoom(1.25)}>
          +
        </button>
        <button onClick={() => setMoved(centred(whole))}>Fit</button>
      </div>
    </div>
  );
}
