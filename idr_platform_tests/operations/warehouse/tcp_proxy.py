"""A loopback TCP proxy to the test database that simulates dropped connections."""

import select
import socket
from contextlib import suppress
from dataclasses import replace
from socketserver import BaseRequestHandler, ThreadingTCPServer

from idr_platform_tests.background_server import BackgroundServer


class DroppingProxy(BackgroundServer, ThreadingTCPServer):
    """Closes a connection right after forwarding a chunk that contains `trigger`, in either direction."""

    daemon_threads = True

    def __init__(self, database):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.uri = database.port, replace(database, port=self.server_address[1]).uri
        self.trigger, self.drop_count = None, 0


class _Handler(BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with socket.create_connection(("127.0.0.1", proxy.port)) as upstream, suppress(ConnectionError):
            peers = {self.request: upstream, upstream: self.request}
            while True:
                for source in select.select(list(peers), [], [])[0]:
                    if not (chunk := source.recv(4096)):
                        return
                    peers[source].sendall(chunk)
                    if proxy.trigger and proxy.trigger in chunk:
                        proxy.drop_count += 1
                        return
