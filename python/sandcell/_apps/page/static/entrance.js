// Keeps the view that the address names. A link that differed only in that would load nothing.

document.querySelector("a").href = `./${location.search ? "" : "?open"}${location.hash}`;
