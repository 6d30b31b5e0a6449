// The list of runs: applies a filter as it is chosen, and carries a search on through older runs until the page is full.
import { fetchParts, replace } from "./parts.js";

const PAGE = 50;
const form = document.getElementById("search");
let current = new AbortController();

async function search(event) {
  event.preventDefault();
  current.abort();
  const { signal } = (current = new AbortController());
  const address = `${form.action}?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  try {
    replace([(await fetchParts(address, signal)).getElementById("found")]);
    history.replaceState(null, "", address);
  } catch {
    if (!signal.aborted) location.assign(address); // that page says what is wrong
    return;
  }
  carryOn(signal);
}

// One request reads a bounded number of runs. If this stops early, the link to older ones is still there.
async function carryOn(signal) {
  const rows = document.querySelector("#found tbody");
  let older;
  try {
    while ((older = document.querySelector("#older[data-unfinished]")) && rows.children.length < PAGE) {
      const page = await fetchParts(older.href, signal);
      rows.append(...page.querySelectorAll("#found tbody tr"));
      replace(["none-found", "onward"].map((id) => page.getElementById(id)));
    }
  } catch (error) {
    if (!signal.aborted) console.warn("Could not search further:", error);
  }
}

form.addEventListener("submit", search);
form.addEventListener("change", (event) => event.target.name === "q" || search(event));
carryOn(current.signal);
