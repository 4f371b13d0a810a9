// Builds the parts of a message. Text only ever becomes text nodes, and is never parsed as HTML.

const TAGS = { bold: "strong", italic: "em", strikethrough: "s", code: "code", pre: "pre", blockquote: "blockquote" };
const LINK_OR_COMMAND = /(https?:\/\/[^\s<>«»"]*[^\s<>«»".,;:!?)\]']|(?<=^|\s)\/[a-z_]{2,32}(?![\w/]))/;
const LONGEST_SIDE = 2048;
const SMALL_PHOTO_BYTES = 1_000_000;

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const isPicture = (type) => /^image\/(jpeg|png|gif|webp)$/.test(type);

const link = (href, ...children) =>
  element("a", { href, target: "_blank", rel: "noopener noreferrer", title: href }, ...children);

/** Returns the nodes of the shop's text. A span is `[kind, start, end, url]`, in code points. */
export function formatted({ text, spans = [] }, runCommand) {
  const characters = [...text];
  const upcoming = [...spans];

  function plain(start, end, isLiteral) {
    const words = characters.slice(start, end).join("");
    if (isLiteral) return [words];
    return words.split(LINK_OR_COMMAND).map((piece, n) => {
      if (n % 2 === 0) return piece;
      return piece[0] === "/" ? element("button", { onclick: () => runCommand(piece) }, piece) : link(piece, piece);
    });
  }

  function between(at, end, isLiteral) {
    const nodes = [];
    while (upcoming.length && upcoming[0][1] < end) {
      const [kind, start, stop, url] = upcoming.shift();
      const inner = between(start, stop, isLiteral || ["code", "pre", "text_link"].includes(kind));
      const node = /^https?:/i.test(url) ? link(url, ...inner) : element(TAGS[kind] ?? "span", {}, ...inner);
      nodes.push(...plain(at, start, isLiteral), node);
      at = stop;
    }
    return [...nodes, ...plain(at, end, isLiteral)];
  }

  return between(0, characters.length, false);
}

/** Returns a picture, or else a button that plays or saves the file. `load` gives its blob. */
export function attachment({ name, type }, load, goneText) {
  const box = element("div", { className: "file plain" });
  const player = { video: "video", audio: "audio" }[type.split("/")[0]];
  const show = (node) => {
    box.className = "file";
    box.replaceChildren(node);
  };
  // After any other failure the button stays, and a tap on it tries again.
  const failed = ({ key }) => key === "gone" && box.replaceChildren(`${name}: ${goneText}`);
  const withAddress = (use) => load().then((blob) => use(URL.createObjectURL(blob)), failed);
  const open = (src) =>
    player
      ? show(element(player, { src, controls: true, autoplay: true, ariaLabel: name }))
      : element("a", { href: src, download: name }).click();

  box.append(element("button", { onclick: () => withAddress(open) }, `${player ? "▶" : "↓"} ${name}`));
  if (isPicture(type)) {
    withAddress((src) => {
      const picture = element("img", { src, alt: name });
      picture.onload = () => show(element("a", { href: src, target: "_blank" }, picture));
    });
  }
  return box;
}

/** Returns a smaller copy of a camera's photo, or else the file itself. */
export async function shrunk(file) {
  if (!/^image\/(jpeg|heic|heif)$/.test(file.type) || file.size < SMALL_PHOTO_BYTES) return file;
  try {
    const photo = await createImageBitmap(file);
    const scale = Math.min(1, LONGEST_SIDE / Math.max(photo.width, photo.height));
    const canvas = new OffscreenCanvas(Math.ceil(photo.width * scale), Math.ceil(photo.height * scale));
    canvas.getContext("2d").drawImage(photo, 0, 0, canvas.width, canvas.height);
    const blob = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.88 });
    return new File([blob], file.name.replace(/\.\w+$/, ".jpg"), { type: blob.type });
  } catch {
    return file; // This browser cannot read it, so the shop gets it as a document.
  }
}
