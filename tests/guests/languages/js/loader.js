import { send } from "weir/http";

export default class Lines {
  held = "";

  constructor(config) {
    this.url = config.url;
  }

  prepare({ source, changes }) {
    const line = ({ operation, before, after, position: at }) => {
      const words = [source, operation, (after ?? before)?.get("id"), after && (after.get("note") ?? "NULL")];
      words.push(at && `@${at.transaction}.${at.row}.${at.output}`);
      return `${words.filter((it) => it !== undefined).join(" ")}\n`;
    };
    return changes.map(line).join("");
  }

  load(_table, prepared) {
    this.held += new TextDecoder().decode(prepared);
  }

  flush() {
    send("POST", this.url, { headers: { "x-from": "js" }, body: this.held }).check();
    this.held = "";
  }
}
