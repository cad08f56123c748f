# A platformer of single rooms: take every coin, and reach the flag. Its examples are model-drawn.
view: side
jump: {height: 3, width: 4}
tiles:
  sky:    {sign: "."}
  ground: {sign: "#", role: wall}
  plank:  {sign: "=", role: platform}
  ladder: {sign: "H", role: ladder}
  spikes: {sign: "^", role: hazard}
  coin:   {sign: "o", role: item, count: [4, 8]}
  hero:   {sign: "@", role: start}
  flag:   {sign: "F", role: exit}
examples: examples
