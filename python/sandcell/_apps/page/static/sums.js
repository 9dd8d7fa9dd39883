// Exact sums of decimal numbers, which come and go as text. Money does not survive floating point.

const decimals = (text) => text.split(".")[1]?.length ?? 0;

function scaled(text, places) {
  const [whole, fraction = ""] = text.split(".");
  return BigInt(whole + fraction.padEnd(places, "0"));
}

function written(value, places) {
  const size = value < 0n ? -value : value;
  const unit = 10n ** BigInt(places);
  const fraction = places ? `.${String(size % unit).padStart(places, "0")}` : "";
  return `${value < 0n ? "-" : ""}${(size / unit).toLocaleString("en-US")}${fraction}`;
}

/** The sum. If some are negative, the sum without signs follows, since those could hide others. */
export function total(texts) {
  const places = texts.reduce((most, it) => Math.max(most, decimals(it)), 0);
  let [net, size] = [0n, 0n];
  for (const text of texts) {
    const value = scaled(text, places);
    net += value;
    size += value < 0n ? -value : value;
  }
  const unsigned = net === size ? "" : ` (${written(size, places)} without signs)`;
  return written(net, places) + unsigned;
}

/** Orders two numbers. */
export function compare(one, other) {
  const places = Math.max(decimals(one), decimals(other));
  const difference = scaled(one, places) - scaled(other, places);
  return Number(difference > 0n) - Number(difference < 0n);
}

/** Each argument that a rule bounds in any of the rows, with its sum over all of them. */
export function totals(rows, names = new Set(rows.flatMap((it) => it.amounts))) {
  return [...names].map((name) => {
    const cells = rows.map((it) => it.cells.get(name)).filter((it) => it?.is_number);
    return [name, total(cells.map((it) => it.text))];
  });
}
