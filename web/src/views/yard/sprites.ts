// The art. Each letter is one pixel, in the colour that yard.css gives that letter.

export type Art = string[];

const art = (rows: TemplateStringsArray): Art => (rows[0] ?? "").trim().split(/\s+/);

/** `layers` drawn over `base`, each at its column and row. */
function stamped(base: Art, ...layers: [Art, number, number][]): Art {
  const grid = base.map((row) => [...row]);
  for (const [layer, left, top] of layers)
    layer.forEach((row, y) =>
      [...row].forEach((pixel, x) => pixel !== "." && grid[top + y]?.splice(left + x, 1, pixel)),
    );
  return grid.map((row) => row.join(""));
}

const blank = (width: number, height: number): Art => Array<string>(height).fill(".".repeat(width));

const WHEEL = art`
  ..kkk..
  .kgdgk.
  kggdggk
  kddyddk
  kggdggk
  .kgdgk.
  ..kkk..`;
const WHEEL_TURNED = art`
  ..kkk..
  .kdgdk.
  kdgggdk
  kggyggk
  kdgggdk
  .kdgdk.
  ..kkk..`;
const SMALL_WHEEL = art`
  .kk.
  kggk
  kggk
  .kk.`;
const ROD = ["y".repeat(9)];

export const ENGINE = stamped(
  art`
  .....................kkkkk...
  kkkkkkkkkkk..........kdddk...
  kdddddddddk...kkk.....kdk....
  .kbbbbbbbk...kyyyk....kdk....
  .kbllbllbk...kyyyk....kdk....
  .kbllbllbkkkkkkkkkkkkkkkkkk..
  .kbllbllbkhhyhhhhhyhhhkdgdkk.
  .kbbbbbbbkbbybbbbbybbbkdddklk
  .kbbbbbbbkbbybbbbbybbbkdddkk.
  .kbyyyyybkbbybbbbbybbbkdddk..
  .kBBBBBBBkBByBBBBByBBBkdddk..
  kkkkkkkkkkkkkkkkkkkkkkkkkkkk.
  kkddddddddddddddddkyyykkkkdk.
  ..................kkkkk..kddk
  .........................kdgk
  ..........................kkk
  .............................`,
  [WHEEL, 2, 10],
  [WHEEL, 10, 10],
  [ROD, 5, 13],
  [SMALL_WHEEL, 20, 13],
);
export const ENGINE_TURNED = stamped(blank(29, 17), [WHEEL_TURNED, 2, 10], [WHEEL_TURNED, 10, 10], [ROD, 6, 14]);

const TENDER = stamped(
  [
    ...blank(15, 2),
    "kk..........kk.",
    ...Array<string>(9).fill("kbccccccccccbk."),
    "kBBBBBBBBBBBBkk",
    "kkkkkkkkkkkkkk.",
    ...blank(15, 3),
  ],
  [SMALL_WHEEL, 1, 13],
  [SMALL_WHEEL, 9, 13],
);
const QUESTION = art`
  .kk.
  k..k
  ...k
  .kk.
  ....
  .k..`;

/** By tenths of the context. The last is for a context that is not known. */
export const TENDERS: Art[] = [
  ...Array.from({ length: 11 }, (_, tenths) => {
    const coal = ["oOooooOooo", "ooooOooooO", "ooOooooOoo"];
    const load = Array.from({ length: tenths }, (_, row) => coal[(tenths - row) % 3] ?? "");
    return stamped(TENDER, [load, 2, 12 - tenths]);
  }),
  stamped(TENDER, [QUESTION, 5, 4]),
];

export const STEAM = art`
  ..sss..............
  .sssss...ss........
  sssssss.ssss.......
  sssssS.ssssss..ss..
  .SSSS...sssS..ssss.
  .........SS...sssS.
  ...............SS..`;
export const WISP = stamped(blank(19, 7), [["..s", ".s.", ".S.", "..S"], 15, 3]);
export const FROST = stamped(blank(19, 7), [["..i..", "i.i.i", ".iii.", "i.i.i", "..i.."], 14, 1]);

const POST = ["...k...", "..kgk..", ...Array<string>(20).fill("..kwk.."), ".kkkkk.", ".kdddk."];
const lamp = (inside: Art): Art => [".kkkkkkk.", ...inside.map((row) => `k${row}k`), ".kkkkkkk."];
const signal = (inside: Art): Art => stamped(blank(9, 24), [POST, 1, 0], [lamp(inside), 0, 0]);

/** Each has its own shape as well as its colour. */
export const SIGNALS = {
  stop: signal(["rrrwrrr", "rrrwrrr", "rrrwrrr", "rrrwrrr", "rrrrrrr", "rrrwrrr", "rrrrrrr"]),
  caution: signal(["aakkkaa", "aaaaaka", "aaaakaa", "aaakaaa", "aaaaaaa", "aaakaaa", "aaaaaaa"]),
  go: signal(["eeeeeee", "eeweeee", "eewweee", "eewwwee", "eewweee", "eeweeee", "eeeeeee"]),
  off: signal(["ddddddd", "ddddddd", "ddddddd", "ddgggdd", "ddddddd", "ddddddd", "ddddddd"]),
};

