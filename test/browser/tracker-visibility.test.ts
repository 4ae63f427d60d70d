import { describe, expect, test } from "vitest";
import { cards, useCardPages, VISIBLE_MS } from "../support/cards.ts";
import { resumeTime, stopTime } from "./page-time.ts";

// The window is 800 by 700 pixels, and a card is 200 high unless it says otherwise.

const openCards = useCardPages();
const PICTURE = `data:image/svg+xml,${encodeURIComponent('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><rect width="9" height="9"/></svg>')}`;
const PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";
const each = (card) => [..."abc"].map(card).join("");
const holding = (inner) => each((item) => `<div class="card" data-item="${item}">${inner}</div>`);
const cover = (style) => `<div id="cover" class="cover" style="${style}"></div>`;
const shadow = (inner) => `<template shadowrootmode="open">${inner}</template>`;
const tiles = (layer) => each((item) => `<div class="tile" style="position: relative">${cards(item)}${layer}</div>`);
const OVER = "position: absolute; inset: 0";
const PASSIVE = "pointer-events: none";
const FULL = "width: 100%; height: 100%";
const CLEAR_PICTURE = PICTURE.replace("%3Crect", "%3Cg");
const svg = (shapes, style = "") => `<svg id="cover" class="cover" style="${FULL}; ${style}">${shapes}</svg>`;
const rect = (attributes = "") => `<rect width="100%" height="100%" ${attributes}/>`;
/** `draw` is a script, in which `pen` is the canvas's context. */
const canvas = (draw, style = "", kind = "2d") =>
  `<canvas id="cover" class="cover" style="${FULL}; ${style}"></canvas>
  <script>const pen = cover.getContext("${kind}"); ${draw}</script>`;
const FILL = "pen.fillRect(0, 0, 300, 150)";
const clearEachFrame = (alpha) =>
  `(function draw() { pen.clearColor(0, 0, 0, ${alpha}); pen.clear(pen.COLOR_BUFFER_BIT); requestAnimationFrame(draw) })()`;
const BLOCK = '<div style="height: 200px; background: red"></div>';

describe("a large card", () => {
  test("of 600 by 2400 that fills a window's height is seen, and reports that it is wholly on show", async () => {
    const { impressions } = await openCards(cards("a", "width: 600px; height: 2400px"), {
      viewport: { width: 1920, height: 1000 },
    });
    expect(await impressions()).toMatchObject([{ item_id: "a", visible_fraction: 1, visible_ms: VISIBLE_MS }]);
  });

  test.each([
    ["wider than the window", cards("a", "width: 4000px"), 1],
    ["taller than its scroller", `<div style="height: 150px; overflow: auto">${cards("ab", "height: 900px")}</div>`, 1],
    ["wider than its scroller", `<div style="width: 150px; overflow: auto">${cards("a", "width: 700px")}</div>`, 1],
    ["cropped to a panel", `<div style="height: 300px; overflow: hidden">${cards("a", "height: 900px")}</div>`, 1],
    ["in 60% of the window's height", cards("a", "margin-top: 280px; width: 300px; height: 9000px"), 0.6],
  ])("%s is measured against what could be shown of it", async (_, html, visible_fraction) => {
    expect(await (await openCards(html)).impressions()).toMatchObject([{ item_id: "a", visible_fraction }]);
  });

  test("of 40 windows' height is seen once it is scrolled to fill half of one", async () => {
    const { page, seen } = await openCards(cards("a", "margin-top: 400px; height: 28000px"));
    expect(await seen()).toBe("");
    await page.evaluate(() => scrollTo(0, 100));
    expect(await seen()).toBe("a");
  });

  test("of which a collapsed panel gives a peek is not seen", async () => {
    const { seen } = await openCards(`<div style="height: 60px; overflow: hidden">${cards("a")}</div>${cards("b")}`);
    expect(await seen()).toBe("b");
  });
});

