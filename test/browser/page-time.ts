/** Stops the clock by which the browser client measures intervals, so that no step of a test can take too long. */
export const stopTime = (page) =>
  page.evaluate(() => {
    window.stoppedAt = performance.now();
    performance.now = () => stoppedAt;
  });

export const passTime = (page, ms) =>
  page.evaluate((passed) => {
    window.stoppedAt += passed;
  }, ms);

export const resumeTime = (page) => page.evaluate(() => delete performance.now);
