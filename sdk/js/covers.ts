// Whether what is painted over a card hides it.

import { areaOf, type Box, lineageOf } from "./boxes.ts";
import { LEAST_OPACITY } from "./limits.ts";

type Layer = [Element, DOMRect];

/** What an element paints: itself and its pseudo-elements. */
const PARTS = [null, ":before", ":after"];

/** The cards that have been measured. In a stack of them, the top one covers the others. */
export const cards = new WeakSet<Element>();

/** The page is searched once for all the cards that are measured in a frame. */
let layers: Layer[] | undefined;

/** The elements that may have `pointer-events: none` on a part that covers something. */
function layersIn(root: ParentNode, found: Layer[]): Layer[] {
  for (const element of root.querySelectorAll("*")) {
    const style = getComputedStyle(element);
    if (style.pointerEvents === "none" || style.position !== "static")
      found.push([element, element.getBoundingClientRect()]);
    if (element.shadowRoot) layersIn(element.shadowRoot, found);
  }
  return found;
}

/**
 * Hit tests skip elements with `pointer-events: none`. This overrides that property on the box and on what overlaps it,
 * with animations that the caller cancels. Unlike a style sheet or an attribute, an animation restyles nothing else and
 * changes nothing in the DOM.
 */
export function exposeToHits(box: Box): Animation[] {
  const [target, , part, ancestors] = box;
  if (!layers) {
    layers = layersIn(document, []);
    setTimeout(() => (layers = undefined));
  }
  const near = layers.flatMap(([element, rect]) =>
    rect.left < part.right && rect.right > part.left && rect.top < part.bottom && rect.bottom > part.top ? element : [],
  );
  return [...near, ...lineageOf(target)].flatMap((element) =>
    PARTS.flatMap((pseudoElement) =>
      getComputedStyle(element, pseudoElement).pointerEvents === "none" &&
      // A hit does not tell which pseudo-element it is on, so a clear one in front would pass for an opaque one behind.
      // Ancestors are skipped: they are behind the card, and all their descendants would be restyled.
      (pseudoElement ? isOpaque(element, pseudoElement, 0, 0, box) : element === target || !ancestors.includes(element))
        ? // `visible` acts like `auto`, but lets `isOpaque` recognise an element that was overridden.
          element.animate({ pointerEvents: ["visible", "visible"] }, { pseudoElement, duration: 1 })
        : [],
    ),
  );
}

/** The alpha of a computed colour, such as `rgba(0, 0, 0, 0.5)` or `oklch(0.2 0 0 / 0.5)`. It is 1 if none is given. */
const alphaOf = (colour: string): number => +(/(rgba.*,|\/) (.*)\)/.exec(colour)?.[2] ?? 1);

/** The alpha of a picture's pixel at a point of the window, or undefined if it cannot be read, as from another origin. */
function pixelAlpha(picture: Element, rect: DOMRect, x: number, y: number): number | undefined {
  try {
    // A copy is read, since asking the page's canvas for a context would fix which kind it has.
    const copy = new OffscreenCanvas(1, 1).getContext("2d") as OffscreenCanvasRenderingContext2D;
    copy.drawImage(picture as HTMLImageElement, rect.x - x, rect.y - y, rect.width, rect.height);
    return (copy.getImageData(0, 0, 1, 1).data[3] as number) / 255;
  } catch {
    // An image of one pixel is a spacer, and one of none is broken.
    return (picture as HTMLImageElement).naturalWidth < 2 ? 0 : undefined;
  }
}

/** Whether an element or one of its pseudo-elements would hide the card at a point, if it were in front there. */
function isOpaque(
  element: Element,
  pseudo: string | null,
  x: number,
  y: number,
  [, whole, part, ancestors]: Box,
): unknown {
  const rect = element.getBoundingClientRect();
  const branch = lineageOf(element).filter((each) => !ancestors.includes(each));
  const style = getComputedStyle(element, pseudo);
  const area = pseudo ? parseFloat(style.width) * parseFloat(style.height) : areaOf(rect);
  // A hit may be on a pseudo-element, as with a stretched link, and then the element's own background is elsewhere.
  const isAtPoint = pseudo
    ? area >= areaOf(part)
    : branch[0] && rect.left < x && rect.right > x && rect.top < y && rect.bottom > y;
  if (!isAtPoint) return false;
  const styles = branch.map((each) => getComputedStyle(each));
  if (pseudo) styles.push(style);
  // A layer that is blended, masked or blurred to a glow lets through what is behind it.
  const strength = styles.reduce(
    (product, each) =>
      each.mixBlendMode !== "normal" || /\(/.test(each.maskImage) || /blur\([1-9]/.test(each.filter)
        ? 0
        : product * +each.opacity,
    +style.fillOpacity,
  );
  // A picture that cannot be read is taken as opaque. But one that lets clicks through is a watermark or a texture,
  // unless it is scaled to cover its box, as a photograph is.
  const unreadableAlpha = +(
    !/none|visible/.test(style.pointerEvents) || /cover/.test(style.objectFit + style.backgroundSize)
  );
  // Every element has a `fill`, and only the shapes of SVG paint it.
  const fill = (element as SVGGeometryElement).pathLength && style.fill;
  const image = fill || style.backgroundImage;
  const colour = /none|url/.test(fill) ? 0 : alphaOf(fill || style.backgroundColor);
  const pixel = element.matches("canvas,img,image,iframe") ? (pixelAlpha(element, rect, x, y) ?? unreadableAlpha) : 0;
  // A layer of about the card's size that scrolls with it is its caption, badge or frame, unless it is solid.
  const isOfTile =
    area < 2 * areaOf(whole) &&
    !styles.some((each) => /fixed|sticky/.test(each.position)) &&
    !branch.some((each) => cards.has(each));
  if (isOfTile) return Math.max(colour, +element.matches("canvas") * pixel) * strength >= 1;
  // A gradient that fades out hides nothing.
  const isFilled =
    element.matches("video") ||
    /blur\([1-9]/.test(style.backdropFilter) ||
    (!/^none$|rgba| \/ /.test(image) && (!/url/.test(image) || unreadableAlpha));
  return Math.max(colour, pixel, +isFilled) * strength >= LEAST_OPACITY;
}

/** Whether an element that is hit before the card at a point hides it there. */
export const hides = (element: Element, x: number, y: number, box: Box): unknown =>
  PARTS.some((pseudo) => isOpaque(element, pseudo, x, y, box)) ||
  element.shadowRoot
    ?.elementsFromPoint(x, y)
    .some((inner) => element.shadowRoot?.contains(inner) && hides(inner, x, y, box));
