"""FastAPI on uvicorn with empty handlers: the upper bound for any server on this stack."""

import socket
import sys

import uvicorn
from fastapi import FastAPI, Request

app = FastAPI()


@app.get("/v1/profiles/{ref:path}")
async def get_profile(ref: str):
    return {}


@app.post("/v1/batch")
async def collect_batch(request: Request):
    await request.body()
    return {}


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
