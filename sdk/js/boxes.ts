/** One of the elements that give a card its size. `ancestors` are the card's, as `lineageOf` gives them. */
export type Box = [element: Element, whole: DOMRect, inWindow: DOMRect, ancestors: Element[]];

export const areaOf = (rect: DOMRect): number => rect.width * rect.height;

/** The element and its ancestors as they are rendered, through slots and shadow roots. */
export const lineageOf = (element?: Element | null): Element[] =>
  element
    ? [element, ...lineageOf(element.assignedSlot ?? element.parentElement ?? (element.parentNode as ShadowRoot)?.host)]
    : [];
