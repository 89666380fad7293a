"""The dashboard's static files. They contain no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

STATIC_DIRECTORY = Path(__file__).with_name("static")
FILE_NAMES = frozenset(path.name for path in STATIC_DIRECTORY.iterdir())
HEADERS = {
    # Trusted Types make the browser refuse to turn any string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # after an upgrade, old and new modules must not mix
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def get_index_page() -> FileResponse:
    return await get_static_file("index.html")


@router.get("/dashboard/static/{name}")
async def get_static_file(name: str) -> FileResponse:
    if name not in FILE_NAMES:
        raise HTTPException(404)
    return FileResponse(STATIC_DIRECTORY / name, headers=HEADERS)
