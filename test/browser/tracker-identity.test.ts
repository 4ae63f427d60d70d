import { describe, expect, onTestFinished, test } from "vitest";
import { launchChromium } from "../support/browser.ts";
import { cards, useCardPages } from "../support/cards.ts";
import { passTime, stopTime } from "./page-time.ts";

// Which cards are one impression, which clicks are one click, and whose they are.

const openCards = useCardPages();
const LINKS = [..."abc"].map((item) => `<a class="card" data-item="${item}" href="/${item}">${item}</a>`).join("");
const NEVER_BY_TIME = { visible: { ms: 600_000 } };
const later = (minutes) => `{ const { now } = Date; Date.now = () => now() + ${minutes * 60_000}; }`;
const draw = (page, html) =>
  page.evaluate((list) => {
    document.querySelector("main").innerHTML = list;
    observeAll();
  }, html);

describe.each([
  ["with a request id", "r1"],
  ["without one", ""],
])("cards %s are the same impressions", (_, request) => {
  test("after Back, Forward and a reload", async () => {
    const { page, seen, sent } = await openCards(LINKS, { request });
    expect(await seen()).toBe("abc");
    await page.getByText("b").click();
    await page.waitForURL("**/b");
    for (const step of ["goBack", "goForward", "goBack", "reload"]) {
      await page[step]();
      if (step !== "goForward") expect(await seen()).toBe("abc");
    }
    await page.evaluate(() => handles[1].outcome("like"));
    const { id } = (await sent("impression")).find(({ item_id }) => item_id === "b");
    expect((await sent("outcome")).map(({ impression_id }) => impression_id)).toEqual([id, id]);
  });

  test("after Back from an hour's video", async () => {
    const { page, context, seen } = await openCards(LINKS, { request });
    expect(await seen()).toBe("abc");
    await page.getByText("b").click();
    await page.waitForURL("**/b");
    await context.addInitScript(later(60));
    await page.goBack();
    expect(await seen()).toBe("abc");
  });

  test("when a single-page app comes back to its list", async () => {
    const { page, seen } = await openCards(`<main>${cards()}</main>`, { request });
    expect(await seen()).toBe("abc");
    await page.evaluate(() => history.pushState({}, "", "/item"));
    await draw(page, "");
    await page.goBack();
    await draw(page, cards());
    expect(await seen()).toBe("abc");
  });

  test.each([
    ["an in-page anchor", () => location.assign("#top")],
    ["pushState", () => history.pushState({}, "", "?quick=1")],
  ])("after %s, whether they are then redrawn, returned to or reloaded", async (_, move) => {
    const { page, site, seen } = await openCards(`<main>${cards()}</main>`, { request });
    expect(await seen()).toBe("abc");
    await page.evaluate(move);
    await draw(page, cards());
    expect(await seen()).toBe("abc");
    await page.goto(`${site}other`);
    for (const step of ["goBack", "reload"]) {
      await page[step]();
      expect(await seen()).toBe("abc");
    }
  });

  test("when their list is redrawn faster than a card takes to count as seen", async () => {
    const { page, seen } = await openCards("<main></main>", { request });
    await page.evaluate((list) => {
      void (async () => {
        for (;;) {
          for (const handle of handles) handle.stop();
          document.querySelector("main").innerHTML = list;
          window.handles = observeAll();
          for (let frame = 0; frame < 6; frame++) await new Promise(requestAnimationFrame);
        }
      })();
    }, cards());
    expect(await seen()).toBe("abc");
  });
});

test("cards are the same impressions after Back with the page cache", async () => {
  const browser = await launchChromium({ ignoreDefaultArgs: ["--disable-back-forward-cache"] });
  onTestFinished(() => browser.close());
  const { page, seen } = await openCards(LINKS, { browser });
  expect(await seen()).toBe("abc");
  await page.evaluate(() => addEventListener("pageshow", ({ persisted }) => Object.assign(window, { persisted })));
  await page.getByText("b").click();
  await page.waitForURL("**/b");
  await page.evaluate(() => history.back());
  await expect.poll(() => page.evaluate(() => window.persisted).catch(() => false)).toBe(true);
  expect(await seen()).toBe("abc");
});

