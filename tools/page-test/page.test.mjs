// Started by tools/test-page. The tests share one cluster and one browser tab, and run in order.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, afterEach, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

const { BANNER, BULKHEAD, CHROMIUM, KUBECTL, SCREENSHOT } = process.env;
const PATIENCE = 60_000;
const HOSTILE_NAMES = [
  `<script>alert(1)</script>`,
  `"><img src=x onerror=alert(1)>`,
  `</main><svg onload=alert(1)>`,
  `' autofocus onfocus='alert(1)`,
  `&lt;b&gt; %3C #?&name=x \\ \u202e名前`,
];

const banner = readFileSync(BANNER, "utf8");
const printed = (label) => banner.match(new RegExp(`^  ${label} +(http\\S+)`, "m"))[1];
const [address, jaeger, coordinator] = ["page", "Jaeger", "coordinator"].map(printed);

const kubectl = (args, input) => execFileSync(KUBECTL, args, { encoding: "utf8", input });
const bulkhead = (...args) =>
  execFileSync(BULKHEAD, [...args, "--insecure", "--coordinator", coordinator], { encoding: "utf8" });
const locate = (space, name) => JSON.parse(bulkhead("locate", space, name, "-o", "json"));

let browser, page;
const mishaps = [];

async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE; ; await sleep(250)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

// Read in one step, since the page may refresh at any moment.
const rows = (section) =>
  page.evaluate(
    (id) => [...document.querySelectorAll(`#${id} tr:has(td)`)].map((row) => [...row.cells].map((cell) => cell.textContent)),
    section,
  );

const headline = () => page.locator("#headline").textContent();

async function search(name) {
  await page.getByRole("searchbox").fill(name);
  await page.getByRole("button").click();
  await page.waitForURL((url) => url.searchParams.get("name") === name);
}

function createApplications(replicasByNamespace) {
  const items = Object.entries(replicasByNamespace).flatMap(([namespace, replicas]) => {
    const labels = { app: "web" };
    const template = { metadata: { labels }, spec: { containers: [{ name: "web", image: "web" }] } };
    const spec = { replicas, selector: { matchLabels: labels }, template };
    return [
      { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
      { apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "web", namespace }, spec },
    ];
  });
  kubectl(["create", "-f", "-"], JSON.stringify({ apiVersion: "v1", kind: "List", items }));
}

before(async () => {
  createApplications({ checkout: 40, search: 12, payments: 8, catalog: 5, mail: 2 });
  browser = await chromium.launch({ executablePath: CHROMIUM });
  page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  page.setDefaultTimeout(PATIENCE);
  page.on("dialog", (dialog) => dialog.dismiss(mishaps.push("a script opened a dialog")));
  page.on("pageerror", (error) => mishaps.push(error.message));
  page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && mishaps.push(message.text()));
  page.on("request", (request) => request.url().startsWith(address) || mishaps.push(`fetched ${request.url()}`));
  await page.goto(address);
});
afterEach(() => assert.deepEqual(mishaps.splice(0), []));
after(() => browser?.close());

test("the ring and the workers agree with bulkhead status", () =>
  eventually(async () => {
    const { shards, workers } = JSON.parse(bulkhead("status", "-o", "json"));
    assert.deepEqual(
      await page.locator("#ring title").allTextContents(),
      shards.map((shard) => `${shard.id}: ${shard.owner}`),
    );
    assert.deepEqual(
      (await rows("workers")).map(([name, , , owned]) => [name, Number(owned)]),
      workers.map((worker) => [worker.name, worker.shards]),
    );
    const colours = await page.locator("#ring path").evaluateAll((arcs) => arcs.map((arc) => getComputedStyle(arc).stroke));
    assert.equal(new Set(colours).size, 3);
  }));

test("it opens with a sentence", async () => {
  await eventually(async () => assert.equal(await headline(), "Bulkhead is in charge, and well."));
});

