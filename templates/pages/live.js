// Every five seconds, replace the parts that are marked as live. Sections that the reader opened stay open.
async function refresh() {
  try {
    const answer = await fetch(location.origin + location.pathname + location.search);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (answer.status === 401 || answer.status === 404) return location.reload();
    if (answer.ok && !String(getSelection())) {
      const name = (details) => details.closest("[id]").id + details.querySelector("summary").textContent;
      const states = new Map([...document.querySelectorAll("details")].map((one) => [name(one), one.open]));
      for (const one of fresh.querySelectorAll("details")) one.open = states.get(name(one)) ?? one.open;
      for (const old of document.querySelectorAll("[data-live]")) {
        const part = fresh.getElementById(old.id);
        if (part && part.innerHTML !== old.innerHTML) old.replaceWith(part);
      }
      document.title = fresh.title;
      if (!fresh.querySelector("script")) return;
    }
  } catch {
    // The server is away, and the next try may find it back.
  }
  setTimeout(refresh, 5000);
}
setTimeout(refresh, 5000);
