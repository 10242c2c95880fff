import type { Row } from "weir";

/** Returns true to keep the row, or false to drop it. */
export default function apply(row: Row): boolean {
  // if (row.get("flag") !== 0) return false;
  // row.update("email", (email) => email.toLowerCase());
  return true;
}