describe("cards are new impressions", () => {
  test("for another request", async () => {
    const { page, seen } = await openCards(`<main>${cards()}</main>`);
    expect(await seen()).toBe("abc");
    await page.evaluate(() => Object.assign(document.body.dataset, { request: "r2" }));
    await draw(page, cards());
    expect(await seen()).toBe("aabbcc");
  });

  test("when their page is reloaded the next day", async () => {
    const { page, context, seen } = await openCards(cards());
    expect(await seen()).toBe("abc");
    await context.addInitScript(later(24 * 60));
    await page.reload();
    expect(await seen()).toBe("aabbcc");
  });

  test("for the next user", async () => {
    const { page, seen, sent } = await openCards(cards(), { user_id: "ana" });
    expect(await seen()).toBe("abc");
    await page.evaluate(() => tracker.identify("ben"));
    expect(await seen()).toBe("aabbcc");
    await page.getByText("b").click();
    const [click] = await sent("outcome");
    const shown = (await sent("impression")).find(({ id }) => id === click.impression_id);
    expect([shown.user_id, click.user_id, click.session_id]).toEqual(["ben", "ben", shown.session_id]);
  });

  test("once consent is given", async () => {
    const { page, seen, impressions, itemsOf } = await openCards(cards(), { consent: false });
    expect(await seen()).toBe("abc");
    await page.evaluate(() => tracker.setConsent(true));
    expect(itemsOf((await impressions()).filter(({ consent }) => consent))).toEqual(["a", "b", "c"]);
  });
});

test("what a guest saw belongs to the user who signs in, and not to the one after", async () => {
  const { page, seen, sent } = await openCards(cards("a"));
  expect(await seen()).toBe("a");
  await page.evaluate(() => {
    for (const user of ["ana", "ben"]) {
      tracker.identify(user);
      tracker.outcome("purchase", { item_id: "a" });
    }
  });
  const [{ id }] = await sent("impression");
  expect((await sent("outcome")).map(({ impression_id }) => impression_id)).toEqual([id, undefined]);
});

describe("a click before a card has counted as seen", () => {
  test("logs the cards that are on show beside it, without measures, and no others", async () => {
    const { page, seen, sent, itemsOf } = await openCards(cards("abcde", "height: 220px"), NEVER_BY_TIME);
    expect(await seen()).toBe("");
    await page.getByText("b").click();
    const logged = await sent("impression");
    expect(itemsOf(logged)).toEqual(["a", "b", "c"]);
    expect(logged.filter((event) => "visible_ms" in event || "visible_fraction" in event)).toEqual([]);
  });

  test("in a row that barely shows logs the whole row", async () => {
    const row = `<div style="display: flex; margin-top: 640px">${cards("abc", "flex: 1")}</div>${cards("d")}`;
    const { page, seen } = await openCards(row);
    expect(await seen()).toBe("");
    await page.mouse.click(400, 680);
    expect(await seen()).toBe("abc");
  });
});

