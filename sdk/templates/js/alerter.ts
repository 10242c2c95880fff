import type { Alert, Alerter } from "weir";

/** Writes each alert to weir's log. */
export default class Log implements Alerter {
  /** `send` from "weir/http" can pass it on. */
  notify(alert: Alert): void {
    console.log(`alert from ${alert.pipeline}: ${alert.kind}: ${alert.message}`);
  }
}
