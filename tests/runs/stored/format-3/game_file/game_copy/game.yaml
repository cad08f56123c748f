view: top
size: [7, 7]
tiles:
  floor: {sign: .}
  rock: {sign: '#', role: wall}
  hero: {sign: '@', role: start}
  stairs: {sign: e, role: exit}
examples: examples