describe("one click is logged for", () => {
  const CARD = `<div class="card" data-item="a">
    <label id="around">Save <input type="checkbox"></label>
    <label id="beside" for="box">Compare</label> <input id="box" type="checkbox">
    <a id="link" href="#item">Open</a> <button id="button" onclick="link.click()">Go</button>
    <span id="ripple" onclick="setTimeout(() => link.click(), 20)">Ripple</span>
    <span><template shadowrootmode="open"><label id="inner">Like <input type="radio"></label></template></span>
  </div>`;
  const label = (id) => (page) => page.locator(id).click({ position: { x: 3, y: 5 } });

  test.each([
    ["a label around its control", label("#around")],
    ["a label beside its control", label("#beside")],
    ["a label in a shadow root", label("#inner")],
    ["a button that clicks a link", (page) => page.click("#button")],
    [
      "a handler that clicks a link a moment later",
      (page) => page.click("#ripple").then(() => page.waitForURL(/#item/)),
    ],
    ["Enter on a button that clicks a link", (page) => page.press("#button", "Enter")],
    [
      "a held Enter",
      async (page) => {
        await page.focus("#button");
        for (let repeat = 0; repeat < 3; repeat++) {
          await page.keyboard.down("Enter");
          // Keyboards wait about this long before they repeat a key.
          await passTime(page, 660);
        }
      },
    ],
    [
      "the middle button, and none for the right or the Back button",
      async (page) => {
        for (const button of ["middle", "right"]) await page.click("#link", { button });
        await page.locator("#link").dispatchEvent("pointerdown");
        await page.evaluate(() => link.dispatchEvent(new MouseEvent("auxclick", { button: 3, bubbles: true })));
      },
    ],
  ])("%s", async (_, act) => {
    const { page, sent } = await openCards(CARD);
    await stopTime(page);
    await act(page);
    expect(await sent("outcome")).toMatchObject([{ action: "click", item_id: "a" }]);
  });

  test("each of two clicks a second apart that come without a press, as from a screen reader", async () => {
    const { page, sent } = await openCards(CARD);
    await stopTime(page);
    for (let clicks = 0; clicks < 2; clicks++) {
      await page.locator("#link").dispatchEvent("click");
      await passTime(page, 1000);
    }
    expect(await sent("outcome")).toHaveLength(2);
  });

  test("each of two presses", async () => {
    const { page, sent } = await openCards(CARD);
    for (const id of ["#around", "#around"]) await label(id)(page);
    expect(await sent("outcome")).toHaveLength(2);
  });
});

describe("a link beside a card", () => {
  const tiles = (link) =>
    `<style>.stretched::after { content: ""; position: absolute; inset: 0 }</style>` +
    [..."abc"].map((item) => `<div style="position: relative">${cards(item)}${link}</div>`).join("");

  test.each([
    ["laid over its tile", '<a href="#item" style="position: absolute; inset: 0"></a>'],
    ["stretched over its tile", '<a href="#item" class="stretched"><b>More</b></a>'],
  ])("that is %s clicks it, by mouse and by keyboard", async (_, link) => {
    const { page, sent } = await openCards(tiles(link));
    await page.mouse.click(30, 300);
    await page.locator("a").last().press("Enter");
    expect((await sent("outcome")).map(({ item_id }) => item_id)).toEqual(["b", "c"]);
  });

  test.each([
    ["an arrow at its edge", tiles('<a href="#next" style="position: absolute; inset: 0 0 0 90%"></a>')],
    ["a menu over it", `${cards()}<nav class="cover"><a href="#next" style="display: block; height: 100%"></a></nav>`],
  ])("that is %s does not click it", async (_, html) => {
    const { page, sent } = await openCards(html);
    await page.mouse.click(780, 300);
    await page.waitForURL(/#next/);
    expect(await sent("outcome")).toEqual([]);
  });
});

describe("a placeholder", () => {
  test.each(["undefined", "[object Object]"])("request %s does not make two lists' cards one", async (request) => {
    const { page, seen } = await openCards(`<main>${cards("a")}</main><aside></aside>`, { request });
    await page.evaluate((list) => {
      document.querySelector("aside").innerHTML = list;
      observeAll(document.querySelector("aside"));
    }, cards("a"));
    expect(await seen()).toBe("aa");
  });

  test("request does not make two visits' cards one", async () => {
    const { page, site, seen } = await openCards(cards("a"), { request: "undefined" });
    expect(await seen()).toBe("a");
    await page.goto(site);
    expect(await seen()).toBe("aa");
  });

  test("user is a guest, whose session and impressions go on after signing in", async () => {
    const { page, impressions, sent } = await openCards(cards("a"), { user_id: "undefined" });
    const [{ id, session_id }] = await impressions();
    await page.evaluate(() => {
      tracker.identify("ana");
      tracker.outcome("purchase", { item_id: "a" });
    });
    expect(await sent("outcome")).toMatchObject([{ user_id: "ana", impression_id: id, session_id }]);
  });

  test("in an outcome's fields does not replace what the tracker knows", async () => {
    const { page, impressions, sent } = await openCards(cards("a"), { user_id: "ana" });
    const [{ id, session_id }] = await impressions();
    await page.evaluate(() =>
      tracker.outcome("purchase", { item_id: "a", impression_id: "undefined", session_id: "null", user_id: undefined }),
    );
    expect(await sent("outcome")).toMatchObject([{ user_id: "ana", impression_id: id, session_id }]);
  });

  test("item names no impression", async () => {
    const { page, seen, sent } = await openCards('<div class="card" data-item="undefined"></div>');
    expect(await seen()).toBe("undefined");
    await page.evaluate(() => [tracker.outcome("leave"), tracker.outcome("purchase", { item_id: "undefined" })]);
    expect((await sent("outcome")).map(({ impression_id }) => impression_id)).toEqual([undefined, undefined]);
  });
});