describe("a wrapper without a box", () => {
  test.each([
    ["display: contents", "display: contents", BLOCK],
    ["nested display: contents", "display: contents", `<div style="display: contents">${BLOCK}</div>`],
    ["display: contents with a shadow root", "display: contents", shadow(BLOCK)],
    ["display: contents with a slot", "display: contents", shadow("<slot></slot>") + BLOCK],
    [
      "display: contents with a hidden menu",
      "display: contents",
      `${BLOCK}<p style="position: absolute; top: 0; width: 100%; height: 3000px; visibility: hidden"></p>`,
    ],
    [
      "display: contents with two parts",
      "display: contents",
      '<div style="height: 170px"></div><div style="height: 30px"></div>',
    ],
    ["a float", "", '<div style="float: left; width: 100%; height: 200px"></div>'],
    ["an inline around a picture", "display: inline", `<img src="${PICTURE}" width="800" height="196">`],
  ])("by %s is measured by what it holds", async (_, style, inner) => {
    const wrappers = [..."abcde"].map((item) => `<div data-item="${item}" style="${style}">${inner}</div>`);
    const { seen } = await openCards(wrappers.join(""), { viewport: { width: 800, height: 680 } });
    expect(await seen()).toBe("abc");
  });

  test("that holds only text is seen where the text is", async () => {
    const text = (item) => `<span data-item="${item}" style="display: contents">Text</span>`;
    expect(await (await openCards(`${text("a")}<div style="height: 900px"></div>${text("b")}`)).seen()).toBe("a");
  });

  test("is seen once it is filled", async () => {
    const { page, seen } = await openCards('<div id="a" data-item="a" style="display: contents"></div>');
    expect(await seen()).toBe("");
    await page.evaluate((html) => document.querySelector("#a").setHTMLUnsafe(html), BLOCK);
    expect(await seen()).toBe("a");
  });
});

describe("cards do not count as seen while they are covered by", () => {
  const modal = '<dialog id="cover">Sign in</dialog><script>cover.showModal()</script>';
  const whole = "position: fixed; inset: 0; z-index: 9; background: white";
  test.each([
    ["a modal dialog", modal],
    ["an opaque overlay", cover("background: white")],
    ["a cookie wall's dimmed backdrop", cover("background: rgb(0 0 0 / 50%)")],
    ["a backdrop in a wide-gamut colour", cover("background: oklch(0.2 0 0 / 0.8)")],
    ["frosted glass", cover("backdrop-filter: blur(20px)")],
    ["a gradient", cover("background: linear-gradient(red, blue)")],
    ["a picture", `<img id="cover" class="cover" src="${PICTURE}" width="800" height="700">`],
    ["a frame", '<iframe id="cover" class="cover" width="800" height="700" srcdoc="Cookies"></iframe>'],
    ["a pseudo-element of the body", `<style id="cover">body::before { content: ""; ${whole} }</style>`],
    ["a web component", `<div id="cover">${shadow(`<div style="${whole}"></div>`)}</div>`],
    ["an overlay with a click-catcher over it", `${cover("background: white")}<div class="cover"></div>`],
    ["an overlay that lets clicks through", cover(`background: white; ${PASSIVE}`)],
    ["a backdrop that lets clicks through", cover(`background: rgb(0 0 0 / 50%); ${PASSIVE}`)],
    ["a child of a boxless layer that does", `<div id="cover" style="${PASSIVE}"><div style="${whole}"></div></div>`],
    ["a pseudo-element that does", `<style id="cover">main::after { content: ""; ${whole}; ${PASSIVE} }</style>`],
    [
      "a transparent layer's pseudo-element that does",
      `<style>#cover::after { content: ""; ${whole}; ${PASSIVE} }</style>${cover("")}`,
    ],
    ["a web component that does", `<div id="cover">${shadow(`<div style="${whole}; ${PASSIVE}"></div>`)}</div>`],
    ["a picture that does", `<img id="cover" class="cover" src="${PICTURE}" style="${FULL}; ${PASSIVE}">`],
    ["a background picture that does", cover(`background: url(${PICTURE}) 0 0 / cover; ${PASSIVE}`)],
    ["an overlay in a page that takes no clicks", `<style>body { ${PASSIVE} }</style>${cover("background: white")}`],
    ["a painted canvas", canvas(FILL)],
    ["a painted canvas that lets clicks through", canvas(FILL, PASSIVE)],
    ["an animation in WebGL", canvas(clearEachFrame(1), PASSIVE, "webgl")],
    ["a shape in SVG", svg(rect('fill="white"'))],
    ["a shape in SVG that lets clicks through", svg(`<g>${rect('fill-opacity="0.6"')}</g>`, PASSIVE)],
    ["a picture in SVG", svg(`<image href="${PICTURE}" width="800" height="800"/>`)],
    ["visibility: hidden", '<style id="cover">main { visibility: hidden }</style>'],
    ["opacity: 0", '<style id="cover">main { opacity: 0 }</style>'],
  ])("%s", async (_, html) => {
    const { page, seen, impressions, itemsOf } = await openCards(`<main>${cards()}</main>${html}`);
    expect(await seen()).toBe("");
    const uncovered = await page.evaluate(() => {
      document.querySelector("#cover").remove();
      return Date.now();
    });
    const logged = await impressions();
    expect(itemsOf(logged)).toEqual(["a", "b", "c"]);
    for (const { time } of logged) expect(time).toBeGreaterThanOrEqual(uncovered - 5);
  });
});

