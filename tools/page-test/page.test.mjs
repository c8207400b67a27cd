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

test("the largest namespace is the busiest", () =>
  eventually(async () => {
    const [[name, , owner]] = await rows("busiest");
    assert.deepEqual([name, owner], ["checkout", locate("namespace", "checkout").owner]);
  }));

test("a move appears without a reload, and what is being typed stays", async () => {
  await page.getByRole("searchbox").fill("half-typ");
  const from = locate("namespace", "payments").owner;
  const to = from === "worker-0" ? "worker-1" : "worker-0";
  bulkhead("pin", "namespace", "payments", "--to", to);
  const { shard } = locate("namespace", "payments");
  await eventually(async () => assert.ok((await rows("moves")).some((row) => row[1] === shard && row[3] === to)));
  assert.equal(await page.getByRole("searchbox").inputValue(), "half-typ");
});

test("a search names the owners that bulkhead locate does", async () => {
  await search("checkout");
  await eventually(async () =>
    assert.deepEqual(
      (await rows("found")).map(([space, owner, , shard]) => [space, owner, shard]),
      ["namespace", "node"].map((space) => [space, locate(space, "checkout").owner, locate(space, "checkout").shard]),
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

test("it fits a desktop and a phone", async () => {
  await page.goto(address);
  if (SCREENSHOT) await page.screenshot({ path: SCREENSHOT, fullPage: true });
  for (const width of [1280, 375]) {
    await page.setViewportSize({ width, height: 720 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }
});

test("a hostile search stays text", async () => {
  for (const name of HOSTILE_NAMES) {
    await search(name);
    assert.equal(await page.locator("#found bdi").textContent(), name);
    assert.equal(await page.getByRole("searchbox").inputValue(), name);
    const link = new URL(await page.locator("#found a").first().getAttribute("href"));
    assert.deepEqual(JSON.parse(link.searchParams.get("tags")), { "k8s.namespace.name": name });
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
});

test("it says so while the coordinator does not answer", async () => {
  await page.context().setOffline(true);
  await page.getByRole("alert").waitFor();
  await page.context().setOffline(false);
  await page.locator("#stale").waitFor({ state: "hidden" });
});