test("the busiest namespace is the one that writes, not the largest, and its plot shows it", async () => {
  let replicas = 2;
  await eventually(async () => {
    kubectl(["-n", "mail", "scale", "deploy/web", `--replicas=${(replicas = 14 - replicas)}`]);
    const [[name, , , , , , objects, culprit, owner], ...others] = await rows("busiest");
    assert.deepEqual([name, owner], ["mail", locate("namespace", "mail").owner]);
    assert.match(culprit, /^ReplicaSet web-.* replicaset-controller$/);
    assert.ok(Number(others.find(([other]) => other === "checkout")[6]) > Number(objects));
    assert.doesNotMatch(await page.locator("#busiest .plot").first().getAttribute("aria-label"), /Up to 0\.0 /);
  });
});

test("a pause shows while text is selected and a link has the focus, and both stay", async () => {
  await page.locator("#workers a").first().focus();
  await page.evaluate(() => getSelection().selectAllChildren(document.querySelector("#workers h2")));
  bulkhead("pause", "-n", "catalog", "--reason", HOSTILE_NAMES[1]);
  await eventually(async () => assert.ok((await page.locator("#brakes li").textContent()).includes(HOSTILE_NAMES[1])));
  assert.equal(await headline(), "Bulkhead is in charge, but has 1 pause.");
  const kept = await page.evaluate(() => [String(getSelection()), document.activeElement.textContent]);
  assert.deepEqual(kept, ["Load per worker", "traces"]);
});

test("a search for an object explains it", async () => {
  kubectl(["-n", "catalog", "scale", "deploy/web", "--replicas=6"]);
  await search("deploy/web -n catalog");
  await eventually(async () => assert.match(await page.locator("#cause").textContent(), /catalog are paused/));
  bulkhead("resume", "--all");
  await eventually(async () => assert.equal(await page.locator("#cause").textContent(), "Deployment catalog/web has nothing to do."));
  const trace = new URL(await page.locator("#found a").first().getAttribute("href"));
  await eventually(async () => assert.equal((await fetch(`${jaeger}/api/traces/${trace.pathname.split("/").pop()}`)).status, 200));
});

test("what is no name, or nobody's, gets a hint and no owner", async () => {
  for (const [name, hint] of [["Shop", /lower-case/], ["a b", /lower-case/], ["nowhere", /No namespace or node/], ["po/none", /does not exist/]]) {
    await search(name);
    assert.match(await page.locator("#found .warning").textContent(), hint);
    assert.deepEqual(await rows("found"), []);
  }
});

test("a move appears without a reload, and what is being typed stays", async () => {
  await page.getByRole("searchbox").fill("half-typ");
  const from = locate("namespace", "payments").owner;
  const to = from === "worker-0" ? "worker-1" : "worker-0";
  bulkhead("pin", "namespace", "payments", "--to", to);
  const { shard } = locate("namespace", "payments");
  await eventually(async () => assert.ok((await rows("moves")).some((row) => row[1] === shard && row[3] === to)));
  assert.equal(await page.getByRole("searchbox").inputValue(), "half-typ");
});

test("a search names the owner that bulkhead locate does", async () => {
  await search("checkout");
  await eventually(async () =>
    assert.deepEqual(
      (await rows("found")).map(([space, owner, , shard]) => [space, owner, shard]),
      [["namespace", locate("namespace", "checkout").owner, locate("namespace", "checkout").shard]],
    ),
  );
});

test("each kind of link finds traces in Jaeger", async () => {
  for (const section of ["found", "workers", "busiest", "moves"]) {
    await eventually(async () => {
      // Not every link: a quiet worker or a shard that was renamed as it moved may have no trace.
      for (const href of await page.locator(`#${section} a`).evaluateAll((links) => links.map((link) => link.href))) {
        const link = new URL(href);
        assert.equal(link.origin + link.pathname, `${jaeger}/search`);
        const { data } = await (await fetch(`${jaeger}/api/traces${link.search}&limit=1`)).json();
        if (data?.length) return;
      }
      assert.fail(`no link in #${section} finds a trace`);
    });
  }
  const tab = await browser.newPage();
  await tab.goto(await page.locator("#found a").first().getAttribute("href"));
  await tab.locator(`a[href*="/trace/"]`).first().waitFor({ timeout: PATIENCE });
  await tab.close();
});

