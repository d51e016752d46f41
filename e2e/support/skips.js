// Decides what becomes of a test that this system cannot run.

/**
 * Gives a test's `skip` option, which is the reason if the test cannot run. `.ci/run` sets CONVENE_NO_SKIPS, and then
 * the file fails instead.
 * @param {boolean} canRun
 * @param {string} reason
 */
export function skipUnless(canRun, reason) {
  if (canRun) return false;
  if (!process.env.CONVENE_NO_SKIPS) return reason;
  throw new Error(`A test cannot run, because ${reason}. CONVENE_NO_SKIPS forbids skipping it.`);
}
