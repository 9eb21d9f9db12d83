"""Search by meaning with the real default model, which is downloaded from Hugging Face."""

import os

from memhold import Memory
from rig import Daemon, wait_until


def test_the_default_model_is_downloaded_once_and_finds_a_note_by_its_meaning(
    tmp_path, monkeypatch
):
    daemon = Daemon(tmp_path / "data", "--embeddings", "local")
    try:
        with Memory(data=daemon.data) as admin:
            admin.create("ui.md", "She prefers dark mode in every editor.")
            admin.create("lunch.md", "The canteen serves soup on Fridays.")
            admin.create("full.md", "ERR_4021 means that the disk is full.")
            admin.create("other.md", "ERR_4022")

            def is_embedded():
                status = admin.status()
                assert not status.embedding_trouble
                return status.unembedded_pages == 0 and not admin.find("test").warning

            wait_until(is_embedded)
            assert admin.search("lighting settings")[0].page.path == "ui.md"
            assert admin.search("what does ERR_4021 mean")[0].page.path == "full.md"

            daemon.stop()
            # Nothing listens there, so a second download would fail.
            monkeypatch.setitem(os.environ, "HF_ENDPOINT", "http://127.0.0.1:1")
            daemon.start()
            wait_until(is_embedded)
            assert admin.search("what can I eat")[0].page.path == "lunch.md"
    finally:
        daemon.kill()
