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
const ALPHA = /(rgba.*,|\/) (.*)\)/;

const areaOf = (rect: DOMRect): number => rect.width * rect.height;
const sum = <Item>(items: Item[], of: (item: Item) => number): number =>
  items.reduce((total, item) => total + of(item), 0);

/** The element and its ancestors as they are rendered, through slots and shadow roots. */
const lineageOf = (element?: Element | null): Element[] =>
  element
    ? [element, ...lineageOf(element.assignedSlot ?? element.parentElement ?? (element.parentNode as ShadowRoot)?.host)]
    : [];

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

/** The cards that have been measured. In a stack of them, the top one covers the others. */
const cards = new WeakSet<Element>();

/** Whether an element that is hit before the card at a point hides it there. */
function hides(element: Element, x: number, y: number, ancestors: Element[], box: Box): boolean {
  const rect = element.getBoundingClientRect();
  const branch = lineageOf(element).filter((each) => !ancestors.includes(each));
  return (
    ["", ":before", ":after"].some((pseudo) => {
      const style = getComputedStyle(element, pseudo);
      const area = pseudo ? parseFloat(style.width) * parseFloat(style.height) : areaOf(rect);
      // A hit may be on a pseudo-element, as with a stretched link, and then the element's own background is elsewhere.
      const isAtPoint = pseudo
        ? area >= areaOf(box[2])
        : branch[0] && x >= rect.left && x <= rect.right && y >= rect.top && y <= rect.bottom;
      const styles = branch.map((each) => getComputedStyle(each));
      if (pseudo) styles.push(style);
      // A layer that is blended or masked lets through what is behind it.
      const strength = styles.reduce(
        (product, each) => (each.mixBlendMode !== "normal" || /\(/.test(each.maskImage) ? 0 : product * +each.opacity),
        1,
      );
      const colour = +(ALPHA.exec(style.backgroundColor)?.[2] ?? 1);
      // A layer of about the card's size that scrolls with it is its caption, badge or frame, unless it is solid.
      const isOfTile =
        area < 2 * areaOf(box[1]) &&
        !styles.some((each) => /fixed|sticky/.test(each.position)) &&
        !branch.some((each) => cards.has(each));
      // An image of one pixel is a spacer, and a gradient that fades out hides nothing.
      const isFilled =
        (element as HTMLImageElement).naturalWidth > 1 ||
        element.matches("iframe,video") ||
        /blur\([1-9]/.test(style.backdropFilter) ||
        !/^none$|rgba| \/ /.test(style.backgroundImage);
      return isAtPoint && (isOfTile ? colour * strength >= 1 : (+isFilled || colour) * strength >= LEAST_OPACITY);
    }) ||
    !!element.shadowRoot
      ?.elementsFromPoint(x, y)
      .some((inner) => element.shadowRoot?.contains(inner) && hides(inner, x, y, ancestors, box))
  );
}

/** The area of a box that is in the window and under no cover. What is inert, as behind a modal dialog, has none. */
function clearArea(card: Element, box: Box): number {
  const [target, whole, part] = box;
  const area = areaOf(part);
  if (!area || !card.isConnected) return 0;
  // Hit tests skip a card that has `pointer-events: none`. An animation lifts that without a change to the page's DOM.
  const lift =
    getComputedStyle(target).pointerEvents === "none" && target.animate({ pointerEvents: ["auto", "auto"] }, 1);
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
    if (!hits.slice(0, depth).some((hit) => hides(hit, x, y, lineageOf(card), box))) clear++;
  }
  if (lift) lift.cancel();
  return area * (clear / onCard || 0);
}

function boxOf(entry: IntersectionObserverEntry): Box {
  if (areaOf(entry.boundingClientRect)) return [entry.target, entry.boundingClientRect, entry.intersectionRect];
  // An observer cannot measure bare text. The hit tests alone then tell whether it is in the window.
  const range = new Range();
  range.selectNodeContents(entry.target);
  const text = range.getBoundingClientRect();
  return [entry.target, text, text];
}

/** The share of a card that is on show, out of the most of it that the window and its containers could show at once. */
export function exposureOf(card: Element, entries: IntersectionObserverEntry[]): number {
  cards.add(card);
  const boxes = entries.map(boxOf).filter((box) => areaOf(box[1]));
  const shown = sum(boxes, (box) => clearArea(card, box));
  if (!shown) return 0;
  const rects = boxes.map((box) => box[1]);
  const span = (from: "left" | "top", to: "right" | "bottom"): number =>
    Math.max(...rects.map((rect) => rect[to])) - Math.min(...rects.map((rect) => rect[from]));
  let width = Math.min(span("left", "right"), innerWidth);
  let height = Math.min(span("top", "bottom"), innerHeight);
  // The overflow of the last two, <body> and <html>, is the window's.
  for (const container of lineageOf(card).slice(1, -2)) {
    const { overflow } = getComputedStyle(container);
    const least = /auto|scroll/.test(overflow) ? 0 : LEAST_CROP;
    const room = container.getBoundingClientRect();
    if (overflow === "visible" || !areaOf(room)) continue;
    width = Math.min(width, Math.max(room.width, least));
    height = Math.min(height, Math.max(room.height, least));
  }
  // Rounded, so that cards side by side are equal.
  return Math.min(1, Math.round((1000 * shown) / Math.min(sum(rects, areaOf), width * height)) / 1000);
}
