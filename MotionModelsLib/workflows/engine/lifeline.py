"""The script that the child process runs: ``lifeline.py LIBRARY_ROOT FOLDER``.

It watches standard input before it imports anything slow. A byte there is the parent's ``close``; the end of input is
the parent's death. Either way the engine is asked to wind up, and is ended if it has not done so in time.
"""

import os
import shutil
import sys
import threading
import time
from pathlib import Path

_CLOSE_S, _ORPHAN_S = 1.5, 10.0


def main() -> None:
    """Run the engine for as long as the parent wants it."""
    root, folder = sys.argv[1], Path(sys.argv[2])
    lifeline, cut, closed = os.dup(0), threading.Event(), False
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # on Windows, a pending read of descriptor 0 hangs the loading of DLLs

    def leave() -> None:
        if cut.is_set() and not closed:  # otherwise the parent tidies up
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    def watch() -> None:
        nonlocal closed
        closed = bool(os.read(lifeline, 1))
        cut.set()
        time.sleep(_CLOSE_S if closed else _ORPHAN_S)
        leave()

    threading.Thread(target=watch, name="lifeline", daemon=True).start()
    sys.path.insert(0, root)
    from MotionModelsLib.workflows.engine.child import serve

    serve(folder, cut)
    leave()


if __name__ == "__main__":
    main()
