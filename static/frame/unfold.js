// What Unfold's templates ask of Alpine, by name, since its CSP build sees no global variables.
document.addEventListener("alpine:init", () => {
  Alpine.data("theme", theme);
  Alpine.data("searchForm", searchForm);
  Alpine.data("searchCommand", searchCommand);

  Alpine.data("frame", (firstTab) => ({
    activeTab: firstTab && (getCurrentTab() || firstTab),
    sidebarMobileOpen: false,
    sidebarDesktopOpen: Alpine.$persist(true).as("sidebarOpen"),
    sortRecords: (event) => sortRecords(event),
    moveRecords: (event) => moveRecords(event),
    get formAction() {
      const tab = this.activeTab && this.activeTab !== "general" ? `#${this.activeTab}` : "";
      return location.pathname + location.search + tab;
    },
  }));
});

// An icon is a ligature, whose text means nothing when it is read out. Unfold's controls that are only an icon keep it.
for (const icon of document.querySelectorAll(".material-symbols-outlined:not([x-on\\:click], [title])")) {
  const control = icon.closest("a, button, [x-on\\:click]");
  if (control?.textContent.trim() !== icon.textContent.trim()) icon.ariaHidden = "true";
}

// These menus do not follow their buttons in the page, so Tab would not lead into them.
document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-opens]");
  if (!opener || event.detail) return; // a click with a count came from a mouse
  const menu = document.querySelector(opener.dataset.opens);
  menu.onkeydown = ({ key }) => {
    if (key === "Escape") opener.focus();
  };
  // Alpine shows a menu in the next frame.
  requestAnimationFrame(() => requestAnimationFrame(() => menu.querySelector("a[href], button, [tabindex]")?.focus()));
});
