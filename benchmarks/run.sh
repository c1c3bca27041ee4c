#!/usr/bin/env bash
# run.sh SUITE WORK: score qcompile and its peers with the suite's scoreboard, and rewrite the tables in the docs.
# WORK is a scratch folder for models, peers and results. This takes about twenty minutes on two cores.
# PYTHON312 names a Python 3.12, for onnx2tf.
set -euo pipefail
suite=$1 work=$2 here=$(dirname "$0")
cnns=(resnet18 resnet50 yolox_nano deeplab_v3 ultraface super_resolution)
transformers=(vit_base distilbert_sst2 minilm)
others=(yolox_decoded ppocr_rec)
int8="--target tflite-int8" qdq="--target onnx-qdq"
export QCOMPILER_CACHE=$work/cache
score() { # MODEL... -c CONTENDER..., each with an empty cache
  rm -rf "$QCOMPILER_CACHE"
  python "$suite/scoreboard.py" "$work" -m "$@"
}
without() { # MODEL PASS...
  local contenders=()
  for pass in "${@:2}"; do contenders+=(-c "-O2 $int8 --disable-pass $pass"); done
  score "$1" "${contenders[@]}"
}
peers() { # NAME PYTHON REQUIREMENT...
  [ -d "$work/envs/$1" ] || uv venv --quiet "$work/envs/$1" --python "$2"
  uv pip install --quiet --compile-bytecode --python "$work/envs/$1/bin/python" "${@:3}"
}

[ -f "$work/models/vit_base.onnx" ] || "$suite/setup.sh" "$work"
peers onnx2tf "${PYTHON312:-python3.12}" onnx2tf==2.6.9
peers quantizers python3 litert-quantizer==0.11.0 nncf==3.4.0 onnx onnxruntime sympy
echo "Compile times beside the peers': keep the machine quiet."
for model in "${cnns[@]}"; do
  score "$model" -c "-O2 $int8" -c onnx2tf -c onnx2tf+litert
  score "$model" -c "-O1 $int8"
done
echo "Accuracy."
score "${others[@]}" "${transformers[@]}" -c "-O2 $int8"
score "${cnns[@]}" "${others[@]}" -c "-O2 $qdq" -c ort-7bit
score "${transformers[@]}" -c "-O2 $qdq" -c ort-dynamic
without ultraface equalize-channels mse-ranges compensate-rounding guard
without minilm smooth-outliers compensate-rounding plan-transformers
python "$here/no_data.py" "$suite" "$work" resnet18 yolox_nano deeplab_v3 ultraface super_resolution
echo "Latencies and scaling: keep the machine quiet."
python "$suite/scoreboard.py" "$work" --latency
python "$here/limits.py" "$work"
python "$here/scaling.py" "$work"
python "$here/tables.py" "$suite/peers.json" "$work" "$here/../docs"
