"""A task model in int8 by litert-torch and its quantizer: litert_torch_peer.py MODEL.onnx CALIBRATION.npz OUT.tflite.

It converts PyTorch modules, so each is built again, with the weights that the ONNX file has.
"""

import importlib.metadata
import os
import sys
from pathlib import Path
from unittest import mock

import litert_torch
import numpy as np
import onnx
import torch
from ai_edge_quantizer import quantizer, recipe

TIMM = {"mobilenetv3_small": "mobilenetv3_small_100.lamb_in1k", "efficientnet_b0": "efficientnet_b0.ra_in1k"}


class InFractions(torch.nn.Module):
    """Boxes in 0..1, as Ultralytics' own export gives them so that one scale also holds the scores."""

    def __init__(self, detector: torch.nn.Module, side: int) -> None:
        super().__init__()
        self.detector, self.side = detector, side

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        found = self.detector(images)[0]
        return torch.cat([found[:, :4] / self.side, found[:, 4:]], 1)


def module_of(source: Path, side: int) -> torch.nn.Module:
    """Both libraries ask for torchvision, which they do not need here and which a CPU build of PyTorch cannot load."""
    if source.stem in TIMM:
        parts = ("", ".datasets", ".ops.misc", ".transforms", ".transforms.functional")
        sys.modules.update({f"torchvision{part}": mock.MagicMock() for part in parts})
        import timm

        return timm.create_model(TIMM[source.stem], pretrained=True)
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(source.parent))
    version = importlib.metadata.version
    with mock.patch("importlib.metadata.version", lambda name: "0.28.0" if name == "torchvision" else version(name)):
        from ultralytics import YOLO
    detector = YOLO(f"{source.stem}.yaml").model.eval().fuse(verbose=False)
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(source).graph.initializer}
    detector.load_state_dict({name: torch.tensor(weights[name]) for name in detector.state_dict()})
    return InFractions(detector, side)


def main(source: str, calibration: str, out: str) -> None:
    (images,) = np.load(calibration).values()
    module = module_of(Path(source), images.shape[-1]).eval()
    module(example := torch.tensor(images[:1]))  # a detector makes its anchors on its first run
    litert_torch.convert(module, (example,)).export(out)
    tool = quantizer.Quantizer(out, recipe.static_wi8_ai8())
    ranges = tool.calibrate({"serving_default": [{"args_0": image[None]} for image in images]})
    Path(out).write_bytes(tool.quantize(ranges).quantized_model)


if __name__ == "__main__":
    main(*sys.argv[1:])
