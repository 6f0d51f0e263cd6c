// Keeps a receipt up to date until it is final. Without script, reloading does the same.
async function follow(live) {
  for (let wait = 250; live.dataset.state === "open"; wait = Math.min(wait * 1.5, 10000)) {
    await new Promise(resolve => setTimeout(resolve, wait));
    const reply = await fetch(location.href).catch(() => null);
    if (!reply || reply.status >= 500) continue;
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("live");
    if (!fresh) return location.reload(); // the session has ended
    if (fresh.innerHTML !== live.innerHTML) live.replaceChildren(...fresh.childNodes);
    live.dataset.state = fresh.dataset.state;
  }
}

follow(document.getElementById("live"));
