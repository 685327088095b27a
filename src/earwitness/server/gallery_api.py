"""The routes of `serve --gallery`: thin calls of `Gallery`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from fastapi.responses import StreamingResponse

from earwitness.gallery.enrolling import Enrolment
from earwitness.gallery.gallery import Search
from earwitness.gallery.store import Enrolled
from earwitness.server.api import checked, readable, taking
from earwitness.server.forms import EnrollForm, OneChannelForm, RemoveForm, RenameForm
from earwitness.server.queue import Queue, Ticket
from earwitness.server.schemas import Done
from earwitness.server.served_names import ServedNames

ADDED = {"description": "It is on the disk. A refusal has this body too, with status 422."}
DONE = {"description": "It is on the disk."}
LINES = {"description": "A JSON line for each name.", "content": {"application/jsonl": {}}}
PIECE_BYTES = 1 << 20


def gallery_routes(names: ServedNames, queue: Queue) -> APIRouter:
    router, admitted, gallery = APIRouter(), Depends(queue.admit), names.gallery

    @router.post("/v1/enroll", **taking(EnrollForm, ADDED))
    async def enroll(ticket: Annotated[Ticket, admitted], response: Response) -> Enrolment:
        """Add a person's recordings to their name in the gallery."""
        form = await ticket.read(EnrollForm)
        ignore = await checked(ticket, form, names, *(uploads := list(map(form.upload, form.file))))
        inputs = [upload.rewound() for upload in uploads]
        add = partial(gallery.enroll, form.name, inputs, tags=form.tag, voice=form.voice)
        record = await ticket.score(
            lambda heard: add(force=form.force, ignore=ignore(), heard=heard)
        )
        response.status_code = 422 if record.refused else 200
        return record

    @router.post("/v1/search", **taking(OneChannelForm))
    async def search(ticket: Annotated[Ticket, admitted]) -> Search:
        """Find who of the gallery speaks in a recording."""
        form = await ticket.read(OneChannelForm)
        ignore = await checked(ticket, form, names, upload := form.upload(form.file))
        find = partial(gallery.search_many, [upload.rewound()])
        return (await ticket.score(lambda heard: readable(find(ignore=ignore(), heard=heard))))[0]

    @router.get("/v1/gallery", response_description="In order of name.", dependencies=[admitted])
    def entries() -> list[Enrolled]:
        """List the gallery's names."""
        return gallery.entries()

    @router.get(
        "/v1/gallery/export",
        response_class=StreamingResponse,
        responses={200: LINES},
        dependencies=[admitted],
    )
    def export() -> StreamingResponse:
        """Give the whole gallery, voiceprints included."""

        def pieces() -> Iterator[str]:
            with tempfile.TemporaryFile("w+") as file:  # so that a slow reader holds no lock
                gallery.write_lines(file)
                file.seek(0)
                yield from iter(partial(file.read, PIECE_BYTES), "")

        return StreamingResponse(pieces(), media_type="application/jsonl")

    @router.post("/v1/gallery/rename", **taking(RenameForm, DONE))
    async def rename(ticket: Annotated[Ticket, admitted]) -> Done:
        """Change a name."""
        form = await ticket.read(RenameForm)
        await ticket.score(lambda _: gallery.rename(form.name, form.new))
        return Done()

    @router.post("/v1/gallery/remove", **taking(RemoveForm, DONE))
    async def remove(ticket: Annotated[Ticket, admitted]) -> Done:
        """Remove a name, and leave nothing of it in the file."""
        form = await ticket.read(RemoveForm)
        await ticket.score(lambda _: gallery.remove(form.name))
        return Done()

    return router
