// Keeps the home page's counts, lists and charts current while it is in view.
import { fetchParts, replace, SignedOut } from "./parts.js";

const REDRAW_MS = 10_000;
const address = document.getElementById("home").dataset.changes;

async function redraw() {
  if (document.hidden) return;
  try {
    replace([...(await fetchParts(address)).body.firstElementChild.children]);
  } catch (error) {
    if (error instanceof SignedOut) clearInterval(timer);
    else console.warn("Could not update the page:", error);
  }
}

const timer = address && setInterval(redraw, REDRAW_MS);
if (address) document.addEventListener("visibilitychange", redraw);
