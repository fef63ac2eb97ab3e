"""The page in a notebook's cell. Its calls travel as the widget's messages, so no port is opened."""

import base64
import json
import posixpath
import re
import threading
from functools import cache
from typing import Any

import anywidget
import traitlets

from . import _native

_BRIDGE = """
function render({ model, el }) {
  const frame = document.createElement("iframe");
  const waiting = new Map();
  const receive = ({ number }, [answer]) => {
    const { buffer, byteOffset, byteLength } = answer;
    waiting.get(number)?.(buffer.slice(byteOffset, byteOffset + byteLength));
    waiting.delete(number);
  };
  model.on("msg:custom", receive);
  frame.send = (request) =>
    new Promise((resolve) => {
      const number = Math.random();
      waiting.set(number, resolve);
      model.send({ number, request });
    });
  frame.title = "cubelens";
  frame.style.cssText = `width: 100%; height: ${model.get("height")}px; border: 0`;
  frame.srcdoc = model.get("page");
  el.append(frame);
  return () => model.off("msg:custom", receive);
}
export default { render };
"""


def _as_url(kind: str, text: str) -> str:
    return f"data:{kind};charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"


def _with_bare_imports(name: str, script: str) -> str:
    """A module without an address of its own cannot import by a relative one."""

    def bare(found: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), found[2]))
        return f'{found[1]}"cubelens/{target}"'

    return re.sub(r'(from )"(\.\.?/[^"]+)"', bare, script)


@cache
def document() -> str:
    """The page as one text, which holds all its files."""
    files = _native.page_files()
    scripts = {name: text for name, text in files.items() if name.endswith(".js")}
    imports = {
        f"cubelens/{name}": _as_url("text/javascript", _with_bare_imports(name, script))
        for name, script in scripts.items()
    }
    start = (
        f'<script type="importmap">{json.dumps({"imports": imports})}</script>'
        '<script type="module">import "cubelens/main.js";</script>'
    )
    page = files["index.html"].replace('<script type="module" src="main.js"></script>', start)
    for name, kind in {"style.css": "text/css", "icon.svg": "image/svg+xml"}.items():
        page = page.replace(f'"{name}"', f'"{_as_url(kind, files[name])}"')
    return page


class Viewer(anywidget.AnyWidget):
    """What `cubelens.view` gives. `close` stops its work and frees its memory."""

    _esm = _BRIDGE
    page = traitlets.Unicode().tag(sync=True)
    height = traitlets.Int().tag(sync=True)

    def __init__(self, engine: _native.Viewer, height: int) -> None:
        self._engine = engine
        super().__init__(page=document(), height=height)
        self.on_msg(self._receive)

    def _receive(self, _widget: Any, message: dict[str, Any], _buffers: Any) -> None:
        # The kernel must stay free, for a request to cancel and for the user's cells.
        threading.Thread(target=self._answer, args=(message,), daemon=True).start()

    def _answer(self, message: dict[str, Any]) -> None:
        self.send({"number": message["number"]}, [self._engine.answer(message["request"])])

    def close(self) -> None:
        self._engine.close()
        super().close()

    def __repr__(self) -> str:
        return "<cubelens.view, which a running notebook shows>"
