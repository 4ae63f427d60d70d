// How much of a card is on show. IntersectionObserver gives the part of each of its boxes that the window and the
// containers leave, and hit tests at a few points of that part find what is painted over it.

type Box = [element: Element, whole: DOMRect, inWindow: DOMRect];

/** The points tested in a box. Each has its own row and column, so a cover from any side is measured in sevenths. */
const POINTS = 7;
/** A cover with less opacity than this is a tint. The backdrops of modals start at about this. */
const LEAST_OPACITY = 0.3;
/** A container that crops a card, and cannot be scrolled, counts as at least this many pixels, so a peek is no view. */
const LEAST_CROP = 200;
/** In a computed colour, such as `rgba(0, 0, 0, 0.5)` or `oklch(0.2 0 0 / 0.5)`. An opaque one has none. */
const ALPHA = /(?:^rgba.*,|\/) (.*)\)/;

const rectOf = (element: Element | Range): DOMRect => element.getBoundingClientRect();
const areaOf = ({ width, height }: DOMRect): number => width * height;
const sum = <Item>(items: Item[], of: (item: Item) => number): number =>
  items.reduce((total, item) => total + of(item), 0);

/** The element and its ancestors as they are rendered, through slots and shadow roots. */
const lineageOf = (element?: Element | null): Element[] =>
  element
    ? [element, ...lineageOf(element.assignedSlot ?? element.parentElement ?? (element.parentNode as ShadowRoot)?.host)]
    : [];

const opacityOf = (element: Element): number =>
  lineageOf(element).reduce((opacity, each) => opacity * +getComputedStyle(each).opacity, 1);

/**
 * The elements that give a card its size: itself, or the children of a wrapper that has no box around them, such as
 * one that is inline, has `display: contents` or holds only floats. There are none if it is not drawn.
 */
export function boxesOf(element: Element): Element[] {
  const { display, visibility } = getComputedStyle(element);
  const isLaidOut = display === "contents" || element.getClientRects()[0];
  if (!isLaidOut || visibility !== "visible" || !opacityOf(element)) return [];
  if (element.clientWidth && element.clientHeight) return [element];
  const slotted = (element as HTMLSlotElement).assignedElements?.() ?? [];
  const inner = [...slotted, ...(element.shadowRoot ?? element).children].flatMap(boxesOf);
  const isText = element.firstChild && !element.children[0];
  return isText || areaOf(rectOf(element)) > sum(inner, (box) => areaOf(rectOf(box))) ? [element] : inner;
}

/** How much a background hides of what is behind it, from 0 to 1. A gradient that fades out hides nothing. */
const paintOf = ({ backgroundColor, backgroundImage, backdropFilter }: CSSStyleDeclaration): number =>
  /blur/.test(backdropFilter) || !/^none$|rgba/.test(backgroundImage) ? 1 : +(ALPHA.exec(backgroundColor)?.[1] ?? 1);

/** Whether an element that is hit before the card at a point hides it there. `area` is that of the card's part. */
function hides(element: Element, x: number, y: number, ancestors: Element[], area: number): boolean {
  const { left, right, top, bottom } = rectOf(element);
  const { shadowRoot, naturalWidth } = element as HTMLImageElement;
  // An image of one pixel is a spacer.
  const isPicture = naturalWidth > 1 || element.matches("iframe,video");
  // A hit may be on a pseudo-element, as with a stretched link, and then the element's own background is elsewhere.
  const isOwnBox = !ancestors.includes(element) && x >= left && x <= right && y >= top && y <= bottom;
  let paint = isOwnBox ? +isPicture || paintOf(getComputedStyle(element)) : 0;
  for (const name of [":before", ":after"]) {
    const pseudo = getComputedStyle(element, name);
    if (parseFloat(pseudo.width) * parseFloat(pseudo.height) >= area)
      paint = Math.max(paint, paintOf(pseudo) * +pseudo.opacity);
  }
  return (
    paint * opacityOf(element) >= LEAST_OPACITY ||
    !!shadowRoot
      ?.elementsFromPoint(x, y)
      .some((inner) => shadowRoot.contains(inner) && hides(inner, x, y, ancestors, area))
  );
}

let curtains: Element[] | undefined;

/**
 * Solid layers that let clicks through, such as a splash screen. A tint or a watermark that does so hides nothing.
 * They are sought in the page's top four levels, at most once a second, since each element's style must be read.
 */
function findCurtains(): Element[] {
  if (!curtains) setTimeout(() => (curtains = undefined), 1000);
  curtains ??= [...document.querySelectorAll("body :not(body>*>*>*>* *)")].filter((element) => {
    const { pointerEvents, position, opacity, backgroundColor } = getComputedStyle(element);
    return pointerEvents === "none" && position !== "static" && opacity === "1" && !ALPHA.test(backgroundColor);
  });
  return curtains;
}

/** The area of a box that is in the window and under no cover. What is inert, as behind a modal dialog, has none. */
function clearArea(card: Element, [target, whole, part]: Box): number {
  const area = areaOf(part);
  if (!area || !card.isConnected) return 0;
  // Hit tests skip what has `pointer-events: none`. An animation lifts that without a change to the page's DOM.
  const lifts = [target, ...findCurtains()]
    .filter((element) => getComputedStyle(element).pointerEvents === "none")
    .map((element) => element.animate({ pointerEvents: ["auto", "auto"] }, 1));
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
    if (!hits.slice(0, depth).some((hit) => hides(hit, x, y, lineageOf(card), area))) clear++;
  }
  for (const lift of lifts) lift.cancel();
  return area * (clear / onCard || 0);
}

function boxOf({ target, boundingClientRect, intersectionRect }: IntersectionObserverEntry): Box {
  if (areaOf(boundingClientRect)) return [target, boundingClientRect, intersectionRect];
  // An observer cannot measure bare text. The hit tests alone then tell whether it is in the window.
  const range = new Range();
  range.selectNodeContents(target);
  const text = rectOf(range);
  return [target, text, text];
}

/** The share of a card that is on show, out of the most of it that the window and its containers could show at once. */
export function exposureOf(card: Element, entries: IntersectionObserverEntry[]): number {
  const boxes = entries.map(boxOf).filter(([, whole]) => areaOf(whole));
  const shown = sum(boxes, (box) => clearArea(card, box));
  if (!shown) return 0;
  const rects = boxes.map(([, whole]) => whole);
  const span = (from: "left" | "top", to: "right" | "bottom"): number =>
    Math.max(...rects.map((rect) => rect[to])) - Math.min(...rects.map((rect) => rect[from]));
  let width = Math.min(span("left", "right"), innerWidth);
  let height = Math.min(span("top", "bottom"), innerHeight);
  // The overflow of the last two, <body> and <html>, is the window's.
  for (const container of lineageOf(card).slice(1, -2)) {
    const { overflow } = getComputedStyle(container);
    const least = /auto|scroll/.test(overflow) ? 0 : LEAST_CROP;
    const room = rectOf(container);
    if (overflow === "visible" || !areaOf(room)) continue;
    width = Math.min(width, Math.max(room.width, least));
    height = Math.min(height, Math.max(room.height, least));
  }
  // Rounded, so that cards side by side are equal.
  return Math.min(1, Math.round((1000 * shown) / Math.min(sum(rects, areaOf), width * height)) / 1000);
}