test.each([
  [120, "bc"],
  [80, "abc"],
])("a sticky header of %i pixels leaves %s seen", async (height, items) => {
  const header = `<header style="position: sticky; top: 0; z-index: 9; height: ${height}px; background: white"></header>`;
  const scroll = `<div style="height: 2000px"></div><script>scrollTo(0, ${height})</script>`;
  expect(await (await openCards(header + cards() + scroll)).seen()).toBe(items);
});

test("an overlay that appears before cards have counted as seen hides them", async () => {
  const { page, seen } = await openCards(`<main hidden>${cards()}</main>`);
  await stopTime(page);
  await page.evaluate(() => document.querySelector("main").removeAttribute("hidden"));
  expect(await seen()).toBe("");
  await page.evaluate((html) => document.body.insertAdjacentHTML("beforeend", html), cover("background: white"));
  await resumeTime(page);
  expect(await seen()).toBe("");
});

test("a solid panel on a card's tile hides it", async () => {
  expect(await (await openCards(tiles(`<div style="${OVER}; background: white"></div>`))).seen()).toBe("");
});

test("a canvas hides the cards where it is painted, also one of a card's size", async () => {
  expect(await (await openCards(cards() + canvas("pen.fillRect(0, 0, 300, 86)", PASSIVE))).seen()).toBe("c");
  const scratchCard = canvas(FILL, "position: absolute; height: 200px");
  expect(await (await openCards(cards() + scratchCard)).seen()).toBe("bc");
});

test("overlays are detected under a strict content policy, without side effects on the page", async () => {
  const { page, seen } = await openCards(`${cards()}
    <canvas id="unused" class="cover"></canvas>${cover(`bottom: 300px; background: white; ${PASSIVE}`)}
    <meta id="policy" http-equiv="Content-Security-Policy" content="default-src 'self'; require-trusted-types-for 'script'">`);
  await page.evaluate(() => {
    window.noticed = [];
    document.head.append(policy);
    new MutationObserver(() => noticed.push("a mutation")).observe(document, {
      subtree: true,
      childList: true,
      attributes: true,
    });
    for (const type of ["securitypolicyviolation", "animationstart", "transitionrun", "unhandledrejection"])
      addEventListener(type, () => noticed.push(type));
  });
  expect(await seen()).toBe("c");
  await page.mouse.click(700, 300);
  expect(await seen()).toBe("bc");
  expect(await page.evaluate(() => [noticed, document.getAnimations(), !unused.getContext("bitmaprenderer")])).toEqual([
    [],
    [],
    false,
  ]);
});

