"""Where a compile's samples come from, if they are text or sound, or are drawn for a decoder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from qcompiler.data.arrays import Loader
from qcompiler.data.dataset import Reader
from qcompiler.data.inputs import Feeds, Input
from qcompiler.data.listing import sample_files
from qcompiler.data.reading import SUFFIXES
from qcompiler.data.samples import Samples
from qcompiler.data.synthetic import Assumption, drawn_samples
from qcompiler.frontends.onnx_file import Source
from qcompiler.ir.sessions import RUNTIME_ERRORS
from qcompiler.language import text, whisper
from qcompiler.language.ports import Decoder, token_input
from qcompiler.language.tokenizer import load_tokenizer, read_text
from qcompiler.support.errors import UsageError, first_line
from qcompiler.support.parallel import THREADS_OF_A_LONE_LANE

_DRAWN_FOR_BLOCKS, _DRAWN_LENGTH = 32, 16


@dataclass(frozen=True)
class LanguageReader(Reader):
    source: Source
    decoder: Decoder | None
    listener: whisper.Listener

    def read(self, data: Any, most: int | None, split: str = "train") -> Samples:
        samples, size = self._read(data, most, split), self.options.context
        if size and self.decoder and (longest := max(each[self.decoder.tokens.name].size for each in samples)) > size:
            raise UsageError(f"a sample has {longest} tokens, and --context is {size}")
        return samples

    def _read(self, data: Any, most: int | None, split: str) -> Samples:
        files = sample_files(data) if isinstance(data, Path) and data.exists() else []
        if any(file.suffix.lower() in SUFFIXES for file in files):
            return super().read(data, most, split)
        if sounds := list(filter(whisper.is_sound, files)):
            samples = self.listener.samples(sounds, self.model_inputs, self.decoder, self._longest)
            return self._only_inputs(samples).spread(self._at_most(most, whisper.MOST_CLIPS))
        texts, tokens = list(filter(text.is_text, files)), token_input(self.model_inputs)
        if tokens and (texts or (files and self.options.tokenizer)):
            return self._from_text(data, texts, tokens, most)
        return super().read(data, most, split)

    def drawn(self, assumed: Assumption, count: int, more: int) -> tuple[Samples, Assumption]:
        if (decoder := self.decoder) is None or self.options.input_range:
            return super().drawn(assumed, count, more)
        fitted = self.options.wants_blocks or self.options.context
        count = _DRAWN_FOR_BLOCKS if fitted and not self.options.calib_samples else count
        others, vocabulary = (
            drawn_samples(decoder.others, assumed.ranges, count + more),
            decoder.tokens.index_limit or 1,
        )
        stretches = text.Stretches(decoder, self._run, min(text.LENGTH if fitted else _DRAWN_LENGTH, self._longest))
        loaders = (
            stretches.loader(text.drawn_tokens(stretches.span(seed), vocabulary, seed), load)
            for seed, load in enumerate(others.loaders)
        )
        samples, implied = (
            Samples(tuple(loaders)),
            {each.name for each in (*decoder.past, *decoder.unused, *decoder.implied)},
        )
        with suppress(UsageError):  # its inputs may only look like a decoder's
            for load in samples.loaders[:2]:
                load()
            guessed = tuple(name for name in assumed.guessed if name not in implied)
            return self._only_inputs(samples), replace(assumed, guessed=guessed)
        return super().drawn(assumed, count, more)

    @property
    def _longest(self) -> int:
        return self.options.context or text.LENGTH

    def _at_most(self, most: int | None, usual: int) -> int:
        return min(most or usual, self.options.calib_samples or usual)

    def _from_text(self, path: Path, files: Sequence[Path], tokens: Input, most: int | None) -> Samples:
        if not files:
            raise UsageError(f"{path} holds no samples: give .npz or .npy arrays, or text as .txt files")
        if self.options.tokenizer is None:
            raise UsageError(f"{path} is text, which needs the model's --tokenizer tokenizer.json")
        tokenizer, whole = load_tokenizer(self.options.tokenizer, tokens), "\n".join(map(read_text, files))
        if self.decoder:
            samples = text.decoder_samples(whole, tokenizer, self.decoder, self._run, self._longest, str(path))
            return self._only_inputs(samples).spread(self._at_most(most, text.MOST_STRETCHES))
        if not (samples := text.line_samples(whole, tokenizer, tokens, self.model_inputs)):
            raise UsageError(f"{path} holds no text")
        return samples.spread(most or len(samples))

    def _only_inputs(self, samples: Samples) -> Samples:
        """In the order of the inputs, and without what the graph no longer takes."""

        def only(load: Loader) -> Feeds:
            feeds = load()
            return {each.name: feeds[each.name] for each in self.model_inputs}

        return Samples(tuple(partial(only, load) for load in samples.loaders))

    @cached_property
    def _session(self) -> Any:
        return self.source.session(threads=THREADS_OF_A_LONE_LANE, optimize=False)

    def _run(self, feeds: Feeds) -> Feeds:
        try:
            return dict(zip((info.name for info in self._session.get_outputs()), self._session.run(None, feeds)))
        except RUNTIME_ERRORS as error:
            raise UsageError(f"the model cannot be run to fill its cache: {first_line(error)}") from None
