"""An HTTP load generator that is light enough to share two cores with the server."""

import asyncio
import re
import time
from urllib.parse import urlsplit


def encode_request(method, path, token, body=b""):
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


async def generate_load(url, requests, seconds, connections, rate=None):
    """Send `requests` for `seconds`. Return each request's latency and the requests answered per second.

    With a `rate`, latency is measured from the scheduled send time, to avoid coordinated omission. Without
    one, each connection sends as soon as it has a response. Raises RuntimeError for any status but 200.
    """
    address, indexed_requests, latencies = urlsplit(url), enumerate(requests), []
    streams = [await asyncio.open_connection(address.hostname, address.port) for _ in range(connections)]
    start = time.perf_counter()

    async def send_requests(reader, writer):
        for index, message in indexed_requests:
            scheduled_time = start + index / rate if rate else time.perf_counter()
            if scheduled_time > start + seconds:
                break
            await asyncio.sleep(scheduled_time - time.perf_counter())
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            if head[9:12] != b"200":
                raise RuntimeError(f"{head[9:12].decode()}: {body.decode()}")
            latencies.append(time.perf_counter() - scheduled_time)
        writer.close()

    await asyncio.gather(*(send_requests(*stream) for stream in streams))
    return latencies, len(latencies) / (time.perf_counter() - start)
