import { expect, test } from "vitest";
import { openConsole } from "../support/console.ts";
import { startJoinery } from "../support/harness.ts";

test("a form takes another value at once, however soon after the last", async () => {
  const page = await openConsole(await startJoinery(), "privacy");
  page.on("dialog", (dialog) => dialog.accept());
  const [field, receipts] = [page.getByLabel("User id"), page.locator("summary")];
  await page.see("No erasure has been requested");
  // The time of a double tap then never ends. Without timers, the page still draws in microtasks.
  await page.evaluate("window.setTimeout = () => 0");
  for (const [index, id] of ["ana", "bob"].entries()) {
    await field.fill(id);
    await field.press("Enter");
    await receipts.nth(index).waitFor();
    await page.see("Recorded");
  }
  expect(await receipts.count()).toBe(2);
});
