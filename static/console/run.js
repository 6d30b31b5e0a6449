// Keeps a run's page current. Streamed text is appended here; for any other event the server redraws what changed.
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
      console.warn("Could not update the run:", error);
      stale = true;
      await pause(Math.min(LONGEST_RETRY_MS, 250 * 2 ** failures++));
    }
  }
  redrawing = false;
}

async function fetchChanges() {
  const options = { redirect: "manual", signal: AbortSignal.timeout(30_000) };
  const response = await fetch(`${page.dataset.changes}?after=${drawn}`, options);
  if (response.type === "opaqueredirect" || [403, 404].includes(response.status)) return signedOut();
  if (!response.ok) throw new Error(`status ${response.status}`);
  const changes = new DOMParser().parseFromString(await response.text(), "text/html").body.firstElementChild;
  replace([...changes.children]);
  drawn = Number(changes.dataset.seq);
  live &&= "live" in changes.dataset;
  deltas = deltas.filter((event) => event.seq > drawn);
  deltas.forEach(append);
  if (!live) document.getElementById("reconnecting").hidden = true;
  else if (!socket) connect();
}

function replace(parts) {
  const focused = document.activeElement;
  for (const part of parts) {
    const old = document.getElementById(part.id);
    if (!old || old.isEqualNode(part)) continue;
    old.replaceWith(part);
    showLatestText(part);
  }
  for (const [id, open] of unfolded) document.getElementById(id)?.toggleAttribute("open", open);
  document.dispatchEvent(new Event("redrawn"));
  if (!focused.isConnected && focused.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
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
  const node = event.target.closest(".node");
  if (node) {
    const task = document.getElementById(node.hash.slice(1));
    unfolded.set(task.id, (task.open = true));
  }
});

sessionStorage.removeItem("draft");
showLatestText(page);
if (live) {
  connect();
  setInterval(() => document.hidden || !socket || redraw(), IDLE_REDRAW_MS);
}
