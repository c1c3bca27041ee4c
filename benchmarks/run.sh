#!/usr/bin/env bash
# run.sh SUITE WORK: score qcompile and its peers with the suite's scoreboard, and rewrite the tables in the docs.
# WORK is a scratch folder for models, peers and results. This takes about three hours on two cores.
# MIRRORS names the repositories that the suite's check_tasks.py reads.
set -euo pipefail
suite=$1 work=$2 here=$(dirname "$0")
cnns=(resnet18 resnet50 yolox_nano deeplab_v3 ultraface super_resolution)
transformers=(vit_base distilbert_sst2 minilm)
others=(yolox_decoded ppocr_rec)
int8="--target tflite-int8" qdq="--target onnx-qdq"
score() { python "$suite/scoreboard.py" "$work" "$@"; }
without() { # MODEL PASS...
  local contenders=()
  for pass in "${@:2}"; do contenders+=(-c "-O2 $int8 --disable-pass $pass"); done
  score -m "$1" "${contenders[@]}"
}

"$suite/setup.sh" "$work" peers
echo "Compile times beside the peers': keep the machine quiet."
score -m "${cnns[@]}" -c "-O1 $int8" -c onnx2tf -c onnx2tf+litert
score -m "${transformers[@]}" -c "-O2 $int8" -c onnx2tf+litert-dynamic
python "$here/scaling.py" "$work"
echo "The tasks' metrics."
uv pip install --quiet --python "$work/envs/torch/bin/python" litert-torch==0.10.0
python "$here/tasks.py" "$suite" "$work" "$here/../docs"
echo "Accuracy."
score -m "${cnns[@]}" -c "-O2 $int8" -c "-O3 $int8" -c "-O1 $qdq" -c "-O2 $qdq" -c ort-7bit
score -m "${others[@]}" -c "-O1 $int8" -c "-O2 $int8" -c "-O3 $int8" -c "-O2 $qdq"
score -m "${transformers[@]}" -c "-O3 $int8" -c "-O2 $qdq"
score -m resnet18 ultraface super_resolution -c "-O3 $qdq"
echo "Latencies: keep the machine quiet."
score --latency
python "$here/limits.py" "$work"
echo "Each pass, and no data."
without ultraface equalize-channels mse-ranges compensate-rounding guard
without yolox_nano narrow-ranges equalize-channels mse-ranges compensate-rounding guard
without ppocr_rec narrow-ranges equalize-channels mse-ranges compensate-rounding match-steps
without minilm smooth-outliers compensate-rounding plan-transformers
python "$here/no_data.py" "$suite" "$work" resnet18 yolox_nano deeplab_v3 ultraface super_resolution
python "$here/tables.py" "$suite/peers.json" "$work" "$here/../docs"
