// A run's files and figures. An image is only ever an <img>, in which an SVG runs and fetches nothing.

import { get } from "./api.js";
import { output } from "./code.js";
import { h } from "./dom.js";
import { bytes, counted, short } from "./format.js";
import { facts, folded, later, note, section } from "./parts.js";
import { link } from "./route.js";
import { sheet } from "./sheet.js";

const [MAX_PREVIEWS, BRIEF_ROWS] = [6, 10];

function preview(path, file, rows) {
  const image = () => {
    const onerror = ({ target }) => target.replaceWith(note("This image cannot be read."));
    return h("img", { src: `image/${path}`, alt: file.name, onerror });
  };
  return h(
    ".preview",
    file.image && image(),
    file.tables?.map((it) => sheet(it, rows)),
    file.text && output(file.text),
    file.note && note(file.note),
  );
}

const download = (path) => h("a.button", { href: `download/${path}`, download: true }, "Download");

function card({ path, name, size, kept }, previews) {
  const title = h("a", { href: link(path) }, name);
  const body =
    previews && later(get(`preview/${path}`).then((it) => preview(path, it, BRIEF_ROWS)));
  return h(
    ".file",
    h("header", title, h("span.note", bytes(size)), kept ? download(path) : note("not kept")),
    body,
  );
}

export function gallery(run) {
  const all = [...run.files, ...run.figures];
  if (!all.length) return null;
  const rest = all.splice(MAX_PREVIEWS);
  return section(
    "Files",
    h(
      ".gallery",
      all.map((it) => card(it, true)),
    ),
    rest.length > 0 &&
      folded(counted(rest.length, "more file"), () =>
        h(
          ".gallery",
          rest.map((it) => card(it, false)),
        ),
      ),
  );
}

export async function fileView({ name, parts: [run, position] }) {
  const path = `${name}/${run}/${position}`;
  const file = await get(`preview/${path}`);
  const crumbs = [
    h("a", { href: "#/" }, "Runs"),
    h("a", { href: link(`run/${run}`) }, `run ${short(run)}`),
    h("span", name),
  ];
  const head = h(
    "header.subject",
    h("nav.crumbs", { "aria-label": "Breadcrumbs" }, crumbs),
    h(".headline", h("h1", file.name), file.kept && download(path)),
    facts({ Size: bytes(file.size), "SHA-256": h("code", file.sha256) }),
  );
  return {
    title: file.name,
    node: h(".page", head, h(".file.whole", preview(path, file, Infinity))),
  };
}
