/** Turns what the user's code throws into the interface's error. */

import type * as wit from "weir:plugin/types@1.0.0";

import { Fatal, Reject, Retry } from "./errors.ts";

/** For each line of the bundle, the `file:line` that it came from, unless that is the SDK's. */
declare const weirLines: (string | null)[];

const SHOWN_FRAMES = 12;

export function guard<T>(work: () => T, unexpected: wit.Error["tag"] = "fatal", where = (): string => ""): T {
  try {
    return settled(work());
  } catch (error) {
    const own = error instanceof Retry ? "retry" : error instanceof Reject ? "reject" : error instanceof Fatal ? "fatal" : null;
    const message = where() + (own ? (error as Error).message : String(error)) + (own === "retry" ? "" : frames(error));
    throw { tag: own ?? unexpected, val: message.toWellFormed() } satisfies wit.Error;
  }
}

/** Otherwise a change would count as loaded before it was. */
export function settled<T>(result: T): T {
  if (result instanceof Promise) throw new Fatal("a plugin's functions cannot be async");
  return result;
}

function frames(error: unknown): string {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  const shown = Array.from(stack.matchAll(/^(.*?)@.*bundle\.js:(\d+):\d+$/gm), ([, name, line]) => {
    const place = weirLines[Number(line) - 1];
    return place ? `\n  in ${name || "a function"}, at ${place}` : "";
  });
  return shown.filter(Boolean).slice(0, SHOWN_FRAMES).join("");
}
