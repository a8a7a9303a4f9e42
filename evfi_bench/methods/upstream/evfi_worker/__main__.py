import sys
from importlib import import_module
from pathlib import Path

# The parent folder is on the path only for this import: its modules must not shadow a checkout's.
sys.path.insert(0, str(Path(__file__).parent.parent))
import_module("evfi_worker")
sys.path[:] = [entry for entry in sys.path[1:] if Path(entry).resolve() != Path(__file__).parent.resolve()]
import_module("evfi_worker.serve").main()
