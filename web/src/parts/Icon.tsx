import type { JSX } from "preact";

const PATHS = {
  list: "M4 6h16M4 12h16M4 18h10",
  train: "M4 16V6h6v5h6V7h3v9zM7 19h.1M12 19h.1M17 19h.1",
  graph: "M3 9h5v6H3zM16 3h5v6h-5zM16 15h5v6h-5zM8 12h4M16 6h-4v12h4",
  bell: "M5 17h14l-2-3v-4a5 5 0 0 0-10 0v4zM10 20h4",
  bars: "M6 20v-7M12 20V5M18 20V10",
  phone: "M8 3h8a1 1 0 0 1 1 1v16a1 1 0 0 1-1 1H8a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1zM11 18h2",
  sliders: "M4 8h16M4 16h16M9 5v6M15 13v6",
  search: "M4 10a6 6 0 1 0 12 0a6 6 0 1 0-12 0M15 15l5 5",
  back: "M15 5l-7 7 7 7",
  plus: "M12 5v14M5 12h14",
};

export function Icon({ name }: { name: keyof typeof PATHS }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
