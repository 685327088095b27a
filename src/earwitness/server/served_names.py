"""The served model, and the gallery that requests may name voices from."""

from collections.abc import Iterable

from earwitness.errors import UsageError
from earwitness.gallery.gallery import Gallery
from earwitness.inference.embeddings import Embedding
from earwitness.inference.model import Model


class ServedNames:
    def __init__(self, model: Model, gallery: Gallery | None) -> None:
        self.model, self._gallery, self.are_served = model, gallery, gallery is not None

    @property
    def gallery(self) -> Gallery:
        if self._gallery is None:
            raise UsageError("this server has no gallery; serve --gallery FILE gives it one")
        return self._gallery

    def voices(self, names_or_tags: Iterable[str]) -> list[Embedding]:
        found = {key: self.gallery.voices(key) for key in names_or_tags}
        if absent := [key for key, own in found.items() if not own]:
            raise UsageError(f"the gallery has no name or tag {absent[0]!r}")
        return [voice for own in found.values() for voice in own]
