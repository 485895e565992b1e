"""Joins the WebGPU device to the browser, in Pyodide. Reads block through JSPI."""

import sys
from pathlib import Path
from urllib.parse import quote

from vkcompile import _engine

_CONNECT = """async (url) => {
  const server = globalThis.navigator?.gpu && await (await import(url)).open(navigator.gpu);
  return server ? (request, wait) => {
    const view = request.getBuffer("u8");
    const reply = server.serve(view.data);
    view.release();
    if (wait) return reply;
  } : undefined;
}"""

_NO_JSPI = (
    "Python cannot wait for the GPU here: that takes a browser with JSPI (WebAssembly stack"
    " switching), and code that was started by runPythonAsync or callPromising"
)


class Unavailable(RuntimeError):
    """There is no WebGPU device to open. The message says why."""


def open_backend() -> _engine.Backend:
    if sys.platform != "emscripten":
        raise Unavailable('backend "webgpu" needs Pyodide in a browser; use "vulkan" here')
    from pyodide.code import run_js  # type: ignore[import-not-found]
    from pyodide.ffi import JsException, can_run_sync, run_sync  # type: ignore[import-not-found]

    if not can_run_sync():
        raise Unavailable(_NO_JSPI)
    source = Path(__file__).with_name("webgpu.js").read_text(encoding="utf-8")
    try:
        serve = run_sync(run_js(_CONNECT)("data:text/javascript," + quote(source)))
    except JsException as error:
        raise Unavailable(f"WebGPU did not start ({error})") from None
    if serve is None:
        raise Unavailable("this browser offers no WebGPU adapter")

    def port(request: memoryview, wait: bool) -> bytes:
        if wait and not can_run_sync():
            raise RuntimeError(_NO_JSPI)
        reply = serve(request, wait)
        return run_sync(reply).to_bytes() if wait else b""

    return _engine.open_webgpu(port)
