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
