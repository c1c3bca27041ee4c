#!/usr/bin/env bash
# run.sh SUITE WORK: score qcompile and its peers with the suite's scoreboard, and rewrite the tables in the docs.
# WORK is a scratch folder for models, peers and results. This takes about an hour and a half on two cores.
set -euo pipefail
suite=$1 work=$2 here=$(dirname "$0")
cnns=(resnet18 resnet50 yolox_nano deeplab_v3 ultraface super_resolution)
transformers=(vit_base distilbert_sst2 minilm)
score() { python "$suite/scoreboard.py" "$work" "$@"; }

"$suite/setup.sh" "$work" peers
score -c "-O2 --target tflite-int8" -c "-O2 --target onnx-qdq" -c "-O3 --target tflite-int8"
score -m resnet18 ultraface super_resolution -c "-O3 --target onnx-qdq"
score -m "${cnns[@]}" -c "-O1 --target onnx-qdq" -c "-O1 --target tflite-int8" -c onnx2tf -c onnx2tf+litert -c ort-7bit --latency
score -m yolox_decoded ppocr_rec -c "-O1 --target tflite-int8" --latency
score -m "${transformers[@]}" -c onnx2tf+litert-dynamic --latency
for pass in equalize-channels mse-ranges compensate-rounding guard; do
  score -m ultraface -c "-O2 --target tflite-int8 --disable-pass $pass"
done
for pass in smooth-outliers compensate-rounding plan-transformers; do
  score -m minilm -c "-O2 --target tflite-int8 --disable-pass $pass"
done
python "$here/limits.py" "$work"
python "$here/scaling.py" "$work"
python "$here/tables.py" "$suite/peers.json" "$work" "$here/../docs"
