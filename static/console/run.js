// Keeps a run's page current. Streamed text is appended here; for any other event the server redraws what changed.
import { fetchParts, replace, SignedOut } from "./parts.js";

const SIGNED_OUT = 4403;
const ENDED = 1000;
const REDRAW_GAP_MS = 200;
const IDLE_REDRAW_MS = 10_000; // a worker that stops sends no event
const LONGEST_RETRY_MS = 5000;

const page = document.getElementById("run");
const unfolded = new Map(); // the tasks and events that the reader opened or closed
let live = "live" in page.dataset;
let drawn = Number(page.dataset.seq); // the server has drawn everything up to this event
let cursor = drawn; // the socket has delivered everything up to this one
let deltas = []; // text that came after `drawn`, which a redrawn task may lack
let socket = null;
let failures = 0;
let stale = false;
let redrawing = false;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function connect() {
  const address = new URL(`${page.dataset.socket}?after=${cursor}`, location.href.replace(/^http/, "ws"));
  socket = new WebSocket(address);
  socket.onopen = () => {
    failures = 0;
    document.getElementById("reconnecting").hidden = true;
  };
  socket.onmessage = (message) => receive(JSON.parse(message.data));
  socket.onclose = async ({ code }) => {
    if (code === SIGNED_OUT) return signedOut();
    if (code !== ENDED) {
      document.getElementById("reconnecting").hidden = !live;
      await pause(Math.min(LONGEST_RETRY_MS, 250 * 2 ** failures++) * (0.5 + Math.random() / 2));
    }
    // The redraw reconnects if the run is still live. Unlike a refused socket, it can tell a sign-out from an outage.
    socket = null;
    redraw();
  };
}

function receive(event) {
  if (event.seq <= cursor) return;
  cursor = event.seq;
  if (event.type === "message.delta") {
    deltas.push(event);
    append(event);
  } else if (event.seq > drawn) {
    redraw();
  }
}

function append({ seq, task, data }) {
  const stream = [...page.querySelectorAll(".stream")].find((each) => each.dataset.task === task);
  if (!stream || seq <= Number(stream.dataset.seq)) return;
  if (data.restart || data.attempt !== Number(stream.dataset.attempt)) stream.replaceChildren();
  Object.assign(stream.dataset, { seq, attempt: data.attempt });
  const following = stream.scrollHeight - stream.scrollTop - stream.clientHeight < 40;
  stream.append(data.text);
  if (following) stream.scrollTop = stream.scrollHeight;
}

async function redraw() {
  stale = true;
  if (redrawing) return;
  redrawing = true;
  while (stale && live) {
    stale = false;
    const began = performance.now();
    try {
      await fetchChanges();
      // The longer a redraw takes, the longer the rest, so that a huge run cannot keep the server busy.
      await pause(Math.max(REDRAW_GAP_MS, performance.now() - began));
    } catch (error) {
      if (error instanceof SignedOut) return signedOut();
      console.warn("Could not update the run:", error);
      stale = true;
      await pause(Math.min(LONGEST_RETRY_MS, 250 * 2 ** failures++));
    }
  }
  redrawing = false;
}

async function fetchChanges() {
  const changes = (await fetchParts(`${page.dataset.changes}?after=${drawn}`)).body.firstElementChild;
  for (const [id, open] of unfolded) changes.querySelector(`#${CSS.escape(id)}`)?.toggleAttribute("open", open);
  replace([...changes.children]).forEach(showLatestText);
  drawn = Number(changes.dataset.seq);
  live &&= "live" in changes.dataset;
  deltas = deltas.filter((event) => event.seq > drawn);
  deltas.forEach(append);
  if (!live) document.getElementById("reconnecting").hidden = true;
  else if (!socket) connect();
}

function showLatestText(part) {
  for (const stream of part.querySelectorAll(".stream")) stream.scrollTop = stream.scrollHeight;
}

function signedOut() {
  live = false;
  document.getElementById("reconnecting").hidden = true;
  document.getElementById("signed-out").hidden = false;
}

page.addEventListener("click", (event) => {
  const toggled = event.target.closest("details[id] > summary")?.parentElement;
  if (toggled) unfolded.set(toggled.id, !toggled.open);
  const node = event.target.closest(".node, a.span, .tally a");
  if (node) {
    const task = document.getElementById(node.hash.slice(1));
    unfolded.set(task.id, (task.open = true));
  }
});

// Arrows are bundled in a large graph, so the task under the pointer or the focus lights up its own neighbours.
function showNeighbours(event) {
  const chosen = event.type.endsWith("out") ? null : event.target.closest(".node");
  const needs = (node, other) => node.dataset.needs.split(" ").includes(other.dataset.number);
  for (const node of page.querySelectorAll(".node")) {
    node.classList.toggle("near", chosen !== null && (node === chosen || needs(node, chosen) || needs(chosen, node)));
  }
}
for (const type of ["pointerover", "pointerout", "focusin", "focusout"]) {
  document.getElementById("canvas").addEventListener(type, showNeighbours);
}

// A large graph opens on what went wrong, or else on what is going on.
function showTrouble() {
  const canvas = document.getElementById("canvas");
  const node = canvas.querySelector(".node:is(.is-failed, .is-timed_out)") ?? canvas.querySelector(".node:is(.is-waiting, .is-running)");
  if (!node) return;
  const [frame, box] = [canvas, node].map((each) => each.getBoundingClientRect());
  canvas.scrollBy(box.right > frame.right ? box.left - frame.left - frame.width / 3 : 0, box.bottom > frame.bottom ? box.top - frame.top - frame.height / 2 : 0);
}

sessionStorage.removeItem("draft");
showTrouble();
showLatestText(page);
if (live) {
  connect();
  setInterval(() => document.hidden || !socket || redraw(), IDLE_REDRAW_MS);
}
