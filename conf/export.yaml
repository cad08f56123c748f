target: onnx
out: null
overwrite: false
checkpoint: latest
kind: null
trust_zip: false
trust_run: false
code: null
