"""tables.py PEERS.json WORK DOCS: rewrite the tables of benchmarks.md, and its picture, from the results in WORK."""

import json
import re
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

Rows = Mapping[str, Mapping[str, Any]]  # one model's results, by contender
TFLITE_PEERS = ("onnx2tf", "onnx2tf+tensorflow", "onnx2tf+litert", "onnx2tf+litert-dynamic")
ONNX_PEERS = ("ort", "ort-7bit", "ort-dynamic", "nncf", "aimet", "quark")
PASSES = (
    *("narrow-ranges", "equalize-channels", "smooth-outliers", "mse-ranges"),
    *("compensate-rounding", "match-steps", "plan-transformers", "guard"),
)


def ours(level: int, target: str = "tflite-int8") -> str:
    return f"-O{level} --target {target}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def figure(rows: Rows, contender: str, key: str = "sqnr_db") -> Any:
    return rows.get(contender, {}).get(key, "")


def counting(rows: Rows, peers: Sequence[str]) -> list[str]:
    """The peers whose file ran, and really multiplies in integers."""
    return [peer for peer in peers if rows.get(peer, {}).get("integer_share", 0) >= 0.6]


def best_peer(rows: Rows, peers: Sequence[str]) -> tuple[float, str]:
    return max((rows[peer]["sqnr_db"], peer) for peer in counting(rows, peers))


def accuracy(results: Mapping[str, Rows], target: str, peers: Sequence[str]) -> str:
    lines = []
    for model, rows in results.items():
        decibels, peer = best_peer(rows, peers)
        default = figure(rows, ours(2, target))
        lines.append([model, default, f"{decibels} ({peer})", f"{default - decibels:+.1f}"])
    return table(["Model", "`-O2`", "Best peer", "Lead"], lines)


def against(results: Mapping[str, Rows], contender: str, peers: Sequence[str], keys: Mapping[str, str]) -> str:
    """Our figure, the best peer's in the same run, and their ratio, for the models where a peer was timed."""
    lines, ratios = [], {key: list[float]() for key in keys}
    for model, rows in results.items():
        timed = [rows[peer] for peer in counting(rows, peers) if "latency_ms" in rows[peer]]
        timed = [row for row in timed if row["sqnr_db"] >= 3]  # a ruined file sets no time to beat
        if timed and figure(rows, contender, "latency_ms"):
            pairs = {key: (rows[contender][key], min(row[key] for row in timed)) for key in keys}
            lines.append([model, *(f"{a:g} / {b:g} = {a / b:.2f}" for a, b in pairs.values())])
            for key, (a, b) in pairs.items():
                ratios[key].append(a / b)
    means = [f"**{statistics.geometric_mean(values):.2f}**" for values in ratios.values()]
    return table(["Model", *keys.values()], [*lines, ["Geometric mean", *means]])


def levels(results: Mapping[str, Rows], limits: Mapping[str, Mapping[str, float]]) -> str:
    lines = []
    for model, rows in results.items():
        contenders = ours(1), ours(2), ours(2, "onnx-qdq"), "float, onnxruntime"
        first, second, qdq, source = (figure(rows, each, "latency_ms") for each in contenders)
        tflite, onnx = (limits[f"{model}__O2_target_{name}"] for name in ("tflite_int8.tflite", "onnx_qdq.onnx"))
        slowdown = f"{second / first:.2f}" if first else ""
        shares = f"{tflite['share']:.0%}", f"{onnx['share']:.0%}"
        lines.append([model, slowdown, tflite["partitions"], shares[0], f"{qdq / source:.2f}", shares[1]])
    header = ["TFLite: time over `-O1`'s", "XNNPACK partitions", "In kernels", "QDQ: time over the source's"]
    return table(["Model", *header, "In kernels"], lines)


def passes(results: Mapping[str, Rows]) -> str:
    def loss(rows: Rows, name: str) -> str:
        without = figure(rows, f"{ours(2)} --disable-pass {name}")
        return "" if without == "" else f"{figure(rows, ours(2)) - without:+.1f}"

    tried = {model: rows for model, rows in results.items() if any(loss(rows, name) for name in PASSES)}
    names = [name for name in PASSES if any(loss(rows, name) for rows in tried.values())]
    return table(["Pass", *tried], ([f"`{name}`", *(loss(rows, name) for rows in tried.values())] for name in names))


