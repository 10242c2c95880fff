/** Writes each alert to weir's log. */
export default class Log {
  /**
   * `send` from "weir/http" can pass it on.
   *
   * @param {import("weir").Alert} alert
   */
  notify(alert) {
    console.log(`alert from ${alert.pipeline}: ${alert.kind}: ${alert.message}`);
  }
}
