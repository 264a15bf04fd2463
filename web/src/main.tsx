import { render } from "preact";
import { App } from "./App";
import { keepLive } from "./live";
import { pairFromLink } from "./pages/Pair";
import { followLinks } from "./router";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/lists.css";
import "./styles/session.css";

followLinks();
addEventListener("hashchange", () => void pairFromLink());
await pairFromLink();
keepLive();
render(<App />, document.body);
