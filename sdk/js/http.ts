/** Requests to the hosts and ports that the manifest's `allow.http` lists. */

import * as host from "weir:plugin/http@1.0.0";
import type * as wit from "weir:plugin/types@1.0.0";

import { Fatal, Retry } from "./errors.ts";
import { encoder, own } from "./values.ts";

const SHOWN_CHARACTERS = 500;

export interface Options {
  headers?: { [name: string]: string };
  body?: Uint8Array | string;
}

export class Response {
  readonly status: number;
  /** Names are in lower case. */
  readonly headers: { [name: string]: string | undefined };
  readonly body: Uint8Array;

  constructor({ status, headers, body }: ReturnType<typeof host.send>) {
    this.status = status;
    this.headers = Object.fromEntries(headers);
    this.body = own(body);
  }

  text(): string {
    return new TextDecoder().decode(this.body);
  }

  /** Throws for any status but 2xx: `Retry` for 408, 429 and 5xx, and otherwise `Fatal`. */
  check(): this {
    if (this.status >= 200 && this.status < 300) return this;
    const Kind = this.status === 408 || this.status === 429 || this.status >= 500 ? Retry : Fatal;
    throw new Kind(`the server answered ${this.status}: ${this.text().slice(0, SHOWN_CHARACTERS)}`);
  }
}

/** Returns a response of any status. Throws `Retry` if the server cannot be reached. */
export function send(method: string, url: string, { headers = {}, body = "" }: Options = {}): Response {
  try {
    const bytes = typeof body === "string" ? encoder.encode(body) : body;
    return new Response(host.send({ method, url, headers: Object.entries(headers), body: bytes }));
  } catch (error) {
    const { payload } = error as { payload?: wit.Error };
    throw payload ? new (payload.tag === "retry" ? Retry : Fatal)(payload.val) : error;
  }
}
