import { click, DAY, HOUR, impression, MINUTE, prediction, price } from "../../support/events.ts";

// Traffic of any size whose dataset does not depend on when it arrives, and whose visits an oracle can take one by one.

const ITEMS = 100;

/** With known arrivals, so it is imported. */
export const priceHistory = (random, start) =>
  Array.from({ length: 3 * ITEMS }, (_, number) => {
    const time = start - 6 * HOUR + random.between(0, DAY);
    return price(`price-${number}`, time, random.between(1, 99), {
      key: `item-${number % ITEMS}`,
      received_at: time + MINUTE,
    });
  });

/** The id of an impression that was clicked in time ends in `+`. `earlier` is for sending before the impressions. */
export function visit(random, number, start) {
  const [time, first] = [start + random.between(0, DAY), random.between(0, ITEMS - 10)];
  const shared = { user_id: `user-${number}`, consent: true, request_id: `request-${number}` };
  const delays = Array.from({ length: 10 }, () =>
    random.chance(0.25) ? random.pick([MINUTE, MINUTE, HOUR, HOUR + 1]) : undefined,
  );
  const impressions = delays.map((delay, position) =>
    impression(`${number}.${position}${delay <= HOUR ? "+" : "-"}`, time + position, {
      ...shared,
      item_id: `item-${first + position}`,
      position,
    }),
  );
  const candidates = impressions.map(({ item_id }) => ({ item_id, score: random.between(1, 999) / 1000 }));
  const clicks = impressions.flatMap(({ id, time }, position) =>
    delays[position] ? click(id, time + delays[position], { value: 1 }) : [],
  );
  return { earlier: [prediction(`${number}`, time - 50, candidates, shared), ...clicks], impressions };
}
