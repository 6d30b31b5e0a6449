// On every page: the count of pending requests, countdowns, and any part that is to follow changes to requests.
addEventListener("DOMContentLoaded", () => {
  const SIGNED_OUT = 4403;
  const LONGEST_RETRY_MS = 30_000;
  const URGENT_SECONDS = 300;
  const MOVING_MS = 4000;

  const badge = document.getElementById("inbox-count");
  if (!badge) return;
  const serverLead = Date.parse(badge.dataset.now) - Date.now(); // this computer's clock may be wrong
  let failures = 0;
  let stale = false;
  let refreshing = false;

  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  function connect() {
    const socket = new WebSocket(new URL("/ws/approvals/count/", location.href.replace(/^http/, "ws")));
    socket.onmessage = (message) => {
      failures = 0;
      showCount(JSON.parse(message.data).pending);
      refresh();
    };
    socket.onclose = ({ code }) => {
      if (code === SIGNED_OUT) return showCount(0);
      setTimeout(connect, Math.min(LONGEST_RETRY_MS, 500 * 2 ** failures++) * (0.5 + Math.random() / 2));
    };
  }

  function showCount(pending) {
    for (const count of document.querySelectorAll("[data-pending]")) count.textContent = count.dataset.pending = pending;
  }

  async function refresh() {
    stale = true;
    if (refreshing) return;
    refreshing = true;
    while (stale && !document.hidden) {
      stale = false;
      try {
        const pages = {};
        for (const part of document.querySelectorAll("[data-refresh]")) {
          redraw(part, (pages[part.dataset.refresh] ??= await load(part.dataset.refresh)));
        }
      } catch (error) {
        console.warn("Could not update the page:", error);
        stale = true;
        await pause(5000);
      }
    }
    refreshing = false;
  }

  async function load(address) {
    const headers = { "Tutti-Part": "page" };
    const response = await fetch(address, { headers, redirect: "manual", signal: AbortSignal.timeout(30_000) });
    if (response.status >= 500) throw new Error(`status ${response.status}`);
    return new DOMParser().parseFromString(response.ok ? await response.text() : "", "text/html");
  }

  function redraw(part, page) {
    const fresh = page.getElementById(part.id);
    if (!fresh || gist(fresh) === gist(part)) return;
    const focused = document.activeElement;
    for (const box of part.querySelectorAll("input:checked")) fresh.querySelector(`[id="${box.id}"]`)?.setAttribute("checked", "");
    part.replaceWith(fresh);
    if (!focused.isConnected && focused.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
    tick();
  }

  // Without what differs on every drawing, so that a part is not replaced under someone's finger for nothing.
  function gist(part) {
    const copy = part.cloneNode(true);
    for (const each of copy.querySelectorAll("[data-countdown], input")) each.remove();
    return copy.innerHTML;
  }

  function tick() {
    for (const clock of document.querySelectorAll("[data-countdown]")) {
      const left = Math.ceil((Date.parse(clock.dateTime) - Date.now() - serverLead) / 1000);
      clock.textContent = left > 0 ? clock.dataset.left.replace("{time}", inWords(left)) : clock.dataset.over;
      clock.classList.toggle("urgent", left < URGENT_SECONDS);
    }
  }

  function inWords(seconds) {
    const [days, hours, minutes] = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
    const of = (number, unit) => number.toLocaleString(document.documentElement.lang, { style: "unit", unit });
    if (days) return `${of(days, "day")} ${of(hours, "hour")}`;
    return hours ? `${of(hours, "hour")} ${of(minutes, "minute")}` : `${minutes}:${String(seconds % 60).padStart(2, "0")}`;
  }

  document.addEventListener("visibilitychange", () => stale && refresh());
  document.addEventListener("redrawn", tick);
  showCount(badge.dataset.pending);
  tick();
  setInterval(tick, 1000);
  setInterval(() => document.querySelector("[data-refresh][data-moving]") && refresh(), MOVING_MS);
  connect();
});
