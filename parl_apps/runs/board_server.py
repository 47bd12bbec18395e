"""The VisualDL process: its arguments are a listening socket's descriptor and a folder."""

import os
import re
import secrets
import select
import sys
from pathlib import Path
from typing import Any

from parl_apps.runs.metrics import RECORD_LENGTH

TOKEN_VARIABLE = "PARL_APPS_BOARD_TOKEN"
# Loading VisualDL takes seconds of a core that a starting run has better use for.
_LOAD_AFTER_SECONDS = 10
# The x2paddle and fastdeploy tabs run `pip install` when they are switched on.
_TABS = ["scalar", "image", "hyper_parameters"]
# The page unfolds only the group of tags that sorts first, so the scores are shown again in such a group.
_SCORES = re.compile(r"eval_(\w*win_rate|mean_score|reward|\w+_return)")
SCORE_GROUP = "(score)"


class WholeRecordReader:
    """Takes the place of VisualDL's reader, which stops the board for every run at one torn record."""

    def __init__(self, filepath: str, dir: str | None = None) -> None:
        self.dir = dir
        self._path = Path(filepath)
        self._opening = b""
        self._offset = 0

    def get_remain(self) -> list[bytes]:
        # Here and below, VisualDL is loaded only once `serve` has waited.
        from google.protobuf.message import DecodeError
        from visualdl.proto.record_pb2 import Record

        records = []
        try:
            with self._path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                if file.read(len(self._opening)) != self._opening:
                    self._start_again()
                file.seek(self._offset)
                while self._offset + RECORD_LENGTH.size <= size:
                    header = file.read(RECORD_LENGTH.size)
                    (length,) = RECORD_LENGTH.unpack(header)
                    if file.tell() + length > size:
                        break
                    payload = file.read(length)
                    record = Record.FromString(payload)
                    values = record.values
                    if not values or values[0].WhichOneof("one_value") is None:
                        break
                    records.append(payload)
                    if _SCORES.fullmatch(values[0].tag):
                        values[0].tag = f"{SCORE_GROUP}/{values[0].tag}"
                        records.append(record.SerializeToString())
                    self._opening = self._opening or header + payload
                    self._offset = file.tell()
        except (OSError, DecodeError, UnicodeDecodeError):
            pass  # The run was deleted, or the rest of its log is unreadable: show what came before.
        return records

    def _start_again(self) -> None:
        """The opening record holds the time of writing, so a new one means that `resume` rewrote the log."""
        from visualdl.server.data_manager import default_data_manager

        self._opening, self._offset = b"", 0
        for reservoir in default_data_manager._reservoirs.values():
            for key in [key for key in reservoir._buckets if key.rpartition("/")[0] == self.dir]:
                del reservoir._buckets[key]


def _behind(token: str, app: Any) -> Any:
    """The token begins every path. A cookie would not do: browsers send it to all ports of a host."""

    def guarded(environ: dict[str, Any], start_response: Any) -> Any:
        given, _, rest = environ["PATH_INFO"].removeprefix("/").partition("/")
        if not secrets.compare_digest(given.encode(), token.encode()):
            start_response("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"Open the whole address that the command printed, with its token.\n"]
        return app(environ if rest else environ | {"PATH_INFO": "/"}, start_response)

    return guarded


def serve(listening_fd: int, folder: str, token: str) -> None:
    select.select([listening_fd], [], [], _LOAD_AFTER_SECONDS)
    from visualdl.reader import reader
    from visualdl.server.app import create_app
    from visualdl.server.args import ParseArgs
    from werkzeug.serving import make_server

    # The board names runs by their paths, and has room for little of them.
    shown = Path(folder).resolve()
    os.chdir(shown.parent)
    reader.RecordReader = WholeRecordReader
    options = ParseArgs(
        logdir=[shown.name],
        host="127.0.0.1",
        telemetry=False,
        component_tabs=_TABS,
        cache_timeout=2,
        language="en",  # or the page fails for a browser that asks for neither English nor Chinese
        public_path=f"/{token}/app",
    )
    app = create_app(options)
    # A web page could otherwise read the board by pointing its own host name at this machine.
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    make_server("127.0.0.1", 0, _behind(token, app), threaded=True, fd=listening_fd).serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2], os.environ[TOKEN_VARIABLE])
