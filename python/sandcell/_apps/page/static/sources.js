// What a run could read, the Python in which it ran, and the check that judged it.

import { get } from "./api.js";
import { plain } from "./code.js";
import { h } from "./dom.js";
import { bytes, counted } from "./format.js";
import { facts, folded, later, note, notice, table } from "./parts.js";

const row = ({ name, size, sha256 }) => [
  name,
  bytes(size),
  sha256 ? h("code.note", { title: sha256 }, sha256.slice(0, 16)) : "not taken",
];

function draw({ files, more, notes, python, packages, verifier }) {
  const versions = packages.map(([name, version]) => `${name} ${version}`).join("\n");
  const check = verifier && h("code", { title: verifier.sha256 }, verifier.name);
  return h(
    ".sources",
    files.length
      ? table(["File that it could read", "Size", "SHA-256"], files.map(row))
      : note("No file is recorded."),
    more > 0 && note(`And ${counted(more, "more file")}, which store.run(id).sources lists.`),
    notes.map((it) => notice("wait", it)),
    facts({ Python: python, "Checked by": check }),
    versions && folded(counted(packages.length, "package"), () => plain(versions)),
  );
}

export const sources = (run) => folded("Sources", () => later(get(`sources/${run}`).then(draw)));
