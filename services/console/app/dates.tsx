import { type ComponentChildren, Fragment, options } from "preact";

// Browsers break a line after any hyphen, and so inside a date. A non-breaking hyphen would spoil copying and searching,
// so each date is wrapped in an element that does not break. Dates also come inside the server's sentences, on any page,
// which is why this is done for all text as it is rendered.

const DATE = /(\d{4}-\d\d-\d\d(?:[T\s]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|\sUTC)?)?)/;
const LEFT_AS_TEXT = new Set(["time", "option", "textarea"]);
/** Longer text is a payload, which could hold thousands of dates. */
const MAX_LENGTH = 20_000;

function wrapDates(children: ComponentChildren): ComponentChildren {
  if (Array.isArray(children)) return children.map(wrapDates);
  if (typeof children !== "string" || children.length > MAX_LENGTH || !DATE.test(children)) return children;
  return <span>{children.split(DATE).map((part, index) => (index % 2 ? <time key={index}>{part}</time> : part))}</span>;
}

export function keepDatesWhole(): void {
  const earlierHook = options.vnode;
  options.vnode = (vnode) => {
    const { type, props } = vnode;
    if (props?.children && (type === Fragment || (typeof type === "string" && !LEFT_AS_TEXT.has(type))))
      props.children = wrapDates(props.children);
    earlierHook?.(vnode);
  };
}
