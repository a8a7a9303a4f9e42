"""The worker's loop: requests arrive on stdin and answers leave on stdout."""

from __future__ import annotations

import faulthandler
import os
import queue
import threading
import traceback
from typing import IO, Any


def main() -> None:
    requests, answers = _private_streams()
    faulthandler.enable()
    from . import wire

    answers.write(wire.GREETING)
    answers.flush()
    pending: queue.Queue[wire.Message] = queue.Queue()

    def listen() -> None:
        # On a thread of its own, so that even a stuck worker ends when the harness does.
        try:
            while True:
                pending.put(wire.receive(requests))
        except MemoryError:
            traceback.print_exc()
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()

    import torch

    from .session import Session

    session = Session()
    with torch.no_grad():
        while True:
            wire.send(answers, *_answer(session, *pending.get()))


def _private_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Take the pipes for ourselves. What upstream code prints goes to stderr, and what it reads is empty."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, answers


def _answer(session: Any, fields: dict[str, Any], arrays: dict[str, Any]) -> tuple[Any, Any]:
    from .checkout import Refused
    from .inputs import Unsupported, event_seconds

    event_seconds.clear()
    try:
        answer, results = getattr(session, fields.pop("call"))(arrays, **fields)
    except Unsupported as reason:
        return {"unsupported": str(reason)}, {}
    except Refused as reason:
        return {"refused": str(reason)}, {}
    except ModuleNotFoundError as error:
        return {"missing_module": error.name or str(error)}, {}
    except Exception:
        traceback.print_exc()
        return {"crashed": True}, {}
    return {**answer, "event_seconds": sum(event_seconds)}, results
