target: onnx
out: null
overwrite: false
checkpoint: latest
kind: null
