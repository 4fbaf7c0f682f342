"""The child process: it holds R through rpy2 and answers one request at a time.

It runs under the R environment's own Python, so it uses only rpy2 and the standard library.
A value travels as a tuple (kind, content, detail), which `wire.py` writes and reads.
"""

import os
import pickle
import queue
import shutil
import sys
import threading
from typing import Any, BinaryIO

# Errors and warnings come back as values, so that none is printed or lost.
GUARDED_CALL = """
function(code, arguments) {
  warnings <- character()
  error <- character()
  value <- withCallingHandlers(
    tryCatch(
      eval(parse(text = code, keep.source = FALSE), list2env(arguments, parent = globalenv())),
      error = function(e) { error <<- conditionMessage(e); NULL }),
    warning = function(w) {
      warnings <<- c(warnings, conditionMessage(w))
      invokeRestart("muffleWarning")
    })
  flatten <- function(x) {
    if (is.null(x)) list("null", NULL, NULL)
    else if (is.list(x)) list("list", lapply(unname(as.list(x)), flatten), names(x))
    else if (is.character(x) || is.factor(x)) list("character", enc2utf8(as.character(x)), NULL)
    else if (is.logical(x) && !anyNA(x)) list("logical", as.double(x), dim(x))
    else if (is.numeric(x) || is.logical(x)) list("double", as.double(x), dim(x))
    else flatten(paste0("<", class(x)[1], ">"))
  }
  list(flatten(value), warnings, error)
}
"""


class Converter:
    """Translate between values on the wire and R objects."""

    def __init__(self, r: Any) -> None:
        self.r = r
        self.as_logical = r.evalr("function(x) x != 0")
        self.as_factor = r.evalr(
            "function(codes, levels)"
            " structure(ifelse(codes < 0, NA, as.integer(codes) + 1L), levels = levels,"
            ' class = "factor")'
        )

    def to_r(self, value: tuple[str, Any, Any]) -> Any:
        kind, content, detail = value
        if kind == "null":
            return self.r.NULL
        if kind == "character":
            return self.r.StrSexpVector(content)
        if kind == "list":
            items = self.r.ListSexpVector([self.to_r(item) for item in content])
            if detail:
                items.do_slot_assign("names", self.r.StrSexpVector(detail))
            return items
        vector = self.r.FloatSexpVector.from_memoryview(memoryview(content).cast("d"))
        if kind == "factor":
            return self.as_factor(vector, self.r.StrSexpVector(detail))
        if len(detail) > 1:
            vector.do_slot_assign("dim", self.r.IntSexpVector(detail))
        return self.as_logical(vector) if kind == "logical" else vector

    def from_r(self, flattened: Any) -> tuple[str, Any, Any]:
        (kind,), content, detail = flattened
        detail = None if detail is self.r.NULL else list(detail)
        if kind == "null":
            return kind, None, None
        if kind == "list":
            return kind, [self.from_r(item) for item in content], detail
        if kind == "character":
            return kind, [None if text is self.r.NA_Character else text for text in content], None
        numbers = content.memoryview().tobytes() if len(content) else b""
        return kind, numbers, detail


def listen(source: BinaryIO, requests: queue.SimpleQueue[Any], scratch: str) -> None:
    """Queue requests, and end the process as soon as the parent is gone, even while R is busy."""
    try:
        while True:
            requests.put(pickle.load(source))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def main(scratch: str) -> None:
    # R reads and prints on descriptors 0 and 1, so the conversation moves to private copies.
    source, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(source, requests, scratch), daemon=True).start()

    from rpy2 import rinterface
    from rpy2.rinterface_lib import embedded

    embedded.set_initoptions(("R", "--vanilla", "--no-echo"))
    rinterface.initr(interactive=False)
    convert, call = Converter(rinterface), rinterface.evalr(GUARDED_CALL)
    while True:
        code, arguments = requests.get()
        value, warnings, error = call(code, convert.to_r(arguments))
        pickle.dump((convert.from_r(value), list(warnings), list(error)), replies)
        replies.flush()


if __name__ == "__main__":
    main(sys.argv[1])
