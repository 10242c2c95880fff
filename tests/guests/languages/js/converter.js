import { Reject, Schema } from "weir";

export default class Verbs {
  constructor(config) {
    this.table = new Schema(config.table, { id: "int64", name: "text", raw: "bytes" }, { key: ["id"] });
  }

  convert(message, changes) {
    const [verb, key, name] = message.text().split(" ");
    const id = Number(key);
    changes.committed = new Date(1_700_000_000_250);
    if (verb === "insert") changes.insert(this.table, { id, name, raw: message.value });
    else if (verb === "name") changes.update(this.table, { id }, { name });
    else if (verb === "delete") changes.delete(this.table, { id });
    else if (verb === "truncate") changes.truncate(this.table);
    else throw new Reject(`unknown verb in ${message.origin}`);
  }
}
