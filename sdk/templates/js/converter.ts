import { type Changes, type Converter, type Message, Reject, Schema } from "weir";

const pairs = new Schema("pairs", { name: "text", value: "text" }, { key: ["name"] });

/** Reads messages such as `colour=red`. */
export default class Pairs implements Converter {
  convert(message: Message, changes: Changes): void {
    const [name, ...rest] = message.text().split("=");
    if (rest.length === 0) throw new Reject("the message has no `=`");
    changes.insert(pairs, { name, value: rest.join("=") });
  }
}
