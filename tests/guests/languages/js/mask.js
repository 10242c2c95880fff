const mask = (email) => `***${email.slice(Math.max(email.indexOf("@"), 0))}`;

export default function apply(row) {
  if (row.get("flag") !== 0) return false;
  row.update("email", mask);
  return true;
}
