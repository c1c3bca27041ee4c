"""Trains the demo's CNN and writes digits.onnx beside this file. It needs PyTorch."""

from pathlib import Path

import torch
from drawing import SIDE, as_inputs, draw_digits
from torch import nn

PICTURES, EPOCHS, BATCH = 20_000, 6, 64


def make_network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 3 * 3, 10),
    )


def train(network: nn.Module) -> None:
    images, digits = draw_digits(PICTURES, seed=0)
    inputs, labels = torch.from_numpy(as_inputs(images)[:, 0]), torch.from_numpy(digits)
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, EPOCHS * -(-PICTURES // BATCH))
    for epoch in range(EPOCHS):
        right = 0
        for batch in torch.randperm(PICTURES).split(BATCH):
            logits = network(inputs[batch])
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, labels[batch]).backward()
            optimizer.step()
            schedule.step()
            right += int((logits.argmax(1) == labels[batch]).sum())
        print(f"epoch {epoch + 1}: {right / PICTURES:.1%} right")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = make_network()
    train(network)
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 1, SIDE, SIDE),),
        Path(__file__).with_name("digits.onnx"),
        input_names=["image"],
        output_names=["logits"],
        opset_version=17,
        dynamo=False,  # the newer exporter records the paths of this script's stack frames in the file
    )


if __name__ == "__main__":
    main()
