"""Which of a folder's files are samples. Labels and previews are passed over, and no sample is."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from qcompiler.data import arrays, image_files, images, masks
from qcompiler.data.arrays import Loader
from qcompiler.data.inputs import Input
from qcompiler.data.listing import natural
from qcompiler.data.samples import FromFile
from qcompiler.options.table import Options
from qcompiler.support.errors import UsageError, listing
from qcompiler.support.text import counted

_STRAY_SHARE = 10  # up to one file in this many is a stray, such as a plot or a mean image
_SNIFFED_SUFFIXES, _SNIFFED_FILES = 32, 8  # of each suffix; a data set may have a million label files


def find_samples(
    files: Sequence[Path], where: str, model_inputs: Sequence[Input], options: Options, scratch: Path
) -> tuple[list[Loader], list[Path]]:
    """Samples that are stored as arrays, and image files. Exactly one of the two is empty."""
    stored, photos = _ending_in(files, *arrays.SUFFIXES), _ending_in(files, *image_files.SUFFIXES)
    sets = sorted({file.parent for file in files if file.name == "input_0.pb"}, key=natural)
    loaders: list[Loader] = [partial(arrays.test_data_set, folder, model_inputs) for folder in sets]
    unread = _unread_images(files, photos)
    pictured = len(photos) + len(unread)
    wants_images = bool(options.mean or options.std) or any(
        _takes_raw_pixels(model_input) for model_input in model_inputs
    )
    if stored:
        sure = not sets and (not pictured or (len(stored) >= pictured and not wants_images))
        labels = set() if sure else masks.named_as_annotations(files)
        loaders += _from_arrays([file for file in stored if file not in labels], model_inputs, scratch, sure)
    if loaders and pictured and images.can_feed(model_inputs):
        stems = {file.stem for file in stored}
        previews = not wants_images and all(file.stem in stems for file in (*photos, *unread))
        if _strays(len(loaders), pictured):
            loaders = []
        elif not previews and not _strays(pictured, len(loaders)):
            raise UsageError(
                f"{where} holds {counted(pictured, 'image')}, such as {(photos or unread)[0].name}, beside "
                f"{counted(len(loaders), 'sample')} in arrays, such as {(stored or sets)[0].name}. "
                "Give a folder with one kind."
            )
    if loaders:
        return loaders, []
    if unread:
        kinds = listing(file.suffix.lower() or "no extension" for file in unread)
        raise UsageError(
            f"{where} holds {counted(len(unread), 'image')} that would be left out ({kinds}), such as {unread[0]}. "
            "Convert them to .png, .jpg or .tiff, or move them away."
        )
    if photos:
        return [], photos
    if _ending_in(files, ".pkl", ".pickle", ".pt", ".pth"):
        raise UsageError(f"{where} holds pickled data, which is not loaded since it can run code. Use numpy.savez.")
    found = f"only {listing(file.name for file in files)}" if files else "it is empty"
    raise UsageError(
        f"{where} holds no samples ({found}). Give images, .npz or .npy files, or test_data_set_* folders."
    )


def _ending_in(files: Sequence[Path], *suffixes: str) -> list[Path]:
    wanted = set(suffixes)
    return [file for file in files if file.suffix.lower() in wanted]


def _takes_raw_pixels(model_input: Input) -> bool:
    return model_input.channel_axis is not None and model_input.dtype.kind != "f"


def _strays(few: int, many: int) -> bool:
    return few < many and few <= max(1, many // _STRAY_SHARE)


def _unread_images(files: Sequence[Path], photos: Sequence[Path]) -> list[Path]:
    """Images that would be lost: not annotations, nor a RAW file beside its JPEG."""
    known = {*arrays.SUFFIXES, *image_files.SUFFIXES, *image_files.UNREAD_SUFFIXES}
    others: dict[str, list[Path]] = {}
    for file in files:
        if file.suffix.lower() not in known:
            others.setdefault(file.suffix.lower(), []).append(file)
    kinds = list(others.items())[:_SNIFFED_SUFFIXES]
    misnamed = [suffix for suffix, kind in kinds if any(map(image_files.holds_an_image, kind[:_SNIFFED_FILES]))]
    found = _ending_in(files, *image_files.UNREAD_SUFFIXES)
    found += filter(image_files.holds_an_image, _ending_in(files, *misnamed))
    if not found or not photos:
        return found
    twins = {*photos, *(file.with_suffix("") for file in photos)}
    annotations = masks.named_as_annotations([*photos, *found])
    if annotations.issuperset(photos):  # then no name sets the others apart
        annotations = set()
    return [file for file in found if file.with_suffix("") not in twins and file not in annotations]


def _from_arrays(files: Sequence[Path], model_inputs: Sequence[Input], scratch: Path, sure: bool) -> list[Loader]:
    """If `sure`, nothing else could be the samples, so those of the commoner kind must fit. Others may be labels."""

    def are_labels(group: list[Path], rest: list[Path]) -> bool:
        return masks.named_after(group, rest) or not any(arrays.fits(file, model_inputs, whole=True) for file in group)

    files = masks.without_annotations(files, are_labels)
    common = set(max(_ending_in(files, ".npz"), _ending_in(files, ".npy"), key=len) if sure else ())
    fitting = {file for file in files if file in common or arrays.fits(file, model_inputs)}
    stems = {file.stem for file in fitting}
    misfits = [file for file in files if file not in fitting and file.stem not in stems]
    if sure and len(misfits) > 1 and not _strays(len(misfits), len(fitting)):
        fitting.update(misfits)  # too many for labels, so reading them says what is wrong
    loaders: list[Loader] = []
    for file in filter(fitting.__contains__, files):
        if (file in common and len(common) > 1) or arrays.fits(file, model_inputs, whole=True):
            loaders.append(FromFile(file, partial(arrays.sample_file, file, model_inputs)))
        else:
            loaders += arrays.stack_file(file, model_inputs, scratch)
    return loaders
