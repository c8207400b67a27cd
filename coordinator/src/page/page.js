// Replaces only <main>, so that a search being typed survives, and leaves selected text and a focused link alone.
async function refresh() {
  const main = document.querySelector("main");
  const stale = document.getElementById("stale");
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(5000) });
    // Parsed without the head, whose style has another nonce.
    const page = document.createElement("template");
    page.innerHTML = (await reply.text()).match(/<main>.*<\/main>/s)[0];
    const fresh = page.content.firstChild;
    const isInUse =
      main.matches(":has(:focus-visible)") || (!getSelection().isCollapsed && getSelection().containsNode(main, true));
    if (!isInUse && !fresh.isEqualNode(main)) main.replaceWith(fresh);
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
}

(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 2000));
    if (!document.hidden) await refresh();
  }
})();
