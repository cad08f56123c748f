trust_zip: false
checkpoint: latest
device: cpu
open: true
port: 0
collection: null
tileset: null
