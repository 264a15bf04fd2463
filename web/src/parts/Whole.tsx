// A box whose buttons come after all of its content, and which says so while its end is out of sight.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

export function Whole({ children }: { children: ComponentChildren }): JSX.Element {
  const [box, end] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null)];
  const [hasMore, setHasMore] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((seen) => setHasMore(!seen.at(-1)?.isIntersecting), {
      root: box.current,
      rootMargin: "4px",
    });
    if (end.current) observer.observe(end.current);
    return () => observer.disconnect();
  }, []);
  return (
    <div class="whole">
      <div class="content" ref={box} tabIndex={0}>
        {children}
        <div ref={end} />
      </div>
      {hasMore && <p class="more">Scroll for the rest ↓</p>}
    </div>
  );
}
