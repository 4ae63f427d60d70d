import type { JSX } from "preact";
import { change, type Route } from "../route.ts";

/** Those of `names` that the address gives a value. */
export const filtersOf = ({ query }: Route, names: string[]): Record<string, string> =>
  Object.fromEntries(names.flatMap((name) => (query[name] ? [[name, query[name]]] : [])));

/** A button for each filter, which removes it. */
export const Filters = ({ route, filters }: { route: Route; filters: Record<string, string> }): JSX.Element => (
  <>
    {Object.entries(filters).map(([name, value]) => (
      <button
        key={name}
        type="button"
        aria-label={`Remove the filter ${name}: ${value}`}
        onClick={() => change(route, { [name]: null })}
      >
        {name}: {value} ×
      </button>
    ))}
  </>
);
