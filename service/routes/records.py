"""A POST and a DELETE route for each kind in `store/records/`, erasure and subject access."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import APIRouter, Body, Query
from pydantic import Field, create_model

from kithrec.service.backend import BackendDependency
from kithrec.service.http.json_body import JsonBodyRoute
from kithrec.service.routes.recommendations import UserInPath
from kithrec.service.schemas.fields import Name
from kithrec.service.schemas.openapi import describe_example
from kithrec.service.schemas.records import StoredUser, convert_body, create_body_type, format_user_record
from kithrec.store.backends.database import Row
from kithrec.store.queries.user_record import USER_LISTS
from kithrec.store.records import RECORD_KINDS
from kithrec.store.records.declaration import RecordKind
from kithrec.store.writes.results import Written
from kithrec.store.writes.writer import Writer

router = APIRouter(tags=["data"], route_class=JsonBodyRoute)

IdInQuery = Annotated[Name, Query(examples=["ana"])]
USER_EXAMPLE = {
    **{"user_id": "ana", "private": False, "ignored": False, "erased": False},
    **{name: [] for name in USER_LISTS},
    "ratings": [{"item_id": "0120735", "rating": 5, "seen": False, "timestamp": 1735787045}],
    **{"trusts": ["ben"], "trusted_by": ["cy"], "blocks": ["mal"]},
}


class Accepted(TypedDict):
    accepted: int
    skipped: NotRequired[Annotated[int, Field(description="Rows that name an erased user, or one user twice")]]


def _add_put_route(kind: RecordKind) -> None:
    def write_rows(writer: Writer, rows: Sequence[Row]) -> Written:
        return writer.put_rows(kind, rows)

    async def put_rows(rows: Any, backend: BackendDependency) -> Accepted:
        skipped = await backend.committer.submit(write_rows, convert_body(kind, rows))
        return Accepted(accepted=len(rows) - skipped, skipped=skipped) if skipped else Accepted(accepted=len(rows))

    put_rows.__annotations__["rows"] = Annotated[create_body_type(kind), Body(examples=list(kind.examples))]
    responses = describe_example({"accepted": 1})
    router.post(f"/{kind.name}", name=f"put_{kind.name}", description=kind.put_description, responses=responses)(
        put_rows
    )


def _add_delete_route(kind: RecordKind) -> None:
    async def delete_row(key: Any, backend: BackendDependency) -> None:
        def write_deletion(writer: Writer, _: object) -> None:
            writer.delete_rows(kind, [[id_] for _, id_ in key])

        await backend.committer.submit(write_deletion, ())

    key_fields: dict[str, Any] = {field.name: IdInQuery for field in kind.key_fields}
    delete_row.__annotations__["key"] = Annotated[create_model("Key", **key_fields), Query()]
    name = f"delete_{kind.row_type.__name__.lower()}"
    router.delete(f"/{kind.name}", name=name, description=kind.delete_description, status_code=204)(delete_row)


for record_kind in RECORD_KINDS:
    _add_put_route(record_kind)
    if record_kind.has_removals:
        _add_delete_route(record_kind)


@router.delete("/users/{user_id}", status_code=204)
async def erase_user(user_id: UserInPath, backend: BackendDependency) -> None:
    """Erase a person's ratings, settings, edges and blocks. Rows that name the id are skipped until `POST /users`."""
    await backend.committer.submit(lambda writer, _: writer.erase_users([user_id]), ())


@router.get("/users/{user_id}", response_model=StoredUser, responses=describe_example(USER_EXAMPLE))
async def get_user(user_id: UserInPath, backend: BackendDependency) -> dict[str, Any]:
    """All that is stored about a user, in order of arrival. An unknown user has empty lists."""
    await backend.consumer.head.require_database()
    return format_user_record(await asyncio.to_thread(backend.store.read_user_record, user_id))