test("of a stack of pictures only the top one is seen", async () => {
  const stack = each(
    (item) => `<div data-item="${item}" style="${OVER}"><img src="${PICTURE}" width="800" height="690"></div>`,
  );
  expect(await (await openCards(stack)).seen()).toBe("c");
});

test("a backdrop hides a card that is larger than it", async () => {
  expect(await (await openCards(cards("a", "height: 2400px") + cover("background: rgb(0 0 0 / 50%)"))).seen()).toBe("");
});

test("cards inside a modal dialog are seen, and those behind it are not", async () => {
  const dialog = `<dialog id="offer">${cards("d", "width: 99px")}</dialog><script>offer.showModal()</script>`;
  expect(await (await openCards(cards() + dialog)).seen()).toBe("d");
});

test.each([
  ["a transparent click-catcher", cards() + cover("")],
  ["a click-catcher of opacity 0", cards() + cover("background: black; opacity: 0")],
  [
    "a click-catcher in a faded-out parent",
    `${cards()}<div style="position: relative; opacity: 0">${cover("background: black")}</div>`,
  ],
  ["a transparent pixel", `${cards()}<img class="cover" src="${PIXEL}" width="800" height="700">`],
  ["a blur of 0 pixels", cards() + cover("backdrop-filter: blur(0px)")],
  ["a faint tint", cards() + cover("background: rgb(0 0 0 / 10%)")],
  ["a gradient that fades out", cards() + cover("background: linear-gradient(transparent 90%, white)")],
  ["a watermark", cards() + cover(`background: url(${PIXEL}); pointer-events: none`)],
  ["a watermark in a picture", `${cards()}<img class="cover" src="${CLEAR_PICTURE}" style="${FULL}; ${PASSIVE}">`],
  [
    "a toast container",
    `${cards()}<div class="cover" style="${PASSIVE}"><p style="${OVER}; top: 90%; background: black">Saved</p></div>`,
  ],
  ["a widget's frame", `${cards()}<iframe class="cover" style="${FULL}; ${PASSIVE}" srcdoc="Chat"></iframe>`],
  ["a glow", cards() + cover(`background: red; opacity: 0.4; filter: blur(64px); ${PASSIVE}`)],
  ["a background that lets clicks through", cover(`z-index: 0; background: red; ${PASSIVE}`) + cards()],
  ["a painted canvas behind them", canvas(FILL, `z-index: 0; ${PASSIVE}`) + cards()],
  [
    "a texture on a list that has its background in another pseudo-element",
    `<style>main::before, main::after { content: ""; position: fixed; inset: 0; ${PASSIVE} }
      main::before { background: red } main::after { background: url(${PIXEL}) }</style><main>${cards()}</main>`,
  ],
  ["a blank canvas", cards() + canvas("")],
  ["confetti", cards() + canvas("for (let x = 0; x < 300; x += 20) pen.fillRect(x, 3, 2, 2)", PASSIVE)],
  ["a clear animation in WebGL", cards() + canvas(clearEachFrame(0), PASSIVE, "webgl")],
  ["an outline in SVG", cards() + svg(rect('fill="none" stroke="red"'), PASSIVE)],
  ["clear shapes in SVG", cards() + svg(rect('fill="transparent"') + rect('fill-opacity="0.1"'))],
  [
    "a pattern in SVG",
    cards() +
      svg(`<pattern id="dots" width="0.1" height="0.1"><circle r="1"/></pattern>${rect('fill="url(#dots)"')}`, PASSIVE),
  ],
  ["their own icon", holding(`<svg style="${OVER}; ${FULL}; ${PASSIVE}">${rect()}</svg>`)],
  [
    "a gradient on their tile",
    tiles(`<div style="${OVER}; background: linear-gradient(#0000, #000); ${PASSIVE}"></div>`),
  ],
  ...["difference", "multiply"].map((mode) => [
    `a layer that is blended by ${mode}`,
    cards() + cover(`background: #f80; mix-blend-mode: ${mode}`),
  ]),
  ["a dark mode's layer", cards() + cover("background: white; mix-blend-mode: difference; pointer-events: none")],
  [
    "a layer in a blended parent",
    `${cards()}<div class="cover" style="mix-blend-mode: hue">${cover("background: red")}</div>`,
  ],
  [
    "a layer that is masked to a border",
    cards() +
      cover(
        "padding: 2px; background: red; mask: linear-gradient(red 0 0) content-box exclude, linear-gradient(red 0 0)",
      ),
  ],
  [
    "a gradient that fades in a wide-gamut colour",
    cards() + cover("background: linear-gradient(oklab(0 0 0 / 0) 90%, black)"),
  ],
  ["a dark caption on their tile", tiles(`<div style="${OVER}; background: rgb(0 0 0 / 50%)">Title</div>`)],
  ["a glass caption on their tile", tiles(`<div style="${OVER}; top: 50%; backdrop-filter: blur(9px)">Title</div>`)],
  ["a picture that frames their tile", tiles(`<img src="${PICTURE}" width="800" height="200" style="${OVER}">`)],
  [
    "a pseudo-element that shades their tile",
    `<style>.tile::after { content: ""; ${OVER}; background: rgb(0 0 0 / 40%) }</style>${tiles("")}`,
  ],
  ["a cookie banner at the foot", cards() + cover("top: 600px; background: white")],
  ["a dialog that is not modal", `${cards()}<dialog open>Saved</dialog>`],
  [
    "a stretched link beside them",
    `<style>a { background: blue } a::after { content: ""; position: absolute; inset: 0 }</style>` +
      each((item) => `<div style="position: relative">${cards(item)}<a href="#">More</a></div>`),
  ],
  ["their own badges", holding('<b style="position: absolute; inset: 0; background: red">Sold out</b>')],
  ["their own shadow content", holding(shadow(BLOCK))],
  [
    "their own opacity, transform and filter",
    cards("abc", "opacity: 0.6; transform: rotate(2deg) scale(0.9); filter: sepia(1)"),
  ],
  ["their round shape", cards("abc", "width: 200px; border-radius: 50%")],
  [
    "their pointer-events: none",
    `<div style="position: absolute; inset: 0; background: red"></div>${cards("abc", "pointer-events: none")}`,
  ],
  [
    "what is slotted into them",
    each((item) => `<div>${shadow(`<div data-item="${item}"><slot></slot></div>`)}${BLOCK}</div>`),
  ],
])("cards are wholly seen in spite of %s", async (_, html) => {
  const logged = await (await openCards(html)).impressions();
  expect(logged.map(({ item_id }) => item_id).sort()).toEqual(["a", "b", "c"]);
  for (const { visible_fraction } of logged) expect(visible_fraction).toBeGreaterThan(0.95);
});

test("an overlay hides cards that are in a shadow root", async () => {
  const list = `<div>${shadow(cards("abc", "height: 200px"))}</div>`;
  expect(await (await openCards(list + cover("bottom: 300px; background: white"))).seen()).toBe("c");
});

test("a step of the device's clock does not date an impression after its click", async () => {
  const clock = "<script>var step = 0; { const { now } = Date; Date.now = () => now() + step; }</script>";
  const { page, seen, sent, impressions } = await openCards(`${clock}<main hidden>${cards("a")}</main>`);
  await stopTime(page);
  await page.evaluate(() => document.querySelector("main").removeAttribute("hidden"));
  expect(await seen()).toBe("");
  await page.evaluate("step = -3_600_000");
  await resumeTime(page);
  const [shown] = await impressions();
  await page.locator(".card").click();
  const [click] = await sent("outcome");
  expect(click.time - shown.time).toBeGreaterThanOrEqual(VISIBLE_MS - 2);
  expect(click.time - shown.time).toBeLessThan(600_000);
});
