// Brings each report's tree and map to life.

import { RankMap } from "./map.js";
import { Tree } from "./tree.js";

for (const article of document.querySelectorAll("article")) {
  const stacks = article.querySelector(".stacks");
  const tree = stacks && new Tree(stacks);
  const map = article.querySelector(".map canvas")?.closest("section");
  if (map) new RankMap(map, (rank) => tree?.showRank(rank));
}

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details")].filter((details) => !details.open);
  for (const details of closed) details.open = true;
  const close = () => {
    for (const details of closed) details.open = false;
  };
  addEventListener("afterprint", close, { once: true });
});
