"""A mixin for mock servers."""

import threading


class BackgroundServer:
    """Makes a socket server a context manager that serves requests on a background thread."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
