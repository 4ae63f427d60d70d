/** An element that gives a card its size, its rectangle, the part of that which is in the window, and the card's lineage. */
export type Box = [element: Element, whole: DOMRect, inWindow: DOMRect, ancestors: Element[]];

export const areaOf = (rect: DOMRect): number => rect.width * rect.height;

/** The element and its ancestors as they are rendered, through slots and shadow roots. */
export const lineageOf = (element?: Element | null): Element[] =>
  element
    ? [element, ...lineageOf(element.assignedSlot ?? element.parentElement ?? (element.parentNode as ShadowRoot)?.host)]
    : [];