test("nothing is cut off on a desktop or a phone, not even the longest name", async () => {
  await page.goto(address);
  if (SCREENSHOT) await page.screenshot({ path: SCREENSHOT, fullPage: true });
  const longest = "n".repeat(63);
  createApplications({ [longest]: 20 });
  await search(`deploy/web -n ${longest}`);
  await eventually(async () => assert.ok((await rows("busiest")).some(([name]) => name === longest)));
  for (const width of [1280, 800, 390]) {
    await page.setViewportSize({ width, height: 720 });
    const overflowing = await page.evaluate(() =>
      [...document.querySelectorAll("html, section, td")].filter((it) => it.scrollWidth > it.clientWidth + 1).map((it) => it.outerHTML.slice(0, 80)),
    );
    assert.deepEqual(overflowing, [], `at ${width} px`);
  }
});

test("a drain's moves are all counted", async () => {
  bulkhead("drain", "worker-0");
  bulkhead("uncordon", "worker-0");
  await eventually(async () => assert.match(await page.locator("#moves").textContent(), /and \d+ more/));
  assert.ok((await rows("moves")).every(([, , from, to]) => from !== to));
});

test("a lost worker is announced, and the others keep their colours", async () => {
  const colours = () => page.locator("#workers .dot circle").evaluateAll((dots) => dots.map((dot) => dot.getAttribute("fill")));
  const before = await colours();
  // The banner gives the process that `dev` has started for this test.
  process.kill(Number(banner.match(/^ {2}worker-0 .*\(pid (\d+)\)/m)[1]), "SIGKILL");
  await eventually(async () => assert.match(await page.locator("#losses").textContent(), /^worker-0 was lost at \d\d:/));
  assert.deepEqual([(await rows("workers"))[0].slice(0, 2), await colours()], [["worker-0", "lost"], before]);
});

test("a hostile search stays text", async () => {
  for (const name of HOSTILE_NAMES) {
    await search(name);
    assert.equal(await page.locator("#found bdi").textContent(), name);
    assert.equal(await page.getByRole("searchbox").inputValue(), name);
  }
  await page.goto(`${address}?name=${"x".repeat(5000)}`);
  assert.match(await page.locator("#found").textContent(), /at most 253/);
});

test("a hostile holder of the Lease stays text when the page refreshes", async () => {
  await page.goto(address);
  const spec = { holderIdentity: HOSTILE_NAMES.join(" "), leaseDurationSeconds: 3600 };
  kubectl(["-n", "kube-system", "patch", "lease", "kube-controller-manager", "-p", JSON.stringify({ spec })]);
  await eventually(async () => assert.equal(await page.locator("#summary dd .note").first().textContent(), spec.holderIdentity));
  assert.equal(await page.locator("img, main script").count(), 0);
  assert.ok((await headline()).startsWith("Bulkhead is not in charge") && (await headline()).includes(spec.holderIdentity));
});

test("while another manager is in charge, it shows what a takeover would write", async () => {
  await eventually(async () => assert.match(await page.locator("#summary").textContent(), /\D0 active/));
  kubectl(["-n", "search", "scale", "deploy/web", "--replicas=13"]);
  await eventually(async () => assert.match(await page.locator("#diff").textContent(), /patch ReplicaSet search\/web-.*spec\.replicas/));
});

test("it says so while the coordinator does not answer", async () => {
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  await page.context().setOffline(true);
  await page.getByRole("alert").waitFor();
  await eventually(async () => assert.match(await page.getByRole("alert").textContent(), /are ([3-9]|\d\d) s old/));
  const { y } = await page.getByRole("alert").boundingBox();
  assert.ok(y >= 0 && y < 50, "it is in view");
  assert.match(await page.locator("main").evaluate((main) => getComputedStyle(main).filter), /grayscale/);
  await page.context().setOffline(false);
  await page.locator("#stale").waitFor({ state: "hidden" });
});
