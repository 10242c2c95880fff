import { send } from "weir/http";

export default class Post {
  constructor(config) {
    this.url = config.url;
  }

  notify({ raised, pipeline, kind, severity, message }) {
    send("POST", this.url, { body: `${Math.floor(raised / 1000)} ${pipeline} ${kind} ${severity} ${message}` }).check();
  }
}