def no_data(results: Mapping[str, Rows], scores: Mapping[str, float]) -> str:
    real = (figure(results[model], ours(2)) for model in scores)
    return table(["Calibration", *scores], [["No data", *scores.values()], ["50 real samples", *real]])


def scaling(results: Mapping[str, Any]) -> str:
    def grown(pair: Sequence[float], unit: str) -> str:
        return f"{pair[0]:.0f} to {pair[1]:.0f} {unit}: {pair[1] / pair[0]:.2f} times"

    lines = ([f"`{level}`", grown(row["nodes"], "s"), grown(row["samples"], "MB")] for level, row in results.items())
    return table(["Level", "Time, from 500 to 5,000 nodes", "Peak memory, from 50 to 500 samples"], lines)


def picture(results: Mapping[str, Rows]) -> str:
    pairs = {model: (figure(rows, ours(2)), best_peer(rows, TFLITE_PEERS)[0]) for model, rows in results.items()}
    return bars(pairs, "qcompile -O2", "int8 TFLite, SQNR in dB")


def bars(pairs: Mapping[str, tuple[float, float]], label: str, title: str) -> str:
    """For each model, our figure and the best peer's."""
    shapes = [
        f'<text x="130" y="22" fill="#1f6feb">■ {label}</text>',
        '<text x="290" y="22" fill="#6e7781">■ best other converter</text>',
        f'<text x="650" y="22" text-anchor="end">{title}</text>',
    ]
    stretch = 470 / max(map(max, pairs.values()))
    for index, (model, pair) in enumerate(pairs.items()):
        top = 38 + 34 * index
        shapes.append(f'<text x="122" y="{top + 17}" text-anchor="end">{model}</text>')
        for y, value, colour in zip((top, top + 13), pair, ("#1f6feb", "#8c959f")):
            width = max(stretch * value, 1)
            shapes.append(f'<rect x="130" y="{y}" width="{width:.0f}" height="12" fill="{colour}"/>')
            shapes.append(f'<text x="{135 + width:.0f}" y="{y + 10}" font-size="11">{value}</text>')
    size = f'width="660" height="{44 + 34 * len(pairs)}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def rewrite_tables(docs: Path, tables: Mapping[str, str]) -> None:
    """Each follows a comment that holds its name."""
    page, marked = docs / "benchmarks.md", re.compile(r"(<!-- (.+?) -->\n\n)((?:\|.*\n)*)")
    page.write_text(marked.sub(lambda match: match[1] + tables.get(match[2], match[3]), page.read_text()))


def main(peers: Path, work: Path, docs: Path) -> None:
    recorded, measured = json.loads(peers.read_text()), json.loads((work / "results.json").read_text())
    results = {model: rows | measured[model] for model, rows in recorded.items()}
    latency = {"latency_ms": "Latency (ms)"}
    costs = latency | {"compile_s": "Compile time (s)", "peak_mb": "Peak memory (MB)"}
    tables = {
        "tflite accuracy": accuracy(results, "tflite-int8", TFLITE_PEERS),
        "onnx accuracy": accuracy(results, "onnx-qdq", ONNX_PEERS),
        "passes": passes(results),
        "no data": no_data(results, json.loads((work / "no_data.json").read_text())),
        "tflite speed": against(results, ours(2), TFLITE_PEERS[:3], costs),
        "onnx speed": against(results, ours(2, "onnx-qdq"), ["ort-7bit", "ort-dynamic"], latency),
        "speed of -O1": against(results, ours(1), TFLITE_PEERS[:3], costs),
        "levels": levels(results, json.loads((work / "limits.json").read_text())),
        "scaling": scaling(json.loads((work / "scaling.json").read_text())),
    }
    rewrite_tables(docs, tables)
    (docs / "accuracy.svg").write_text(picture(results))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
