"""Run the notebooks and save their outputs: `python notebooks/run.py [NOTEBOOK...]`."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from traitlets.config import Config

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def execute_notebook(path: Path) -> NotebookNode:
    """Return the notebook at `path`, run in a new kernel and an empty directory, or raise."""
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as directory:
        # Unlike a TCP port, a socket in a private directory is closed to other users.
        transport = {"transport": "ipc", "ip": f"{directory}/kernel"} if os.name == "posix" else {}
        client = NotebookClient(
            notebook,
            config=Config(KernelManager=transport),
            timeout=120,
            store_widget_state=False,
            record_timing=False,
            shutdown_kernel="immediate",
        )
        # Without widget handlers, a slider's output goes to its cell. A handler would also send
        # messages mid-cell, which can make the client miss the kernel's reply until the timeout.
        client.comm_open_handlers.clear()
        return client.execute(cwd=directory)


def clear_widget_outputs(notebook: NotebookNode) -> NotebookNode:
    """Return `notebook` without its sliders' outputs, which only a live kernel can display."""
    for cell in notebook.cells:
        if cell.cell_type == "code" and "interact(" in cell.source:
            cell.outputs = []
    return notebook


if __name__ == "__main__":
    for path in [Path(name) for name in sys.argv[1:]] or NOTEBOOKS:
        nbformat.write(clear_widget_outputs(execute_notebook(path)), path)
        print(path)
