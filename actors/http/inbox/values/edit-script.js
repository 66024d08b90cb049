// The fewest lines to remove and add that turn one text into another, by Myers's algorithm.
//
// Think of a grid with the old lines along x and the new along y. A step right removes a line, a step down adds
// one, and where two lines are equal a diagonal step is free. For each number of edits in turn, the search notes
// how far it can get on each diagonal k = x − y, until it reaches the far corner.

// The search takes time and memory by the square of this. Beyond it, every line counts as replaced.
const MOST_EDITS = 2000;

/** Rows of `{line, number, sign}`. The sign is "−", "+", or undefined for a line that both have. */
export function editScript(old, fresh) {
  const removed = (x) => ({ line: old[x], number: x + 1, sign: "−" });
  const added = (y) => ({ line: fresh[y], number: y + 1, sign: "+" });
  const rounds = search(old, fresh);
  if (!rounds) return [...old.map((_, x) => removed(x)), ...fresh.map((_, y) => added(y))];

  const rows = [];
  for (let edits = rounds.length - 1, k = old.length - fresh.length; edits >= 0; edits--) {
    const { from, down } = lastEdit(rounds, edits, k);
    for (let y = reached(rounds, edits, k) - k - 1; y >= from - k; y--)
      rows.push({ line: fresh[y], number: y + 1 });
    if (edits > 0) rows.push(down ? added(from - k - 1) : removed(from - 1));
    k += down ? 1 : -1;
  }
  return rows.reverse();
}

/** For each number of edits, the furthest x on each of the diagonals from −edits to edits. */
function search(old, fresh) {
  const rounds = [];
  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    rounds.push(new Int32Array(edits + 1));
    for (let k = -edits; k <= edits; k += 2) {
      let x = lastEdit(rounds, edits, k).from;
      while (x < old.length && old[x] === fresh[x - k]) x++;
      rounds[edits][(k + edits) / 2] = x;
      if (x === old.length && x - k === fresh.length) return rounds;
    }
  }
  return null;
}

const reached = (rounds, edits, k) => (Math.abs(k) > edits ? -1 : rounds[edits][(k + edits) / 2]);

/** Whether the best way onto a diagonal is a step down, and the x at which that step or the one right lands. */
function lastEdit(rounds, edits, k) {
  const [left, above] = [reached(rounds, edits - 1, k - 1), reached(rounds, edits - 1, k + 1)];
  return left < above ? { down: true, from: above } : { down: false, from: left + 1 };
}
