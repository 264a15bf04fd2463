import { render } from "preact";
import { App } from "./App";
import { keepLive } from "./live";
import { recallOutcomes } from "./outcomes";
import { pairFromLink } from "./pages/Pair";
import { followLinks } from "./router";
import { guardDoubleClicks } from "./taps";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/lists.css";
import "./styles/session.css";

// Safari does not shrink the page for its keyboard, which would push the header out of sight.
visualViewport?.addEventListener("resize", () => {
  if (!visualViewport || visualViewport.scale > 1) return;
  document.documentElement.style.setProperty("--visible-height", `${visualViewport.height}px`);
  scrollTo(0, 0);
});
guardDoubleClicks();
followLinks();
addEventListener("hashchange", () => void pairFromLink());
await pairFromLink();
keepLive();
recallOutcomes();
render(<App />, document.body);
