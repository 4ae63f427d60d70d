// How much of a card is on show. IntersectionObserver gives the part of each of its boxes that the window and the
// containers leave, and hit tests at a few points of that part find what is painted over it.

import { areaOf, type Box, lineageOf } from "./boxes.ts";
import { cards, exposeToHits, hides } from "./covers.ts";
import { LEAST_CROP, POINTS } from "./limits.ts";

const sum = <Item>(items: Item[], of: (item: Item) => number): number =>
  items.reduce((total, item) => total + of(item), 0);

/**
 * The elements that give a card its size: itself, or the children of a wrapper that has no box around them, such as
 * one that is inline, has `display: contents` or holds only floats. There are none if it is not drawn.
 */
export function boxesOf(element: Element): Element[] {
  const { display, visibility } = getComputedStyle(element);
  const isLaidOut = display === "contents" || element.getClientRects()[0];
  const isFadedOut = lineageOf(element).some((each) => !+getComputedStyle(each).opacity);
  if (!isLaidOut || visibility !== "visible" || isFadedOut) return [];
  if (element.clientWidth && element.clientHeight) return [element];
  const slotted = (element as HTMLSlotElement).assignedElements?.() ?? [];
  const inner = [...slotted, ...(element.shadowRoot ?? element).children].flatMap(boxesOf);
  const isText = element.firstChild && !element.children[0];
  return isText || areaOf(element.getBoundingClientRect()) > sum(inner, (box) => areaOf(box.getBoundingClientRect()))
    ? [element]
    : inner;
}

/** The area of a box that is in the window and under no cover. What is inert, as behind a modal dialog, has none. */
function clearArea(card: Element, box: Box): number {
  const [, whole, part] = box;
  const area = areaOf(part);
  if (!area || !card.isConnected) return 0;
  const exposed = exposeToHits(box);
  const root = card.getRootNode() as Document;
  let onCard = 0;
  let clear = 0;
  for (let point = 0; point < POINTS; point++) {
    const x = part.x + (part.width * (((point * 2 + 4) % POINTS) + 0.5)) / POINTS;
    const y = part.y + (part.height * (point + 0.5)) / POINTS;
    // Only the test for the topmost element finds bare text.
    const hits = whole === part ? [root.elementFromPoint(x, y) as Element] : root.elementsFromPoint(x, y);
    const depth = hits.findIndex((hit) => lineageOf(hit).includes(card));
    if (depth < 0) continue;
    onCard++;
    if (!hits.slice(0, depth).some((hit) => hides(hit, x, y, box))) clear++;
  }
  for (const animation of exposed) animation.cancel();
  return area * (clear / onCard || 0);
}

function boxOf(entry: IntersectionObserverEntry, lineage: Element[]): Box {
  if (areaOf(entry.boundingClientRect))
    return [entry.target, entry.boundingClientRect, entry.intersectionRect, lineage];
  // An observer cannot measure bare text. The hit tests alone then tell whether it is in the window.
  const range = new Range();
  range.selectNodeContents(entry.target);
  const text = range.getBoundingClientRect();
  return [entry.target, text, text, lineage];
}

/** The share of a card that is on show, out of the most of it that the window and its containers could show at once. */
export function exposureOf(card: Element, entries: IntersectionObserverEntry[]): number {
  cards.add(card);
  const boxes = entries.map((entry) => boxOf(entry, lineageOf(card))).filter((box) => areaOf(box[1]));
  const shown = sum(boxes, (box) => clearArea(card, box));
  if (!shown) return 0;
  const rects = boxes.map((box) => box[1]);
  const span = (from: "left" | "top", to: "right" | "bottom"): number =>
    Math.max(...rects.map((rect) => rect[to])) - Math.min(...rects.map((rect) => rect[from]));
  let width = Math.min(span("left", "right"), innerWidth);
  let height = Math.min(span("top", "bottom"), innerHeight);
  // Skip the last two ancestors, <body> and <html>: their overflow applies to the window.
  for (const container of lineageOf(card).slice(1, -2)) {
    const { overflow } = getComputedStyle(container);
    const minSize = /auto|scroll/.test(overflow) ? 0 : LEAST_CROP;
    const room = container.getBoundingClientRect();
    if (overflow === "visible" || !areaOf(room)) continue;
    width = Math.min(width, Math.max(room.width, minSize));
    height = Math.min(height, Math.max(room.height, minSize));
  }
  // Rounded, so that cards side by side are equal.
  return Math.min(1, Math.round((1000 * shown) / Math.min(sum(rects, areaOf), width * height)) / 1000);
}
