import { Fatal, Reject } from "weir";

export default class Conformance {
  constructor(config, table) {
    this.suffix = config.suffix;
    this.table = table.name;
    if (table.name === "users") {
      table.output.name = "people";
      table.output.remove("secret");
      table.output.copy("email", "domain");
      this.tags = table.addOutput("tags");
      this.tags.copy("id");
      this.tags.add("tag", "text");
      this.tags.key = ["id", "tag"];
    } else if (table.name !== "every") {
      table.column("note");
    }
  }

  apply(row) {
    if (this.table === "users") return this.user(row);
    if (this.table === "every") this.every(row);
    else ["/", "js"].forEach((end) => row.update("note", (it) => it + end));
    return true;
  }

  every(row) {
    const negate = (it) => (it.startsWith("-") ? it.slice(1) : `-${it}`);
    row.update("id", (it) => it + 0);
    row.update("yes", (it) => !it);
    row.update("big", (it) => BigInt(it) + 1n);
    row.update("huge", (it) => BigInt(it) - 1n);
    row.update("single", (it) => it * 2);
    row.update("double", (it) => it / 2);
    row.update("price", negate);
    row.update("name", (it) => it + this.suffix);
    row.update("blob", (it) => it.toReversed());
    row.update("doc", (it) => `[${it}]`);
    row.update("day", (it) => new Date(it.getTime() + 86_400_000));
    row.update("span", negate);
    row.update("at", (it) => it);
    row.update("instant", (it) => new Date(it.getTime() + 1000));
  }

  user(row) {
    row.update("domain", (it) => it.split("@")[1] ?? null);
    if (!row.get("EMAIL")?.includes("@")) row.set("email", null);
    for (const tag of row.get("tags")?.split(" ") ?? []) row.emit(this.tags, { tag });
    const flag = row.get("flag");
    if (flag === 6) throw new Fatal("no more");
    if (flag === 7) throw new Reject("not this one");
    if (flag === 8) throw new RangeError("too much");
    if (flag === 9) row.set("flag", "nine");
    return flag === 0;
  }
}
