import { expect, test } from "vitest";
import { expectUsable, openConsole, PHONE } from "../support/console.ts";
import { by, impression } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";
import { T } from "../support/person.ts";

test("a pasted id is erased with Enter, and a mistyped one after it says that nobody matched", async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post(impression("shown", T, by("ana")));
  const page = await openConsole(joinery, "privacy", { device: PHONE });
  page.on("dialog", (dialog) => dialog.accept());
  const [field, receipts] = [page.getByLabel("User id"), page.locator("summary")];
  for (const [index, id] of [" ana\u200b ", "anna"].entries()) {
    await field.fill(id);
    await field.press("Enter");
    await receipts.nth(index).waitFor();
    await page.see("Recorded");
  }

  await joinery.call("/v1/erasures/runs");
  await page.see("An id may be mistyped");
  await expect
    .poll(() => receipts.allInnerTexts())
    .toEqual([
      expect.stringMatching(/^Nobody matched.*0 rows removed/s),
      expect.stringMatching(/^Verified.*1 row removed/s),
    ]);
  await expectUsable(page, "privacy-nobody-matched");
});
