# A dungeon: find both keys, open both doors, empty the chests and take the stairs. Its examples are model-drawn.
view: top
tiles:
  floor:     {sign: "."}
  wall:      {sign: "#", role: wall}
  water:     {sign: "~", role: hazard}
  monster:   {sign: "m", count: [4, 8]}
  chest:     {sign: "$", role: item, count: [2, 4]}
  gold key:  {sign: "g", role: key, opens: gold door, count: 1}
  gold door: {sign: "G", role: lock, count: 1}
  blue key:  {sign: "b", role: key, opens: blue door, count: 1}
  blue door: {sign: "B", role: lock, count: 1}
  hero:      {sign: "@", role: start}
  stairs:    {sign: ">", role: exit}
examples: examples
