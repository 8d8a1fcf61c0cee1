"use strict";

const byId = (id) => document.getElementById(id);

byId("copy")?.addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(byId("brief").textContent);
    byId("copied").textContent = "Copied.";
  } catch {
    byId("brief").parentElement.open = true;
    getSelection().selectAllChildren(byId("brief"));
    byId("copied").textContent = "The browser refused. The brief is selected, so copy it yourself.";
  }
});

// The server draws the list again, so that no text is ever put into markup here.
async function refresh() {
  try {
    if (!document.hidden) {
      const page = await (await fetch(location.href)).text();
      const fresh = new DOMParser().parseFromString(page, "text/html").getElementById("live");
      if (!fresh.isEqualNode(byId("live"))) byId("live").replaceWith(fresh);
      byId("stale").hidden = true;
    }
  } catch {
    byId("stale").hidden = false;
  }
  setTimeout(refresh, 1000);
}

if (byId("live")) setTimeout(refresh, 1000);
