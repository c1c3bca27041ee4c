"""Which files are images, and opening them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from qcompiler.support.errors import UsageError, first_line
from qcompiler.support.files import LFS_POINTER


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


SUFFIXES = _suffixes(
    "apng avif bmp dds dib gif heic heif hif j2c j2k jfif jp2 jpe jpeg jpf jpg jpx mpo pbm pcx pfm pgm png pnm ppm qoi "
    "ras sgi tga tif tiff webp"
)
# Images that nothing here decodes. They are known so that none is passed over as a label would be.
UNREAD_SUFFIXES = _suffixes(
    "3fr arw bpg cr2 cr3 crw dcm dicom dng dpx erf exr fit fits hdp hdr iiq jls jxl jxr kdc mha mrw ndpi nef nii nrrd "
    "nrw orf pam pef psd raf raw rw2 rwl sr2 srf srw svs wdp x3f"
)
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WITH_A_SIGNATURE = ("JPEG", "PNG", "TIFF", "WEBP", "HEIF")


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Pillow warns of odd EXIF data and of a phone's largest photos, and reads both."""
    try:
        with warnings.catch_warnings(action="ignore"), _open(path) as image:
            yield image
    except UnidentifiedImageError:
        raise UsageError(f"cannot read the image {path}: {_why_unidentified(path)}") from None
    except (OSError, EOFError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise UsageError(f"cannot read the image {path}: {first_line(error)}") from None


def holds_an_image(path: Path) -> bool:
    """By its content, whatever it is named."""
    try:
        with warnings.catch_warnings(action="ignore"), _open(path, _WITH_A_SIGNATURE):
            return True
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _open(path: Path, formats: tuple[str, ...] | None = None) -> Image.Image:
    if find_spec("pillow_heif"):
        from pillow_heif import register_heif_opener  # its codecs load only in a run that reads images

        register_heif_opener()
    Image.init()
    return Image.open(path, formats=formats and tuple(name for name in formats if name in Image.OPEN))


def _why_unidentified(path: Path) -> str:
    with path.open("rb") as stream:
        head = stream.read(len(LFS_POINTER))
    if head == LFS_POINTER:
        return "it is a Git LFS pointer: run `git lfs pull`"
    if head[4:8] == b"ftyp" and not find_spec("pillow_heif"):
        return "HEIC needs the `heic` extra: install it, or convert the photos to JPEG"
    if head.startswith(_TIFF_MAGIC):
        return "it is damaged, or a TIFF of doubles, float colours or many bands. Give such data as arrays in an .npz."
    return "it is empty, damaged or not an image"