export const STATION: Art = [
  `..${"k".repeat(42)}..`,
  `.k${"f".repeat(42)}k.`,
  `k${"F".repeat(44)}k`,
  `${"fw".repeat(23)}`,
  `.Nnn${".".repeat(38)}nnN.`,
  `.Nn${".".repeat(40)}nN.`,
  ...Array<string>(19).fill(`.N${".".repeat(42)}N.`),
  "c".repeat(46),
  "g".repeat(46),
  "g".repeat(46),
];

export const CARRIAGE = stamped(
  art`
  .kkkkkkkkkkkkkkkkkkkk.
  kddddddddddddddddddddk
  .kbbbbbbbbbbbbbbbbbbk.
  .kbLLLbLLLbbLLLbLLLbk.
  .kbLLLbLLLbbLLLbLLLbk.
  .khhhhhhhhhhhhhhhhhhk.
  .kBBBBBBBBBBBBBBBBBBk.
  kkkkkkkkkkkkkkkkkkkkkk
  ......................
  ......................
  ......................`,
  [SMALL_WHEEL, 3, 7],
  [SMALL_WHEEL, 15, 7],
);

export const DOCK = art`
  ........kkkkkk........
  .....kkkggggggkkk.....
  ..kkkggggggggggggkkk..
  kkddddddddddddddddddkk
  .knnnnnnnnnnnnnnnnnnk.
  .knnkkkkkknnkkkkkknnk.
  .kNnkddddknnkddddknNk.
  .knnkdggdknnkdggdknnk.
  .kNnkddddknnkddddknNk.
  .knnkddddknnkddddknnk.
  .kkkkkkkkkkkkkkkkkkkk.`;

const SITTING = art`
  ......k...k...........
  .....kuk.kuk..........
  .....kutkkutk.........
  .....kttttttk.........
  ....kttttttuuk........
  .kkkktktttttuk........
  kkuuuuttttttuk........
  kuuuuuuttttuuk........
  .kkkkuuttttuuuk.......
  .....kqqqqqqquk.......
  .....kcyctttuuuk......
  ....kccctttuuuuuk.....
  ....kccttttuuuuuuk....
  ....kcctttuuuuuuuuk...
  .....kctttuuuuuuuuuk..
  .....kttktttuuuuuuuk..
  .....kttkkttttuuuuuuk.
  .....kttk.kttttttuuuk.
  .....kttk.ktttttttttk.
  ....kcttk.kkttttttttk.
  ...kccckkkcccctttttk..
  ...kkkkkkkkkkkkkkkk...`;

export const DOG = {
  watching: SITTING,
  dozing: stamped(SITTING, [["uu"], 6, 5]),
  barking: stamped(SITTING, [["kwkwk", ".kppp", "kuuuu", ".kkkk"], 0, 7]),
  petted: stamped(SITTING, [[".k.", "ktk"], 6, 4], [["pp", "pp"], 2, 8]),
};
export const TAIL_DOWN = art`
  ........
  ........
  ........
  ........
  ......k.
  kk...kuk
  uukkkuuk
  tuuuuuk.
  kkkkkk..`;
export const TAIL_UP = art`
  .....kk.
  ....kuuk
  ....kuuk
  ...kuutk
  .kkuutk.
  kuuutk..
  uuttk...
  tkkk....
  k.......`;
export const HEART = art`
  .pp.pp.
  ppppppp
  ppppppp
  .ppppp.
  ..ppp..
  ...p...`;

export const SIGNAL_BOX = art`
  ....................kk......
  .........kkkkkkkkkkkdk......
  ......kkkddddddddddddkk.....
  ...kkkdddddddddddddddddkkk..
  kkkddddddddddddddddddddddddk
  kkkkkkkkkkkkkkkkkkkkkkkkkkkk
  ..kcccccccccccccccccccccck..
  ..kclllclllclllclllclllcck..
  ..kclllclllclllclllclllcck..
  ..kclllclllclllclllclllcck..
  ..kcccccccccccccccccccccck..
  .kNNNNNNNNNNNNNNNNNNNNNNNNk.
  ..knnnnNnnnnnNnnnnnNnnnnnk..
  ..knNnnnnnNnnnnnkkkkkknNnk..
  ..knnnnNnnnnnNnnkqqqqknnnk..
  ..knNnnnnnNnnnnnkqqqqknNnk..
  ..knnnnNnnnnnNnnkqqyqknnnk..
  ..knNnnnnnNnnnnnkqqqqknNnk..
  ..knnnnNnnnnnNnnkqqqqknnnk..
  ..kkkkkkkkkkkkkkkkkkkkkkkk..`;
export const TREE = art`
  ....v....
  ...vvV...
  ..vvvVV..
  ...vvV...
  ..vvvVV..
  .vvvvVVV.
  ..vvvVV..
  .vvvvVVV.
  vvvvvVVVV
  ....N....
  ....N....`;
export const CLOUD = art`
  ........jjjj..........
  ......jjjjjjjj..jjj...
  ..jjj.jjjjjjjjjjjjjj..
  .jjjjjjjjjjjjjjjjjjjj.
  jjjjjjjjjjjjjjjjjjjjjj`;
/** The moon, at night. */
export const SUN = art`
  ..xxxx..
  .xxxxxx.
  xxxxxXxx
  xxxxxxxx
  xxXxxxxx
  xxxxxxXx
  .xxxxxx.
  ..xxxx..`;
export const TUFT = art`
  m.m.m
  .mmm.`;
