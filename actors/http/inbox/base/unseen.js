// Finding the characters that hide or reorder text, so that what a person reads is all that there is.
//
// Those are controls, format characters, odd spaces and blank glyphs. A few of them are part of ordinary writing in
// one position: the CR of a CRLF, the joiners and selectors inside an emoji, and a joiner after a letter of a script
// that spells with them. There they pass, and anywhere else they are found.

const JOINING_SCRIPTS = "Arab Syrc Nkoo Mong Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Mymr Khmr";
const JOINING = JOINING_SCRIPTS.replace(/(\w+) ?/g, "\\p{Script=$1}");
const ORDINARY = [
  /\r(?=\n)/u,
  /[\ufe0e\ufe0f](?<=\p{Extended_Pictographic}.)/u,
  /\ufe0f(?<=[#*0-9].)(?=\u20e3)/u,
  /\u200d(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?.)(?=\p{Extended_Pictographic})/u,
  new RegExp(`[\\u200c\\u200d](?<=[${JOINING}].)`, "u"),
  // The flags of England, Scotland and Wales are spelled with invisible letters.
  new RegExp(String.raw`(?=\u{1f3f4}\u{e0067})\p{RGI_Emoji_Tag_Sequence}`, "v"),
];
const SUSPECT = /(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u;
// A pile of accents on one letter is drawn over the lines around it, so each after the fifth is found too.
const PILED = /\p{M}(?<=\p{M}{6})/u;
const anyOf = (patterns) => patterns.map((one) => one.source).join("|");
const SCAN = new RegExp(`${anyOf(ORDINARY)}|(${anyOf([SUSPECT, PILED])})`, "gv");

/** The matches of a text's unseen characters, in order. */
export function* unseenIn(text) {
  for (const found of text.matchAll(SCAN)) if (found[1]) yield found;
}

export const replaceUnseen = (text, by) => text.replace(SCAN, (all, unseen) => (unseen ? by(unseen) : all));

const hex = (number) => number.toString(16).padStart(4, "0");

export const codeOf = (character) => `U+${hex(character.codePointAt(0)).toUpperCase()}`;

/** Where a character cannot be marked, as in a text box, its code stands in brackets. */
export const bracketed = (character) => `⟦${codeOf(character)}⟧`;

const CODE = /⟦(?=U\+((?:10|[0-9A-F])?[0-9A-F]{4})⟧)/g;

/** A text for a text box, which would drop each CR. A bracket that would read as a code gets a code itself. */
export const withCodes = (text) =>
  replaceUnseen(text.replace(CODE, bracketed), bracketed).replaceAll("\r", bracketed);

export const withoutCodes = (text) =>
  text.replace(new RegExp(`${CODE.source}.+?⟧`, "g"), (_, code) => String.fromCodePoint(parseInt(code, 16)));

/** JSON for a text box, with each unseen character written as its escape. */
export function editableJson(value) {
  const escape = (unit) => `\\u${hex(unit.charCodeAt(0))}`;
  return replaceUnseen(JSON.stringify(value, null, 2), (found) => found.split("").map(escape).join(""));
}

/** About the first `length` characters. A cut inside an emoji would leave parts that count as unseen. */
export function start(text, length) {
  if (text.length <= length) return text;
  const cut = new Intl.Segmenter().segment(text.slice(0, length + 2)).containing(length).index;
  return text.slice(0, cut || length);
}
