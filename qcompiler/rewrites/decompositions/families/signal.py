"""Fourier transforms as matrix products. A spectrum spans too many decades for 8 bits."""

import numpy as np

from qcompiler.ir import Array, Builder, Node, Replacement
from qcompiler.rewrites.decompositions.registry import decomposes
from qcompiler.rewrites.decompositions.spatial import reshaped, window_indices
from qcompiler.support.errors import Unsupported

_LARGEST_MATRIX = 2**27  # elements


@decomposes("DFT", fragile=True)
def dft(b: Builder, node: Node) -> Replacement:
    x, length, given_axis = node.inputs[0], node.input(1), node.input(2)
    axis = (given_axis.ints[0] if given_axis else -2) % x.rank
    inverse, onesided = bool(node.attr("inverse")), bool(node.attr("onesided"))
    samples, parts = x.extent(axis), x.extent(-1)
    points = length.ints[0] if length else 2 * (samples - 1) if inverse and onesided else samples
    matrix = _fourier_matrix(samples, parts, points, inverse, onesided)
    x = b.move_axis(x, axis, -2)
    y = b.MatMul(b.reshape(x, [-1, samples * parts]), matrix.reshape(samples * parts, -1))
    return b.move_axis(reshaped(b, y, [*b.sizes(x)[:-2], *matrix.shape[2:]]), -2, axis)


@decomposes("STFT", fragile=True)
def stft(b: Builder, node: Node) -> Replacement:
    signal, step, window, length = node.inputs[0], node.inputs[1].ints[0], node.input(2), node.input(3)
    if signal.rank == 2:
        signal = b.Unsqueeze(signal, [2])
    points = length.ints[0] if length else (window or signal).extent(0 if window else 1)
    frames = b.Gather(signal, window_indices(b, b.size(signal, 1), points, step), axis=1)
    if window:
        frames = b.Mul(frames, b.reshape(window, [points, 1]))
    parts = signal.extent(2)
    matrix = _fourier_matrix(points, parts, points, False, bool(node.attr("onesided")))
    spectra = b.MatMul(b.reshape(frames, [-1, points * parts]), matrix.reshape(points * parts, -1))
    return reshaped(b, spectra, [*b.sizes(frames)[:2], *matrix.shape[2:]])


def _fourier_matrix(samples: int, parts: int, points: int, inverse: bool, onesided: bool) -> Array:
    """[samples, parts, outputs, parts]: the transform of each real and imaginary unit impulse."""
    if samples * parts * points > _LARGEST_MATRIX // 2:
        raise Unsupported(f"a transform of {points} points is too long for a matrix product")
    impulses = np.eye(samples, dtype=np.complex64)[:, None] * np.array([1, 1j], np.complex64)[:parts, None]
    if inverse and onesided:
        return np.fft.irfft(impulses, points)[..., None].astype(np.float32)
    spectra = np.fft.ifft(impulses, points) if inverse else np.fft.fft(impulses, points)
    spectra = spectra[..., : points // 2 + 1] if onesided else spectra
    return np.stack([spectra.real, spectra.imag], -1).astype(np.float32)
