// Changes only the nodes that differ, so that selections, focus and scrolling survive and never hold an update up.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const wanted = [...fresh.childNodes];
  for (const child of [...old.children]) if (child.id && !wanted.some(({ id }) => id === child.id)) child.remove();
  wanted.forEach((child, at) => {
    const present = old.childNodes[at];
    if (present?.nodeName === child.nodeName && present.id === child.id) morph(present, child);
    else old.insertBefore(child, present ?? null);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

const stale = document.getElementById("stale");
let updated = Date.now();
let hasFailed = false;

function showAge() {
  const seconds = Math.round((Date.now() - updated) / 1000);
  document.getElementById("age").textContent = `as of ${seconds} s ago`;
  stale.firstElementChild.textContent = seconds;
  stale.hidden = !hasFailed && seconds < 8;
  document.body.classList.toggle("stale", !stale.hidden);
}

async function refresh() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(5000) });
    // Parsed without the head, whose style has another nonce.
    const page = document.createElement("template");
    page.innerHTML = (await reply.text()).match(/<main>.*<\/main>/s)[0];
    morph(document.querySelector("main"), page.content.firstChild);
    [updated, hasFailed] = [Date.now(), false];
  } catch {
    hasFailed = true;
  }
  showAge();
}

setInterval(showAge, 1000);
(async () => {
  for (;;) {
    await new Promise((resolve) => {
      setTimeout(resolve, 2000);
      document.onvisibilitychange = resolve;
    });
    if (!document.hidden) await refresh();
  }
})();
