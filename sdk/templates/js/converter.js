import { Reject, Schema } from "weir";

const pairs = new Schema("pairs", { name: "text", value: "text" }, { key: ["name"] });

/** Reads messages such as `colour=red`. */
export default class Pairs {
  /**
   * @param {import("weir").Message} message
   * @param {import("weir").Changes} changes
   */
  convert(message, changes) {
    const [name, ...rest] = message.text().split("=");
    if (rest.length === 0) throw new Reject("the message has no `=`");
    changes.insert(pairs, { name, value: rest.join("=") });
  }
}
