/**
 * Returns true to keep the row, or false to drop it.
 *
 * @param {import("weir").Row} row
 * @returns {boolean}
 */
export default function apply(row) {
  // if (row.get("flag") !== 0) return false;
  // row.update("email", (email) => email.toLowerCase());
  return true;
}
